//! The first walk for a snapshot. It learns how long the run is, and which calls are worth their room.

use anyhow::Result;
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::model::command::Command;
use crate::units::Nanos;
use crate::view::index::end_of;
use crate::walk::{Analysis, Step};

/// A trace with no more calls than this keeps them all, and any other the first half of this number.
const MAX_CALLS: u64 = 20_000;
pub const ALWAYS_KEPT: u64 = MAX_CALLS / 2;
/// Calls are kept in groups of this many: a finding's own group, the one before it, and two at the end.
const GROUP: u64 = 25;

#[derive(Default)]
pub struct Surveyor {
    calls: u64,
    /// The start of the first call of each group.
    groups: Vec<Nanos>,
    end: Nanos,
}

#[derive(Default)]
pub struct Survey {
    calls: u64,
    /// Nothing on the timeline ends later.
    pub end: Nanos,
    groups: FxHashSet<u64>,
    /// The starts of the findings' own calls.
    starts: FxHashSet<u64>,
}

impl Analysis for Surveyor {
    fn call(&mut self, step: &Step) -> Result<()> {
        self.groups.extend(self.calls.is_multiple_of(GROUP).then_some(step.start));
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

impl Surveyor {
    pub fn finish(self, overview: &Value) -> Survey {
        let mut survey = Survey { calls: self.calls, end: self.end, ..Survey::default() };
        let findings = ["errors", "probes", "leaks"].into_iter().filter_map(|list| overview[list].as_array()).flatten();
        for start in findings.filter_map(|finding| finding["start_ns"].as_u64()) {
            survey.starts.insert(start);
            let after = self.groups.partition_point(|first| first.0 <= start) as u64;
            if ALWAYS_KEPT + GROUP * (survey.groups.len() as u64) < MAX_CALLS {
                survey.groups.extend(after.saturating_sub(2)..after);
            }
        }
        survey
    }
}

impl Survey {
    /// `number` counts the calls from 0.
    pub fn keeps(&self, number: u64, start: Nanos) -> bool {
        self.calls <= MAX_CALLS
            || number + 2 * GROUP >= self.calls
            || self.groups.contains(&(number / GROUP))
            || self.starts.contains(&start.0)
    }
}
