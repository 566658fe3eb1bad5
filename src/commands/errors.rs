//! `cltrace errors`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{Input, print};
use crate::analyse::failures::{Failure, Failures};
use crate::analyse::walk::Walk;
use crate::present::failures::write_failure;
use crate::present::json;
use crate::present::run::Run;
use crate::units::counted;

/// Show the calls that failed or never returned, with their arguments and backtraces
#[derive(clap::Args)]
pub struct Errors {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

#[derive(Serialize)]
struct Json<'a> {
    run: &'a Run,
    errors: &'a [Failure],
}

impl Errors {
    pub fn run(self) -> Result<ExitCode> {
        self.input.read(|trace, filter| {
            let mut failures = Failures::default();
            Walk::new(filter).all(trace, |call, objects| {
                failures.add(call, objects);
                Ok(())
            })?;
            let (run, errors) = (&Run::of(trace), &failures.finish(trace));
            print(|out| {
                if self.json {
                    return json::write_line(out, &Json { run, errors });
                }
                for failure in errors {
                    write_failure(out, failure)?;
                    writeln!(out)?;
                }
                writeln!(out, "{}; {} {}", counted(errors.len(), "error"), run.command, run.ending)?;
                run.write_findings(out)
            })
        })
    }
}
