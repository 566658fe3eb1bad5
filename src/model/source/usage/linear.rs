//! Linear functions of a few variables. An operation gives `None` if its result overflows, or is not linear.

use std::ops::RangeInclusive;

use super::expr::Operator;

pub const VARIABLES: usize = 12;

#[derive(Clone, Copy)]
pub struct Linear {
    pub constant: i64,
    pub factors: [i64; VARIABLES],
}

impl Linear {
    pub fn constant(constant: i64) -> Linear {
        Linear { constant, factors: [0; VARIABLES] }
    }

    pub fn variable(index: usize) -> Linear {
        Linear { constant: 0, factors: std::array::from_fn(|at| (at == index).into()) }
    }

    /// Each variable that it depends on, with its factor.
    pub fn terms(&self) -> impl Iterator<Item = (usize, i64)> {
        self.factors.iter().copied().enumerate().filter(|(_, factor)| *factor != 0)
    }

    fn as_constant(&self) -> Option<i64> {
        self.terms().next().is_none().then_some(self.constant)
    }

    fn combine(mut self, other: &Linear, operation: impl Fn(i64, i64) -> Option<i64>) -> Option<Linear> {
        self.constant = operation(self.constant, other.constant)?;
        for (own, theirs) in self.factors.iter_mut().zip(other.factors) {
            *own = operation(*own, theirs)?;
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
    pub fn with_fixed(mut self, low: &[i64; VARIABLES], high: &[i64; VARIABLES]) -> Option<Linear> {
        for variable in (0..VARIABLES).filter(|variable| low[*variable] == high[*variable]) {
            let factor = std::mem::take(&mut self.factors[variable]);
            self.constant = self.constant.checked_add(factor.checked_mul(low[variable])?)?;
        }
        Some(self)
    }

    /// With `variable` in place of `sum`, if it uses the variables of that only as a multiple of the whole.
    pub fn with_sum_as(self, sum: &Linear, variable: usize) -> Option<Linear> {
        let (first, factor) = sum.terms().next()?;
        let multiple = self.factors[first].checked_div(factor)?;
        let mut rest = self.minus(&sum.times(multiple)?)?;
        rest.factors[variable] = multiple;
        sum.terms().all(|(part, _)| rest.factors[part] == 0).then_some(rest)
    }
}
