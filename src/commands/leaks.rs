//! `cltrace leaks`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{Input, print};
use crate::analyse::leaks;
use crate::analyse::run::Run;
use crate::present::json;
use crate::present::leaks::{NOT_PROVEN, verdict, write_leak};
use crate::walk::Walk;
use crate::walk::filter::Filter;

/// List the objects that were never released, by the line that made them
#[derive(clap::Args)]
#[command(mut_arg("kernel", |arg| arg.hide(true)), mut_arg("thread", |arg| arg.hide(true)), mut_arg("failed", |arg| arg.hide(true)))]
pub struct LeaksArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

impl LeaksArgs {
    pub fn run(self) -> Result<ExitCode> {
        let Filter { kernel, thread, failed, .. } = &self.input.filter;
        anyhow::ensure!(
            kernel.is_none() && thread.is_empty() && !failed,
            "leaks can be filtered by --function, --process, --from and --to"
        );
        self.input.read(|trace, filter| {
            let mut walked = Walk::to_end(trace).run_pipelined(trace, &mut (), super::progress_bar())?;
            filter.add_gap(&mut walked.coverage);
            let (run, leaks) = (Run::of(&walked), leaks::find(&walked, filter));
            print(|out| {
                if self.json {
                    let (leaks, held): (Vec<_>, Vec<_>) = leaks.iter().partition(|leak| leak.is_proven);
                    return json::write_line(out, &json!({"run": run, "leaks": leaks, "held": held}));
                }
                leaks.iter().try_for_each(|leak| write_leak(out, leak).and_then(|()| writeln!(out)))?;
                writeln!(out, "{}; {} {}", verdict(&leaks, &run), run.command, run.ending)?;
                if leaks.iter().any(|leak| !leak.is_proven) {
                    writeln!(out, "{NOT_PROVEN}")?;
                }
                run.write_caveats(out)
            })
        })
    }
}
