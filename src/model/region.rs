//! Sets of bytes with a regular shape: a range, the rows of a rectangle, or one member of each struct in an array.

use std::fmt::{self, Display};
use std::ops::Range;

/// The most runs that are compared to find a byte that two regions share.
const MAX_STEPS: usize = 256;

/// A run of bytes, repeated along up to two axes. It is never empty, and its runs never touch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Region {
    start: u64,
    run: u64,
    /// The inner one first. An unused one has a count of 1.
    axes: [Axis; 2],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Axis {
    pub stride: u64,
    pub count: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Overlap {
    None,
    /// The first run of shared bytes.
    At(Range<u64>),
    Unknown,
}

impl Axis {
    const UNUSED: Axis = Axis { stride: 0, count: 1 };

    /// How far the last repetition lies from the first.
    fn reach(self) -> Option<u64> {
        self.stride.checked_mul(self.count.checked_sub(1)?)
    }
}

impl Region {
    /// `None` if the range is empty.
    pub fn of(range: Range<u64>) -> Option<Region> {
        (!range.is_empty()).then(|| Region {
            start: range.start,
            run: range.end - range.start,
            axes: [Axis::UNUSED; 2],
        })
    }

    /// `run` bytes at `start`, repeated along each axis, and whether the region is exactly that. A shape that is too
    /// irregular gives the range from its first byte to its last. `None` if it is empty or passes the last address.
    pub fn repeated(start: u64, run: u64, axes: &mut [Axis]) -> Option<(Region, bool)> {
        let end = axes.iter().try_fold(start.checked_add(run)?, |end, axis| end.checked_add(axis.reach()?))?;
        let mut region = Region::of(start..start + run)?;
        axes.sort_unstable();
        for axis in axes.iter().filter(|axis| axis.count > 1 && axis.stride > 0) {
            let extent = region.end() - start;
            match &mut region.axes {
                [Axis::UNUSED, _] if axis.stride <= region.run => region.run += axis.reach()?,
                [last, Axis::UNUSED] | [_, last] if last.stride.checked_mul(last.count) == Some(axis.stride) => {
                    last.count *= axis.count
                }
                [unused @ Axis::UNUSED, _] | [_, unused @ Axis::UNUSED] if axis.stride > extent => *unused = *axis,
                _ => return Some((Region::of(start..end)?, false)),
            }
        }
        Some((region, true))
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.axes.iter().fold(self.start + self.run, |end, axis| end + axis.stride * (axis.count - 1))
    }

    /// From its first byte to its last.
    pub fn hull(&self) -> Range<u64> {
        self.start..self.end()
    }

    pub fn is_contiguous(&self) -> bool {
        self.axes[0] == Axis::UNUSED
    }

    /// The bytes between one run and the next in a row, or 0.
    pub fn gap(&self) -> u64 {
        self.axes[0].stride.saturating_sub(self.run)
    }

    /// The same shape at another start. `None` if it would pass the last address.
    pub fn moved_to(self, start: u64) -> Option<Region> {
        start.checked_add(self.end() - self.start).map(|_| Region { start, ..self })
    }

    /// The first run that ends after `position`.
    fn run_after(&self, position: u64) -> Option<Range<u64>> {
        let [inner, outer] = self.axes;
        // The start of the first repetition that ends after the position, where each takes `extent` bytes.
        let first = |start: u64, extent: u64, axis: Axis| match position.checked_sub(start + extent) {
            Some(beyond) => start + (beyond / axis.stride + 1) * axis.stride,
            None => start,
        };
        (position < self.end()).then(|| {
            let row = first(self.start, self.run + inner.stride * (inner.count - 1), outer);
            let start = first(row, self.run, inner);
            start..start + self.run
        })
    }

    /// Whether it certainly has each byte of the other.
    pub fn covers(&self, other: &Region) -> bool {
        self == other
            || self.run_after(other.start).is_some_and(|run| run.start <= other.start && other.end() <= run.end)
    }

    pub fn overlap(&self, other: &Region) -> Overlap {
        let mut position = self.start.max(other.start);
        for _ in 0..MAX_STEPS {
            let (Some(own), Some(theirs)) = (self.run_after(position), other.run_after(position)) else {
                return Overlap::None;
            };
            position = own.start.max(theirs.start);
            if position < own.end.min(theirs.end) {
                return Overlap::At(position..own.end.min(theirs.end));
            } else if self.interleaves(other) {
                return Overlap::None;
            }
        }
        Overlap::Unknown
    }

    /// Whether the two repeat with a common period, and take different parts of it.
    fn interleaves(&self, other: &Region) -> bool {
        let period = self.axes.iter().chain(&other.axes).fold(0, |period, axis| gcd(period, axis.stride));
        let (first, second) = if self.start <= other.start { (self, other) } else { (other, self) };
        let distance = (second.start - first.start).checked_rem(period);
        distance.is_some_and(|distance| first.run <= distance && second.run <= period - distance)
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "bytes {} to {}", self.start, self.end() - 1)?;
        if self.is_contiguous() { Ok(()) } else { write!(f, " ({} in every {})", self.run, self.axes[0].stride) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// A region that is exact, and its bytes.
    fn regions() -> impl Strategy<Value = (Region, BTreeSet<u64>)> {
        let axes = prop::collection::vec((0..40u64, 1..5u64).prop_map(|(stride, count)| Axis { stride, count }), 0..4);
        (0..30u64, 1..6u64, axes).prop_filter_map("irregular", |(start, run, mut axes)| {
            let repeat = |bytes: BTreeSet<u64>, axis: &Axis| {
                (0..axis.count).flat_map(|index| bytes.iter().map(move |byte| byte + index * axis.stride)).collect()
            };
            let bytes = axes.iter().fold((start..start + run).collect(), repeat);
            let (region, is_exact) = Region::repeated(start, run, &mut axes).unwrap();
            assert_eq!(region.hull(), start..bytes.last().unwrap() + 1);
            is_exact.then_some((region, bytes))
        })
    }

    proptest! {
        #![proptest_config(Config {
            cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn regions_agree_with_sets_of_bytes((a, in_a) in regions(), (b, in_b) in regions()) {
            match a.overlap(&b) {
                Overlap::At(mut shared) => {
                    prop_assert_eq!(in_a.intersection(&in_b).next(), Some(&shared.start));
                    prop_assert!(shared.all(|byte| in_a.contains(&byte) && in_b.contains(&byte)));
                }
                overlap => prop_assert_eq!((overlap, in_a.is_disjoint(&in_b)), (Overlap::None, true)),
            }
            prop_assert!(!a.covers(&b) || in_a.is_superset(&in_b));
        }
    }
}
