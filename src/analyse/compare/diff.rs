//! What changed between two runs.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::align::align;
pub use super::align::{Row, Side};
use super::behaviour::{Behaviour, Sequence, Tally};
use crate::read::symbols::Location;
use crate::units::{Bytes, Nanos, Text, listed};

const MAX_THREADS_SHOWN: usize = 3;
/// A time change needs this many launches on each side, and at least this ratio.
const MIN_SAMPLES: u64 = 5;
const MIN_RATIO: f64 = 1.25;

#[derive(Serialize)]
pub struct Difference {
    pub is_same: bool,
    pub totals: Vec<Change>,
    /// The first launch whose hashed outputs differ.
    pub results: Option<Text>,
    /// For each pair of threads that differ.
    pub calls: Vec<Vec<Row>>,
    /// These do not bear on `is_same`.
    pub times: Vec<TimeChange>,
    pub notes: Vec<Text>,
}

#[derive(Serialize)]
pub struct Change {
    pub what: Text,
    pub a: Text,
    pub b: Text,
    /// The call site whose share changed most.
    pub site: Option<Location>,
}

#[derive(Serialize)]
pub struct TimeChange {
    pub what: Text,
    pub a_ns: Nanos,
    pub b_ns: Nanos,
    /// The middle 80% of the two runs' times lie apart, and so do their medians.
    pub is_significant: bool,
}

/// Each total by its label, in the order in which they are shown, and whether it is in bytes.
fn totals(run: &Behaviour) -> BTreeMap<(u8, String), (Tally, bool)> {
    let mut all = BTreeMap::new();
    let mut add = |order, label: String, tally: Tally, is_bytes| _ = all.insert((order, label), (tally, is_bytes));
    let of_places = |sites: Vec<(Option<&Location>, u64)>| Tally {
        amount: sites.iter().map(|(_, amount)| amount).sum(),
        sites: sites.into_iter().filter_map(|(site, amount)| Some((site?.clone(), amount))).collect(),
    };
    for (label, findings) in run.failures() {
        add(
            0,
            format!("places that fail: {label}"),
            of_places(findings.iter().map(|finding| (finding.backtrace.first(), 1)).collect()),
            false,
        );
    }
    for (label, leaks) in run.leaks_by_kind() {
        add(
            1,
            format!("leaked: {label}"),
            of_places(leaks.iter().map(|leak| (leak.backtrace.first(), leak.count)).collect()),
            false,
        );
    }
    for (name, kernel) in &run.kernels {
        add(2, format!("launches of {name}"), kernel.launches.clone(), false);
        let sizes = kernel.sizes.iter().filter(|(range, _)| **range != Default::default());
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
    add(
        5,
        "peak memory".to_owned(),
        if run.threads.len() > 1 { Tally::default() } else { run.peak_memory.clone() },
        true,
    );
    run.calls.iter().for_each(|(name, tally)| add(6, format!("calls of {name}"), tally.clone(), false));
    all
}

fn changed_totals(a: &Behaviour, b: &Behaviour) -> Vec<Change> {
    let (old, new, nothing) = (totals(a), totals(b), Tally::default());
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
                .map(|place| unmatched.remove(place))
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
    let ending = (a.run.status != b.run.status).then(|| Change {
        what: "ending".into(),
        a: (&a.run.ending).into(),
        b: (&b.run.ending).into(),
        site: None,
    });
    ending
        .into_iter()
        .chain(old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change))
        .collect()
}

