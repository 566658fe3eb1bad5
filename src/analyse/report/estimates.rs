//! Estimates when and for how long the commands ran that sampling left untimed.
//!
//! A command gets the mean time of the latest samples that are like it, and starts as soon as it is enqueued and its
//! queue is free. A driver's stamps overstate a short command, so a series of estimates may not fit before the moment
//! by which it had ended. It is then scaled down to fit. Totals keep a little of the excess, so that they can be
//! compared with those of a run in which every command was timed, but a queue's never grow longer than the run.

use rustc_hash::FxHashMap;

use crate::units::Nanos;

/// Past this many means, all are forgotten.
const MAX_MEANS: usize = 1 << 16;
/// A command's time in the totals is at most this many times what fits.
const MAX_EXCESS: f64 = 1.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interval {
    pub start: Nanos,
    pub end: Nanos,
}

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    pub interval: Interval,
    /// For the totals.
    pub duration: Nanos,
}

#[derive(Default)]
struct QueueTimes {
    /// The end of its latest command.
    free_from: Nanos,
    total: Nanos,
}

/// A command on a queue whose commands may be sampled.
pub struct Sampled<T> {
    pub tag: T,
    pub queue: u32,
    pub is_in_order: bool,
    pub serial: u64,
    /// Hashes that commands share if they are alike: in kernel, caller and size, and then in kernel alone.
    pub kinds: [u64; 2],
    /// A kernel's first launch is often unlike the rest.
    pub is_first: bool,
    pub enqueued: Nanos,
    pub deadline: Nanos,
    pub timed: Option<Interval>,
}

pub struct Estimator<T> {
    waiting: Vec<Sampled<T>>,
    means: FxHashMap<u64, Nanos>,
    queues: FxHashMap<u32, QueueTimes>,
}

impl<T> Default for Estimator<T> {
    fn default() -> Estimator<T> {
        Estimator { waiting: Vec::new(), means: FxHashMap::default(), queues: FxHashMap::default() }
    }
}

impl<T: Copy> Estimator<T> {
    pub fn add(&mut self, command: Sampled<T>) {
        self.waiting.push(command);
    }

    /// Each untimed command that was added since the last time, with its estimate if a command like it has been timed.
    pub fn estimate(&mut self, run_start: Nanos) -> Vec<(Sampled<T>, Option<Estimate>)> {
        self.learn();
        let mut commands = std::mem::take(&mut self.waiting);
        commands.sort_by_key(|command| (command.queue, command.serial));
        let is_untimed = |command: &Sampled<T>| command.timed.is_none();
        let is_one_series = |a: &Sampled<T>, b: &Sampled<T>| {
            is_untimed(a) && is_untimed(b) && (a.queue, a.deadline) == (b.queue, b.deadline)
        };
        let (mut estimates, mut all_series) = (Vec::new(), commands.chunk_by(is_one_series).peekable());
        while let Some(series @ [first, ..]) = all_series.next() {
            if let Some(timed) = first.timed {
                let QueueTimes { free_from, total } = self.queues.entry(first.queue).or_default();
                (*free_from, *total) = (timed.end.max(*free_from), *total + (timed.end - timed.start));
                continue;
            }
            let next = all_series.peek().map(|next| &next[0]).filter(|next| next.queue == first.queue);
            let next_start = next.and_then(|next| next.timed).map_or(Nanos::MAX, |timed| timed.start);
            estimates.extend(self.place(series, first.deadline.min(next_start), run_start));
        }
        commands.into_iter().filter(is_untimed).zip(estimates).collect()
    }

    fn learn(&mut self) {
        if self.means.len() > MAX_MEANS {
            self.means.clear();
        }
        let mut sums: FxHashMap<u64, (Nanos, u64)> = FxHashMap::default();
        for command in &self.waiting {
            let Some(Interval { start, end }) = command.timed else { continue };
            if command.is_first {
                self.means.entry(command.kinds[1]).or_insert(end - start);
                continue;
            }
            for kind in command.kinds {
                let (total, count) = sums.entry(kind).or_default();
                (*total, *count) = (*total + (end - start), *count + 1);
            }
        }
        self.means.extend(sums.into_iter().map(|(kind, (total, count))| (kind, Nanos(total.0 / count))));
    }

