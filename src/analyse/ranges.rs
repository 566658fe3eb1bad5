//! Pairs the beginnings and ends of the ranges that a program has named.

use rustc_hash::FxHashMap;

use crate::model::role::{Note, Role};
use crate::units::{Nanos, Text};
use crate::walk::Step;

/// The tracer keeps track of no more on one thread.
const MAX_DEPTH: usize = 128;

#[derive(Clone)]
pub struct Range {
    pub name: Text,
    pub process: usize,
    pub thread: usize,
    /// How many ranges lie around it.
    pub depth: usize,
    pub start: Nanos,
    pub end: Nanos,
}

#[derive(Default)]
pub struct Ranges(FxHashMap<usize, Vec<Range>>);

impl Ranges {
    /// Returns the range that the note ends, if it ends one.
    pub fn observe(&mut self, note: &Step) -> Option<Range> {
        let (process, thread, start) = (note.site.process, note.thread.number, note.start);
        match note.role {
            Role::Note(Note::RangeBegan) => {
                let open = self.0.entry(thread).or_default();
                open.truncate(MAX_DEPTH - 1);
                open.push(Range {
                    name: note.text("name").unwrap_or_default(),
                    process,
                    thread,
                    depth: open.len(),
                    start,
                    end: start,
                });
                None
            }
            Role::Note(Note::RangeEnded) => self.0.get_mut(&thread)?.pop().map(|range| Range { end: start, ..range }),
            _ => None,
        }
    }

    /// The ranges that a process left open, ended at `end`.
    pub fn close(&mut self, process: usize, end: Nanos) -> Vec<Range> {
        let open = self.0.values_mut().flat_map(|open| open.extract_if(.., |range| range.process == process));
        open.map(|range| Range { end: end.max(range.start), ..range }).collect()
    }
}
