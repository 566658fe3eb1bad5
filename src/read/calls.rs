//! Merges the streams of a trace into one sequence of calls, in order of their starts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::ControlFlow;

use super::cursor::Cursor;
use super::{Call, Catalog, Trace};
use crate::units::Nanos;

#[derive(Default)]
pub struct Calls {
    pub catalog: Catalog,
    cursors: Vec<Cursor>,
    /// The streams that have more to give, each with a time no later than its next call. It outlasts a
    /// visit that is broken off, so that a pause costs nothing.
    waiting: BinaryHeap<Reverse<(Nanos, usize)>>,
}

/// Where each stream stands.
pub struct Place(Vec<Cursor>);

impl Place {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(Cursor::bytes).sum()
    }
}

impl Calls {
    pub fn place(&self) -> Place {
        Place(self.cursors.iter().map(Cursor::without_payload).collect())
    }

    pub fn go_to(&mut self, trace: &Trace, place: &Place) {
        self.cursors = place.0.iter().map(|cursor| cursor.without_payload().reloaded(trace)).collect();
        self.waiting.clear();
    }

    /// The share of the trace's blocks that has been read.
    pub fn progress(&self, trace: &Trace) -> f64 {
        let blocks = trace.streams.iter().map(|stream| stream.blocks.len());
        let done: usize =
            self.cursors.iter().zip(blocks.clone()).map(|(cursor, all)| cursor.blocks_done().min(all)).sum();
        done as f64 / blocks.sum::<usize>().max(1) as f64
    }

    /// Visits the calls that have not been visited yet. While the trace `is_growing` that leaves out
    /// those in flight, and the caller comes back after [`Trace::refresh`].
    pub fn visit<E>(
        &mut self,
        trace: &Trace,
        is_growing: bool,
        mut visit: impl FnMut(&Call) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        if self.waiting.is_empty() {
            self.cursors.extend((self.cursors.len()..trace.streams.len()).map(Cursor::new));
            // A stream is not decoded before its time has come, so only those that overlap take memory.
            let times = self.cursors.iter().map(|cursor| cursor.earliest(trace));
            self.waiting.extend(times.zip(0..).map(Reverse));
        }
        while let Some(mut first) = self.waiting.peek_mut() {
            let Reverse((due, number)) = *first;
            let cursor = &mut self.cursors[number];
            match cursor.peek(trace, &mut self.catalog, is_growing) {
                Some(start) if start > due => first.0.0 = start,
                Some(_) => {
                    if visit(&cursor.take(trace, &self.catalog))?.is_break() {
                        break;
                    }
                }
                None => {
                    PeekMut::pop(first);
                    if !is_growing {
                        *cursor = Cursor::finished();
                    }
                }
            }
        }
        // A stream that had nothing to give may have more next time.
        if is_growing {
            self.waiting.clear();
        }
        Ok(())
    }
}
