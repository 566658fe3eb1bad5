//! Finds the lines of a program that do more than they did in a baseline.
//!
//! A baseline holds no line numbers, so that it survives edits which only move lines. It lists, for each function, what
//! each of its lines did, in order. A run's lines are matched with those by what they do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use similar::{Algorithm, DiffOp};

use super::behaviour::Tally;
use crate::read::symbols::Location;

/// What one line does: an amount for each function, kernel or budget.
pub type LineAmounts = BTreeMap<String, u64>;
/// The lines of each function, by its file's name and its own.
pub type Callers = BTreeMap<String, Vec<LineAmounts>>;

#[derive(Serialize)]
pub struct CallerChange<'a> {
    pub caller: &'a Location,
    /// No line of the baseline is like it.
    pub is_new: bool,
    /// By how much it exceeds its line in the baseline, in the amounts that fail a check.
    pub added: LineAmounts,
}

/// A run's lines, in the order of [`Callers`].
pub struct RunCallers<'a>(BTreeMap<String, Vec<(&'a Location, LineAmounts)>>);

impl<'a> RunCallers<'a> {
    pub fn new(tallies: impl Iterator<Item = (String, &'a Tally)>) -> RunCallers<'a> {
        let mut lines = BTreeMap::new();
        for (key, tally) in tallies {
            for (caller, amount) in tally.sites.iter().filter(|(_, amount)| *amount > 0) {
                let function = [caller.file_name(), &caller.short_name().unwrap_or_default()].join(" ");
                let place = (function.trim_end().to_owned(), caller.line, caller.source_line().offset);
                let (_, amounts) = lines.entry(place).or_insert((caller, LineAmounts::new()));
                let sum = amounts.entry(key.clone()).or_default();
                *sum = sum.saturating_add(*amount);
            }
        }
        let mut functions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        lines.into_iter().for_each(|((function, ..), line)| functions.entry(function).or_default().push(line));
        RunCallers(functions)
    }

    pub fn without_lines(self) -> Callers {
        let amounts = |lines: Vec<(_, LineAmounts)>| lines.into_iter().map(|(_, amounts)| amounts).collect();
        self.0.into_iter().map(|(function, lines)| (function, amounts(lines))).collect()
    }

    /// The lines that add to an amount in `failed`. Those that add to the most come first.
    pub fn changes(&self, baseline: &Callers, failed: &BTreeSet<String>) -> Vec<CallerChange<'a>> {
        let (mut gone, mut come) = self.unmatched(baseline);
        // A function may have been renamed, or a line moved to another.
        come.retain(|(_, _, amounts)| {
            gone.iter().position(|(_, old)| old == amounts).map(|at| gone.remove(at)).is_none()
        });
        let mut pairs = Vec::new();
        for (new, (function, _, amounts)) in come.iter().enumerate() {
            let of_function = gone.iter().enumerate().filter(|(_, (other, _))| other == function);
            pairs.extend(of_function.map(|(old, (_, before))| (likeness(before, amounts), new, old)));
        }
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut before, mut taken) = (vec![None; come.len()], BTreeSet::new());
        for (_, new, old) in pairs.into_iter().filter(|(likeness, ..)| *likeness > 0.0) {
            if before[new].is_none() && taken.insert(old) {
                before[new] = Some(gone[old].1);
            }
        }
        let change = |((_, caller, amounts), before): ((_, _, &LineAmounts), Option<&LineAmounts>)| {
            let old = |key| before.and_then(|before| before.get(key)).copied().unwrap_or(0);
            let grown = amounts.iter().filter(|(key, amount)| failed.contains(*key) && **amount > old(*key));
            let added = grown.map(|(key, amount)| (key.clone(), amount - old(key))).collect();
            CallerChange { caller, is_new: before.is_none(), added }
        };
        let mut changes: Vec<_> =
            come.into_iter().zip(before).map(change).filter(|change| !change.added.is_empty()).collect();
        // A line's buffers can set a new peak only because another line holds more.
        let is_consequence = |change: &CallerChange| !change.is_new && change.added.keys().eq(["peak_memory"]);
        if !changes.iter().all(is_consequence) {
            changes.retain(|change| !is_consequence(change));
        }
        changes.sort_by_key(|change| Reverse((change.is_new, change.added.len())));
        changes
    }

