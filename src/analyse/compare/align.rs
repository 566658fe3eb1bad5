//! Finds where two threads' calls differ, with their loops folded.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::Serialize;
use similar::{Algorithm, DiffOp};

use super::explain::{Fields, ValueChange};
use super::sequence::{Sequence, VALUES};
use crate::units::{Nanos, Text, counted};

/// The most calls in one iteration of a loop.
const MAX_PERIOD: usize = 64;
/// No more is aligned after the first difference, and no more is shown.
const MAX_ITEMS: usize = 20_000;
const MAX_ROWS: usize = 40;
const TIME_LIMIT: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Both,
    A,
    B,
}

#[derive(Debug, Clone, Serialize)]
pub struct DiffLine {
    pub side: Side,
    pub is_in_loop: bool,
    /// A remark, or the call as `log` shows it.
    pub text: Text,
    pub site: Option<Text>,
    /// The call's thread and start, in A unless the row is B's.
    #[serde(skip)]
    pub call: Option<(usize, Nanos)>,
    /// For B's version of the call in the row before, the values that differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<ValueChange>>,
    #[serde(skip)]
    pub fields: Fields,
}

impl DiffLine {
    fn remark(side: Side, text: String) -> DiffLine {
        DiffLine {
            side,
            is_in_loop: false,
            text: text.into(),
            site: None,
            call: None,
            changes: None,
            fields: Vec::new(),
        }
    }

    fn call(side: Side, sequence: &Sequence, index: usize) -> DiffLine {
        DiffLine { call: Some((sequence.thread, sequence.starts[index])), ..DiffLine::remark(side, String::new()) }
    }
}

/// One call, or the iterations of a loop.
#[derive(Debug, Clone, Copy, PartialEq)]
struct CallRun {
    start: usize,
    period: usize,
    iterations: usize,
}

impl CallRun {
    fn body(self) -> Range<usize> {
        self.start..self.start + self.period
    }

    fn end(self) -> usize {
        self.start + self.period * self.iterations
    }
}

fn fold(shapes: &[u32]) -> impl Iterator<Item = CallRun> {
    let longest_at = move |start: usize| {
        let rest = shapes.get(start..).filter(|rest| !rest.is_empty())?;
        Some((1..=MAX_PERIOD.min(rest.len() / 2)).fold(CallRun { start, period: 1, iterations: 1 }, |best, period| {
            // A multiple of a period that fits covers no more than it does.
            if period % best.period == 0 && 2 * period <= best.end() - start {
                return best;
            }
            let iterations =
                1 + rest.iter().zip(&rest[period..]).take_while(|(early, late)| early == late).count() / period;
            Some(CallRun { start, period, iterations })
                .filter(|item| iterations > 1 && item.end() > best.end())
                .unwrap_or(best)
        }))
    };
    std::iter::successors(longest_at(0), move |item| longest_at(item.end()))
}

fn operations<T: Hash + Ord>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + TIME_LIMIT))
}

struct DiffWriter<'a> {
    a: &'a Sequence,
    b: &'a Sequence,
    mask: u64,
    rows: Vec<DiffLine>,
}

/// Only the bits of `mask` count in the calls' hashes.
pub fn align(a: &Sequence, b: &Sequence, mask: u64) -> Vec<DiffLine> {
    let common = a.hashes.iter().zip(&b.hashes).take_while(|(a, b)| (*a ^ *b) & mask == 0).count();
    let [old, new] = [a, b].map(|side| {
        fold(&side.shapes).skip_while(|item| item.end() + MAX_PERIOD < common).take(MAX_ITEMS).collect::<Vec<_>>()
    });
    let keys = |side: &Sequence, items: &[CallRun]| {
        items.iter().map(|item| FxBuildHasher.hash_one(&side.shapes[item.body()])).collect::<Vec<_>>()
    };
    let mut writer = DiffWriter { a, b, mask, rows: Vec::new() };
    let mut shown = std::collections::BTreeSet::new();
    let (old_keys, new_keys) = (keys(a, &old), keys(b, &new));
    let mut all = operations(&old_keys, &new_keys);
    // Where the lists were cut short, their ends differ only for that reason.
    all.pop_if(|last| {
        old.len().max(new.len()) == MAX_ITEMS && !matches!(last, DiffOp::Equal { .. }) && last.old_range().start > 0
    });
    for operation in all {
        let (olds, news) = (&old[operation.old_range()], &new[operation.new_range()]);
        if let DiffOp::Equal { old_index, .. } = operation {
            for ((old, new), key) in olds.iter().zip(news).zip(&old_keys[old_index..]) {
                // The same difference in each iteration of an outer loop is shown once.
                if writer.differ(*old, *new) && shown.insert(vec![*key, writer.fingerprint(*old, *new)]) {
                    writer.changed(*old, *new);
                }
            }
        } else if shown.insert([&old_keys[operation.old_range()], &[0], &new_keys[operation.new_range()]].concat()) {
            writer.replaced(olds, news);
        }
    }
    if writer.rows.len() > MAX_ROWS {
        writer.rows.truncate(MAX_ROWS);
        writer.remark(Side::Both, "and more".to_owned());
    }
    writer.rows
}

