//! The timeline in the formats of other viewers. Both show the same fields.

pub mod chrome;
pub mod files;
pub mod gzip;
pub mod perfetto;
mod room;

use crate::analyse::run::Run;
use crate::model::command::{Command, Times};
use crate::model::key::Key;
use crate::model::value::{Decoder, Value};
use crate::present::fields::Places;
use crate::present::memo::{Fields, Format};
use crate::read::Trace;
use crate::units::{Status, Text};
use crate::walk::{Step, Walked};

/// The most that an event holds of one string.
const TEXT_LIMIT: usize = 4096;
/// No pid or tid of Linux is this high.
const ID_LIMIT: u32 = 1 << 22;

const CALL_CATEGORY: &str = "api";
const COMMAND_CATEGORY: &str = "device";
const CAVEAT_CATEGORY: &str = "coverage";
const RANGE_CATEGORY: &str = "range";
const STAGE_CATEGORY: &str = "queue";

#[inline]
fn call_fields(step: &Step, places: &mut Places, fields: &mut Fields<impl Format>) {
    let decoder = Decoder { call: step.call, objects: &step.model.objects, limit: TEXT_LIMIT };
    fields.arguments(&decoder);
    fields.site_and_result(&decoder, places);
    if step.end.is_none() || step.function().has_status() {
        let shown = |status| Text::from(Status(status).to_string()).into();
        fields.keyed("status", Key::of_status(step.status()), || {
            step.status().map_or(Value::Name("did not return"), shown)
        });
    }
    fields.launch(step);
    if !step.succeeded() {
        fields.keyed("failed", 0, || Value::Bool(true));
    }
    if let Some(backtrace) = places.backtrace(step) {
        let (out, format) = fields.raw();
        out.extend(backtrace.written(|out, frames| {
            let lines = frames.iter().map(|at| Text::from(at.to_string()).into());
            format.write(out, "backtrace", &Value::List(lines.collect()))
        }));
    }
}

#[inline]
fn command_fields(command: &Command, times: &Times, fields: &mut Fields<impl Format>) {
    fields.keyed("function", 0, || Value::Name(command.function.name));
    fields.keyed("queue", Key::of_object(command.queue.id), || Value::Object(command.queue.id));
    fields.fresh("queued_ns", times.queued.0);
    fields.fresh("submitted_ns", times.submitted.0);
    fields.fresh("duration_ns", times.duration.0);
    fields.work(&command.work);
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

/// What an export must say besides its calls: how the run ended if that was not well, and what it may lack.
fn caveats(walked: &Walked) -> Vec<String> {
    let run = Run::of(walked);
    let ending = run.is_abrupt.then(|| format!("the program {}", run.ending));
    let gaps = run.coverage.gaps().iter().map(|gap| gap.text.to_string());
    ending.into_iter().chain(run.death_lines()).chain(gaps).map(|line| format!("cltrace: {line}")).collect()
}