    /// Places untimed commands that follow one another in a queue, and had all ended by `limit` if it is in order.
    fn place(&mut self, series: &[Sampled<T>], limit: Nanos, run_start: Nanos) -> Vec<Option<Estimate>> {
        let QueueTimes { free_from, total } = self.queues.entry(series[0].queue).or_default();
        let earliest = series[0].enqueued.max(*free_from);
        let mut place = |command: &Sampled<T>| {
            let duration = *command.kinds.iter().find_map(|kind| self.means.get(kind))?;
            let start = if command.is_in_order { command.enqueued.max(*free_from) } else { command.enqueued };
            *free_from = start + duration;
            Some(Estimate { interval: Interval { start, end: *free_from }, duration })
        };
        let mut estimates: Vec<_> = series.iter().map(&mut place).collect();
        let sum = |estimates: &[Option<Estimate>]| estimates.iter().flatten().map(|estimate| estimate.duration).sum();
        if series[0].is_in_order && *free_from > limit.max(earliest) {
            let fit = (limit - earliest).share_of(*free_from - earliest);
            let left_of_run = (limit - run_start - *total).share_of(sum(&estimates));
            let kept = left_of_run.clamp(fit, fit * MAX_EXCESS).min(1.0);
            let scaled = |time: Nanos| earliest + (time - earliest).times(fit);
            for Estimate { interval, duration } in estimates.iter_mut().flatten() {
                *interval = Interval { start: scaled(interval.start), end: scaled(interval.end) };
                *duration = duration.times(kept);
            }
            *free_from = limit.max(earliest);
        }
        *total += sum(&estimates);
        estimates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type StartAndEnd = Option<(u64, u64)>;

    /// Each command is its kind, the time of its enqueue, and its start and end if it is timed.
    fn estimates(deadline: u64, commands: &[(u64, u64, StartAndEnd)]) -> Vec<StartAndEnd> {
        let mut estimator = Estimator::default();
        for (serial, &(kind, enqueued, timed)) in commands.iter().enumerate().rev() {
            estimator.add(Sampled {
                tag: (),
                queue: 0,
                is_in_order: true,
                serial: serial as u64,
                kinds: [kind, kind / 10],
                is_first: serial == 0,
                enqueued: Nanos(enqueued),
                deadline: Nanos(deadline),
                timed: timed.map(|(start, end)| Interval { start: Nanos(start), end: Nanos(end) }),
            });
        }
        let estimates = estimator.estimate(Nanos(0)).into_iter().map(|(_, estimate)| estimate);
        estimates.map(|estimate| estimate.map(|Estimate { interval, .. }| (interval.start.0, interval.end.0))).collect()
    }

    #[test]
    fn a_command_takes_as_long_as_the_samples_most_like_it_but_the_first() {
        let samples = [(11, 0, Some((0, 500))), (11, 1, Some((500, 510))), (12, 2, Some((510, 540)))];
        let untimed = [(11, 3, None), (12, 4, None), (13, 700, None), (25, 800, None)];
        let expected = [Some((540, 550)), Some((550, 580)), Some((700, 720)), None];
        assert_eq!(estimates(1000, &[&samples[..], &untimed].concat()), expected);
    }

    #[test]
    fn estimates_fit_before_the_next_sample_and_the_deadline() {
        let commands = [(10, 0, Some((0, 10))), (10, 1, None), (10, 2, None), (10, 3, Some((20, 30))), (10, 4, None)];
        assert_eq!(estimates(34, &commands), [Some((10, 15)), Some((15, 20)), Some((30, 34))]);
    }
}
