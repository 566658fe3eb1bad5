//! What a run did, without what differs from run to run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use cltrace_schema::format::bytes::word;
use rustc_hash::FxHashMap;

use super::Ignored;
use super::polling::Poller;
use super::signature::{Codes, Recipe, portable_options};
use crate::analyse::findings::{Finding, Inspector, Kind};
use crate::analyse::histogram::Histogram;
use crate::analyse::leaks::{self, Leak};
use crate::analyse::model::command::{Command, Direction, NdRange, Sizes, Work};
use crate::analyse::model::role::{Note, Role};
use crate::analyse::routine::Routine;
use crate::analyse::run::Run;
use crate::analyse::walk::{Analysis, Step, Walked};
use crate::read::Origin;
use crate::read::symbols::Location;
use crate::units::{Nanos, Text};

/// Of a kernel's work sizes, no more are kept apart.
const MAX_SIZES: usize = 256;

pub struct Behaviour {
    pub run: Run,
    pub devices: BTreeSet<Text>,
    pub calls: BTreeMap<&'static str, Tally>,
    pub kernels: BTreeMap<Text, Kernel>,
    pub bytes: BTreeMap<Direction, Tally>,
    /// The reads, writes and maps that wait for their command.
    pub blocking: Tally,
    /// The most that one thread has held, summed over processes. It does not depend on how threads interleave.
    pub peak_memory: Tally,
    /// By the program's first kernel, a hash of its code, and its options.
    pub builds: BTreeMap<(Text, u64, Text), Tally>,
    pub build_time: Nanos,
    pub span: Nanos,
    pub findings: Vec<Finding>,
    pub leaks: Vec<Leak>,
    /// Empty unless they were asked for.
    pub threads: Vec<Sequence>,
    pub outputs: Vec<Output>,
}

/// An amount, and the call sites that add most to it.
#[derive(Default, Clone)]
pub struct Tally {
    pub amount: u64,
    pub sites: Vec<(Location, u64)>,
}

#[derive(Default)]
pub struct Kernel {
    pub launches: Tally,
    pub sizes: BTreeMap<NdRange, Tally>,
    pub times: Histogram,
}

/// One thread's calls. A shape stands for the function and its kernel, and a hash for all that counts.
#[derive(Default)]
pub struct Sequence {
    pub thread: usize,
    pub shapes: Vec<u32>,
    pub hashes: Vec<u64>,
    pub starts: Vec<Nanos>,
}

/// What `--hash-buffers` found after one launch.
pub struct Output {
    pub kernel: Text,
    pub nth: u64,
    pub hashes: Hashes,
    pub site: Location,
}

/// An amount for each call site.
#[derive(Default)]
struct Amounts(FxHashMap<u32, (Origin, u64)>);

#[derive(Default)]
struct ThreadState {
    poller: Poller<(Origin, u32, u64)>,
    sequence: Sequence,
    memory: u64,
    peak_memory: u64,
    /// The calls that raised its peak.
    growth: Amounts,
    latest: Option<Origin>,
}

#[derive(Default)]
pub struct Observer {
    ignored: Ignored,
    keeps_sequences: bool,
    /// For each site, `None` if its function is ignored.
    recipes: Vec<Option<Option<Recipe>>>,
    ignored_kernels: Routine<u64, bool>,
    codes: Codes,
    threads: Vec<ThreadState>,
    calls: Vec<Option<(Origin, u64)>>,
    kernels: Routine<u64, (Text, FxHashMap<NdRange, Amounts>, Histogram)>,
    bytes: BTreeMap<Direction, Amounts>,
    blocking: Amounts,
    process_memory: FxHashMap<usize, u64>,
    builds: BTreeMap<(Text, u64, Text), Amounts>,
    build_time: Nanos,
    span: Option<(Nanos, Nanos)>,
    devices: BTreeSet<Text>,
    outputs: Vec<(Text, Hashes, Origin)>,
}