fn times(count: usize) -> String {
    if count == 1 { "once".to_owned() } else { format!("{count} times") }
}

/// The calls that one run makes more often than the other, in whatever thread and order.
pub fn surplus(a: &[&Sequence], b: &[&Sequence]) -> Vec<DiffLine> {
    let mut balances: FxHashMap<u32, i32> = FxHashMap::default();
    for (threads, sign) in [(a, 1), (b, -1)] {
        for hash in threads.iter().flat_map(|thread| &thread.hashes) {
            let balance = balances.entry((hash >> 32) as u32).or_default();
            *balance = balance.saturating_add(sign);
        }
    }
    // For each function and kernel, the first such call of each run and how many there are.
    let (mut kinds, mut indices) = (Vec::<[Option<(DiffLine, u64)>; 2]>::new(), FxHashMap::default());
    for (run, (threads, side, sign)) in [(a, Side::A, 1), (b, Side::B, -1)].into_iter().enumerate() {
        for (thread, index) in threads.iter().flat_map(|thread| (0..thread.hashes.len()).map(move |at| (thread, at))) {
            let balance = balances.entry((thread.hashes[index] >> 32) as u32).or_default();
            if balance.signum() == sign {
                *balance -= sign;
                let kind = *indices.entry(thread.shapes[index]).or_insert(kinds.len());
                kinds.resize_with(indices.len(), Default::default);
                kinds[kind][run].get_or_insert_with(|| (DiffLine::call(side, thread, index), 0)).1 += 1;
            }
        }
    }
    let mut rows = Vec::new();
    for [old, new] in kinds {
        if rows.len() >= MAX_ROWS {
            rows.push(DiffLine::remark(Side::Both, "and more".to_owned()));
            break;
        }
        let counts = [(&old, 'A'), (&new, 'B')].into_iter();
        let counts =
            counts.filter_map(|(own, run)| Some(format!("{} only in {run}", counted(own.as_ref()?.1, "call"))));
        rows.push(DiffLine::remark(Side::Both, format!("in any order, {}, such as:", crate::units::listed(counts))));
        let changes = old.is_some().then(Vec::new);
        rows.extend(old.map(|(row, _)| row).into_iter().chain(new.map(|(row, _)| DiffLine { changes, ..row })));
    }
    rows
}