    /// The lines of the baseline and of the run that are left when each function's equal lines are aligned.
    fn unmatched<'b>(&'b self, baseline: &'b Callers) -> (Vec<OldLine<'b>>, Vec<NewLine<'a, 'b>>) {
        let (mut gone, mut come) = (Vec::new(), Vec::new());
        for function in baseline.keys().chain(self.0.keys()).collect::<BTreeSet<_>>() {
            let old: Vec<_> = baseline.get(function).into_iter().flatten().collect();
            let lines = self.0.get(function).map_or(&[][..], Vec::as_slice);
            let new: Vec<_> = lines.iter().map(|(_, amounts)| amounts).collect();
            let differences = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
            for difference in differences.iter().filter(|difference| !matches!(difference, DiffOp::Equal { .. })) {
                gone.extend(old[difference.old_range()].iter().map(|amounts| (function, *amounts)));
                come.extend(lines[difference.new_range()].iter().map(|(caller, amounts)| (function, *caller, amounts)));
            }
        }
        (gone, come)
    }
}

/// Each begins with its function.
type OldLine<'b> = (&'b String, &'b LineAmounts);
type NewLine<'a, 'b> = (&'b String, &'a Location, &'b LineAmounts);

/// From 0 for lines that share nothing, to 1 for equal ones.
fn likeness(a: &LineAmounts, b: &LineAmounts) -> f64 {
    let ratio =
        |(key, own): (&String, &u64)| b.get(key).map(|other| *own.min(other) as f64 / *own.max(other).max(&1) as f64);
    a.iter().filter_map(ratio).sum::<f64>() / a.len().max(b.len()).max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is its function, its number, and an amount of one key.
    fn tallies(lines: &[(&str, u32, &str, u64)]) -> Vec<(String, Tally)> {
        let tally = |&(function, line, key, amount): &(&str, u32, &str, u64)| {
            let (function, file) = (Some(function.into()), Some("a.c".into()));
            let caller = Location { function, file, line: Some(line), ..Location::default() };
            (key.to_owned(), Tally { amount, sites: vec![(caller, amount)] })
        };
        lines.iter().map(tally).collect()
    }

    fn changes(lines: &[(&str, u32, &str, u64)]) -> Vec<(u32, bool, u64)> {
        let old = tallies(&[("f", 1, "write", 10), ("f", 2, "launch", 10), ("f", 3, "read", 10), ("g", 9, "read", 1)]);
        let callers =
            |tallies| RunCallers::new(<[(String, Tally)]>::iter(tallies).map(|(key, tally)| (key.clone(), tally)));
        let new = tallies(lines);
        let failed = ["read", "write"].map(str::to_owned).into();
        let changes = callers(&new).changes(&callers(&old).without_lines(), &failed);
        changes.iter().map(|change| (change.caller.line.unwrap(), change.is_new, change.added.values().sum())).collect()
    }

    #[test]
    fn an_added_line_is_one_change_though_its_neighbours_move() {
        let lines = [("f", 5, "read", 10), ("f", 6, "write", 10), ("f", 7, "launch", 10), ("f", 8, "read", 10)];
        assert_eq!(changes(&[&lines[..], &[("renamed", 2, "read", 1)]].concat()), [(5, true, 10)]);
    }

    #[test]
    fn a_line_that_does_more_has_grown() {
        let lines = [("f", 1, "write", 10), ("f", 2, "launch", 99), ("f", 3, "read", 25), ("g", 9, "read", 1)];
        assert_eq!(changes(&lines), [(3, false, 15)]);
    }
}
