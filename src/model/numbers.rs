//! Compares two arrays of numbers.

use cltrace_schema::format::bytes::word;
use serde::Serialize;

use super::source::types::{Class, Numeric};

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    pub elements: u64,
    /// Those that differ at all, and those that differ by more than the tolerance.
    pub unequal: u64,
    pub mismatches: u64,
    /// The first mismatch, and the largest difference between two numbers.
    pub first: Option<ElementDifference>,
    pub largest: Option<ElementDifference>,
    pub captured_nans: u64,
    pub replayed_nans: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct ElementDifference {
    pub index: u64,
    pub captured: f64,
    pub replayed: f64,
}

impl ElementDifference {
    pub fn size(&self) -> f64 {
        (self.captured - self.replayed).abs()
    }
}

/// One lane. A 64-bit integer loses its lowest bits.
pub fn value(numeric: Numeric, bytes: &[u8]) -> f64 {
    let (bits, unused) = (word(bytes), 64 - 8 * bytes.len());
    match (numeric.class, numeric.width) {
        (Class::Unsigned, _) => bits as f64,
        (Class::Signed, _) => ((bits << unused) as i64 >> unused) as f64,
        (Class::Float, 2) => half::f16::from_bits(bits as u16).into(),
        (Class::Float, 4) => f32::from_bits(bits as u32).into(),
        (Class::Float, _) => f64::from_bits(bits),
    }
}

/// Two numbers match when they differ by at most `tolerance`, or by that share of the captured one.
/// A NaN matches only a NaN.
pub fn compare(numeric: Numeric, captured: &[u8], replayed: &[u8], tolerance: f64) -> Comparison {
    let mut result = Comparison::default();
    for (index, (old, new)) in (0..).zip(captured.chunks_exact(numeric.width).zip(replayed.chunks_exact(numeric.width)))
    {
        let difference = ElementDifference { index, captured: value(numeric, old), replayed: value(numeric, new) };
        let ElementDifference { captured, replayed, .. } = difference;
        result.elements += 1;
        result.captured_nans += u64::from(captured.is_nan());
        result.replayed_nans += u64::from(replayed.is_nan());
        if old == new
            || numeric.class == Class::Float && (captured == replayed || captured.is_nan() && replayed.is_nan())
        {
            continue;
        }
        result.unequal += 1;
        if difference.size() > result.largest.map_or(0.0, |largest| largest.size()) {
            result.largest = Some(difference);
        }
        if !(tolerance > 0.0 && captured.is_finite() && difference.size() <= tolerance * captured.abs().max(1.0)) {
            result.mismatches += 1;
            result.first.get_or_insert(difference);
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn tolerance_is_absolute_near_zero_and_relative_far_from_it() {
        let captured = [0.0, 1000.0, f32::NAN, 1.0, f32::INFINITY, -0.0, 2.0];
        let replayed = [0.005, 1005.0, -f32::NAN, f32::NAN, 1.0, 0.0, 2.5];
        let found = compare(Numeric::parse("float").unwrap(), captured.as_bytes(), replayed.as_bytes(), 0.01);
        assert_eq!((found.unequal, found.mismatches, found.captured_nans, found.replayed_nans), (5, 3, 1, 2));
        assert_eq!((found.first.unwrap().index, found.largest.unwrap().index), (3, 4));
    }

    #[test]
    fn large_integers_are_compared_exactly() {
        assert_eq!(
            compare(Numeric::parse("ulong").unwrap(), u64::MAX.as_bytes(), (u64::MAX - 1).as_bytes(), 0.0).mismatches,
            1
        );
    }
}
