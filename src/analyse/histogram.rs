//! Summarises any number of durations in bounded memory.

use serde::Serialize;

use crate::units::Nanos;

/// Up to this many durations are kept as they are, so that small samples have exact percentiles
/// and take little room.
const MAX_EXACT: usize = 1024;

#[derive(Clone, Default)]
pub struct Histogram {
    count: u64,
    total: Nanos,
    max: Nanos,
    exact: Vec<u64>,
    /// Right to within 1%.
    buckets: Option<Box<hdrhistogram::Histogram<u64>>>,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Spread {
    pub total_ns: Nanos,
    pub mean_ns: Nanos,
    pub median_ns: Nanos,
    pub p99_ns: Nanos,
    pub max_ns: Nanos,
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, duration: Nanos) {
        self.count += 1;
        self.total += duration;
        self.max = self.max.max(duration);
        self.keep(duration.0);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn total(&self) -> Nanos {
        self.total
    }

    #[inline]
    fn keep(&mut self, duration: u64) {
        match &mut self.buckets {
            Some(buckets) => _ = buckets.record(duration),
            None if self.exact.len() < MAX_EXACT => self.exact.push(duration),
            None => _ = self.buckets().record(duration),
        }
    }

    fn buckets(&mut self) -> &mut hdrhistogram::Histogram<u64> {
        self.buckets.get_or_insert_with(|| {
            let mut buckets = hdrhistogram::Histogram::new(2).expect("two digits are allowed");
            std::mem::take(&mut self.exact).into_iter().for_each(|duration| _ = buckets.record(duration));
            Box::new(buckets)
        })
    }

    pub fn merge(&mut self, other: &Histogram) {
        self.count += other.count;
        self.total += other.total;
        self.max = self.max.max(other.max);
        other.exact.iter().for_each(|duration| self.keep(*duration));
        if let Some(theirs) = &other.buckets {
            let _ = self.buckets().add(&**theirs);
        }
    }

    /// Each bar's upper end and count. There are four bars to each doubling, and empty ones are left out.
    pub fn bars(&self) -> Vec<(Nanos, u64)> {
        let bucketed = self
            .buckets
            .iter()
            .flat_map(|buckets| buckets.iter_recorded())
            .map(|step| (step.value_iterated_to(), step.count_at_value()));
        let mut bars = std::collections::BTreeMap::new();
        for (duration, count) in self.exact.iter().map(|duration| (*duration, 1)).chain(bucketed) {
            let step = 1 << (duration.max(4).ilog2() - 2);
            *bars.entry(Nanos((duration / step + 1).saturating_mul(step))).or_default() += count;
        }
        bars.into_iter().collect()
    }

    pub fn percentiles<const N: usize>(&self, percents: [usize; N]) -> [Nanos; N] {
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        percents.map(|percent| match &self.buckets {
            Some(buckets) => Nanos(buckets.value_at_percentile(percent as f64)).min(self.max),
            None => Nanos(sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or(0)),
        })
    }

    pub fn spread(&self) -> Spread {
        let [median_ns, p99_ns] = self.percentiles([50, 99]);
        let mean_ns = Nanos(self.total.0 / self.count.max(1));
        Spread { total_ns: self.total, mean_ns, median_ns, p99_ns, max_ns: self.max }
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
    fn many_durations_are_within_one_percent() {
        let mut all = of(1..=500);
        all.merge(&of(501..=100_000));
        let spread = all.spread();
        assert!(spread.median_ns.0.abs_diff(50_000) <= 500 && spread.p99_ns.0.abs_diff(99_000) <= 990, "{spread:?}");
        assert_eq!((all.count(), spread.max_ns), (100_000, Nanos(100_000)));
    }
}
