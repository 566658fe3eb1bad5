//! Files for other tools: the timeline in Chrome's and Perfetto's formats, which show the same fields, and a
//! run's programs and captures.

pub mod chrome;
pub mod files;
pub mod gzip;
pub mod perfetto;

use crate::analyse::run::Run;
use crate::model::command::Sizes;
use crate::model::value::{Arguments, Value};
use crate::present::row::{CallRow, CommandRow};
use crate::read::Trace;
use crate::read::symbols::Location;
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

/// What the event of a call shows, besides its backtrace.
fn call_fields(row: CallRow) -> Arguments {
    let mut fields = Vec::with_capacity(row.args.len() + 6);
    fields.extend(row.args);
    fields.push(("site", row.site.into()));
    if let Some(result) = row.result {
        fields.push(("result", result));
    }
    match (row.status, row.status_name) {
        (None, _) => fields.push(("status", Value::Name("did not return"))),
        (Some(0), Some(name)) => fields.push(("status", Value::Name(name))),
        (Some(status), _) if row.function.has_status() => {
            fields.push(("status", Value::text(Status(status).to_string())))
        }
        _ => {}
    }
    if let Some(kernel) = row.kernel {
        fields.push(("kernel_name", kernel.name.into()));
        fields.push(("kernel_args", Value::Fields(kernel.args)));
    }
    if !row.has_succeeded {
        fields.push(("failed", Value::Bool(true)));
    }
    fields
}

fn backtrace_field(frames: &[Location]) -> Value {
    Value::List(frames.iter().map(|frame| Value::text(frame.to_string())).collect())
}

/// What the event of a command shows.
fn command_fields(row: &CommandRow) -> Arguments {
    let list = |sizes: Sizes| match sizes.used() {
        [] => Value::Null,
        sizes => Value::List(sizes.iter().copied().map(Value::Unsigned).collect()),
    };
    let mut fields = Vec::with_capacity(7);
    fields.extend([
        ("function", Value::Name(row.function)),
        ("queue", Value::Object(row.queue)),
        ("queued_ns", Value::Unsigned(row.times.queued.0)),
        ("submitted_ns", Value::Unsigned(row.times.submitted.0)),
        ("duration_ns", Value::Unsigned(row.times.duration.0)),
    ]);
    if let Some(size) = row.work_size {
        fields.extend([("global_size", list(size.global)), ("local_size", list(size.local))]);
    }
    if let Some(bytes) = row.bytes {
        fields.push(("bytes", Value::Unsigned(bytes)));
    }
    fields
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
