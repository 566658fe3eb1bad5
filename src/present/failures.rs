//! Failures as messages in the manner of a compiler's.

use std::io::{self, Write};

use super::location::write_backtrace;
use super::style::{ERROR, STRONG, Styled};
use super::value::Status;
use crate::analyse::failures::{Failure, Kind};

const WIDTH: usize = 100;

pub fn write_failure(out: &mut impl Write, failure: &Failure) -> io::Result<()> {
    let what = match (failure.kind, failure.status) {
        (Kind::InFlight, _) => "did not return".to_owned(),
        (Kind::Failed, Some(status)) => format!("failed with {}", Status(status)),
        (Kind::Failed, None) => "returned NULL".to_owned(),
    };
    let times = if failure.count > 1 { format!(", {} times", failure.count) } else { String::new() };
    writeln!(
        out,
        "{} {}",
        Styled(ERROR, "error:"),
        Styled(STRONG, format!("{} {what}{times}", failure.name))
    )?;
    write_arguments(out, failure)?;
    write_backtrace(out, "  ", &failure.backtrace)
}

fn write_arguments(out: &mut impl Write, failure: &Failure) -> io::Result<()> {
    let mut lines: Vec<String> = Vec::new();
    for (name, value) in failure.args.iter().filter(|(name, _)| *name != "errcode_ret") {
        let argument = format!("{name}={value}");
        match lines.last_mut() {
            Some(line) if line.len() + argument.len() < WIDTH => *line += &format!(", {argument}"),
            _ => lines.push(argument),
        }
    }
    if lines.is_empty() { Ok(()) } else { writeln!(out, "  with {}", lines.join(",\n       ")) }
}
