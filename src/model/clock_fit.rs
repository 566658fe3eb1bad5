//! Puts a device's time stamps on the run's time axis.
//!
//! No driver says how its clock relates to the host's, but each command bounds the offset: it was
//! queued during its enqueue call, and had ended by its deadline. A line is fitted through the bounds
//! of each batch of commands, so drift and steps are followed over any length of time.

use serde::{Deserialize, Serialize};

use super::command::{BoxedCommand, Times, Timing};
use crate::units::Nanos;

/// A batch ends when it has this many commands, or covers this much time.
const MAX_BATCH: usize = 128;
const MAX_SPAN: Nanos = Nanos(1_000_000_000);
/// No working clock gains or loses more than this share.
const MAX_DRIFT: f64 = 0.01;
/// A drift is a fixed-point number with this many bits after the point.
const FRACTION_BITS: u32 = 48;

/// A command's times on the device's own clock.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Stamps {
    pub queued: u64,
    pub submitted: u64,
    pub start: u64,
    pub end: u64,
}

impl Stamps {
    /// Whether they can be those of a command that was enqueued and over within `window`. Some drivers
    /// answer with small constants.
    pub fn make_sense(&self, window: Nanos) -> bool {
        let longest = window.0 as f64 * (1.0 + MAX_DRIFT) + 20_000.0;
        self.start >= 1000 && self.end >= self.start && (self.end - self.start) as f64 <= longest
    }
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct DeviceClock {
    batch: Vec<(BoxedCommand, Stamps)>,
    /// The line of the last batch, which is kept for as long as it fits.
    line: Option<FittedLine>,
}

/// The host's time is `host` when the device's is `device`, and runs faster by the share `drift`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct FittedLine {
    device: u64,
    host: i64,
    drift: i64,
}

impl FittedLine {
    fn host_time(&self, stamp: u64) -> i64 {
        let elapsed = stamp.wrapping_sub(self.device) as i64;
        let drifted = (i128::from(elapsed) * i128::from(self.drift)) >> FRACTION_BITS;
        self.host.wrapping_add(elapsed).wrapping_add(drifted as i64)
    }
}

/// The least and the most by which a line may be shifted and still meet every command's bounds.
#[derive(Clone, Copy)]
struct Shifts {
    least: i64,
    most: i64,
}

impl Shifts {
    /// Negative if no shift meets all the bounds.
    fn slack(self) -> i64 {
        self.most.saturating_sub(self.least)
    }
}

impl DeviceClock {
    pub fn count(&self) -> usize {
        self.batch.len()
    }

    pub fn add(&mut self, command: BoxedCommand, stamps: Stamps, done: &mut Vec<BoxedCommand>) {
        let span = self.batch.first().map_or(Nanos(0), |(first, _)| command.origin.time - first.origin.time);
        if self.batch.len() >= MAX_BATCH || span > MAX_SPAN {
            self.flush(done);
        }
        self.batch.push((command, stamps));
    }

    /// Gives each command of the batch its times, and moves it to `done`.
    pub fn flush(&mut self, done: &mut Vec<BoxedCommand>) {
        let Some(line) = self.fit() else { return };
        self.line = Some(line);
        if !self.batch.is_sorted_by_key(|(_, stamps)| stamps.start) {
            self.batch.sort_by_key(|(_, stamps)| stamps.start);
        }
        done.extend(self.batch.drain(..).map(|(mut command, stamps)| {
            // Where the line misses a command's bounds, the bounds win.
            let (first, last) = (command.origin.time, command.deadline.unwrap_or(Nanos::MAX).max(command.origin.time));
            let at = |stamp| Nanos(line.host_time(stamp).max(0) as u64);
            let duration = Nanos(stamps.end) - Nanos(stamps.start);
            let start = at(stamps.start).min(last - duration).max(first);
            let queued = at(stamps.queued).clamp(first, start);
            let (submitted, end) = (at(stamps.submitted).clamp(queued, start), (start + duration).min(last));
            command.timing = Timing::Timed(Times { queued, submitted, start, end, duration });
            command
        }));
    }

    /// `None` for an empty batch.
    fn fit(&self) -> Option<FittedLine> {
        let (first, stamps) = self.batch.first()?;
        let host = self.line.map_or(first.origin.time.0 as i64, |line| line.host_time(stamps.start));
        let mut line = FittedLine { device: stamps.start, host, drift: self.line.map_or(0, |line| line.drift) };
        let mut shifts = self.shifts(&line, true);
        if shifts.slack() < 0 {
            let tilted = FittedLine { drift: self.best_drift(line), ..line };
            let tilted_shifts = self.shifts(&tilted, true);
            if tilted_shifts.slack() >= 0 {
                (line, shifts) = (tilted, tilted_shifts);
            }
        }
        let shift = if shifts.slack() < 0 {
            // This driver's `queued` does not lie in the enqueue call, but is still the best guess there is.
            let certain = self.shifts(&line, false);
            shifts.least.max(certain.least).min(certain.most)
        } else if self.line.is_some() {
            0.clamp(shifts.least, shifts.most)
        } else {
            shifts.least.midpoint(shifts.most)
        };
        Some(FittedLine { host: line.host.saturating_add(shift), ..line })
    }

