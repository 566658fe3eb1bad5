//! `cltrace explain`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use cltrace_schema::{api, names};

use super::print;
use crate::analyse::rules::{catalogue, nearest};
use crate::present::style::{STRONG, Styled};
use crate::present::value::Status;

/// Say what a status means and what can cause it, with no trace
#[derive(clap::Args)]
pub struct Explain {
    /// A number or a name, such as -54 or CL_INVALID_WORK_GROUP_SIZE
    #[arg(allow_negative_numbers = true, value_parser = status)]
    status: i32,
    /// Only the causes in this function
    #[arg(value_parser = function)]
    function: Option<&'static str>,
}

/// Reads a status as people type it: in any case, with or without its `CL_` or its sign.
pub fn status(text: &str) -> Result<i32, String> {
    let (text, all) = (text.trim().replace('\u{2212}', "-").to_uppercase(), names::group("status"));
    if let Ok(number) = text.parse::<i64>() {
        // A status that was printed as unsigned.
        let number = i32::try_from(number)
            .or(u32::try_from(number).map(|number| number as i32))
            .map_err(|error| error.to_string())?;
        return Ok(if names::status_name(number).is_none() && number > 0 { -number } else { number });
    }
    let name = if all.iter().any(|known| known.name == text) {
        text
    } else {
        format!("CL_{}", text.trim_start_matches("CL_"))
    };
    let found = all.iter().find(|known| known.name == name).map(|known| known.value as i32);
    found.ok_or_else(|| format!("no status has this name{}", suggestion(&name, all.iter().map(|known| known.name))))
}

pub fn function(text: &str) -> Result<&'static str, String> {
    let names = || api::rows().iter().map(|row| row.function.name);
    names()
        .find(|name| name.eq_ignore_ascii_case(text.trim()))
        .ok_or_else(|| format!("no OpenCL function has this name{}", suggestion(text, names())))
}

fn suggestion<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> String {
    nearest(wrong, names).map(|name| format!("; the nearest is {name}")).unwrap_or_default()
}

impl Explain {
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
