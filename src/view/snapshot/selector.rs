//! The first walk for a snapshot. It finds the end of the run, and the calls that the pages link to.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use crate::analyse::histogram::bar_of;
use crate::model::command::{Command, Work};
use crate::units::Nanos;
use crate::view::index::end_of;
use crate::walk::{Analysis, Step};

/// So many calls that lead up to a finding are kept, and so many at the end.
pub const LEAD_IN: u64 = 50;
/// The most findings that have their lead-ins kept.
const MAX_LEAD_INS: usize = 200;
/// With this many milestones, every other one is dropped.
const MAX_MILESTONES: usize = 1 << 16;
/// The most bars of histograms that have a launch kept, besides each kernel's longest.
const MAX_BARS: usize = 10_000;

#[derive(Default)]
pub struct CallSelector {
    calls: u64,
    /// The starts of calls that are [`CallSelector::stride`] apart.
    milestones: Vec<Nanos>,
    thinnings: u32,
    /// The duration and the enqueue of the longest launch in each bar of a kernel's histogram, and of all its launches.
    longest: FxHashMap<(u64, Option<Nanos>), (Nanos, Nanos)>,
    end: Nanos,
}

#[derive(Default)]
pub struct ChosenCalls {
    pub calls: u64,
    /// Nothing on the timeline ends later.
    pub end: Nanos,
    /// The starts of the calls that a page links to.
    pub linked: FxHashSet<Nanos>,
    /// For each finding, a time at least [`LEAD_IN`] calls before it, and its own time. They are in order.
    pub lead_ins: Vec<(Nanos, Nanos)>,
}

impl Analysis for CallSelector {
    fn call(&mut self, step: &Step) -> Result<()> {
        if self.calls.is_multiple_of(self.stride()) {
            if self.milestones.len() == MAX_MILESTONES {
                self.milestones = self.milestones.iter().copied().step_by(2).collect();
                self.thinnings += 1;
            }
            self.milestones.push(step.start);
        }
        (self.calls, self.end) = (self.calls + 1, self.end.max(end_of(step)));
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        self.end = self.end.max(end_of(step));
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        let Some(times) = command.times() else { return Ok(()) };
        self.end = self.end.max(times.end);
        if let Work::Launch(launch) = &command.work {
            let (kernel, run) = (launch.kernel.entry.hash, (times.duration, command.origin.time));
            let bar = (self.longest.len() < MAX_BARS).then(|| bar_of(times.duration));
            for key in [(kernel, None), (kernel, bar)] {
                self.longest.entry(key).and_modify(|longest| *longest = run.max(*longest)).or_insert(run);
            }
        }
        Ok(())
    }
}

impl CallSelector {
    fn stride(&self) -> u64 {
        LEAD_IN << self.thinnings
    }

    pub fn finish(self, overview: &Value) -> ChosenCalls {
        let mut linked = self.longest.values().map(|(_, enqueued)| *enqueued).collect();
        add_linked(overview, &mut linked);
        let lead_in = |start: Nanos| {
            let after = self.milestones.partition_point(|milestone| *milestone <= start);
            (after.checked_sub(2).map_or(Nanos(0), |before| self.milestones[before]), start)
        };
        let lists = ["errors", "running", "probes", "leaks"].into_iter().filter_map(|list| overview[list].as_array());
        let starts = lists.flatten().filter_map(|finding| finding["start_ns"].as_u64());
        let mut lead_ins: Vec<_> = starts.take(MAX_LEAD_INS).map(Nanos).map(lead_in).collect();
        lead_ins.sort();
        ChosenCalls { calls: self.calls, end: self.end, linked, lead_ins }
    }
}

/// Whatever the overview says of a call, it gives the call's time under a key that ends in `start_ns`.
fn add_linked(value: &Value, linked: &mut FxHashSet<Nanos>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_linked(item, linked)),
        Value::Object(fields) => {
            for (key, field) in fields {
                linked.extend(field.as_u64().filter(|_| key.ends_with("start_ns")).map(Nanos));
                add_linked(field, linked);
            }
        }
        _ => {}
    }
}