    /// The slack is a concave function of the drift, so ternary search finds its maximum.
    fn best_drift(&self, line: FittedLine) -> i64 {
        let slack_with = |drift| self.shifts(&FittedLine { drift, ..line }, true).slack();
        let limit = (MAX_DRIFT * (1u64 << FRACTION_BITS) as f64) as i64;
        let (mut low, mut high) = (-limit, limit);
        for _ in 0..20 {
            let (middle, step) = (low.midpoint(high), (high - low) / 20);
            if slack_with(middle - step) < slack_with(middle + step) {
                low = middle - step;
            } else {
                high = middle + step;
            }
        }
        low.midpoint(high)
    }

    fn shifts(&self, line: &FittedLine, trusts_queued: bool) -> Shifts {
        let gap = |host: Nanos, stamp| (host.0 as i64).wrapping_sub(line.host_time(stamp));
        let (mut least, mut most) = (i64::MIN, i64::MAX);
        for (command, stamps) in &self.batch {
            if let Some(deadline) = command.deadline {
                most = most.min(gap(deadline, stamps.end));
            }
            if trusts_queued && (1..=stamps.start).contains(&stamps.queued) {
                least = least.max(gap(command.origin.time, stamps.queued));
                most = most.min(gap(command.returned, stamps.queued));
            } else {
                least = least.max(gap(command.origin.time, stamps.start));
            }
        }
        Shifts { least, most }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::command::Command;

    /// On the host's clock, a command is enqueued each millisecond, by a call of 2 us. It is queued 1 us into that
    /// call, runs from 100 to 300 us after the call began, and is known to be over at 400 us.
    /// `stamp` gives the device's stamp for a time. Returns how far each fitted start lies from the true one.
    fn errors(count: u64, stamp: impl Fn(u64) -> u64, change: impl Fn(&mut Stamps)) -> Vec<u64> {
        let (mut clock, mut done) = (DeviceClock::default(), Vec::new());
        for serial in 1..=count {
            let call = serial * 1_000_000;
            let mut command = Command::example(1, serial, call..call + 2000);
            command.deadline = Some(Nanos(call + 400_000));
            let [queued, submitted, start, end] = [1000, 50_000, 100_000, 300_000].map(|delay| stamp(call + delay));
            let mut stamps = Stamps { queued, submitted, start, end };
            change(&mut stamps);
            clock.add(Box::new(command), stamps, &mut done);
        }
        clock.flush(&mut done);
        assert_eq!(done.len() as u64, count);
        let error = |command: &BoxedCommand| {
            let Times { queued, submitted, start, end, .. } = command.times().unwrap();
            assert!([command.origin.time, queued, submitted, start, end, command.deadline.unwrap()].is_sorted());
            start.0.abs_diff(command.origin.time.0 + 100_000)
        };
        done.iter().map(error).collect()
    }

    const OFFSET: u64 = 1 << 60;

    #[test]
    fn an_offset_is_found() {
        assert_eq!(errors(300, |time| OFFSET + time, |_| {}), [0; 300]);
    }

    #[test]
    fn a_drift_is_followed_to_within_the_enqueue_call() {
        for per_million in [995_000, 999_980, 1_000_020, 1_005_000] {
            let errors = errors(1000, |time| OFFSET + time * per_million / 1_000_000, |_| {});
            assert!(errors.iter().all(|error| *error <= 2000), "{per_million}: {errors:?}");
        }
    }

    #[test]
    fn a_step_in_the_clock_spoils_only_its_own_batch() {
        let errors = errors(384, |time| OFFSET + time + if time > 200_500_000 { 5_000_000_000 } else { 0 }, |_| {});
        assert!(errors[..MAX_BATCH].iter().chain(&errors[2 * MAX_BATCH..]).all(|error| *error <= 1000), "{errors:?}");
    }

    #[test]
    fn without_a_queued_stamp_a_command_lies_between_its_call_and_its_deadline() {
        assert_eq!(errors(10, |time| OFFSET + time, |stamps| stamps.queued = 0), [0; 10]);
    }

    #[test]
    fn constant_reversed_and_overlong_stamps_make_no_sense() {
        let make_sense = |start, end| Stamps { queued: 0, submitted: 0, start, end }.make_sense(Nanos(1_000_000));
        assert!(make_sense(5000, 1_005_000));
        assert!(!make_sense(2, 3) && !make_sense(5000, 4999) && !make_sense(5000, 2_000_000));
    }
}
