//! Folds a run's calls into its [`Behaviour`].

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use cltrace_schema::settings::steering;
use rustc_hash::FxHashMap;

use super::behaviour::{Amounts, Behaviour, KernelBehaviour, MAX_SIZES, Tally, cache_neutral_name, tally};
use super::code::{CodeHashes, portable_options};
use super::memory::PeakTracker;
use super::polling::PollDetector;
use super::results::KernelHashes;
use super::sequence::SequenceRecorder;
use super::{Adjustments, Ignored};
use crate::analyse::findings::{Finding, FindingKind, Inspector};
use crate::analyse::histogram::Histogram;
use crate::analyse::leaks;
use crate::analyse::per_path::PerPath;
use crate::analyse::run::Run;
use crate::model::command::{Command, Direction, NdRange, Sizes, Work};
use crate::model::kernel::Kernel;
use crate::model::objects::Object;
use crate::model::role::{Note, Role};
use crate::read::Origin;
use crate::units::{Nanos, Text};
use crate::walk::{Analysis, Step, Walked};

#[derive(Default)]
struct ThreadState {
    poll_detector: PollDetector,
    /// The latest end of its calls. One that begins earlier is made from inside another.
    busy_until: Nanos,
    /// Its latest call, if that was a launch: the kernel's hash, the launch's number, and where it was made.
    launch: Option<(u64, u64, Origin)>,
}

#[derive(Default)]
struct KernelState {
    name: Text,
    launches: u64,
    /// The latest launches with one size and call path, and their number. They are not in `sizes` yet.
    repeated: Option<(NdRange, Origin, u64)>,
    sizes: FxHashMap<NdRange, Amounts>,
    /// The launches whose sizes did not fit in `sizes`.
    other_sizes: Amounts,
    times: Histogram,
    outputs: KernelHashes,
}

#[derive(Default)]
pub struct Observer {
    ignored: Ignored,
    /// Whether the global and the local work size are ignored.
    ignores_sizes: [bool; 2],
    caches_differ: bool,
    /// Only `diff` has one.
    recorder: Option<SequenceRecorder>,
    ignored_sites: Vec<Option<bool>>,
    ignored_kernels: FxHashMap<u64, bool>,
    code_hashes: CodeHashes,
    threads: Vec<ThreadState>,
    /// By process.
    peak_trackers: Vec<PeakTracker>,
    calls: PerPath<u64>,
    polls: u64,
    kernels: FxHashMap<u64, KernelState>,
    bytes: BTreeMap<Direction, Amounts>,
    blocking: Amounts,
    builds: BTreeMap<(Text, u64, Text), Amounts>,
    options_with_paths: BTreeSet<Text>,
    build_time: Nanos,
    span: Option<(Nanos, Nanos)>,
    devices: BTreeSet<Text>,
}

impl Analysis for Observer {
    fn call(&mut self, step: &Step) -> Result<()> {
        let (site, end) = (step.site.number, step.end.unwrap_or(step.start));
        if self.ignored_sites.len() <= site || self.threads.len() <= step.thread.number {
            self.grow(step);
        }
        self.span = Some((self.span.map_or(step.start, |(first, _)| first), end));
        let (thread, memory) = (&mut self.threads[step.thread.number], &mut self.peak_trackers[step.site.process]);
        let is_nested = step.start < thread.busy_until;
        thread.busy_until = thread.busy_until.max(end);
        memory.observe(step, is_nested);

        // An ignored poll still marks the calls around it as polling.
        let is_polling = thread.poll_detector.is_polling(step);
        let (kernel, ignored) = (step.model.kernel_of(step), &self.ignored);
        let is_ignored = *self.ignored_sites[site].get_or_insert_with(|| {
            ignored.has(step.function().name) || self.caches_differ && step.function().name.starts_with("clGet")
        }) || !ignored.is_empty()
            && kernel.is_some_and(|Kernel { entry, .. }| {
                *self.ignored_kernels.entry(entry.hash).or_insert_with(|| ignored.has(&entry.name))
            });
        if is_ignored || is_polling {
            self.polls += u64::from(!is_ignored);
            self.recorder.iter_mut().for_each(|recorder| recorder.skip(step));
            return Ok(());
        }
        *self.calls.at(step.origin()) += 1;
        if let Some(recorder) = &mut self.recorder {
            recorder.add(step, kernel, is_nested, memory.has_callbacks());
        }
        match (step.role, step.model.enqueued()) {
            (Role::Builds, _) => self.add_build(step),
            (_, Some(command)) => self.add_command(command),
            _ => {}
        }
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        if step.role == Role::Note(Note::OutputsHashed) && self.recorder.is_some() {
            self.add_output(step);
        }
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        if let (Work::Launch(launch), Some(times)) = (&command.work, command.times())
            && let Some(kernel) = self.kernels.get_mut(&launch.kernel.entry.hash)
        {
            kernel.times.add(times.duration);
        }
        Ok(())
    }
}

