//! Linear functions of a few variables. An operation gives `None` if its result overflows, or is not linear.

use std::ops::RangeInclusive;

use super::expr::Operator;

pub const VARIABLES: usize = 12;

#[derive(Clone, Copy)]
pub struct Linear {
    pub constant: i64,
    factors: [i64; VARIABLES],
    /// A bit for each factor that is not 0. Most functions have one or none, and each launch may evaluate many.
    used: u16,
}

impl Linear {
    pub fn constant(constant: i64) -> Linear {
        Linear { constant, factors: [0; VARIABLES], used: 0 }
    }

    pub fn variable(index: usize) -> Linear {
        let mut value = Linear::constant(0);
        value.set(index, 1);
        value
    }

    fn set(&mut self, variable: usize, factor: i64) {
        self.factors[variable] = factor;
        self.used = self.used & !(1 << variable) | u16::from(factor != 0) << variable;
    }

    /// Each variable that it depends on, with its factor.
    pub fn terms(&self) -> impl Iterator<Item = (usize, i64)> {
        let mut left = self.used;
        std::iter::from_fn(move || {
            let variable = left.trailing_zeros() as usize;
            left &= left.checked_sub(1)?;
            Some((variable, self.factors[variable]))
        })
    }

    pub fn shares_variable_with(&self, other: &Linear) -> bool {
        self.used & other.used != 0
    }

    pub fn without_constant(self) -> Linear {
        Linear { constant: 0, ..self }
    }

    fn as_constant(&self) -> Option<i64> {
        (self.used == 0).then_some(self.constant)
    }

    /// `operation` is left out for the variables that `other` does not have.
    fn combine(mut self, other: &Linear, operation: impl Fn(i64, i64) -> Option<i64>) -> Option<Linear> {
        self.constant = operation(self.constant, other.constant)?;
        for (variable, factor) in other.terms() {
            self.set(variable, operation(self.factors[variable], factor)?);
        }
        Some(self)
    }

    pub fn plus(self, other: &Linear) -> Option<Linear> {
        self.combine(other, i64::checked_add)
    }

    pub fn minus(self, other: &Linear) -> Option<Linear> {
        self.combine(other, i64::checked_sub)
    }

    pub fn times(self, factor: i64) -> Option<Linear> {
        self.combine(&self, |own, _| own.checked_mul(factor))
    }

    pub fn apply(self, operator: Operator, other: &Linear) -> Option<Linear> {
        let constant = match (operator, self.as_constant(), other.as_constant()) {
            (Operator::Add, ..) => return self.plus(other),
            (Operator::Subtract, ..) => return self.minus(other),
            (Operator::Multiply, _, Some(factor)) => return self.times(factor),
            (Operator::Multiply, Some(factor), _) => return other.times(factor),
            (Operator::ShiftLeft, _, Some(bits @ 0..32)) => return self.times(1 << bits),
            (Operator::ShiftRight, Some(a), Some(bits @ 0..32)) => a >> bits,
            (Operator::Divide, Some(a), Some(b)) => a.checked_div(b)?,
            (Operator::Remainder, Some(a), Some(b)) => a.checked_rem(b)?,
            (Operator::BitAnd, Some(a), Some(b)) => a & b,
            (Operator::Min, Some(a), Some(b)) => a.min(b),
            (Operator::Max, Some(a), Some(b)) => a.max(b),
            _ => return None,
        };
        Some(Linear::constant(constant))
    }

    /// Its least and its greatest value, while each variable lies between its bounds.
    pub fn range(&self, low: &[i64; VARIABLES], high: &[i64; VARIABLES]) -> RangeInclusive<i128> {
        let (mut least, mut most) = (i128::from(self.constant), i128::from(self.constant));
        for (variable, factor) in self.terms() {
            let [a, b] = [low, high].map(|bounds| i128::from(factor) * i128::from(bounds[variable]));
            (least, most) = (least.saturating_add(a.min(b)), most.saturating_add(a.max(b)));
        }
        least..=most
    }

    /// With each variable whose bounds are equal replaced by its value.
    pub fn with_fixed(self, low: &[i64; VARIABLES], high: &[i64; VARIABLES]) -> Option<Linear> {
        let mut value = self;
        for (variable, factor) in self.terms().filter(|(variable, _)| low[*variable] == high[*variable]) {
            value.constant = value.constant.checked_add(factor.checked_mul(low[variable])?)?;
            value.set(variable, 0);
        }
        Some(value)
    }

    /// With `variable` in place of `sum`, if it uses the variables of that only as a multiple of the whole.
    pub fn with_sum_as(self, sum: &Linear, variable: usize) -> Option<Linear> {
        let (first, factor) = sum.terms().next()?;
        let multiple = self.factors[first].checked_div(factor)?;
        let mut rest = self.minus(&sum.times(multiple)?)?;
        rest.set(variable, multiple);
        (!rest.shares_variable_with(sum)).then_some(rest)
    }
}
