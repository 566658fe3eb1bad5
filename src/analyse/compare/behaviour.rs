//! What a run did, without what differs from run to run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::results::KernelHashes;
use super::sequence::Sequences;
use crate::analyse::findings::{Finding, FindingKind};
use crate::analyse::histogram::Histogram;
use crate::analyse::leaks::Leak;
use crate::analyse::run::Run;
use crate::model::command::{Direction, NdRange};
use crate::read::symbols::Location;
use crate::read::{CallPath, End, Origin};
use crate::units::{Nanos, Text};
use crate::walk::Walked;

/// This many of a kernel's work sizes are kept. A baseline lists fewer, so a run with more has one that is not listed.
pub const MAX_SIZES: usize = 257;

pub struct Behaviour {
    pub run: Run,
    /// The rank of each process, and how it ended.
    pub endings: Vec<(Option<u32>, End)>,
    pub devices: BTreeSet<Text>,
    pub calls: BTreeMap<&'static str, Tally>,
    pub kernels: BTreeMap<Text, KernelBehaviour>,
    pub bytes: BTreeMap<Direction, Tally>,
    /// The reads, writes and maps that wait for their command.
    pub blocking: Tally,
    /// The most that one thread has held, summed over processes. It does not depend on how threads interleave.
    pub peak_memory: Tally,
    /// By the program's first kernel, a hash of its code and included files, and its options.
    pub builds: BTreeMap<(Text, u64, Text), Tally>,
    pub build_time: Nanos,
    pub span: Nanos,
    pub findings: Vec<Finding>,
    pub leaks: Vec<Leak>,
    /// The objects that were still alive at the end, but are no leaks since they were left to event callbacks.
    pub left_to_callbacks: u64,
    pub has_callbacks: bool,
    pub releases_in_callbacks: bool,
    /// The calls that were left out as polling, and whether any asked for an event's status.
    pub polls: u64,
    pub polls_events: bool,
    /// The names that the patterns to ignore have matched.
    pub ignored: BTreeSet<Text>,
    /// The build options that hold absolute paths.
    pub options_with_paths: BTreeSet<Text>,
    /// Every process was recorded with `--hash-buffers`.
    pub has_hashes: bool,
    /// Empty unless they were asked for.
    pub sequences: Sequences,
}

/// An amount, and the callers that add to it, with the most first.
#[derive(Default, Clone)]
pub struct Tally {
    pub amount: u64,
    pub sites: Vec<(Location, u64)>,
}

#[derive(Default)]
pub struct KernelBehaviour {
    pub launches: Tally,
    /// The first [`MAX_SIZES`] of its work sizes.
    pub sizes: BTreeMap<NdRange, Tally>,
    pub times: Histogram,
    pub outputs: KernelHashes,
}

/// An amount for each call path.
#[derive(Default, Clone)]
pub(super) struct Amounts(pub FxHashMap<CallPath, (Origin, u64)>);

impl Amounts {
    pub fn add(&mut self, origin: Origin, amount: u64) {
        let (_, sum) = self.0.entry(origin.path()).or_insert((origin, 0));
        *sum = sum.saturating_add(amount);
    }
}

pub(super) fn tally<'a>(amounts: impl IntoIterator<Item = &'a (Origin, u64)>, walked: &Walked) -> Tally {
    let mut lines = BTreeMap::new();
    for (origin, amount) in amounts {
        let site = walked.caller(*origin);
        let (_, sum) = lines.entry(site.source_line()).or_insert((site, 0u64));
        *sum = sum.saturating_add(*amount);
    }
    let mut sites: Vec<_> = lines.into_values().collect();
    sites.sort_by_key(|(_, amount)| Reverse(*amount));
    Tally { amount: sites.iter().fold(0, |sum, (_, amount)| sum.saturating_add(*amount)), sites }
}

impl Behaviour {
    pub fn device_names(&self) -> String {
        self.devices.iter().map(|name| &**name).collect::<Vec<_>>().join(", ")
    }

    /// The findings by what they are, without their source lines. Crashes and hangs are left to the run's ending.
    pub fn failures(&self) -> BTreeMap<String, Vec<&Finding>> {
        let mut failures: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for finding in self.findings.iter().filter(|finding| finding.fate.is_none()) {
            let name = finding.hazard.as_ref().map(|hazard| hazard.name).or(finding.status_name);
            let outcome = match (finding.kind, name, finding.status) {
                (FindingKind::Misuse, ..) => "misuse".to_owned(),
                (_, Some(name), _) => name.to_owned(),
                (.., status) => status.map_or("NULL".to_owned(), |status| status.to_string()),
            };
            let subject = finding.subject.as_ref().map(|subject| format!(" ({subject})")).unwrap_or_default();
            failures.entry(format!("{} {outcome}{subject}", finding.name)).or_default().push(finding);
        }
        failures
    }

    pub fn leaks_by_kind(&self) -> BTreeMap<String, Vec<&Leak>> {
        let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.leaks.iter().for_each(|leak| {
            kinds.entry(format!("{} from {}", leak.kind, cache_neutral_name(leak.name))).or_default().push(leak)
        });
        kinds
    }
}

/// One name for the functions that a program with a binary cache uses when it is cold and when it is warm.
pub fn cache_neutral_name(function: &str) -> &str {
    match function {
        "clCreateProgramWithSource" | "clCreateProgramWithBinary" | "clCreateProgramWithIL" => "clCreateProgram",
        "clLinkProgram" => "clBuildProgram",
        other => other,
    }
}
