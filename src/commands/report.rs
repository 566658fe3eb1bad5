//! `cltrace report`

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{Input, print};
use crate::analyse::report::Reporter;
use crate::analyse::report::callers::{self, CallerRow, Grouping};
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
    /// Show the callers as a call tree
    #[arg(long, conflicts_with = "csv")]
    tree: bool,
    /// What the callers are grouped by
    #[arg(long, value_name = "GROUP", value_enum, default_value_t)]
    by: Grouping,
    /// The most rows in each table of the text report [default: 20, without tiny rows]
    #[arg(long, value_name = "ROWS")]
    top: Option<usize>,
    #[command(flatten)]
    input: Input,
}

#[derive(Serialize)]
struct ReportJson<'a> {
    run: &'a Run,
    #[serde(flatten)]
    report: &'a crate::analyse::report::Report,
    callers: &'a [CallerRow],
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<&'a [CallerRow]>,
}

impl ReportArgs {
    pub fn run(self) -> Result<ExitCode> {
        self.input.read(|trace, filter| {
            let mut reporter = Reporter::new(self.by_size);
            let walked = super::walk(trace, filter, &mut reporter)?;
            let (run, report) = (&Run::of(&walked), &reporter.finish(&walked));
            let callers = &callers::table(&report.paths, self.by);
            let tree = self.tree.then(|| callers::tree(&report.paths, self.by));
            let tree = tree.as_deref();
            print(|out| match (self.json, self.csv) {
                (true, _) => json::write_line(out, &ReportJson { run, report, callers, tree }),
                (_, true) => report::write_as_csv(out, run, report, callers),
                _ => report::write_text(out, run, report, callers, tree, report::Top(self.top)),
            })
        })
    }
}