impl Observer {
    /// With `adjustments`, it also keeps each call, for `diff`.
    pub fn new(ignored: Ignored, adjustments: Option<Adjustments>) -> Observer {
        Observer {
            ignores_sizes: ["global_work_size", "local_work_size"].map(|field| ignored.has(field)),
            caches_differ: adjustments.as_ref().is_some_and(|adjustments| adjustments.caches_differ),
            recorder: adjustments.map(|adjustments| SequenceRecorder::new(ignored.clone(), adjustments)),
            ignored,
            ..Observer::default()
        }
    }

    #[cold]
    fn grow(&mut self, step: &Step) {
        self.ignored_sites.resize(step.catalog.sites.len(), None);
        self.threads.resize_with(step.catalog.threads.len(), ThreadState::default);
        self.peak_trackers.resize_with(step.trace.processes.len(), PeakTracker::default);
        self.recorder.iter_mut().for_each(|recorder| recorder.grow(step));
    }

    fn add_build(&mut self, step: &Step) {
        let Some(program) = step.model.objects.created(step.program()).and_then(Object::program) else { return };
        let (Some(build), Some(duration)) = (&program.build, step.duration()) else { return };
        let label = build.demangled_kernels().into_iter().flatten().min().unwrap_or_else(|| "a program".into());
        let code = match self.caches_differ || self.ignored.has("source") {
            true => 0,
            false => self.code_hashes.of(program) ^ self.code_hashes.of_includes(program),
        };
        let options = if self.ignored.has("options") { String::new() } else { portable_options(&build.options) };
        if options.contains("<path>") {
            self.options_with_paths.insert(build.options.clone());
        }
        self.build_time += duration;
        self.builds.entry((label, code, options.into())).or_default().add(step.origin(), 1);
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
                let new = || KernelState { name: entry.name.clone(), ..KernelState::default() };
                let kernel = self.kernels.entry(entry.hash).or_insert_with(new);
                let counted = |sizes, is_ignored| if is_ignored { Sizes::default() } else { sizes };
                let range = NdRange {
                    global: counted(launch.range.global, self.ignores_sizes[0]),
                    local: counted(launch.range.local, self.ignores_sizes[1]),
                };
                kernel.add_launch(range, command.origin);
                self.threads[command.thread].launch = Some((entry.hash, kernel.launches, command.origin));
            }
            Work::Transfer { direction, bytes } => {
                self.bytes.entry(*direction).or_default().add(command.origin, *bytes)
            }
            Work::Other => {}
        }
    }

    fn add_output(&mut self, note: &Step) {
        let launch = self.threads.get_mut(note.thread.number).and_then(|thread| thread.launch.take());
        let hashed = note.model.kernel_of(note).map(|kernel| kernel.entry.hash);
        if let Some((hash, nth, origin)) = launch
            && hashed == Some(hash)
            && let Some(kernel) = self.kernels.get_mut(&hash)
        {
            kernel.outputs.add(note, nth, origin);
        }
    }

    /// The objects that were left to callbacks are taken out of the models.
    pub fn finish(mut self, inspector: Inspector, walked: &mut Walked) -> Behaviour {
        let findings = counted_findings(inspector.finish(walked).errors, &self.ignored);
        let processes = self.peak_trackers.iter_mut().zip(&mut walked.models);
        let left_to_callbacks = processes.map(|(memory, model)| memory.remove_left_to_callbacks(model)).sum();
        let (walked, ignored) = (&*walked, &self.ignored);
        let sum = |amounts: &Amounts| tally(amounts.0.values(), walked);
        let mut calls: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for call in self.calls.all() {
            let name = walked.catalog.site(call.0).function.name;
            calls.entry(if self.caches_differ { cache_neutral_name(name) } else { name }).or_default().push(call);
        }
        let peaks: Vec<_> = self.peak_trackers.iter().map(PeakTracker::peak).collect();
        let (sequences, ignored_fields) = self.recorder.map(SequenceRecorder::finish).unwrap_or_default();
        let counts_bytes = !ignored.has("bytes") && !ignored.has("size");
        let bytes = self.bytes.iter().filter(|_| counts_bytes).map(|(direction, amounts)| (*direction, sum(amounts)));
        let mut leaks = leaks::find(walked, &Default::default());
        leaks.retain(|leak| leak.is_proven && !ignored.has(leak.name));
        Behaviour {
            run: Run::of(walked),
            endings: walked.trace.processes.iter().map(|process| (process.info.rank, process.end)).collect(),
            calls: calls.into_iter().map(|(name, amounts)| (name, tally(amounts, walked))).collect(),
            bytes: bytes.collect(),
            blocking: sum(&self.blocking),
            peak_memory: match ignored.has("peak_memory") || ignored.has("size") {
                true => Tally::default(),
                false => tally(peaks.iter().flat_map(|growth| growth.0.values()), walked),
            },
            builds: self.builds.iter().map(|(key, amounts)| (key.clone(), sum(amounts))).collect(),
            build_time: self.build_time,
            span: self.span.map_or(Nanos(0), |(first, last)| last - first),
            findings,
            leaks,
            left_to_callbacks,
            has_callbacks: self.peak_trackers.iter().any(PeakTracker::has_callbacks),
            releases_in_callbacks: self.peak_trackers.iter().any(|memory| memory.releases_in_callbacks),
            polls: self.polls,
            polls_events: self.threads.iter().any(|thread| thread.poll_detector.has_asked_for_events)
                && !ignored.has("clGetEventInfo"),
            kernels: self.kernels.into_values().map(|kernel| kernel.finish(walked)).collect(),
            devices: self.devices,
            ignored: &ignored.matched() | &ignored_fields.matched(),
            options_with_paths: self.options_with_paths,
            has_hashes: walked.trace.processes.iter().all(|process| process.setting(steering::HASH_BUFFERS).is_some()),
            sequences,
        }
    }
}

