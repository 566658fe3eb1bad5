//! Puts a device's time stamps on the run's time axis.
//!
//! No driver says how its clock relates to the host's, but each command bounds the offset: it was
//! queued during its enqueue call, and had ended by its deadline. A line is fitted through the bounds
//! of each batch of commands, so drift and steps are followed over any length of time.

use serde::{Deserialize, Serialize};

use super::command::{Pending, Times, Timing};
use crate::units::Nanos;

/// The commands of a larger batch would have left the cache before they are handed on.
const BATCH: usize = 128;
/// A batch ends when it covers this much time.
const MAX_SPAN: Nanos = Nanos(1_000_000_000);
/// No working clock gains or loses more than this share.
const MAX_DRIFT: f64 = 0.01;
/// A line holds its drift with this many binary places.
const PLACES: u32 = 48;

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
        let room = window.0 as f64 * (1.0 + MAX_DRIFT) + 20_000.0;
        self.start >= 1000 && self.end >= self.start && (self.end - self.start) as f64 <= room
    }
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct DeviceClock {
    batch: Vec<(Pending, Stamps)>,
    /// The line of the last batch, which is kept for as long as it fits.
    line: Option<Line>,
}

/// The host's time is `host` when the device's is `device`, and runs faster by the share `drift`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Line {
    device: u64,
    host: i64,
    drift: i64,
}

impl Line {
    #[inline]
    fn at(&self, stamp: u64) -> i64 {
        let elapsed = stamp.wrapping_sub(self.device) as i64;
        self.host.wrapping_add(elapsed).wrapping_add(((i128::from(elapsed) * i128::from(self.drift)) >> PLACES) as i64)
    }
}

impl DeviceClock {
    pub fn count(&self) -> usize {
        self.batch.len()
    }

    #[inline(always)]
    pub fn add(&mut self, command: Pending, stamps: Stamps, done: &mut Vec<Pending>) {
        if self
            .batch
            .first()
            .is_some_and(|(first, _)| self.batch.len() >= BATCH || command.origin.time - first.origin.time > MAX_SPAN)
        {
            self.place(done);
        }
        self.batch.push((command, stamps));
    }

    /// Gives each command of the batch its times, and moves it to `done`.
    pub fn place(&mut self, done: &mut Vec<Pending>) {
        let Some(line) = self.fit() else { return };
        self.line = Some(line);
        if !self.batch.is_sorted_by_key(|(_, stamps)| stamps.start) {
            self.batch.sort_by_cached_key(|(_, stamps)| stamps.start);
        }
        done.extend(self.batch.drain(..).map(|(mut command, stamps)| {
            let (first, last) = (command.origin.time, command.deadline.unwrap_or(Nanos::MAX).max(command.origin.time));
            let at = |stamp| Nanos(line.at(stamp).max(0) as u64);
            let duration = Nanos(stamps.end) - Nanos(stamps.start);
            let start = at(stamps.start).min(last - duration).max(first);
            let queued = at(stamps.queued).clamp(first, start);
            let (submitted, end) = (at(stamps.submitted).clamp(queued, start), (start + duration).min(last));
            command.timing = Timing::Timed(Times { queued, submitted, start, end, duration });
            command
        }));
    }

    fn fit(&self) -> Option<Line> {
        let (first, stamps) = self.batch.first()?;
        let guess = self.line.map_or(first.origin.time.0 as i64, |line| line.at(stamps.start));
        let mut line = Line { device: stamps.start, host: guess, drift: self.line.map_or(0, |line| line.drift) };
        let room = |(least, most): (i64, i64)| most.saturating_sub(least);
        let mut shifts = self.shifts(&line, true);
        if room(shifts) < 0 {
            // The room is concave in the drift.
            let most = (MAX_DRIFT * (1u64 << PLACES) as f64) as i64;
            let (mut low, mut high) = (-most, most);
            for _ in 0..20 {
                let (middle, step) = (low.midpoint(high), (high - low) / 20);
                let [below, above] =
                    [middle - step, middle + step].map(|drift| room(self.shifts(&Line { drift, ..line }, true)));
                (low, high) = if below < above { (middle - step, high) } else { (low, middle + step) };
            }
            let tilted = Line { drift: low.midpoint(high), ..line };
            let tilted_shifts = self.shifts(&tilted, true);
            if room(tilted_shifts) >= 0 {
                (line, shifts) = (tilted, tilted_shifts);
            }
        }
        let (least, most) = shifts;
        let shift = match self.line {
            Some(_) if least <= most => 0.clamp(least, most),
            None if least <= most => least.midpoint(most),
            // This driver's `queued` does not lie in the call, but is still the best guess there is.
            _ => {
                let (floor, ceiling) = self.shifts(&line, false);
                least.min(ceiling).max(floor.min(ceiling))
            }
        };
        Some(Line { host: line.host.saturating_add(shift), ..line })
    }

    /// The least and the most by which `line` may be shifted.
    fn shifts(&self, line: &Line, trusts_queued: bool) -> (i64, i64) {
        let gap = |host: Nanos, stamp| (host.0 as i64).wrapping_sub(line.at(stamp));
        self.batch.iter().fold((i64::MIN, i64::MAX), |(least, most), (command, stamps)| {
            let most = command.deadline.map_or(most, |deadline| most.min(gap(deadline, stamps.end)));
            match trusts_queued && (1..=stamps.start).contains(&stamps.queued) {
                true => {
                    (least.max(gap(command.origin.time, stamps.queued)), most.min(gap(command.returned, stamps.queued)))
                }
                false => (least.max(gap(command.origin.time, stamps.start)), most),
            }
        })
    }
}
