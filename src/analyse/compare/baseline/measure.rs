//! Turns runs into limits. One run gives exact ones, and several give the tolerances.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::keys::{Limited, limited};
use super::{Baseline, KernelLimits, Limit};
use crate::analyse::compare::Ignored;
use crate::analyse::compare::behaviour::{Behaviour, Tally, cache_neutral_name};
use crate::analyse::compare::check::Measured;
use crate::model::command::Direction;
use crate::units::Nanos;

/// A kernel with more work sizes than this has none listed.
const MAX_SIZES: usize = 8;
/// A time budget is this many percent of the slowest run's.
const TIME_MARGIN: u64 = 150;

/// The keys of `[budgets]`. All but the first are in bytes.
pub const BUDGETS: [&str; 7] = [
    "blocking_transfers",
    "bytes_written",
    "bytes_read",
    "bytes_copied",
    "bytes_filled",
    "bytes_mapped",
    "peak_memory",
];

pub fn budgets(run: &Behaviour) -> BTreeMap<String, Tally> {
    let moved = [Direction::Write, Direction::Read, Direction::Copy, Direction::Fill, Direction::Map]
        .map(|direction| run.bytes.get(&direction).cloned().unwrap_or_default());
    BUDGETS
        .map(str::to_owned)
        .into_iter()
        .zip([run.blocking.clone()].into_iter().chain(moved).chain([run.peak_memory.clone()]))
        .collect()
}

/// The calls that a baseline limits, by their keys.
pub fn budgeted_calls(run: &Behaviour, baseline: Option<&Baseline>) -> BTreeMap<String, Tally> {
    let listed = baseline.and_then(|baseline| baseline.calls.as_ref());
    calls_by_key(&run.calls, |key| listed.is_some_and(|listed| listed.contains_key(key)))
}

fn calls_by_key(by_function: &BTreeMap<&str, Tally>, is_listed: impl Fn(&str) -> bool) -> BTreeMap<String, Tally> {
    let mut calls: BTreeMap<_, Tally> = BTreeMap::new();
    for (name, tally) in by_function {
        for key in BTreeSet::from([name, cache_neutral_name(name)]) {
            if limited(key) == Limited::Always || limited(key) == Limited::IfListed && is_listed(key) {
                let sum = calls.entry(key.to_owned()).or_default();
                sum.amount += tally.amount;
                sum.sites.extend(tally.sites.iter().cloned());
            }
        }
    }
    calls
}

/// The least and the most of some amounts, each widened by the distance between them.
fn bounds(amounts: impl Iterator<Item = u64> + Clone) -> (u64, u64) {
    let (least, most) = (amounts.clone().min().unwrap_or(0), amounts.max().unwrap_or(0));
    (least.saturating_sub(most - least).max(least.min(1)), most.saturating_add(most - least))
}

fn limits(runs: &[Behaviour], amounts: impl Fn(&Behaviour) -> BTreeMap<String, u64>) -> BTreeMap<String, Limit> {
    let each: Vec<_> = runs.iter().map(amounts).collect();
    each.iter()
        .flat_map(BTreeMap::keys)
        .map(|key| (key.clone(), Some(bounds(each.iter().map(|run| run.get(key).copied().unwrap_or(0))).1)))
        .collect()
}

impl Baseline {
    /// The runs have one exit status and, if `has_times`, one device.
    pub fn measure(runs: &[Behaviour], ignore: Vec<String>, has_times: bool) -> Result<Baseline> {
        ignore.iter().try_for_each(|entry| Ignored::validate(entry)).map_err(anyhow::Error::msg)?;
        ensure!(
            !has_times || runs.iter().flat_map(|run| run.kernels.values()).any(|kernel| kernel.times.count() > 0),
            "time budgets need device times, and the runs have none for any kernel: the driver gives none, or \
            --device-timing was off"
        );
        // Launches have their own table, and a binary cache would change the calls that share a key.
        let is_written = |key: &str| !key.starts_with("clEnqueue") && cache_neutral_name(key) == key;
        let amounts =
            |tallies: BTreeMap<String, Tally>| tallies.into_iter().map(|(key, tally)| (key, tally.amount)).collect();
        let kernel = |name| {
            let own = || runs.iter().map(move |run| run.kernels.get(name));
            let (least, most) = bounds(own().map(|kernel| kernel.map_or(0, |kernel| kernel.launches.amount)));
            let sizes: BTreeSet<Vec<_>> = own().flatten().map(|kernel| kernel.sizes.keys().collect()).collect();
            let steady = sizes
                .first()
                .filter(|first| sizes.len() == 1 && first.len() <= MAX_SIZES && !first.contains(&&Default::default()));
            let slowest = own()
                .flatten()
                .filter(|kernel| has_times && kernel.times.count() > 0)
                .map(|kernel| kernel.times.spread().median_ns)
                .max();
            let work_sizes = steady.map(|sizes| sizes.iter().map(ToString::to_string).collect());
            let max_median_time = slowest.map(|time| Nanos(time.0.saturating_mul(TIME_MARGIN) / 100));
            (
                (**name).to_owned(),
                KernelLimits { min_launches: Some(least), max_launches: Some(most), work_sizes, max_median_time },
            )
        };
        let mut baseline = Baseline {
            exit_status: runs.first().and_then(|run| run.run.status),
            ignore,
            device: runs.first().filter(|_| has_times).map(Behaviour::device_names),
            budgets: limits(runs, |run| amounts(budgets(run))),
            calls: Some(limits(runs, |run| amounts(calls_by_key(&run.calls, is_written)))),
            kernels: Some(runs.iter().flat_map(|run| run.kernels.keys()).map(kernel).collect()),
            failures: limits(runs, |run| {
                run.failures().into_iter().map(|(key, findings)| (key, findings.len() as u64)).collect()
            }),
            leaks: limits(runs, |run| {
                run.leaks_by_kind()
                    .into_iter()
                    .map(|(key, leaks)| (key, leaks.iter().map(|leak| leak.count).sum()))
                    .collect()
            }),
            callers: runs.first().map(|run| Measured::new(run, None).callers().without_lines()),
        };
        baseline.drop_ignored();
        Ok(baseline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_accepted_as_a_key_exactly_if_its_calls_are_counted() {
        for function in cltrace_schema::api::rows().iter().map(|row| row.function.name) {
            let is_accepted = Baseline::parse(&format!("calls.{function} = 0")).is_ok();
            let counted = calls_by_key(&[(function, Tally { amount: 1, sites: Vec::new() })].into(), |_| true);
            assert_eq!(counted.get(function).map(|tally| tally.amount), is_accepted.then_some(1), "{function}");
        }
    }
}