impl Amounts {
    #[inline]
    fn add(&mut self, origin: Origin, amount: u64) {
        let (_, sum) = self.0.entry(origin.site).or_insert((origin, 0));
        *sum = sum.saturating_add(amount);
    }
}

fn tally<'a>(amounts: impl IntoIterator<Item = &'a (Origin, u64)>, walked: &Walked) -> Tally {
    let mut lines = BTreeMap::new();
    for (origin, amount) in amounts {
        let site = walked.backtrace(*origin).swap_remove(0);
        let (_, sum) = lines.entry(site.source_line()).or_insert((site, 0u64));
        *sum = sum.saturating_add(*amount);
    }
    let mut sites: Vec<_> = lines.into_values().collect();
    sites.sort_by_key(|(_, amount)| Reverse(*amount));
    Tally { amount: sites.iter().fold(0, |sum, (_, amount)| sum.saturating_add(*amount)), sites }
}

impl Analysis for Observer {
    #[inline]
    fn call(&mut self, step: &Step) -> Result<()> {
        let (site, thread) = (step.site.number, step.thread.number);
        if self.recipes.len() <= site || self.threads.len() <= thread {
            self.recipes.resize_with(step.catalog.sites.len(), || None);
            self.calls.resize(step.catalog.sites.len(), None);
            self.threads.resize_with(step.catalog.threads.len(), ThreadState::default);
        }
        self.span = Some((self.span.map_or(step.start, |(first, _)| first), step.end.unwrap_or(step.start)));
        if !matches!(step.role, Role::None | Role::SetsArgument) {
            self.follow_memory(step);
        }
        let kernel = step.model.kernel_of(step).map(|kernel| &kernel.entry);
        let ignored = &self.ignored;
        let recipe = self.recipes[site]
            .get_or_insert_with(|| (!ignored.has(step.function().name)).then(|| Recipe::new(step.function(), ignored)));
        let is_ignored =
            kernel.is_some_and(|entry| *self.ignored_kernels.get_or_add(entry.hash, || ignored.has(&entry.name)));
        let (Some(recipe), false) = (recipe, is_ignored) else { return Ok(()) };

        let (shape, keeps) = ((recipe.seed() ^ kernel.map_or(0, |entry| entry.hash)) as u32, self.keeps_sequences);
        let hash = if keeps { recipe.apply(step, &mut self.codes) } else { 0 };
        let state = &mut self.threads[thread];
        state.latest = Some(step.origin());
        state.poller.feed(step, (step.origin(), shape, hash), |call| {
            keep(call, &mut self.calls, keeps.then_some(&mut state.sequence))
        });
        match step.role {
            Role::Builds => self.add_build(step),
            Role::Enqueues(_) => step.model.enqueued().map(|command| self.add_command(command)),
            _ => None,
        };
        Ok(())
    }

    #[inline]
    fn note(&mut self, step: &Step) -> Result<()> {
        (step.role == Role::Note(Note::OutputsHashed)).then(|| self.add_output(step));
        Ok(())
    }

    #[inline]
    fn command(&mut self, command: &Command) -> Result<()> {
        if let (Work::Launch(launch), Some(times)) = (&command.work, command.times())
            && let Some(place) = self.kernels.find(launch.kernel.entry.hash)
        {
            self.kernels[place].2.add(times.duration);
        }
        Ok(())
    }
}

#[inline]
fn keep(
    (origin, shape, hash): (Origin, u32, u64),
    calls: &mut [Option<(Origin, u64)>],
    sequence: Option<&mut Sequence>,
) {
    calls[origin.site as usize].get_or_insert((origin, 0)).1 += 1;
    if let Some(sequence) = sequence {
        sequence.shapes.push(shape);
        sequence.hashes.push(hash);
        sequence.starts.push(origin.time);
    }
}

impl Observer {
    pub fn new(ignored: Ignored, keeps_sequences: bool) -> Observer {
        Observer { ignored, keeps_sequences, ..Observer::default() }
    }

