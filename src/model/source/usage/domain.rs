//! The work-items and iterations for which a site runs in one launch, and the bytes that they use.
//!
//! Ids and loop counters are variables, each with a range. An index or a condition is followed only if it is linear in
//! them. A condition narrows the ranges, and one on a sum of variables may replace that sum with a new variable.

use std::ops::RangeInclusive;

use cltrace_schema::format::bytes::word;
use smallvec::{SmallVec, smallvec};

use super::expr::{Expr, Operator, Term, WorkItem};
use super::linear::{Linear, VARIABLES};
use super::{AccessSite, Certainty, Extent, LaunchValues, ParameterUse, Place};
use crate::model::region::{Axis, Region};

/// The variables are three ids, three groups, the counters, and then the sums.
const FIRST_GROUP: usize = 3;
const FIRST_COUNTER: usize = 6;
pub const MAX_COUNTERS: usize = 3;
const FIRST_SUM: usize = FIRST_COUNTER + MAX_COUNTERS;
/// The end of a counter's range until a condition bounds it.
const UNBOUNDED: i64 = 1 << 40;

pub struct Domain<'a, V> {
    values: &'a V,
    global: [i64; 3],
    /// `None` if the driver chooses it, or if it does not divide the global size.
    local: Option<[i64; 3]>,
    offset: [i64; 3],
    /// The ids are local ones, and each global id is made from one of those and a group.
    has_groups: bool,
    low: [i64; VARIABLES],
    high: [i64; VARIABLES],
    /// What each variable from [`FIRST_SUM`] on stands for.
    sums: Vec<Linear>,
    /// Conditions that the ranges cannot express. Each says that its value is not negative.
    others: Vec<Linear>,
    has_unknown_condition: bool,
    is_empty: bool,
}

