//! `cltrace errors`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{Input, print, progress_bar};
use crate::analyse::findings::{Findings, Inspector};
use crate::analyse::run::Run;
use crate::present::findings::{
    Said, possible_hazards_line, probes_line, verdict, write_finding, write_unread_kernels,
};
use crate::present::json;
use crate::walk::Walk;

/// Explain failures, crashes, hangs, misuse and wrong results: the values, the line and the fix
#[derive(clap::Args)]
pub struct ErrorsArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show each harmless probe too, such as a query for another vendor's parameter
    #[arg(long)]
    probes: bool,
    /// Show each hazard that the trace neither proves nor rules out too
    #[arg(long)]
    possible: bool,
    #[command(flatten)]
    input: Input,
}

#[derive(Serialize)]
struct ErrorsJson<'a> {
    run: &'a Run,
    #[serde(flatten)]
    findings: &'a Findings,
}

impl ErrorsArgs {
    pub fn run(self) -> Result<ExitCode> {
        self.input.read(|trace, filter| {
            let walk = Walk::of(trace, filter);
            let mut inspector = Inspector::new(trace, &walk).starting_at(filter.from.unwrap_or_default());
            let walked = walk.run_pipelined(trace, &mut inspector, progress_bar())?;
            let (run, findings) = (&Run::of(&walked), &inspector.finish(&walked));
            print(|out| {
                if self.json {
                    return json::write_line(out, &ErrorsJson { run, findings });
                }
                let folded =
                    [self.probes.then_some(&findings.probes), self.possible.then_some(&findings.possible_hazards)];
                let said = &mut Said::default();
                for list in [&findings.errors, &findings.running].into_iter().chain(folded.into_iter().flatten()) {
                    list.iter()
                        .try_for_each(|finding| write_finding(out, finding, list, said).and_then(|()| writeln!(out)))?;
                }
                probes_line(&findings.probes).iter().try_for_each(|line| writeln!(out, "{line}"))?;
                let possible = possible_hazards_line(&findings.possible_hazards).filter(|_| !self.possible);
                possible.iter().try_for_each(|line| writeln!(out, "{line}"))?;
                write_unread_kernels(out, &findings.unread_kernels)?;
                writeln!(out, "{}; {} {}", verdict(&findings.errors, run), run.command, run.ending)?;
                run.write_caveats(out)?;
                run.write_findings(out)
            })
        })
    }
}
