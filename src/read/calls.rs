//! Merges the streams of a trace into one sequence of calls, in order of their starts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::batch::{Batch, Spent, Stretch};
use super::cursor::Cursor;
use super::{Catalog, Trace};
use crate::units::Nanos;

#[derive(Default)]
pub struct Calls {
    pub catalog: Catalog,
    cursors: Vec<Cursor>,
    spent: Spent,
    /// The stream that gave the latest call.
    current: Option<usize>,
    /// The others that have more to give, each with a time no later than its next call.
    waiting: BinaryHeap<Reverse<(Nanos, usize)>>,
    /// The latest start of a call that was handed out.
    reached: Nanos,
}

/// A moment that parts the calls that have been handed out from the rest.
#[derive(Serialize, Deserialize)]
pub struct Moment {
    pub time: Nanos,
    /// Each stream that has more to give, with a time no later than its next call.
    dues: Vec<(Nanos, usize)>,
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
        self.current = None;
        self.waiting.clear();
    }

    /// `None` where no time parts the calls, or none is left.
    pub(super) fn moment(&mut self, trace: &Trace) -> Option<Moment> {
        let current = self.current?;
        let next =
            self.cursors[current].peek(trace, &mut self.catalog, &mut self.spent, false).map(|start| (start, current));
        let dues: Vec<_> = self.waiting.iter().map(|due| due.0).chain(next).collect();
        let time = dues.iter().min()?.0;
        (time > self.reached && !self.cursors.iter().any(Cursor::holds_back)).then_some(Moment { time, dues })
    }

    /// The calls after a moment of this trace, with the catalog as it was then.
    pub fn after(trace: &Trace, moment: Moment, catalog: Catalog) -> Option<Calls> {
        let mut cursors: Vec<_> = trace.streams.iter().map(|_| Cursor::finished()).collect();
        for &(due, stream) in &moment.dues {
            let cursor = cursors.get_mut(stream)?;
            *cursor = Cursor::starting(trace, stream, moment.time, due);
        }
        Some(Calls { catalog, cursors, waiting: moment.dues.into_iter().map(Reverse).collect(), ..Calls::default() })
    }

    /// The share of the trace's blocks that has been read.
    pub fn progress(&self, trace: &Trace) -> f64 {
        let blocks = trace.streams.iter().map(|stream| stream.blocks.len());
        let done: usize =
            self.cursors.iter().zip(blocks.clone()).map(|(cursor, all)| cursor.blocks_done().min(all)).sum();
        done as f64 / blocks.sum::<usize>().max(1) as f64
    }

    /// Visits the calls that have not been visited yet. What a visit that breaks has left of its stretch
    /// comes next time. While the trace `is_growing`, calls in flight are left out, and the caller comes
    /// back after [`Trace::refresh`].
    pub fn visit<E>(
        &mut self,
        trace: &Trace,
        is_growing: bool,
        mut visit: impl FnMut(&mut Stretch) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        self.begin(trace);
        while let Some((stream, places)) = self.next(trace, is_growing) {
            let mut stretch = Stretch { trace, catalog: &self.catalog, batch: self.batch(stream), places };
            if visit(&mut stretch)?.is_break() {
                self.cursors[stream].next = stretch.places.start;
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

    /// Lines the streams up, unless they are.
    pub(super) fn begin(&mut self, trace: &Trace) {
        if self.current.is_none() && self.waiting.is_empty() {
            self.cursors.extend((self.cursors.len()..trace.streams.len()).map(Cursor::new));
            // A stream is not decoded before its time has come, so only those that overlap take memory.
            let times = self.cursors.iter().map(|cursor| cursor.earliest(trace));
            self.waiting.extend(times.zip(0..).map(Reverse));
        }
    }

    /// The stream of the next stretch, and the places of its calls in that stream's batch.
    #[inline]
    pub(super) fn next(&mut self, trace: &Trace, is_growing: bool) -> Option<(usize, Range<usize>)> {
        loop {
            let stream = *self.current.insert(self.current.or_else(|| Some(self.waiting.pop()?.0.1))?);
            let cursor = &mut self.cursors[stream];
            let Some(start) = cursor.peek(trace, &mut self.catalog, &mut self.spent, is_growing) else {
                self.current = None;
                if !is_growing {
                    *cursor = Cursor::finished();
                }
                continue;
            };
            match self.waiting.peek_mut() {
                Some(mut rival) if rival.0 < (start, stream) => {
                    self.current = Some(std::mem::replace(&mut rival.0, (start, stream)).1)
                }
                rival => {
                    let until = rival.map_or((Nanos::MAX, 0), |rival| rival.0);
                    let is_due = |start| {
                        let is_due = (start, stream) <= until;
                        self.reached = if is_due { self.reached.max(start) } else { self.reached };
                        is_due
                    };
                    return Some((stream, cursor.take(is_due)));
                }
            }
        }
    }

    #[inline]
    pub(super) fn batch(&self, stream: usize) -> &Arc<Batch> {
        &self.cursors[stream].ready
    }
}