    fn follow_memory(&mut self, step: &Step) {
        let (now, state) = (step.model.bytes, &mut self.threads[step.thread.number]);
        let before = self.process_memory.insert(step.site.process, now).unwrap_or(now);
        state.memory = state.memory.saturating_add(now).saturating_sub(before);
        if state.memory > state.peak_memory {
            state.growth.add(step.origin(), state.memory - std::mem::replace(&mut state.peak_memory, state.memory));
        }
    }

    fn add_build(&mut self, step: &Step) -> Option<()> {
        let program = step.model.objects.created(step.program())?.program()?;
        let build = program.build.as_ref()?;
        let label = build
            .kernel_names
            .as_ref()
            .and_then(|names| names.iter().min().cloned())
            .unwrap_or_else(|| "a program".into());
        let code = if self.ignored.has("source") { 0 } else { self.codes.of(program) };
        let options = if self.ignored.has("options") { String::new() } else { portable_options(&build.options) };
        self.build_time += step.duration()?;
        self.builds.entry((label, code, options.into())).or_default().add(step.origin(), 1);
        Some(())
    }

    fn add_command(&mut self, command: &Command) {
        if let Some(device) = command.queue.device.as_ref().filter(|device| !self.devices.contains(&device.name)) {
            self.devices.insert(device.name.clone());
        }
        if command.is_blocking {
            self.blocking.add(command.origin, 1);
        }
        match &command.work {
            Work::Launch(launch) => {
                let entry = &launch.kernel.entry;
                let (_, sizes, _) = self
                    .kernels
                    .get_or_add(entry.hash, || (entry.name.clone(), Default::default(), Histogram::default()));
                let range = if sizes.len() < MAX_SIZES || sizes.contains_key(&launch.range) {
                    launch.range
                } else {
                    NdRange::default()
                };
                sizes.entry(range).or_default().add(command.origin, 1);
            }
            Work::Transfer { direction, bytes } => {
                self.bytes.entry(*direction).or_default().add(command.origin, *bytes)
            }
            Work::Other => {}
        }
    }

    fn add_output(&mut self, note: &Step) -> Option<()> {
        let entry = &note.model.kernel_of(note).filter(|kernel| !self.ignored.has(&kernel.entry.name))?.entry;
        let name = |index| {
            entry
                .parameter(index)
                .map_or_else(|| format!("argument {index}").into(), |parameter| parameter.name.clone())
        };
        let hashes = note
            .bytes("hashes")?
            .chunks_exact(8)
            .map(word)
            .enumerate()
            .map(|(index, hash)| (name(index), hash))
            .filter(|(name, hash)| *hash != 0 && !self.ignored.has(name))
            .collect();
        self.outputs.push((entry.name.clone(), hashes, self.threads.get(note.thread.number)?.latest?));
        Some(())
    }

