//! The first walk for a snapshot. It finds the end of the run, and chooses the calls whose details are kept.

use anyhow::Result;
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::model::command::Command;
use crate::units::Nanos;
use crate::view::index::end_of;
use crate::walk::{Analysis, Step};

/// A trace with up to this many calls keeps them all. A longer one keeps its first [`ALWAYS_KEPT`], and some groups.
const MAX_CALLS: u64 = 20_000;
pub const ALWAYS_KEPT: u64 = MAX_CALLS / 2;
/// Calls are kept in groups of this many: a finding's own group, the one before it, and two at the end.
const GROUP: u64 = 25;

#[derive(Default)]
pub struct CallSelector {
    calls: u64,
    /// The start of the first call of each group.
    groups: Vec<Nanos>,
    end: Nanos,
}

#[derive(Default)]
pub struct ChosenCalls {
    calls: u64,
    /// Nothing on the timeline ends later.
    pub end: Nanos,
    groups: FxHashSet<u64>,
    /// The starts of the findings' own calls.
    starts: FxHashSet<u64>,
}

impl Analysis for CallSelector {
    fn call(&mut self, step: &Step) -> Result<()> {
        if self.calls.is_multiple_of(GROUP) {
            self.groups.push(step.start);
        }
        (self.calls, self.end) = (self.calls + 1, self.end.max(end_of(step)));
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        self.end = self.end.max(end_of(step));
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        self.end = command.times().map_or(self.end, |times| self.end.max(times.end));
        Ok(())
    }
}

impl CallSelector {
    pub fn finish(self, overview: &Value) -> ChosenCalls {
        let mut chosen = ChosenCalls { calls: self.calls, end: self.end, ..ChosenCalls::default() };
        let findings = ["errors", "probes", "leaks"].into_iter().filter_map(|list| overview[list].as_array()).flatten();
        for start in findings.filter_map(|finding| finding["start_ns"].as_u64()) {
            chosen.starts.insert(start);
            let after = self.groups.partition_point(|first| first.0 <= start) as u64;
            if ALWAYS_KEPT + GROUP * (chosen.groups.len() as u64) < MAX_CALLS {
                chosen.groups.extend(after.saturating_sub(2)..after);
            }
        }
        chosen
    }
}

impl ChosenCalls {
    /// `number` counts the calls from 0.
    pub fn keeps(&self, number: u64, start: Nanos) -> bool {
        self.calls <= MAX_CALLS
            || number + 2 * GROUP >= self.calls
            || self.groups.contains(&(number / GROUP))
            || self.starts.contains(&start.0)
    }
}
