//! Merges the streams of a trace into one sequence of calls, in order of their starts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::batch::{Batch, CallSlice};
use super::cursor::Cursor;
use super::{Catalog, Trace};
use crate::units::Nanos;

#[derive(Default)]
pub struct Calls {
    pub catalog: Catalog,
    cursors: Vec<Cursor>,
    /// The stream that gave the latest call.
    current: Option<usize>,
    /// The others that have more to give, each with a time no later than its next call.
    waiting: BinaryHeap<Reverse<(Nanos, usize)>>,
    /// The latest start of a call that was handed out.
    latest_start: Nanos,
}

/// A time before which every call has been handed out, and from which none has. A checkpoint can start there.
#[derive(Serialize, Deserialize)]
pub struct SplitPoint {
    pub time: Nanos,
    /// Each stream that has more to give, with a time no later than its next call.
    next_starts: Vec<(Nanos, usize)>,
}

/// How far each stream has been read.
pub struct StreamPositions(Vec<Cursor>);

impl StreamPositions {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(Cursor::bytes).sum()
    }
}

impl Calls {
    pub fn positions(&self) -> StreamPositions {
        StreamPositions(self.cursors.iter().map(Cursor::without_payload).collect())
    }

    pub fn go_to(&mut self, trace: &Trace, positions: &StreamPositions) {
        self.cursors = positions.0.iter().map(|cursor| cursor.without_payload().reloaded(trace)).collect();
        self.current = None;
        self.waiting.clear();
    }

    /// `None` if no calls are left, or if an open call or equal start times leave no clean split here.
    pub(super) fn split_point(&mut self, trace: &Trace) -> Option<SplitPoint> {
        let current = self.current?;
        let next = self.cursors[current].peek(trace, &mut self.catalog, false).map(|start| (start, current));
        let next_starts: Vec<_> = self.waiting.iter().map(|waiting| waiting.0).chain(next).collect();
        let time = next_starts.iter().min()?.0;
        (time > self.latest_start && !self.cursors.iter().any(Cursor::has_open_calls))
            .then_some(SplitPoint { time, next_starts })
    }

    /// The calls after a split point of this trace, with the catalog as it was then.
    pub fn after(trace: &Trace, split: SplitPoint, catalog: Catalog) -> Option<Calls> {
        let mut cursors: Vec<_> = trace.streams.iter().map(|_| Cursor::finished()).collect();
        for &(next_start, stream) in &split.next_starts {
            let cursor = cursors.get_mut(stream)?;
            *cursor = Cursor::starting(trace, stream, split.time, next_start);
        }
        Some(Calls {
            catalog,
            cursors,
            waiting: split.next_starts.into_iter().map(Reverse).collect(),
            ..Calls::default()
        })
    }

    /// The share of the trace's blocks that has been read.
    pub fn progress(&self, trace: &Trace) -> f64 {
        let blocks = trace.streams.iter().map(|stream| stream.blocks.len());
        let done: usize =
            self.cursors.iter().zip(blocks.clone()).map(|(cursor, all)| cursor.blocks_done().min(all)).sum();
        done as f64 / blocks.sum::<usize>().max(1) as f64
    }

    /// Visits the calls that have not been visited yet. If `visit` breaks, the rest of its slice
    /// comes first next time. While the trace `is_growing`, calls in flight are left out, and the caller comes
    /// back after [`Trace::refresh`].
    pub fn visit<E>(
        &mut self,
        trace: &Trace,
        is_growing: bool,
        mut visit: impl FnMut(&mut CallSlice) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        self.start_merging(trace);
        while let Some((stream, indices)) = self.next(trace, is_growing) {
            let mut slice = CallSlice { trace, catalog: &self.catalog, batch: self.batch(stream), indices };
            if visit(&mut slice)?.is_break() {
                self.cursors[stream].next = slice.indices.start;
                break;
            }
        }
        // A stream that had nothing to give may have more next time.
        if is_growing {
            self.current = None;
            self.waiting.clear();
        }
        Ok(())
    }

    /// Puts every stream in the heap, unless a merge is under way.
    pub(super) fn start_merging(&mut self, trace: &Trace) {
        if self.current.is_none() && self.waiting.is_empty() {
            self.cursors.extend((self.cursors.len()..trace.streams.len()).map(Cursor::new));
            // A stream is decoded only when its first call is next, so only streams that overlap in time take memory.
            let times = self.cursors.iter().map(|cursor| cursor.earliest(trace));
            self.waiting.extend(times.zip(0..).map(Reverse));
        }
    }

    /// The stream of the next slice, and the indices of its calls in that stream's batch.
    pub(super) fn next(&mut self, trace: &Trace, is_growing: bool) -> Option<(usize, Range<usize>)> {
        loop {
            if self.current.is_none() {
                self.current = self.waiting.pop().map(|Reverse((_, stream))| stream);
            }
            let stream = self.current?;
            let cursor = &mut self.cursors[stream];
            let Some(start) = cursor.peek(trace, &mut self.catalog, is_growing) else {
                self.current = None;
                if !is_growing {
                    *cursor = Cursor::finished();
                }
                continue;
            };
            match self.waiting.peek_mut() {
                Some(mut other) if other.0 < (start, stream) => {
                    self.current = Some(std::mem::replace(&mut other.0, (start, stream)).1)
                }
                other => {
                    let until = other.map_or((Nanos::MAX, 0), |other| other.0);
                    let is_due = |start| {
                        let is_due = (start, stream) <= until;
                        if is_due {
                            self.latest_start = self.latest_start.max(start);
                        }
                        is_due
                    };
                    return Some((stream, cursor.take(is_due)));
                }
            }
        }
    }

    pub(super) fn batch(&self, stream: usize) -> &Arc<Batch> {
        &self.cursors[stream].ready
    }
}
