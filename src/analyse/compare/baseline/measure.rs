//! Turns runs into limits. One run gives exact ones, and several give the tolerances.

use std::collections::{BTreeMap, BTreeSet};

use super::{Baseline, KernelLimits, Limit};
use crate::analyse::compare::behaviour::{Behaviour, Tally, cache_blind};
use crate::analyse::model::command::Direction;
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

/// The calls that cost time or memory. Queries, arguments and reference counts change with the version of a binding.
pub fn budgeted_calls(run: &Behaviour) -> BTreeMap<String, Tally> {
    let costs = |name: &str| {
        ["clEnqueue", "clCreate", "clBuild", "clLink", "clFinish", "clWaitFor", "clSVMAlloc"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    let is_elsewhere = |name: &str| {
        ["clEnqueueNDRangeKernel", "clEnqueueTask", "clCreateKernel", "clCreateKernelsInProgram"].contains(&name)
    };
    let mut calls: BTreeMap<_, Tally> = BTreeMap::new();
    for (name, tally) in run.calls.iter().filter(|(name, _)| costs(name) && !is_elsewhere(name)) {
        let sum = calls.entry(cache_blind(name).to_owned()).or_default();
        sum.amount += tally.amount;
        sum.sites.extend(tally.sites.iter().cloned());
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
    pub fn measure(runs: &[Behaviour], ignore: Vec<String>, has_times: bool) -> Baseline {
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
        Baseline {
            exit_status: runs.first().and_then(|run| run.run.status),
            ignore,
            device: runs.first().filter(|_| has_times).map(Behaviour::device_names),
            budgets: limits(runs, |run| amounts(budgets(run))),
            calls: Some(limits(runs, |run| amounts(budgeted_calls(run)))),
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
        }
    }
}
