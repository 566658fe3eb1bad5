//! Merges the streams of a trace into one sequence of calls, in order of their starts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::cursor::Cursor;
use super::{Call, Catalog, Trace};
use crate::units::Nanos;

#[derive(Default)]
pub struct Calls {
    pub catalog: Catalog,
    cursors: Vec<Cursor>,
}

impl Calls {
    /// Visits the calls that have not been visited yet. While the trace `is_growing` that leaves out
    /// those in flight, and the caller comes back after [`Trace::refresh`].
    pub fn visit<E>(
        &mut self,
        trace: &Trace,
        is_growing: bool,
        mut visit: impl FnMut(&Call) -> Result<(), E>,
    ) -> Result<(), E> {
        self.cursors.extend((self.cursors.len()..trace.streams.len()).map(Cursor::new));
        // A stream is not decoded before its time has come, so only those that overlap take memory.
        let mut waiting: BinaryHeap<_> =
            self.cursors.iter().enumerate().map(|(number, cursor)| Reverse((cursor.earliest(trace), number))).collect();
        while let Some(Reverse((_, number))) = waiting.pop() {
            let limit = waiting.peek().map_or(Nanos::MAX, |Reverse((start, _))| *start);
            let cursor = &mut self.cursors[number];
            loop {
                match cursor.peek(trace, &mut self.catalog, is_growing) {
                    Some(start) if start <= limit => visit(&cursor.take(trace, &self.catalog))?,
                    Some(start) => break waiting.push(Reverse((start, number))),
                    None if is_growing => break,
                    None => break *cursor = Cursor::finished(),
                }
            }
        }
        Ok(())
    }
}
