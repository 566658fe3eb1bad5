//! Summarises any number of durations in bounded memory.

use serde::Serialize;

use crate::units::Nanos;

/// Up to this many durations are kept as they are, so that small samples have exact percentiles
/// and take little memory.
const MAX_EXACT: usize = 256;
/// There are this many buckets to each doubling, so the middle of one is right to within 1%.
const STEPS: usize = 64;

#[derive(Clone, Default)]
pub struct Histogram {
    /// The durations that are not in the buckets yet.
    exact: Vec<u64>,
    /// These three are of the durations in the buckets.
    count: u64,
    total: Nanos,
    max: Nanos,
    buckets: Vec<Octave>,
}

/// The buckets of one doubling, if any is in use.
type Octave = Option<Box<[u64; STEPS]>>;

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Spread {
    pub total_ns: Nanos,
    pub mean_ns: Nanos,
    pub median_ns: Nanos,
    pub p99_ns: Nanos,
    pub max_ns: Nanos,
}

#[inline]
fn add_to_bucket(buckets: &mut Vec<Octave>, duration: u64, count: u64) {
    let shift = (duration | STEPS as u64).ilog2() - STEPS.ilog2();
    let (octave, step) = (shift as usize + usize::from(duration >= STEPS as u64), (duration >> shift) as usize % STEPS);
    if buckets.len() <= octave {
        buckets.resize(octave + 1, None);
    }
    buckets[octave].get_or_insert_with(|| Box::new([0; STEPS]))[step] += count;
}

/// The upper end of the bar that a duration is counted in.
pub fn bar_of(Nanos(duration): Nanos) -> Nanos {
    let step = 1 << (duration.max(4).ilog2() - 2);
    Nanos((duration / step + 1).saturating_mul(step))
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, duration: Nanos) {
        if self.exact.len() >= MAX_EXACT {
            self.flush();
        }
        self.exact.push(duration.0);
    }

    pub fn count(&self) -> u64 {
        self.count + self.exact.len() as u64
    }

    pub fn total(&self) -> Nanos {
        self.total + self.exact.iter().copied().map(Nanos).sum()
    }

    fn max(&self) -> Nanos {
        self.exact.iter().copied().map(Nanos).fold(self.max, Nanos::max)
    }

    fn flush(&mut self) {
        let (mut total, mut max) = (u128::from(self.total.0), self.max.0);
        for &duration in &self.exact {
            (total, max) = (total + u128::from(duration), max.max(duration));
            add_to_bucket(&mut self.buckets, duration, 1);
        }
        (self.count, self.total, self.max) = (self.count(), Nanos(total.try_into().unwrap_or(u64::MAX)), Nanos(max));
        self.exact.clear();
    }

    /// The middle and the count of each bucket that is not empty, shortest first.
    fn bucketed(&self) -> impl Iterator<Item = (u64, u64)> {
        let octaves = self.buckets.iter().zip(0u32..).filter_map(|(counts, octave)| Some((counts.as_deref()?, octave)));
        octaves.flat_map(|(counts, octave)| {
            let (shift, first) = octave.checked_sub(1).map_or((0, 0), |shift| (shift, STEPS as u64));
            let buckets = (first..).zip(counts).filter(|(_, count)| **count > 0);
            buckets.map(move |(step, count)| ((step << shift) + (1 << shift) / 2, *count))
        })
    }

    fn counted(&self) -> impl Iterator<Item = (u64, u64)> {
        self.exact.iter().map(|duration| (*duration, 1)).chain(self.bucketed())
    }

    pub fn merge(&mut self, other: &Histogram) {
        self.count += other.count;
        self.total += other.total;
        self.max = self.max.max(other.max);
        other.exact.iter().for_each(|duration| self.add(Nanos(*duration)));
        other.bucketed().for_each(|(duration, count)| add_to_bucket(&mut self.buckets, duration, count));
    }

    /// Each bar's upper end and count. There are four bars to each doubling, and empty ones are left out.
    pub fn bars(&self) -> Vec<(Nanos, u64)> {
        let mut bars = std::collections::BTreeMap::new();
        for (duration, count) in self.counted() {
            *bars.entry(bar_of(Nanos(duration))).or_default() += count;
        }
        bars.into_iter().collect()
    }

    pub fn percentiles<const N: usize>(&self, percents: [usize; N]) -> [Nanos; N] {
        let mut counted: Vec<_> = self.counted().collect();
        counted.sort_unstable();
        percents.map(|percent| {
            let (rank, mut seen) = ((self.count() * percent as u64).div_ceil(100), 0);
            let reaches_rank = |(_, count): &&(u64, u64)| {
                seen += count;
                seen >= rank
            };
            counted.iter().find(reaches_rank).map_or(Nanos(0), |(duration, _)| Nanos(*duration).min(self.max()))
        })
    }

    pub fn spread(&self) -> Spread {
        let [median_ns, p99_ns] = self.percentiles([50, 99]);
        let total_ns = self.total();
        Spread { total_ns, mean_ns: Nanos(total_ns.0 / self.count().max(1)), median_ns, p99_ns, max_ns: self.max() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(durations: std::ops::RangeInclusive<u64>) -> Histogram {
        let mut histogram = Histogram::default();
        durations.for_each(|duration| histogram.add(Nanos(duration)));
        histogram
    }

    #[test]
    fn few_durations_are_exact() {
        let Spread { total_ns, mean_ns, median_ns, p99_ns, max_ns } = of(1001..=1200).spread();
        assert_eq!(
            [total_ns, mean_ns, median_ns, p99_ns, max_ns].map(|time| time.0),
            [220_100, 1100, 1100, 1198, 1200]
        );
    }

    #[test]
    fn every_size_of_duration_has_a_bucket() {
        for duration in (0..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits, u64::MAX >> bits]) {
            let mut histogram = Histogram::default();
            (0..2000).for_each(|_| histogram.add(Nanos(duration)));
            histogram.add(Nanos::MAX);
            assert!(histogram.spread().median_ns.0.abs_diff(duration) <= duration / 100, "{duration}");
        }
    }

    #[test]
    fn many_durations_are_within_one_percent() {
        let mut all = of(1..=500);
        all.merge(&of(501..=100_000));
        let spread = all.spread();
        assert!(spread.median_ns.0.abs_diff(50_000) <= 500 && spread.p99_ns.0.abs_diff(99_000) <= 990, "{spread:?}");
        assert_eq!((all.count(), spread.max_ns), (100_000, Nanos(100_000)));
    }
}
