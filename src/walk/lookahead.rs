//! Gives a command's device times at its enqueue call. They lie later in the trace, so a second walk runs ahead.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::filter::Filter;
use super::{Analysis, Step, Walk};
use crate::model::command::{Command, Times, Timing};
use crate::read::Trace;
use crate::units::Nanos;

const RECORDS_AT_A_TIME: u64 = 1 << 12;
/// The search for a command that ends very late keeps the times of so many others. The rest are read again.
const MAX_KEPT: usize = 1 << 16;

pub struct Lookahead<'a> {
    trace: &'a Trace,
    filter: &'a Filter,
    walk: Option<Walk<'a>>,
    found: FoundTimes,
}

/// The times of the commands that were enqueued from `from` to `until`.
#[derive(Default)]
struct FoundTimes {
    /// By process and serial number.
    times: FxHashMap<(usize, u64), Option<Times>>,
    from: Nanos,
    /// `None` before the first walk.
    until: Option<Nanos>,
    now: Nanos,
}

impl<'a> Lookahead<'a> {
    pub fn new(trace: &'a Trace, filter: &'a Filter) -> Lookahead<'a> {
        Lookahead { trace, filter, walk: None, found: FoundTimes::default() }
    }

    /// The times of the command that a call has enqueued. Calls come in the order of a walk with the same filter.
    #[inline]
    pub fn times_of(&mut self, step: &Step) -> Result<Option<Times>> {
        match step.model.enqueued() {
            Some(command) if command.timing != Timing::Skipped => self.find(command),
            _ => Ok(None),
        }
    }

    fn find(&mut self, command: &Command) -> Result<Option<Times>> {
        if self.found.until.is_none_or(|until| until < command.origin.time) {
            self.walk = Some(Walk::of(self.trace, self.filter));
            self.found = FoundTimes { from: command.origin.time, until: Some(Nanos::MAX), ..FoundTimes::default() };
        }
        loop {
            if let Some(times) = self.found.times.remove(&(command.process, command.id.serial)) {
                return Ok(times);
            }
            let Some(walk) = &mut self.walk else { return Ok(None) };
            if !walk.run_for(self.trace, RECORDS_AT_A_TIME, &mut self.found)? {
                self.walk.take().map(|walk| walk.finish(self.trace, &mut self.found)).transpose()?;
            }
        }
    }
}

impl Analysis for FoundTimes {
    fn call(&mut self, step: &Step) -> Result<()> {
        self.now = step.start;
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        let is_wanted = command.origin.time >= self.from && Some(command.origin.time) <= self.until;
        if is_wanted && command.timing != Timing::Skipped {
            self.times.insert((command.process, command.id.serial), command.times());
        }
        if self.times.len() >= MAX_KEPT {
            self.until = self.until.min(Some(self.now));
        }
        Ok(())
    }
}
