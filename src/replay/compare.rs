//! Compares results by the type of their elements.

use cltrace_schema::format::bytes::word;

use super::window::ElementType;
use crate::model::numbers::{self, Comparison};
use crate::model::source::types::Class;

/// The typical size of an array's numbers is taken from about so many.
const SAMPLES: usize = 1024;

#[derive(Clone, Copy)]
pub enum Tolerance {
    /// Numbers match if they differ by this much, or by this share.
    Given(f64),
    /// What rounding on another device can do to one launch.
    Rounding,
}

pub fn compare(element: ElementType, expected: &[u8], found: &[u8], tolerance: Tolerance) -> Comparison {
    let numeric = element.numeric;
    if expected == found && numeric.class != Class::Float {
        return Comparison { elements: (expected.len() / numeric.width) as u64, ..Comparison::default() };
    }
    let (mut found, value) = (found.to_vec(), |bytes: &[u8]| numbers::value(numeric, bytes));
    let typical = typical_size(element, expected);
    let is_rounding = |old: &[u8], new: &[u8]| match (numeric.class, numeric.width) {
        (Class::Float, width) => {
            let share = [1e-2, 1e-4, 1e-10][width.ilog2().clamp(1, 3) as usize - 1];
            value(old).is_finite() && (value(old) - value(new)).abs() <= share * value(old).abs().max(typical)
        }
        _ => element.is_normalized && (value(old) - value(new)).abs() <= 1.0,
    };
    let mut rounded = 0;
    let pairs = expected.chunks_exact(numeric.width).zip(found.chunks_exact_mut(numeric.width));
    for (index, (old, new)) in pairs.enumerate().filter(|(_, (old, new))| word(old) != word(new)) {
        // A vector of three has a fourth lane, which may hold anything.
        let is_padding = numeric.lanes == 3 && index % 4 == 3;
        if is_padding || matches!(tolerance, Tolerance::Rounding) && is_rounding(old, new) {
            rounded += u64::from(!is_padding && value(old) != value(new));
            new.copy_from_slice(old);
        }
    }
    let given = if let Tolerance::Given(given) = tolerance { given } else { 0.0 };
    let comparison = numbers::compare(numeric, expected, &found, given);
    Comparison { unequal: comparison.unequal + rounded, ..comparison }
}

/// The median size of the numbers that are not 0. A result near 0 may be the difference of two such numbers.
fn typical_size(ElementType { numeric, .. }: ElementType, bytes: &[u8]) -> f64 {
    let lanes = bytes.chunks_exact(numeric.width);
    let sampled = lanes.clone().step_by((lanes.len() / SAMPLES) | 1).map(|lane| numbers::value(numeric, lane).abs());
    let mut sizes = Vec::from_iter(sampled.filter(|size| size.is_normal()));
    sizes.sort_by(f64::total_cmp);
    sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
}

/// Orders differences: the largest, as a share of the expected number or of 1. A NaN on one side only is the worst.
pub fn severity(comparison: &Comparison) -> f64 {
    let share = |largest: numbers::ElementDifference| largest.size() / largest.captured.abs().max(1.0);
    let share = comparison.largest.map_or(f64::NAN, share);
    if share.is_nan() || comparison.captured_nans != comparison.replayed_nans { f64::INFINITY } else { share }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;
    use crate::model::source::types::Numeric;

    fn mismatches(name: &str, expected: &[u8], found: &[u8]) -> u64 {
        compare(ElementType::of(Numeric::parse(name).unwrap()), expected, found, Tolerance::Rounding).mismatches
    }

    #[test]
    fn rounding_is_forgiven_at_any_scale_and_errors_are_not() {
        for scale in [1e-20f32, 1.0, 1e20] {
            let expected = [1.0, 2.0, 0.0, 3.0].map(|number| number * scale);
            let found = [1.000001, 2.0, 1e-6, 3.1].map(|number| number * scale);
            assert_eq!(mismatches("float", expected.as_bytes(), found.as_bytes()), 1, "{scale}");
        }
        assert_eq!(mismatches("uint", 4_000_000_000u32.as_bytes(), 4_000_000_001u32.as_bytes()), 1);
    }

    #[test]
    fn the_fourth_lane_of_three_is_ignored() {
        assert_eq!(mismatches("int3", [1, 2, 3, 4].as_bytes(), [1, 2, 0, 0].as_bytes()), 1);
    }
}
