//! `cltrace leaks`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{Input, print};
use crate::analyse::filter::Filter;
use crate::analyse::leaks;
use crate::analyse::run::Run;
use crate::analyse::walk::Walk;
use crate::present::json;
use crate::present::leaks::write_leak;
use crate::units::{Bytes, counted};

/// List the objects that were never released, by the place that made them
#[derive(clap::Args)]
#[command(mut_arg("kernel", |arg| arg.hide(true)), mut_arg("thread", |arg| arg.hide(true)), mut_arg("failed", |arg| arg.hide(true)))]
pub struct Leaks {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

impl Leaks {
    pub fn run(self) -> Result<ExitCode> {
        let Filter { kernel, thread, failed, .. } = &self.input.filter;
        anyhow::ensure!(
            kernel.is_none() && thread.is_empty() && !failed,
            "leaks can be filtered by --function, --process, --from and --to"
        );
        self.input.read(|trace, filter| {
            let walked = Walk::to_end(trace).ahead(trace, &mut (), super::progress_bar())?;
            let (run, leaks) = (Run::of(trace), leaks::find(&walked, filter));
            print(|out| {
                if self.json {
                    return json::write_line(out, &json!({"run": run, "leaks": leaks}));
                }
                leaks.iter().try_for_each(|leak| write_leak(out, leak).and_then(|()| writeln!(out)))?;
                let (count, bytes) = leaks
                    .iter()
                    .fold((0, 0u64), |(count, bytes), leak| (count + leak.count, bytes.saturating_add(leak.bytes.0)));
                writeln!(
                    out,
                    "{} ({}) never released; {} {}",
                    counted(count, "object"),
                    Bytes(bytes),
                    run.command,
                    run.ending
                )?;
                if count > 0 && (run.is_abrupt || trace.has_writers()) {
                    writeln!(out, "The program did not run to its end, so it may not have reached their releases.")?;
                }
                Ok(())
            })
        })
    }
}
