//! `cltrace report`

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{Input, print};
use crate::analyse::profile::{Profile, Profiler};
use crate::analyse::walk::Walk;
use crate::present::run::Run;
use crate::present::{json, report};

/// Show where the time went, by function and by call site
#[derive(clap::Args)]
pub struct Report {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// The most rows in each long table of the text report
    #[arg(long, value_name = "ROWS", default_value_t = 20)]
    top: usize,
    #[command(flatten)]
    input: Input,
}

#[derive(Serialize)]
struct Json<'a> {
    run: &'a Run,
    #[serde(flatten)]
    profile: &'a Profile,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
        self.input.read(|trace, filter| {
            let mut profiler = Profiler::default();
            let catalog = Walk::new(filter).all(trace, |call, _| {
                profiler.add(call);
                Ok(())
            })?;
            let (run, profile) = (&Run::of(trace), &profiler.finish(trace, &catalog));
            print(|out| match (self.json, self.csv) {
                (true, _) => json::write_line(out, &Json { run, profile }),
                (_, true) => report::write_as_csv(out, profile),
                _ => report::write_text(out, run, profile, self.top),
            })
        })
    }
}