impl DiffWriter<'_> {
    fn remark(&mut self, side: Side, text: String) {
        self.rows.push(DiffLine::remark(side, text));
    }

    fn calls(&mut self, side: Side, indices: Range<usize>, is_in_loop: bool) {
        let sequence = if side == Side::B { self.b } else { self.a };
        let rows = indices.map(|index| DiffLine { is_in_loop, ..DiffLine::call(side, sequence, index) });
        self.rows.extend(rows.take((MAX_ROWS + 1).saturating_sub(self.rows.len())));
    }

    fn unequal(&self, old: CallRun, new: CallRun) -> impl Iterator<Item = usize> + use<'_> {
        let pairs = self.a.hashes[old.start..old.end()].iter().zip(&self.b.hashes[new.start..new.end()]);
        pairs.enumerate().filter(|(_, (a, b))| (*a ^ *b) & self.mask != 0).map(|(offset, _)| offset)
    }

    fn differ(&self, old: CallRun, new: CallRun) -> bool {
        self.rows.len() <= MAX_ROWS && (old.iterations != new.iterations || self.unequal(old, new).next().is_some())
    }

    /// Tells the first difference between two items from others.
    fn fingerprint(&self, old: CallRun, new: CallRun) -> u64 {
        let first = self.unequal(old, new).next();
        first.map_or(0, |offset| (self.a.hashes[old.start + offset] ^ self.b.hashes[new.start + offset]) & VALUES)
    }

    /// The same functions, with other values or more often.
    fn changed(&mut self, old: CallRun, new: CallRun) {
        if old.iterations != new.iterations {
            self.remark(
                Side::Both,
                format!("this loop runs {} in A and {} in B:", times(old.iterations), times(new.iterations)),
            );
            self.calls(Side::Both, old.body(), true);
        }
        let is_in_loop = old.iterations.min(new.iterations) > 1;
        let (mut count, mut positions, mut firsts) = (0u64, FxHashSet::default(), Vec::new());
        for offset in self.unequal(old, new) {
            count += 1;
            if positions.len() < old.period && positions.insert(offset % old.period) {
                firsts.push(offset);
            }
        }
        if let Some(first) = firsts.first().filter(|_| is_in_loop) {
            let (calls, iteration) = (if count == 1 { "call differs" } else { "calls differ" }, first / old.period + 1);
            let text = format!(
                "in a loop that runs {}, {count} {calls}, from iteration {iteration} on:",
                times(old.iterations)
            );
            self.remark(Side::Both, text);
        }
        for offset in firsts {
            self.rows.push(DiffLine { is_in_loop, ..DiffLine::call(Side::A, self.a, old.start + offset) });
            let row = DiffLine::call(Side::B, self.b, new.start + offset);
            self.rows.push(DiffLine { is_in_loop, changes: Some(Vec::new()), ..row });
        }
    }

    fn replaced(&mut self, olds: &[CallRun], news: &[CallRun]) {
        let longest = |items: &[CallRun]| {
            items.iter().copied().filter(|item| item.iterations > 1).max_by_key(|item| item.end() - item.start)
        };
        let shares_calls = |(old, new): &(CallRun, CallRun)| {
            self.a.shapes[old.body()].iter().any(|shape| self.b.shapes[new.body()].contains(shape))
        };
        let pair = longest(olds).zip(longest(news)).filter(shares_calls);
        if let Some(before) = olds.first().and_then(|item| item.start.checked_sub(1)).filter(|_| pair.is_none()) {
            self.calls(Side::Both, before..before + 1, false);
        }
        for (side, items) in [(Side::A, olds), (Side::B, news)] {
            let unpaired = items
                .iter()
                .filter(|item| pair.is_none_or(|(old, new)| **item != if side == Side::A { old } else { new }));
            for item in unpaired.take(MAX_ROWS / 4) {
                if item.iterations > 1 {
                    self.remark(side, format!("a loop that runs {}:", times(item.iterations)));
                }
                self.calls(side, item.body(), item.iterations > 1);
            }
        }
        let Some((old, new)) = pair else { return };
        let iterations =
            if old.iterations == new.iterations { String::new() } else { format!(" ({} in B)", new.iterations) };
        self.remark(Side::Both, format!("a loop that runs {}{iterations} has another body:", times(old.iterations)));
        for operation in operations(&self.a.shapes[old.body()], &self.b.shapes[new.body()]) {
            let shifted = |range: Range<usize>, item: CallRun| item.start + range.start..item.start + range.end;
            let is_equal = matches!(operation, DiffOp::Equal { .. });
            self.calls(if is_equal { Side::Both } else { Side::A }, shifted(operation.old_range(), old), true);
            self.calls(Side::B, if is_equal { 0..0 } else { shifted(operation.new_range(), new) }, true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loop_that_covers_most_is_folded() {
        let shapes = [&[9][..], &[1, 1, 2].repeat(4), &[1, 7, 7]].concat();
        let items: Vec<_> = fold(&shapes).map(|item| (item.period, item.iterations)).collect();
        assert_eq!(items, [(1, 1), (3, 4), (1, 1), (1, 2)]);
    }
}
