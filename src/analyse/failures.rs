//! Calls that failed or never returned, grouped by status and stack.

use cltrace_schema::format::Frame;
use cltrace_schema::names::status_name;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::objects::Objects;
use super::value::{Arguments, Decoder};
use crate::read::symbols::Location;
use crate::read::{Call, Trace};
use crate::units::Nanos;

/// The most that a failure shows of one string.
const TEXT_LIMIT: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Failed,
    /// The process ended inside the call, or the trace did.
    InFlight,
}

#[derive(Serialize)]
pub struct Failure {
    pub kind: Kind,
    pub name: &'static str,
    /// `None` in flight, and for a function that fails by returning NULL.
    pub status: Option<i32>,
    pub status_name: Option<&'static str>,
    pub count: u64,
    /// The rest describes the first of them.
    pub pid: u32,
    pub tid: u32,
    pub start_ns: Nanos,
    #[serde(serialize_with = "crate::present::value::serialize_fields")]
    pub args: Arguments,
    pub backtrace: Vec<Location>,
}

#[derive(Default)]
pub struct Failures {
    groups: Vec<(Failure, usize, Vec<Frame>)>,
    /// The group of each site, status and stack.
    places: FxHashMap<(usize, Option<i32>, u32), usize>,
}

impl Failures {
    #[inline]
    pub fn add(&mut self, call: &Call, objects: &Objects) {
        if !call.succeeded() {
            let key = (call.site.number, call.status(), call.outcome().stack);
            let place = *self.places.entry(key).or_insert_with(|| {
                self.groups.push((first_of_group(call, objects), call.site.process, call.frames().to_vec()));
                self.groups.len() - 1
            });
            self.groups[place].0.count += 1;
        }
    }

    /// The groups in order of first occurrence. Processes that fail alike share one.
    pub fn finish(self, trace: &Trace) -> Vec<Failure> {
        let (mut merged, mut places) = (Vec::<Failure>::new(), FxHashMap::default());
        for (mut failure, process, frames) in self.groups {
            failure.backtrace = trace.symbols.backtrace(&trace.processes[process], &frames);
            let lines: Vec<_> = failure.backtrace.iter().map(Location::source_line).collect();
            let place =
                *places.entry((failure.kind, failure.name, failure.status, lines)).or_insert(merged.len());
            match merged.get_mut(place) {
                Some(earlier) => earlier.count += failure.count,
                None => merged.push(failure),
            }
        }
        merged
    }
}

#[cold]
fn first_of_group(call: &Call, objects: &Objects) -> Failure {
    let status = call.status().filter(|_| call.function().has_status());
    Failure {
        kind: if call.end.is_some() { Kind::Failed } else { Kind::InFlight },
        name: call.function().name,
        status,
        status_name: status.and_then(status_name),
        count: 0,
        pid: call.process().info.pid,
        tid: call.thread.tid,
        start_ns: call.start,
        args: Decoder { call, objects, limit: TEXT_LIMIT }.arguments(),
        backtrace: Vec::new(),
    }
}
