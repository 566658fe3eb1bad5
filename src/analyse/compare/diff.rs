//! What changed between two runs.

use serde::Serialize;

pub use super::align::{DiffLine, Side};
use super::behaviour::Behaviour;
use super::results::Launches;
use super::sequence::{CallClass, Sequence};
pub use super::totals::Change;
use super::{Adjustments, Ignored, omissions, results, threads, totals};
use crate::units::{Nanos, Text, listed};
use crate::walk::coverage::{Coverage, Gap, GapKind};

/// A time change needs this many launches on each side, and at least this ratio.
const MIN_SAMPLES: u64 = 5;
const MIN_RATIO: f64 = 1.25;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    Different,
    /// A gap in a trace may hide a difference, or be the cause of those that were found.
    Inconclusive,
}

#[derive(Serialize)]
pub struct Difference {
    pub verdict: Verdict,
    pub is_same: bool,
    /// What either trace lacks, and what was not compared.
    pub coverage: Coverage,
    pub totals: Vec<Change>,
    /// The first launch whose hashed outputs differ.
    pub results: Option<Text>,
    /// How the launches' results compare.
    pub launches: Launches,
    /// For each pair of threads that differ.
    pub calls: Vec<Vec<DiffLine>>,
    /// These do not bear on `is_same`.
    pub times: Vec<TimeChange>,
    pub notes: Vec<Text>,
}

#[derive(Serialize)]
pub struct TimeChange {
    pub what: Text,
    pub a_ns: Nanos,
    pub b_ns: Nanos,
    /// The middle 80% of the two runs' times lie apart, and so do their medians.
    pub is_significant: bool,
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

pub fn notes(a: &Behaviour, b: &Behaviour) -> Vec<Text> {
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
    }
    for (run, name) in [(a, "A"), (b, "B")] {
        if !run.kernels.is_empty() && run.kernels.values().all(|kernel| kernel.times.count() == 0) {
            notes.push(format!("{name} has no device times for its kernels"));
        }
    }
    if a.run.changed_by != b.run.changed_by {
        let [old, new] = [a, b].map(|run| listed(&run.run.changed_by));
        notes.push(format!("the runs were recorded with different flags: {old} in A, and {new} in B"));
    }
    notes.into_iter().map(Text::from).collect()
}

/// Where a run has loaded binaries, what both must be read again with, so that they are read alike.
pub fn adjustments(a: &Behaviour, b: &Behaviour) -> Option<Adjustments> {
    let (mut adjustments, loads) =
        (Adjustments::default(), |run: &Behaviour| !run.sequences.loaded_binaries.is_empty());
    for (own, other) in [(&a.sequences, &b.sequences), (&b.sequences, &a.sequences)] {
        // A cache that was missed for another reason, such as an edit, holds other binaries.
        let mut new = other.loaded_binaries.difference(&own.loaded_binaries).peekable();
        adjustments.caches_differ |= new.peek().is_some() && new.all(|size| own.saved_binaries.contains(size));
        let known_here = own.formats.iter().filter(|(key, _)| !other.formats.contains_key(key));
        adjustments.formats.extend(known_here.map(|(key, format)| (*key, format.clone())));
    }
    ((loads(a) || loads(b)) && (adjustments.caches_differ || !adjustments.formats.is_empty())).then_some(adjustments)
}

/// Takes the calls whose order depends on scheduling out of the run's threads, and returns those that still count.
fn take_unordered(run: &mut Behaviour, counts_releases: bool) -> Vec<Sequence> {
    let take = |thread: &mut Sequence| {
        let mut unordered = thread.extract(|class| !class.is_work());
        if !counts_releases {
            unordered.extract(|class| class == CallClass::Release);
        }
        unordered
    };
    run.sequences.threads.iter_mut().map(take).collect()
}

fn is_concurrent(run: &Behaviour) -> bool {
    let processes: std::collections::BTreeSet<_> = run.sequences.threads.iter().map(|thread| thread.process).collect();
    run.has_callbacks || processes.len() < run.sequences.threads.len()
}

/// `notes` are those of [`notes`], from before any adjustment. Gaps of the `allowed` kinds are only listed.
pub fn between(
    a: &mut Behaviour,
    b: &mut Behaviour,
    ignored: &Ignored,
    allowed: &[GapKind],
    notes: Vec<Text>,
) -> Difference {
    let is_concurrent = is_concurrent(a) || is_concurrent(b);
    let counts_releases = !a.releases_in_callbacks && !b.releases_in_callbacks;
    let [of_a, of_b] =
        [&mut *a, &mut *b].map(|run| if is_concurrent { take_unordered(run, counts_releases) } else { Vec::new() });
    let calls = threads::compare(&a.sequences, &b.sequences, [&of_a, &of_b]);
    let (totals, (launches, results)) = (totals::changed(a, b, ignored), results::compare(a, b, ignored));

    // One file is all that `diff` takes of a run, and it compares every failure, examined or not.
    let allowed = [allowed, &[GapKind::MissingFile, GapKind::Limit]].concat();
    let obstacles: Coverage = [&a, &b].iter().flat_map(|run| run.run.coverage.obstacles(&allowed)).cloned().collect();
    let verdict = match totals.is_empty() && results.is_none() && calls.are_alike {
        true if obstacles.is_whole() => Verdict::Same,
        false if !obstacles.may_lack_calls() => Verdict::Different,
        _ => Verdict::Inconclusive,
    };
    let describe = |name, gap: &Gap| {
        let text = if obstacles.has(gap.kind) { gap.with_remedy() } else { (*gap.text).to_owned() };
        Gap { text: format!("{name}: {text}").into(), ..gap.clone() }
    };
    let runs = [("A", &a), ("B", &b)].into_iter();
    let mut coverage: Coverage =
        runs.flat_map(|(name, run)| run.run.coverage.gaps().iter().map(move |gap| describe(name, gap))).collect();
    for omission in omissions::list(a, b, &launches, ignored, is_concurrent, calls.unproven_threads) {
        coverage.add(GapKind::NotCompared, omission);
    }
    Difference {
        verdict,
        is_same: verdict == Verdict::Same,
        coverage,
        totals,
        results,
        launches,
        calls: calls.differences,
        times: time_changes(a, b),
        notes,
    }
}