impl KernelState {
    fn add_launch(&mut self, range: NdRange, origin: Origin) {
        self.launches += 1;
        match &mut self.repeated {
            Some((same, first, count)) if *same == range && first.path() == origin.path() => *count += 1,
            _ => {
                self.add_repeated_to_sizes();
                self.repeated = Some((range, origin, 1));
            }
        }
    }

    fn add_repeated_to_sizes(&mut self) {
        let Some((range, origin, count)) = self.repeated.take() else { return };
        match self.sizes.len() < MAX_SIZES || self.sizes.contains_key(&range) {
            true => self.sizes.entry(range).or_default().add(origin, count),
            false => self.other_sizes.add(origin, count),
        }
    }

    fn finish(mut self, walked: &Walked) -> (Text, KernelBehaviour) {
        self.add_repeated_to_sizes();
        let all = self.sizes.values().chain([&self.other_sizes]).flat_map(|amounts| amounts.0.values());
        let launches = tally(all, walked);
        let sizes = self.sizes.iter().map(|(range, amounts)| (*range, tally(amounts.0.values(), walked))).collect();
        for origin in self.outputs.launches.iter().map(|output| output.origin) {
            let location = || walked.caller(origin);
            self.outputs.locations.entry(origin.path()).or_insert_with(location);
        }
        (self.name, KernelBehaviour { launches, sizes, times: self.times, outputs: self.outputs })
    }
}

/// Leaves out what varies between runs: which thread `exit` catches inside a call, and the messages of a driver.
fn counted_findings(mut findings: Vec<Finding>, ignored: &Ignored) -> Vec<Finding> {
    let counts = |finding: &Finding| {
        (finding.is_error() || finding.kind == FindingKind::Misuse)
            && !ignored.has(finding.name)
            && !finding.subject.as_ref().is_some_and(|subject| ignored.has(subject))
    };
    let kept: Vec<_> = (0..findings.len()).filter(|index| counts(&findings[*index])).collect();
    findings.retain(counts);
    for finding in &mut findings {
        finding.follows = finding.follows.and_then(|old| kept.binary_search(&old).ok());
    }
    findings
}
