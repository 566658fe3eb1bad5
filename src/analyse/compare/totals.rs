//! The counts and amounts that differ between two runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Ignored;
use super::behaviour::{Behaviour, MAX_SIZES, Tally};
use crate::read::End;
use crate::read::callers::caller_in;
use crate::read::symbols::Location;
use crate::units::{Bytes, Text, listed};

#[derive(Serialize)]
pub struct Change {
    pub what: Text,
    pub a: Text,
    pub b: Text,
    /// The call site whose share changed most.
    pub site: Option<Location>,
}

/// Each total by its label, in the order in which they are shown, and whether it is in bytes.
fn totals(run: &Behaviour, other: &Behaviour) -> BTreeMap<(u8, String), (Tally, bool)> {
    let mut all = BTreeMap::new();
    let mut add = |order, label: String, tally: Tally, is_bytes| _ = all.insert((order, label), (tally, is_bytes));
    let of_sites = |sites: Vec<(Option<&Location>, u64)>| Tally {
        amount: sites.iter().map(|(_, amount)| amount).sum(),
        sites: sites.into_iter().filter_map(|(site, amount)| Some((site?.clone(), amount))).collect(),
    };
    let mut endings: BTreeMap<_, u64> = BTreeMap::new();
    for (rank, end) in &run.endings {
        if let Some(end) = outcome(*end).filter(|end| *end != End::Exited(0)) {
            let rank = rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
            *endings.entry(format!("a process{rank} {end}")).or_default() += 1;
        }
    }
    endings.into_iter().for_each(|(label, amount)| add(0, label, Tally { amount, sites: Vec::new() }, false));
    for (label, findings) in run.failures() {
        add(
            0,
            format!("places that fail: {label}"),
            of_sites(findings.iter().map(|finding| (caller_in(&finding.backtrace), 1)).collect()),
            false,
        );
    }
    for (label, leaks) in run.leaks_by_kind() {
        add(
            1,
            format!("leaked: {label}"),
            of_sites(leaks.iter().map(|leak| (caller_in(&leak.backtrace), leak.count)).collect()),
            false,
        );
    }
    for (name, kernel) in &run.kernels {
        add(2, format!("launches of {name}"), kernel.launches.clone(), false);
        // Of more sizes, which ones were kept can depend on scheduling. The calls are still compared.
        let has_all = |run: &Behaviour| run.kernels.get(name).is_none_or(|kernel| kernel.sizes.len() < MAX_SIZES);
        let sizes = kernel.sizes.iter().filter(|(range, _)| **range != Default::default());
        let sizes = sizes.filter(|_| has_all(run) && has_all(other));
        sizes.for_each(|(range, tally)| {
            add(2, format!("launches of {name} with the work size {range}"), tally.clone(), false)
        });
    }
    for ((label, code, options), tally) in &run.builds {
        let code = if *code == 0 { "a binary".to_owned() } else { format!("source {:06x}", code >> 40) };
        add(3, format!("builds of {label} from {code} with \"{options}\""), tally.clone(), false);
    }
    run.bytes
        .iter()
        .for_each(|(direction, tally)| add(4, format!("bytes in {} commands", direction.name()), tally.clone(), true));
    add(4, "blocking transfers".to_owned(), run.blocking.clone(), false);
    // Threads that share out work differently have other peaks.
    if [run, other].iter().all(|run| run.sequences.threads.len() <= 1 && !run.has_callbacks) {
        add(5, "peak memory".to_owned(), run.peak_memory.clone(), true);
    }
    let depends_on_timing = |name: &str| {
        (run.releases_in_callbacks || other.releases_in_callbacks)
            && (name.starts_with("clRelease") || name.contains("Free") && !name.starts_with("clEnqueue"))
    };
    for (name, tally) in run.calls.iter().filter(|(name, _)| !depends_on_timing(name)) {
        add(6, format!("calls of {name}"), tally.clone(), false);
    }
    all
}

pub fn changed(a: &Behaviour, b: &Behaviour, ignored: &Ignored) -> Vec<Change> {
    let (old, new, nothing) = (totals(a, b), totals(b, a), Tally::default());
    let change = |key: &(u8, String)| {
        let [a, b] = [&old, &new].map(|side| side.get(key).map_or(&nothing, |(tally, _)| tally));
        let is_bytes = old.get(key).or(new.get(key))?.1;
        let shown = |own: &Tally, other: &Tally| match is_bytes {
            true => Bytes(own.amount).beside(Bytes(other.amount)),
            false => own.amount.to_string(),
        };
        let (more, fewer) = if b.amount > a.amount { (b, a) } else { (a, b) };
        // An edit moves lines, so a site counts as unchanged if its function has one with the same amount.
        let mut unmatched: Vec<_> = fewer.sites.iter().map(|(site, amount)| (&site.function, amount)).collect();
        let is_new = |(site, amount): &&(Location, u64)| {
            unmatched
                .iter()
                .position(|other| *other == (&site.function, amount))
                .map(|index| unmatched.remove(index))
                .is_none()
        };
        let site = more
            .sites
            .iter()
            .filter(is_new)
            .max_by_key(|(site, _)| fewer.sites.iter().all(|(other, _)| other.line != site.line));
        (a.amount != b.amount).then(|| Change {
            what: (&key.1).into(),
            a: shown(a, b).into(),
            b: shown(b, a).into(),
            site: site.map(|(site, _)| site.clone()),
        })
    };
    whole_run(a, b, ignored)
        .into_iter()
        .chain(old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change))
        .collect()
}

/// What counts of an ending. `None` where it is not known, which is a gap. Whether a pool's worker exits before its
/// parent ends it depends on timing.
fn outcome(end: End) -> Option<End> {
    match end {
        End::Running | End::Unknown => None,
        End::Replaced | End::Dismissed(_) => Some(End::Exited(0)),
        End::TimedOut(_) => Some(End::TimedOut(None)),
        _ => Some(end),
    }
}

fn whole_run(a: &Behaviour, b: &Behaviour, ignored: &Ignored) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut add = |what: &str, differs: bool, describe: &dyn Fn(&Behaviour) -> String| {
        if differs {
            changes.push(Change { what: what.into(), a: describe(a).into(), b: describe(b).into(), site: None });
        }
    };
    let [old, new] = [a, b].map(|run| outcome(run.run.end));
    add("ending", old.zip(new).is_some_and(|(old, new)| old != new), &|run| run.run.ending.clone());
    add("device", a.devices != b.devices && !ignored.has("device"), &|run| listed(&run.devices));
    add("polls for events", a.polls_events != b.polls_events, &|run| {
        if run.polls_events { "yes" } else { "no" }.to_owned()
    });
    changes
}
