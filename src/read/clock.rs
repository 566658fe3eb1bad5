//! Converts a process's ticks to the run's time, by interpolating between its clock pairs.

use cltrace_schema::format::{ClockPair, Ticks};

use crate::units::Nanos;

/// Closer pairs would give a rate that is mostly noise.
const MIN_SPACING_NANOS: u64 = 200_000;

#[derive(Default)]
pub struct Clock {
    /// Rising on both clocks, once [`Clock::finish`] has run.
    pairs: Vec<ClockPair>,
    /// Added to `CLOCK_MONOTONIC` to give the run's time.
    shift: i128,
}

/// A range of ticks over which the conversion is one multiplication.
#[derive(Clone, Copy, Default)]
pub struct Segment {
    from: Ticks,
    until: Ticks,
    anchor: Ticks,
    base: i64,
    /// Nanoseconds for each tick, times 2^32.
    rate: i64,
}

impl Clock {
    pub fn add(&mut self, pair: ClockPair) {
        self.pairs.push(pair);
    }

    pub fn first_nanos(&self) -> Option<u64> {
        self.pairs.iter().map(|pair| pair.nanos).min()
    }

    pub fn finish(&mut self, shift: i128) {
        self.shift = shift;
        self.pairs.sort_unstable();
        self.pairs.dedup_by(|pair, kept| {
            pair.ticks == kept.ticks || pair.nanos.saturating_sub(kept.nanos) < MIN_SPACING_NANOS
        });
    }

    /// The run's time of a reading of this process's `CLOCK_MONOTONIC`.
    pub fn of_monotonic(&self, nanos: u64) -> Nanos {
        Nanos((i128::from(nanos) + self.shift).clamp(0, i64::MAX.into()) as u64)
    }

    pub fn time_of(&self, ticks: Ticks) -> Nanos {
        self.convert(&mut Segment::default(), ticks)
    }

    /// Converts `ticks`. `segment` remembers where the last conversion was.
    #[inline]
    pub fn convert(&self, segment: &mut Segment, ticks: Ticks) -> Nanos {
        if !(segment.from..segment.until).contains(&ticks) {
            self.move_to(segment, ticks);
        }
        let offset = ticks.0.wrapping_sub(segment.anchor.0) as i64;
        let elapsed = ((i128::from(offset) * i128::from(segment.rate)) >> 32) as i64;
        Nanos(segment.base.wrapping_add(elapsed).max(0) as u64)
    }

    fn move_to(&self, segment: &mut Segment, ticks: Ticks) {
        let next = self.pairs.partition_point(|pair| pair.ticks <= ticks);
        let anchor = self.pairs.get(next.saturating_sub(1)).copied().unwrap_or_default();
        // Outside the pairs, the rate over all of them is the best guess.
        let (early, late) = match (next.checked_sub(1), self.pairs.get(next), &self.pairs[..]) {
            (Some(_), Some(late), _) => (anchor, *late),
            (_, _, [first, .., last]) => (*first, *last),
            _ => (ClockPair::default(), ClockPair { ticks: Ticks(1), nanos: 1 }),
        };
        let rate = (i128::from(late.nanos - early.nanos) << 32) / i128::from(late.ticks.since(early.ticks));
        *segment = Segment {
            from: if next == 0 { Ticks(0) } else { anchor.ticks },
            until: self.pairs.get(next).map_or(Ticks::MAX, |pair| pair.ticks),
            anchor: anchor.ticks,
            base: (i128::from(anchor.nanos) + self.shift) as i64,
            rate: rate.try_into().unwrap_or(i64::MAX),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_segment_has_its_own_rate() {
        let mut clock = Clock::default();
        for (ticks, nanos) in
            [(6_000_000, 3_000_000), (2_000_000, 1_000_000), (10_000_000, 4_000_000), (6_000_001, 3_000_090)]
        {
            clock.add(ClockPair { ticks: Ticks(ticks), nanos });
        }
        clock.finish(-500_000);
        let mut segment = Segment::default();
        let times =
            [4_000_000, 8_000_000, 18_000_000, 1_000_000].map(|ticks| clock.convert(&mut segment, Ticks(ticks)).0);
        assert_eq!(times, [1_500_000, 3_000_000, 6_500_000, 125_000]);
    }
}