impl<'a, V: LaunchValues> Domain<'a, V> {
    /// The use at each site that runs. Neighbours with one condition share its evaluation.
    pub fn uses<'s>(sites: &'s [AccessSite], values: &'a V) -> Vec<(&'s AccessSite, ParameterUse)> {
        let mut uses = Vec::with_capacity(sites.len());
        let uses_groups = |site: &AccessSite| site.expressions().any(Expr::uses_groups);
        for alike in sites.chunk_by(|a, b| a.condition.is_same(&b.condition) && uses_groups(a) == uses_groups(b)) {
            let mut domain = Domain::new(values, uses_groups(&alike[0]));
            domain.iter_mut().for_each(|domain| domain.assume(&alike[0].condition, true));
            for site in alike.iter().filter(|_| domain.as_ref().is_none_or(|domain| !domain.is_empty)) {
                let extent = domain.as_ref().and_then(|domain| domain.extent(&site.place));
                let (extent, is_exact) = extent.unwrap_or((Extent::Unknown, false));
                let certainty = domain.as_ref().map_or(Certainty::Possible, Domain::certainty).unless_vague(is_exact);
                uses.push((site, ParameterUse { parameter: site.parameter, mode: site.mode, certainty, extent }));
            }
        }
        uses
    }

    fn new(values: &'a V, uses_groups: bool) -> Option<Self> {
        let three = |given: &[u64], rest: u64| {
            let [x, y, z] = [0, 1, 2].map(|axis| i64::try_from(given.get(axis).copied().unwrap_or(rest)).ok());
            Some([x?, y?, z?])
                .filter(|all| !given.is_empty() && all.iter().all(|one| (rest as i64..UNBOUNDED).contains(one)))
        };
        let (range, offset) = values.range();
        let (global, offset) = (three(range.global.used(), 1)?, three(&offset, 0)?);
        let local = three(range.local.used(), 1).filter(|local| (0..3).all(|axis| global[axis] % local[axis] == 0));
        let mut high = [UNBOUNDED; VARIABLES];
        for (axis, ids) in local.filter(|_| uses_groups).unwrap_or(global).into_iter().enumerate() {
            (high[axis], high[FIRST_GROUP + axis]) = (ids - 1, global[axis] / ids - 1);
        }
        Some(Domain {
            values,
            global,
            local,
            offset,
            has_groups: uses_groups && local.is_some(),
            low: [0; VARIABLES],
            high,
            sums: Vec::new(),
            others: Vec::new(),
            has_unknown_condition: false,
            is_empty: false,
        })
    }

    fn certainty(&self) -> Certainty {
        let holds_for_first = |condition: &Linear| *condition.range(&self.low, &self.low).start() >= 0;
        match &self.others[..] {
            _ if self.has_unknown_condition => Certainty::Possible,
            [] => Certainty::Exact,
            others if self.sums.is_empty() && others.iter().all(holds_for_first) => Certainty::Somewhere,
            _ => Certainty::Possible,
        }
    }

    /// With whether it has only the bytes that are used.
    fn extent(&self, place: &Place) -> Option<(Extent, bool)> {
        match place {
            Place::Unknown => None,
            Place::Bytes { offset, size } => {
                let (start, shape, is_exact) = self.shape(&self.simplified(self.linear(offset)?)?, *size)?;
                Some((Extent::Bytes { start, shape }, is_exact))
            }
            Place::Pixel(coordinates) => {
                let (mut origin, mut size, mut is_exact, mut used) = ([0; 3], [1; 3], true, [false; VARIABLES]);
                for (axis, coordinate) in coordinates.iter().enumerate() {
                    let coordinate = self.simplified(self.linear(coordinate)?)?;
                    let (start, shape, is_whole) = self.shape(&coordinate, 1)?;
                    (origin[axis], size[axis]) = (start.try_into().ok()?, shape.end());
                    is_exact &= is_whole && shape.is_contiguous();
                    coordinate
                        .terms()
                        .for_each(|(variable, _)| is_exact &= !std::mem::replace(&mut used[variable], true));
                }
                Some((Extent::Pixels { origin, size }, is_exact))
            }
        }
    }

    /// The values of `offset`, each with the `size` bytes from there on: the least, the shape, and whether it is exact.
    fn shape(&self, offset: &Linear, size: u64) -> Option<(i64, Region, bool)> {
        let axis = |(variable, factor): (usize, i64)| {
            let count = self.high[variable].abs_diff(self.low[variable]) + 1;
            (self.high[variable] != UNBOUNDED).then_some(Axis { stride: factor.unsigned_abs(), count })
        };
        let mut axes = offset.terms().map(axis).collect::<Option<SmallVec<[_; 4]>>>()?;
        let (shape, is_exact) = Region::repeated(0, size, &mut axes)?;
        let start = (*self.range(offset).start()).try_into().ok()?;
        Some((start, shape, is_exact && !self.has_part_of_sum(offset)))
    }

    fn range(&self, value: &Linear) -> RangeInclusive<i128> {
        value.range(&self.low, &self.high)
    }

    /// With sums replaced by their variables, and variables that have one value by that.
    fn simplified(&self, mut value: Linear) -> Option<Linear> {
        for (index, sum) in self.sums.iter().enumerate() {
            value = value.with_sum_as(sum, FIRST_SUM + index).unwrap_or(value);
        }
        value.with_fixed(&self.low, &self.high)
    }

    /// The range of such a variable is too wide, since the sum's has been narrowed in its place.
    fn has_part_of_sum(&self, value: &Linear) -> bool {
        self.sums.iter().any(|sum| sum.shares_variable_with(value))
    }

    fn assume(&mut self, condition: &Expr, holds: bool) {
        match condition.term() {
            _ if self.is_empty => {}
            Term::Not(inner) => self.assume(inner, !holds),
            Term::Binary(operator @ (Operator::And | Operator::Or), a, b) if (*operator == Operator::And) == holds => {
                self.assume(a, holds);
                self.assume(b, holds);
            }
            Term::Binary(Operator::And | Operator::Or, a, b) => match (self.truth(a), self.truth(b)) {
                (Some(known), _) | (_, Some(known)) if known == holds => {}
                (Some(_), _) => self.assume(b, holds),
                (_, Some(_)) => self.assume(a, holds),
                _ => self.has_unknown_condition = true,
            },
            _ => {
                let bounds = self.bounds(condition, holds);
                self.has_unknown_condition |= bounds.is_none();
                bounds.into_iter().flatten().for_each(|bound| self.require(bound));
            }
        }
    }

    /// Values that are not negative exactly when a comparison, or a number as a condition, `holds`.
    fn bounds(&self, condition: &Expr, holds: bool) -> Option<SmallVec<[Linear; 2]>> {
        let (difference, is_zero) = match condition.term() {
            Term::Binary(Operator::Less, a, b) => {
                let excess = self.linear(b)?.minus(&self.linear(a)?)?;
                return Some(smallvec![if holds { excess.minus(&Linear::constant(1))? } else { excess.times(-1)? }]);
            }
            Term::Binary(Operator::Equal, a, b) => (self.linear(a)?.minus(&self.linear(b)?)?, holds),
            _ => (self.linear(condition)?, !holds),
        };
        let range = self.range(&self.simplified(difference)?);
        match (*range.start(), *range.end()) {
            _ if is_zero => Some(smallvec![difference, difference.times(-1)?]),
            (0.., _) => Some(smallvec![difference.minus(&Linear::constant(1))?]),
            (_, ..=0) => Some(smallvec![Linear::constant(-1).minus(&difference)?]),
            _ => None,
        }
    }

    /// Whether the condition holds for all that is left, or for none of it.
    fn truth(&self, condition: &Expr) -> Option<bool> {
        match condition.term() {
            Term::Not(inner) => self.truth(inner).map(|holds| !holds),
            Term::Binary(operator @ (Operator::And | Operator::Or), a, b) => {
                let (decisive, truths) = (*operator == Operator::Or, [self.truth(a), self.truth(b)]);
                if truths.contains(&Some(decisive)) { Some(decisive) } else { truths[0].and(truths[1]) }
            }
            _ => {
                let range = |bound| Some(self.range(&self.simplified(bound)?));
                let ranges = self.bounds(condition, true)?.into_iter().map(range).collect::<Option<Vec<_>>>()?;
                let never = ranges.iter().any(|range| *range.end() < 0);
                (never || ranges.iter().all(|range| *range.start() >= 0)).then_some(!never)
            }
        }
    }

    /// Leaves only the points at which `value` is not negative.
    fn require(&mut self, value: Linear) {
        let Some(value) = self.simplified(value) else { return self.has_unknown_condition = true };
        let (least, most) = self.range(&value).into_inner();
        self.is_empty |= most < 0;
        if least >= 0 || self.is_empty {
            return;
        } else if self.has_part_of_sum(&value) {
            return self.others.push(value);
        }
        for (variable, factor) in value.terms() {
            // How far the variable can move from its most favourable end, with all others at theirs.
            let slack = (most / i128::from(factor).abs()).min((self.high[variable] - self.low[variable]).into()) as i64;
            match factor > 0 {
                true => self.low[variable] = self.high[variable] - slack,
                false => self.high[variable] = self.low[variable] + slack,
            }
        }
        let Some(value) = self.simplified(value).filter(|value| *self.range(value).start() < 0) else { return };
        let (sum, variable) = (value.without_constant(), FIRST_SUM + self.sums.len());
        match self.shape(&sum, 1) {
            Some((start, shape, true))
                if shape.is_contiguous() && variable < VARIABLES && shape.end() < UNBOUNDED as u64 =>
            {
                (self.low[variable], self.high[variable]) =
                    (value.constant.saturating_neg(), start.saturating_add_unsigned(shape.end() - 1));
                self.sums.push(sum);
            }
            _ => self.others.push(value),
        }
    }

    fn linear(&self, expr: &Expr) -> Option<Linear> {
        match expr.term() {
            Term::Unknown => None,
            Term::Constant(value) => Some(Linear::constant(*value)),
            Term::Argument(index, ty) => {
                let (bits, unused) =
                    (word(self.values.bytes(*index).filter(|it| it.len() == ty.bytes)?), 64 - 8 * ty.bytes);
                Some(Linear::constant(if ty.is_unsigned {
                    bits.try_into().ok()?
                } else {
                    (bits << unused) as i64 >> unused
                }))
            }
            Term::ImageSize(index, axis) => {
                Some(Linear::constant(self.values.image_extent(*index)?[*axis].try_into().ok()?))
            }
            Term::WorkItem(query, axis) => self.work_item(*query, *axis),
            Term::Counter(depth) => Some(Linear::variable(FIRST_COUNTER + depth)),
            Term::Fits(ty, inner) => {
                // The condition that bounds a counter is the first to use it.
                let high =
                    std::array::from_fn(|at| if self.high[at] == UNBOUNDED { self.low[at] } else { self.high[at] });
                let value = self.linear(inner)?;
                let (least, most) = self.simplified(value)?.range(&self.low, &high).into_inner();
                (ty.holds(least) && ty.holds(most)).then_some(value)
            }
            Term::Binary(operator, a, b) if !expr.is_truth_value() => {
                self.linear(a)?.apply(*operator, &self.linear(b)?)
            }
            Term::Binary(..) | Term::Not(_) => self.truth(expr).map(|holds| Linear::constant(holds.into())),
        }
    }

    fn work_item(&self, query: WorkItem, axis: usize) -> Option<Linear> {
        let (id, group) = (Linear::variable(axis), Linear::variable(FIRST_GROUP + axis));
        match query {
            WorkItem::GlobalId if self.has_groups => {
                group.times(self.local?[axis])?.plus(&id)?.plus(&Linear::constant(self.offset[axis]))
            }
            WorkItem::GlobalId => id.plus(&Linear::constant(self.offset[axis])),
            WorkItem::LocalId => self.has_groups.then_some(id),
            WorkItem::GroupId => self.has_groups.then_some(group),
            WorkItem::GlobalSize => Some(Linear::constant(self.global[axis])),
            WorkItem::LocalSize => Some(Linear::constant(self.local?[axis])),
            WorkItem::Groups => Some(Linear::constant(self.global[axis] / self.local?[axis])),
            WorkItem::GlobalOffset => Some(Linear::constant(self.offset[axis])),
        }
    }
}