    pub fn finish(mut self, inspector: Inspector, walked: &Walked) -> Behaviour {
        for (number, state) in self.threads.iter_mut().enumerate() {
            state.sequence.thread = number;
            state
                .poller
                .finish()
                .for_each(|call| keep(call, &mut self.calls, self.keeps_sequences.then_some(&mut state.sequence)));
        }
        let (ignored, sum) = (&self.ignored, |amounts: &Amounts| tally(amounts.0.values(), walked));
        let mut calls: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.calls
            .iter()
            .flatten()
            .for_each(|call| calls.entry(walked.catalog.site(call.0).function.name).or_default().push(call));
        let kernel = |(name, sizes, times): (Text, FxHashMap<NdRange, Amounts>, Histogram)| {
            let mut merged: BTreeMap<_, Vec<_>> = BTreeMap::new();
            let shown = |sizes, field| if ignored.has(field) { Sizes::default() } else { sizes };
            for (range, amounts) in &sizes {
                merged
                    .entry(NdRange {
                        global: shown(range.global, "global_work_size"),
                        local: shown(range.local, "local_work_size"),
                    })
                    .or_default()
                    .extend(amounts.0.values());
            }
            let launches = tally(merged.values().flatten().copied(), walked);
            (
                name,
                Kernel {
                    launches,
                    sizes: merged.into_iter().map(|(range, amounts)| (range, tally(amounts, walked))).collect(),
                    times,
                },
            )
        };
        let mut by_peak: Vec<_> =
            self.threads.iter().zip(&walked.catalog.threads).map(|(state, thread)| (thread.process, state)).collect();
        by_peak.sort_by_key(|(_, state)| state.peak_memory);
        let hungriest: BTreeMap<_, _> = by_peak.into_iter().collect();
        let mut launches = FxHashMap::default();
        let output = |(kernel, hashes, origin): (Text, _, _)| {
            let nth = *launches.entry(kernel.clone()).and_modify(|count| *count += 1).or_insert(1);
            Output { kernel, nth, hashes, site: walked.backtrace(origin).swap_remove(0) }
        };
        // Which thread is caught inside a call by `exit`, and what a driver says, is chance.
        let counts = |finding: &Finding| {
            (finding.is_error() || finding.kind == Kind::Misuse)
                && !ignored.has(finding.name)
                && !finding.subject.as_ref().is_some_and(|subject| ignored.has(subject))
        };
        let mut findings = inspector.finish(walked).errors;
        let kept: Vec<_> = (0..findings.len()).filter(|place| counts(&findings[*place])).collect();
        findings.retain(counts);
        findings
            .iter_mut()
            .for_each(|finding| finding.follows = finding.follows.and_then(|old| kept.binary_search(&old).ok()));
        Behaviour {
            run: Run::of(walked),
            calls: calls.into_iter().map(|(name, amounts)| (name, tally(amounts, walked))).collect(),
            bytes: self
                .bytes
                .iter()
                .filter(|_| !ignored.has("bytes") && !ignored.has("size"))
                .map(|(direction, amounts)| (*direction, sum(amounts)))
                .collect(),
            blocking: sum(&self.blocking),
            peak_memory: if ignored.has("peak_memory") || ignored.has("size") {
                Tally::default()
            } else {
                tally(hungriest.values().flat_map(|state| state.growth.0.values()), walked)
            },
            builds: self.builds.iter().map(|(key, amounts)| (key.clone(), sum(amounts))).collect(),
            build_time: self.build_time,
            span: self.span.map_or(Nanos(0), |(first, last)| last - first),
            findings,
            leaks: leaks::find(walked, &Default::default())
                .into_iter()
                .filter(|leak| !ignored.has(leak.name))
                .collect(),
            kernels: self.kernels.into_values().into_iter().map(kernel).collect(),
            outputs: self.outputs.into_iter().map(output).collect(),
            threads: self
                .threads
                .into_iter()
                .map(|state| state.sequence)
                .filter(|sequence| !sequence.hashes.is_empty())
                .collect(),
            devices: self.devices,
        }
    }
}

impl Behaviour {
    pub fn device_names(&self) -> String {
        self.devices.iter().map(|name| &**name).collect::<Vec<_>>().join(", ")
    }

    /// The findings by what they are, without their places. Crashes and hangs are left to the run's ending.
    pub fn failures(&self) -> BTreeMap<String, Vec<&Finding>> {
        let mut failures: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for finding in self.findings.iter().filter(|finding| finding.fate.is_none()) {
            let outcome = match (finding.kind, finding.status_name, finding.status) {
                (Kind::Misuse, ..) => "misuse".to_owned(),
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
            kinds.entry(format!("{} from {}", leak.kind, cache_blind(leak.name))).or_default().push(leak)
        });
        kinds
    }
}

/// One name for the functions that a program with a binary cache uses when it is cold and when it is warm.
pub fn cache_blind(function: &str) -> &str {
    match function {
        "clCreateProgramWithSource" | "clCreateProgramWithBinary" | "clCreateProgramWithIL" => "clCreateProgram",
        "clLinkProgram" => "clBuildProgram",
        other => other,
    }
}

/// The name and the hash of each argument that a launch may have written.
pub type Hashes = Vec<(Text, u64)>;
