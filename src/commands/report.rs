//! `cltrace report`

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{Input, print};
use crate::analyse::report::Reporter;
use crate::analyse::run::Run;
use crate::present::{json, report};

/// Show where the time went, on the host and on the device, and what would save some
#[derive(clap::Args)]
pub struct ReportArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Give each work size of a kernel a row of its own
    #[arg(long)]
    by_size: bool,
    /// The most rows in each long table of the text report
    #[arg(long, value_name = "ROWS", default_value_t = 20)]
    top: usize,
    #[command(flatten)]
    input: Input,
}

#[derive(Serialize)]
struct ReportJson<'a> {
    run: &'a Run,
    #[serde(flatten)]
    report: &'a crate::analyse::report::Report,
}

impl ReportArgs {
    pub fn run(self) -> Result<ExitCode> {
        self.input.read(|trace, filter| {
            let mut reporter = Reporter::new(self.by_size);
            let walked = super::walk(trace, filter, &mut reporter)?;
            let (run, report) = (&Run::of(&walked), &reporter.finish(&walked));
            print(|out| match (self.json, self.csv) {
                (true, _) => json::write_line(out, &ReportJson { run, report }),
                (_, true) => report::write_as_csv(out, run, report),
                _ => report::write_text(out, run, report, self.top),
            })
        })
    }
}
