//! Puts changes that arrive late and out of order back in order of time.

use crate::units::Nanos;

/// A command that never ends would keep all later changes waiting. So only half this many are ever kept back.
const MAX_WAITING: usize = 1 << 21;

pub struct ReorderBuffer<T> {
    waiting: Vec<(Nanos, T)>,
    /// The time of the last change that was given out.
    reached: Nanos,
    /// How many were left waiting then.
    left: usize,
}

impl<T> Default for ReorderBuffer<T> {
    fn default() -> ReorderBuffer<T> {
        ReorderBuffer { waiting: Vec::new(), reached: Nanos(0), left: 0 }
    }
}

impl<T> ReorderBuffer<T> {
    pub fn push(&mut self, time: Nanos, change: T) {
        self.waiting.push((time.max(self.reached), change));
    }

    /// The changes up to `horizon`, in order. To keep the cost of sorting linear, it gives none until their number has
    /// doubled, unless `horizon` is [`Nanos::MAX`].
    pub fn drain(&mut self, horizon: Nanos) -> impl Iterator<Item = (Nanos, T)> {
        let mut count = 0;
        if horizon == Nanos::MAX || self.waiting.len() >= 2 * self.left {
            self.waiting.sort_by_key(|(time, _)| *time);
            count = self
                .waiting
                .partition_point(|(time, _)| *time <= horizon)
                .max(self.waiting.len().saturating_sub(MAX_WAITING / 2));
            self.left = self.waiting.len() - count;
            self.reached = count.checked_sub(1).map_or(self.reached, |last| self.waiting[last].0);
        }
        self.waiting.drain(..count)
    }
}
