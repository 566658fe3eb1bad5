//! `cltrace explain`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use cltrace_schema::names;
use cltrace_schema::settings::steering::{function, status};

use super::print;
use crate::analyse::findings::rules::catalogue;
use crate::present::style::{STRONG, Styled};
use crate::units::Status;

/// Say what a status means and what can cause it. This needs no trace
#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A number or a name, such as -54 or CL_INVALID_WORK_GROUP_SIZE
    #[arg(allow_negative_numbers = true, value_parser = status)]
    status: i32,
    /// Only the causes in this function
    #[arg(value_parser = function)]
    function: Option<&'static str>,
}

impl ExplainArgs {
    pub fn run(self) -> Result<ExitCode> {
        let name = names::status_name(self.status);
        anyhow::ensure!(
            name.is_some(),
            "{} is no status of OpenCL or of a registered extension: look in the manual of the library or driver that gave it",
            self.status
        );
        print(|out| {
            writeln!(out, "{}", Styled(STRONG, Status(self.status)))?;
            let Some(entry) = name.and_then(catalogue::entry) else {
                let meaning = if self.status == 0 {
                    "The call succeeded."
                } else {
                    "An extension defines it: see that extension in the Khronos OpenCL registry."
                };
                return writeln!(out, "{meaning}");
            };
            writeln!(out, "{}\n", entry.meaning)?;
            match self.function.map(|function| (function, entry.causes_in(function))) {
                Some((function, causes)) if causes.is_empty() => writeln!(
                    out,
                    "The specification gives {function} no reason for this status, so it is the driver's own choice."
                )?,
                Some((function, causes)) => {
                    writeln!(out, "In {function}, it can be that")?;
                    causes.iter().try_for_each(|cause| writeln!(out, "  - {cause}"))?;
                }
                None => {
                    for group in entry.causes.chunk_by(|one, next| one.0 == next.0) {
                        writeln!(
                            out,
                            "In {}, it can be that",
                            if group[0].0 == "*" { "any function".to_owned() } else { group[0].0.replace(',', ", ") }
                        )?;
                        group.iter().try_for_each(|(_, cause)| writeln!(out, "  - {cause}"))?;
                    }
                }
            }
            writeln!(out, "\nTo see which it is in your program, and where: cltrace record -- ./your-program")
        })
    }
}
