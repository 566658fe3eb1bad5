//! One line for each call, as text or as JSON.

use std::io::{self, Write};

use cltrace_schema::names::status_name;

use super::json;
use super::location::write_backtrace;
use super::row::{CallRow, LaunchedKernel, RowBuilder};
use super::style::ERROR;
use crate::model::command::Times;
use crate::model::objects::ObjectId;
use crate::model::role::Role;
use crate::model::value::Value;
use crate::units::{Nanos, Status, Text};
use crate::walk::Step;

/// The most bytes that a line of text shows of one string.
const TEXT_LIMIT: usize = 200;

pub struct Log {
    as_json: bool,
    /// Failed calls are shown in colour.
    is_styled: bool,
    rows: RowBuilder,
    /// Only the calls that name this object are written.
    pub object: Option<ObjectId>,
    pub lines: u64,
}

impl Log {
    pub fn new(as_json: bool, is_styled: bool) -> Log {
        let rows = RowBuilder::new(if as_json { usize::MAX } else { TEXT_LIMIT });
        Log { as_json, is_styled, rows, object: None, lines: 0 }
    }

    /// `times` are those of the call's command, which only JSON shows.
    pub fn write(&mut self, out: &mut Vec<u8>, step: &Step, times: Option<Times>) -> io::Result<()> {
        let row = self.rows.row(step);
        if self.object.is_some_and(|object| !row.names(object)) {
            return Ok(());
        }
        self.lines += 1;
        if self.as_json {
            json::object(out, |out| {
                write_members(out, row);
                if matches!(step.role, Role::Enqueues(_)) {
                    json::member(out, "device_start_ns", &times.map(|times| times.start));
                    json::member(out, "device_duration_ns", &times.map(|times| times.duration));
                }
            });
            return out.write_all(b"\n");
        }
        write_columns(out, row);
        if self.is_styled && !row.has_succeeded {
            write!(out, "{ERROR}")?;
            write_call(out, row);
            write!(out, "{ERROR:#}")?;
        } else {
            write_call(out, row);
        }
        out.push(b'\n');
        // Failures and builds always have a backtrace, which `errors` shows. Any other is from `--backtrace`.
        if let Some(backtrace) = row.backtrace.as_ref().filter(|_| row.has_succeeded && step.role != Role::Builds) {
            backtrace.write(out, |out, frames| _ = write_backtrace(out, "      ", frames));
        }
        Ok(())
    }
}

/// Gives calls as the text log shows them, without its columns of times and threads.
pub struct CallText(RowBuilder);

impl Default for CallText {
    fn default() -> CallText {
        CallText(RowBuilder::new(TEXT_LIMIT))
    }
}

impl CallText {
    pub fn of(&mut self, step: &Step) -> (Text, &CallRow) {
        let (mut text, row) = (Vec::new(), self.0.row(step));
        write_call(&mut text, row);
        (Text::from_bytes(&text), row)
    }
}

fn write_members(out: &mut Vec<u8>, row: &CallRow) {
    row.status.write(out, |out, status| {
        json::member(out, "name", row.function.name);
        json::member(out, "status", status);
        json::member(out, "status_name", &status.filter(|_| row.function.has_status()).and_then(status_name));
    });
    row.thread.write(out, |out, thread| {
        json::member(out, "pid", &thread.pid);
        json::member(out, "tid", &thread.tid);
    });
    json::number(out, "start_ns", row.start.0);
    match row.duration {
        Some(duration) => json::number(out, "duration_ns", duration.0),
        None => json::member(out, "duration_ns", &Value::Null),
    }
    json::nested(out, "args", |out| write_args(out, row));
    row.site.write(out, |out, site| json::member(out, "site", site));
    row.caller.write(out, |out, caller| json::member(out, "caller", caller));
    if let Some(result) = &row.result {
        json::member(out, "result", result);
    }
    if let Some(kernel) = &row.kernel {
        kernel.name.write(out, |out, name| json::member(out, "kernel_name", name));
        json::nested(out, "kernel_args", |out| write_kernel_args(out, kernel));
    }
    if let Some(bytes) = row.bytes {
        json::number(out, "bytes", bytes);
    }
    if row.is_injected {
        json::member(out, "injected", &true);
    }
    if let Some(backtrace) = &row.backtrace {
        backtrace.write(out, |out, frames| json::member(out, "backtrace", frames));
    }
}

/// As the members of a JSON object.
pub fn write_args(out: &mut Vec<u8>, row: &CallRow) {
    for (name, value) in row.named_args() {
        value.write(out, |out, value| json::member(out, name, value));
    }
}

/// Likewise.
pub fn write_kernel_args(out: &mut Vec<u8>, kernel: &LaunchedKernel) {
    for argument in &kernel.args {
        argument.write(out, |out, (name, value)| json::entry(out, name, value));
    }
}

/// The start in seconds, the pid and the tid, and the duration.
fn write_columns(out: &mut Vec<u8>, row: &CallRow) {
    let (micros, mut digits) = (row.start.0 / 1000, itoa::Buffer::new());
    write_padded(out, digits.format(micros / 1_000_000), b"   ");
    out.push(b'.');
    write_padded(out, digits.format(micros % 1_000_000), b"000000");
    row.thread.write(out, |out, thread| _ = write!(out, " {}/{} ", thread.pid, thread.tid));
    write_padded(out, row.duration.map(Nanos::shown).as_deref().unwrap_or("-"), b"       ");
    out.push(b' ');
}

/// Aligns `text` to the right, in a column as wide as `padding`.
#[inline]
fn write_padded(out: &mut Vec<u8>, text: &str, padding: &[u8]) {
    out.extend(padding);
    out.truncate(out.len() - text.len().min(padding.len()));
    out.extend(text.as_bytes());
}

/// The function, its arguments and its outcome.
fn write_call(out: &mut Vec<u8>, row: &CallRow) {
    out.extend(row.function.name.as_bytes());
    out.push(b'(');
    // The status at the end of the line says the same as `errcode_ret`.
    for (name, value) in row.named_args().filter(|(name, _)| *name != "errcode_ret") {
        value.write(out, |out, value| write_pair(out, name, value));
    }
    close_list(out);
    if let Some(result) = &row.result {
        out.extend(b" = ");
        result.append_to(out);
    }
    row.status.write(out, |out, status| match (*status, &row.result) {
        (None, _) => out.extend(b" did not return"),
        (Some(0), Some(_)) => {}
        (Some(status), Some(_)) => out.extend(format!(", {}", Status(status)).as_bytes()),
        (Some(_), None) if !row.function.has_status() => {}
        (Some(status), None) => out.extend(format!(" = {}", Status(status)).as_bytes()),
    });
    if let Some(kernel) = &row.kernel {
        kernel.name.write(out, |out, name| _ = write!(out, "  {name}("));
        for argument in &kernel.args {
            argument.write(out, |out, (name, value)| write_pair(out, &name.to_string(), value));
        }
        close_list(out);
    }
    if row.is_injected {
        out.extend(b" (injected)");
    }
}

/// Appends `name=value, `.
fn write_pair(out: &mut Vec<u8>, name: &str, value: &Value) {
    out.extend(name.as_bytes());
    out.push(b'=');
    value.append_to(out);
    out.extend(b", ");
}

fn close_list(out: &mut Vec<u8>) {
    out.truncate(out.strip_suffix(b", ").unwrap_or(out).len());
    out.push(b')');
}
