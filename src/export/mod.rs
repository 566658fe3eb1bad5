//! Files for other tools: the timeline in Chrome's and Perfetto's formats, which show the same fields, the
//! calls as a Parquet table, and a run's programs and captures.

pub mod chrome;
pub mod files;
pub mod parquet;
pub mod perfetto;

use crate::analyse::run::Run;
use crate::model::command::Sizes;
use crate::model::value::Value;
use crate::present::row::{CallRow, CommandRow};
use crate::read::Trace;
use crate::units::Status;
use crate::walk::Walked;

/// The most bytes that an event holds of one string.
const TEXT_LIMIT: usize = 4096;
/// No pid or tid of Linux is this high.
const ID_LIMIT: u32 = 1 << 22;

const CALL_CATEGORY: &str = "api";
const COMMAND_CATEGORY: &str = "device";
const COVERAGE_CATEGORY: &str = "coverage";
const FLOW_CATEGORY: &str = "flow";
const RANGE_CATEGORY: &str = "range";
const STAGE_CATEGORY: &str = "queue";

/// How a format writes the named values of an event.
trait FieldWriter {
    fn field(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value);
    /// A field that holds the entries which `write_entries` appends.
    fn group(&mut self, out: &mut Vec<u8>, name: &'static str, write_entries: impl FnOnce(&mut Self, &mut Vec<u8>));
    fn entry(&mut self, out: &mut Vec<u8>, name: &str, value: &Value);
}

fn write_call_fields(out: &mut Vec<u8>, row: &CallRow, writer: &mut impl FieldWriter) {
    for (name, value) in row.named_args() {
        value.write(out, |out, value| writer.field(out, name, value));
    }
    row.site.write(out, |out, site| writer.field(out, "site", &site.clone().into()));
    if **row.caller != *row.site {
        row.caller.write(out, |out, caller| writer.field(out, "caller", &caller.clone().into()));
    }
    if let Some(result) = &row.result {
        writer.field(out, "result", result);
    }
    row.status.write(out, |out, status| match *status {
        None => writer.field(out, "status", &Value::Name("did not return")),
        Some(status) if row.function.has_status() => {
            writer.field(out, "status", &Value::text(Status(status).to_string()))
        }
        Some(_) => {}
    });
    if let Some(kernel) = &row.kernel {
        kernel.name.write(out, |out, name| writer.field(out, "kernel_name", &name.clone().into()));
        if kernel.args.is_empty() {
            writer.field(out, "kernel_args", &Value::Fields(Vec::new()));
        } else {
            writer.group(out, "kernel_args", |writer, out| {
                for argument in &kernel.args {
                    argument.write(out, |out, (name, value)| writer.entry(out, name, value));
                }
            });
        }
    }
    if !row.has_succeeded {
        writer.field(out, "failed", &Value::Bool(true));
    }
    if let Some(backtrace) = &row.backtrace {
        backtrace.write(out, |out, frames| {
            let lines = frames.iter().map(|frame| Value::text(frame.to_string()));
            writer.field(out, "backtrace", &Value::List(lines.collect()));
        });
    }
}

fn write_command_fields(out: &mut Vec<u8>, row: &CommandRow, writer: &mut impl FieldWriter) {
    let list = |sizes: Sizes| match sizes.used() {
        [] => Value::Null,
        sizes => Value::List(sizes.iter().copied().map(Value::Unsigned).collect()),
    };
    writer.field(out, "function", &Value::Name(row.function));
    writer.field(out, "queue", &Value::Object(row.queue));
    writer.field(out, "queued_ns", &Value::Unsigned(row.times.queued.0));
    writer.field(out, "submitted_ns", &Value::Unsigned(row.times.submitted.0));
    writer.field(out, "duration_ns", &Value::Unsigned(row.times.duration.0));
    if let Some(size) = row.work_size {
        writer.field(out, "global_size", &list(size.global));
        writer.field(out, "local_size", &list(size.local));
    }
    if let Some(bytes) = row.bytes {
        writer.field(out, "bytes", &Value::Unsigned(bytes));
    }
}

/// Each lane of a queue is exported as a thread, since viewers draw flows only between threads.
fn tid_of_lane(track: usize) -> u32 {
    2 * ID_LIMIT + track as u32
}

fn flow_name(is_wait: bool) -> &'static str {
    if is_wait { "wait" } else { "enqueue" }
}

/// Viewers take one pid to be one process, but `exec` keeps a pid and two machines may share one.
fn distinct_pids(trace: &Trace) -> Vec<u32> {
    let mut seen = rustc_hash::FxHashSet::default();
    let numbered = trace.processes.iter().map(|process| process.info.pid).zip(ID_LIMIT..);
    numbered.map(|(pid, spare)| if seen.insert(pid) { pid } else { spare }).collect()
}

/// The warnings in an export: any abrupt ending, and what the trace may lack.
fn caveats(walked: &Walked) -> Vec<String> {
    let run = Run::of(walked);
    let ending = run.is_abrupt.then(|| format!("the program {}", run.ending));
    let gaps = run.coverage.gaps().iter().map(|gap| gap.text.to_string());
    ending.into_iter().chain(run.death_lines()).chain(gaps).map(|line| format!("cltrace: {line}")).collect()
}
