//! The timeline in the formats of other viewers. Both show the same fields.

pub mod chrome;
pub mod perfetto;

use cltrace_schema::names::status_name;

use super::fields::{self, Places};
use super::value::Status;
use crate::analyse::model::command::{Command, Times};
use crate::analyse::value::{Decoder, Value};
use crate::analyse::walk::Step;
use crate::read::Trace;
use crate::units::Text;

/// The most that an event holds of one string.
const TEXT_LIMIT: usize = 4096;
/// No pid or tid of Linux is this high.
const ID_LIMIT: u32 = 1 << 22;

const CALL_CATEGORY: &str = "api";
const COMMAND_CATEGORY: &str = "device";
const RANGE_CATEGORY: &str = "range";
const STAGE_CATEGORY: &str = "queue";

#[inline]
fn call_fields(step: &Step, places: &mut Places, mut field: impl FnMut(&'static str, Value)) {
    let decoder = Decoder { call: step.call, objects: &step.model.objects, limit: TEXT_LIMIT };
    decoder.each_argument().for_each(|(name, value)| field(name, value));
    field("site", places.site(step).clone().into());
    decoder.result().into_iter().for_each(|result| field("result", result));
    match step.status() {
        None => field("status", Value::Name("did not return")),
        Some(_) if !step.function().has_status() => {}
        Some(0) => field("status", status_name(0).map_or(Value::Null, Value::Name)),
        Some(status) => field("status", Text::from(Status(status).to_string()).into()),
    }
    if let Some((name, arguments)) = fields::launch(step) {
        field("kernel_name", name);
        field("kernel_args", arguments);
    }
    if !step.succeeded() {
        field("failed", Value::Bool(true));
    }
    if let Some(backtrace) = places.backtrace(step) {
        field("backtrace", Value::List(backtrace.lines.clone()));
    }
}

fn command_fields(command: &Command, times: &Times) -> impl Iterator<Item = (&'static str, Value)> {
    let own = [
        ("function", Value::Name(command.function.name)),
        ("queue", Value::Object(command.queue.id)),
        ("queued_ns", Value::Unsigned(times.queued.0)),
        ("submitted_ns", Value::Unsigned(times.submitted.0)),
        ("duration_ns", Value::Unsigned(times.duration.0)),
    ];
    own.into_iter().chain(fields::of_work(&command.work))
}

/// A queue's lanes pose as threads, since viewers bind flows only to those.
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