/// With several threads, which one made a call does not count.
fn calls_are_alike(a: &[Sequence], b: &[Sequence]) -> bool {
    let mixed = |hash: &u64| (hash ^ hash >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
    let sum =
        |threads: &[Sequence]| threads.iter().flat_map(|thread| &thread.hashes).map(mixed).fold(0, u64::wrapping_add);
    if let ([a], [b]) = (a, b) { a.hashes == b.hashes } else { sum(a) == sum(b) }
}

fn partings(a: &[Sequence], b: &[Sequence]) -> Vec<Vec<Row>> {
    let (mut unmatched, empty): (Vec<_>, _) = (b.iter().collect(), Sequence::default());
    let mut take = |fits: &dyn Fn(&Sequence) -> bool| {
        unmatched.iter().position(|other| fits(other)).map(|place| unmatched.remove(place))
    };
    let changed: Vec<_> = a.iter().filter(|own| take(&|other| other.hashes == own.hashes).is_none()).collect();
    let mut pair =
        |own: &Sequence| take(&|other| other.shapes.first() == own.shapes.first()).or_else(|| take(&|_| true));
    let pairs: Vec<_> =
        changed.into_iter().take(MAX_THREADS_SHOWN).map(|own| (own, pair(own).unwrap_or(&empty))).collect();
    pairs
        .into_iter()
        .chain(unmatched.into_iter().map(|other| (&empty, other)))
        .take(MAX_THREADS_SHOWN)
        .map(|(a, b)| align(a, b))
        .collect()
}

fn first_other_result(a: &Behaviour, b: &Behaviour) -> Option<Text> {
    let known: FxHashSet<_> = a.outputs.iter().map(|output| (&output.kernel, &output.hashes)).collect();
    b.outputs.iter().filter(|output| !known.contains(&(&output.kernel, &output.hashes))).take(1000).find_map(|output| {
        let old = a.outputs.iter().find(|old| old.kernel == output.kernel && old.nth == output.nth)?;
        let names = listed(
            output.hashes.iter().zip(&old.hashes).filter(|(new, old)| new.1 != old.1).map(|((name, _), _)| name),
        );
        Some(
            format!(
                "launch {} of kernel \"{}\" is the first whose results differ, in {names}; at {}",
                output.nth, output.kernel, output.site
            )
            .into(),
        )
    })
}

fn time_changes(a: &Behaviour, b: &Behaviour) -> Vec<TimeChange> {
    let whole = |what: &str, a_ns, b_ns| TimeChange { what: what.into(), a_ns, b_ns, is_significant: false };
    let mut kernels: Vec<_> =
        a.kernels.iter().filter_map(|(name, old)| Some((name, &old.times, &b.kernels.get(name)?.times))).collect();
    kernels.retain(|(_, old, new)| old.count().min(new.count()) > 0);
    kernels.sort_by_key(|(_, old, new)| std::cmp::Reverse(old.total().0.abs_diff(new.total().0)));
    let kernels = kernels.into_iter().map(|(name, old, new)| {
        let ([a_low, a_ns, a_high], [b_low, b_ns, b_high]) =
            (old.percentiles([10, 50, 90]), new.percentiles([10, 50, 90]));
        let is_apart = (a_high < b_low || b_high < a_low) && a_ns.max(b_ns).share_of(a_ns.min(b_ns)) >= MIN_RATIO;
        TimeChange {
            what: format!("median of {name}").into(),
            a_ns,
            b_ns,
            is_significant: is_apart && old.count().min(new.count()) >= MIN_SAMPLES,
        }
    });
    [whole("first call to last", a.span, b.span), whole("building", a.build_time, b.build_time)]
        .into_iter()
        .chain(kernels)
        .collect()
}

fn notes(a: &Behaviour, b: &Behaviour) -> Vec<Text> {
    let made = |run: &Behaviour, function| run.calls.get(function).map_or(0, |tally| tally.amount);
    let mut notes = Vec::new();
    for (cold, warm, names) in [(a, b, ["A", "B"]), (b, a, ["B", "A"])] {
        let [cold_name, warm_name] = names;
        if made(cold, "clCreateProgramWithSource") > made(warm, "clCreateProgramWithSource")
            && made(warm, "clCreateProgramWithBinary") > made(cold, "clCreateProgramWithBinary")
        {
            notes.push(format!("{cold_name} builds from source what {warm_name} loads as binaries: the program's kernel cache was cold in {cold_name} and warm in {warm_name}"));
        } else if cold.builds.keys().eq(warm.builds.keys())
            && made(cold, "clBuildProgram") == made(warm, "clBuildProgram")
            && cold.build_time.0 > warm.build_time.0.saturating_mul(3).max(50_000_000)
        {
            notes.push(format!("the same builds take far longer in {cold_name}: the driver's kernel cache was probably cold in {cold_name} and warm in {warm_name}"));
        }
        notes.extend(
            (cold.outputs.is_empty() && !warm.outputs.is_empty())
                .then(|| format!("results are not compared: {cold_name} was recorded without --hash-buffers")),
        );
    }
    if a.devices != b.devices {
        notes.push(format!("A ran on {}, and B on {}", listed(&a.devices), listed(&b.devices)));
    }
    notes.into_iter().map(Text::from).collect()
}

pub fn between(a: &Behaviour, b: &Behaviour) -> Difference {
    let (totals, results, are_alike) =
        (changed_totals(a, b), first_other_result(a, b), calls_are_alike(&a.threads, &b.threads));
    Difference {
        is_same: totals.is_empty() && results.is_none() && are_alike,
        totals,
        results,
        calls: if are_alike { Vec::new() } else { partings(&a.threads, &b.threads) },
        times: time_changes(a, b),
        notes: notes(a, b),
    }
}
