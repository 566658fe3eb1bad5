//! One line for each call, as text or as JSON.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use serde::Serialize;

use super::json::{self, RawJson};
use super::location::write_backtrace;
use super::row::{CallRow, RowBuilder};
use super::style::ERROR;
use crate::model::role::Role;
use crate::model::value::write_fields;
use crate::units::{Nanos, Status, Text};
use crate::walk::Step;

/// The most bytes that a line of text shows of one string.
pub const TEXT_LIMIT: usize = 200;

#[derive(Default)]
pub struct Log {
    as_json: bool,
    /// Failed calls are shown in colour.
    is_styled: bool,
    rows: RowBuilder,
    /// A line is built in one of these and written in one piece, so that a buffered writer never splits it. The
    /// traced program may be writing to the same terminal.
    text: String,
    json: Vec<u8>,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    #[serde(flatten)]
    row: &'a CallRow,
    #[serde(skip_serializing_if = "Option::is_none")]
    backtrace: Option<RawJson<'a>>,
}

impl Log {
    pub fn new(as_json: bool, is_styled: bool) -> Log {
        Log { as_json, is_styled, ..Log::default() }
    }

    pub fn write(&mut self, out: &mut impl Write, step: &Step) -> io::Result<()> {
        if self.as_json { self.write_json(out, step) } else { self.write_text(out, step) }
    }

    fn write_json(&mut self, out: &mut impl Write, step: &Step) -> io::Result<()> {
        let row = &self.rows.row(step, usize::MAX);
        let backtrace =
            row.backtrace.as_ref().map(|stack| stack.formatted(|out, frames| _ = json::append(out, frames)));
        self.json.clear();
        json::append(&mut self.json, &JsonLine { row, backtrace: backtrace.map(RawJson) })?;
        self.json.push(b'\n');
        out.write_all(&self.json)
    }

    fn write_text(&mut self, out: &mut impl Write, step: &Step) -> io::Result<()> {
        let row = self.rows.row(step, TEXT_LIMIT);
        self.text.clear();
        write_line(&mut self.text, &row, self.is_styled).map_err(io::Error::other)?;
        out.write_all(self.text.as_bytes())?;
        // Failures and builds always have a backtrace, which `errors` shows. Any other is from `--backtrace`.
        match &row.backtrace {
            Some(backtrace) if row.has_succeeded && step.role != Role::Builds => {
                out.write_all(backtrace.formatted(|out, frames| _ = write_backtrace(out, "      ", frames)))
            }
            _ => Ok(()),
        }
    }
}

/// The start in seconds, the pid and tid, the duration, and the call.
fn write_line(out: &mut String, row: &CallRow, is_styled: bool) -> fmt::Result {
    let (micros, mut digits) = (row.start_ns.0 / 1000, itoa::Buffer::new());
    write_column(out, digits.format(micros / 1_000_000), "   ", '.');
    write_column(out, digits.format(micros % 1_000_000), "000000", ' ');
    write_column(out, digits.format(row.pid), "", '/');
    write_column(out, digits.format(row.tid), "", ' ');
    write_column(out, row.duration_ns.map(Nanos::shown).as_deref().unwrap_or("-"), "       ", ' ');
    if is_styled && !row.has_succeeded {
        write!(out, "{ERROR}")?;
        write_call(out, row)?;
        write!(out, "{ERROR:#}")?;
    } else {
        write_call(out, row)?;
    }
    out.write_char('\n')
}

/// Aligns `text` to the right, in a column as wide as `padding`.
fn write_column(out: &mut String, text: &str, padding: &str, separator: char) {
    out.push_str(padding.get(text.len()..).unwrap_or(""));
    out.push_str(text);
    out.push(separator);
}

/// The function, its arguments and its outcome, as in a line of the log.
pub fn call_text(row: &CallRow) -> Text {
    let mut text = String::new();
    write_call(&mut text, row).expect("writing to a string cannot fail");
    text.into()
}

fn write_call(out: &mut String, row: &CallRow) -> fmt::Result {
    out.push_str(row.name);
    out.push('(');
    // The status at the end of the line says the same as `errcode_ret`.
    for (index, (name, value)) in row.args.iter().filter(|(name, _)| *name != "errcode_ret").enumerate() {
        if index > 0 {
            out.push_str(", ");
        }
        out.push_str(name);
        out.push('=');
        value.write(out)?;
    }
    out.push(')');
    if let Some(result) = &row.result {
        out.push_str(" = ");
        result.write(out)?;
    }
    match (row.status, &row.result) {
        (None, _) => out.push_str(" did not return"),
        (Some(0), Some(_)) => {}
        (Some(status), Some(_)) => write!(out, ", {}", Status(status))?,
        (Some(_), None) if !row.function.has_status() => {}
        (Some(status), None) => write!(out, " = {}", Status(status))?,
    }
    if let Some(kernel) = &row.kernel {
        out.push_str("  ");
        kernel.name.write(out)?;
        out.push('(');
        write_fields(out, &kernel.args)?;
        out.push(')');
    }
    if row.is_injected {
        out.push_str(" (injected)");
    }
    Ok(())
}
