//! Gathers all that went wrong in a run, groups it, and has the rules explain each group.

mod endings;
mod finding;
mod novelty;
pub mod rules;
mod waits;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hasher};

use anyhow::Result;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use endings::LastState;
use finding::{Draft, Likeness};
pub use finding::{Fate, Finding, Kind, Note};
use novelty::{Aspects, Seen};
use rules::probes::Probe;
use rules::{BuildLog, Case, History, Rule, cause, probes, resources};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;
use waits::Awaited;

use crate::model::command::{Command, CommandId, Timing};
use crate::model::role;
use crate::model::role::Role;
use crate::model::routine::Routine;
use crate::model::value::Decoder;
use crate::read::symbols::Location;
use crate::read::{Notice, Origin, Process, Trace};
use crate::units::listed;
use crate::walk::coverage::{Coverage, GapKind};
use crate::walk::{Analysis, Step, Walk, Walked};

/// The most that a finding shows of one string.
const TEXT_LIMIT: usize = 400;
/// This many failures with one status and stack are examined even if they look alike, since a rule
/// may read state that a fingerprint leaves out.
const ALWAYS_EXAMINED: u64 = 100;
/// This many unlike failures or misuses are examined for each stack, status and kernel. Some rules go through all
/// objects, so the limit falls with their number: it is halved at [`HALVING_OBJECTS`].
const MAX_EXAMINED: u64 = 100_000;
const HALVING_OBJECTS: u64 = 2000;
/// After this many unlike messages from a driver, the rest share a group.
const MAX_MESSAGES: u32 = 200;

#[derive(Serialize, Default)]
pub struct Findings {
    /// In order of first occurrence.
    pub errors: Vec<Finding>,
    /// Failures that only ask what the driver can do.
    pub probes: Vec<Finding>,
    /// What the processes that still run are doing, where nothing is known to be wrong with it.
    pub running: Vec<Finding>,
}

#[derive(Default)]
pub struct Inspector {
    is_whole: bool,
    sites: Vec<Option<SiteState>>,
    processes: Vec<ProcessState>,
    seen: Seen,
    drafts: Vec<Draft>,
    /// For each draft, whether it is a probe, and what it waits for if it is in flight.
    probes: FxHashMap<usize, Probe>,
    awaited: FxHashMap<usize, Awaited>,
    groups: FxHashMap<Key, u32>,
    /// The latest command whose failure a wait has shown already, with its process.
    waited_for: Option<(usize, CommandId)>,
    /// How many calls were examined and found at fault.
    examined: Routine<Tally, u64>,
    /// The functions that have had more than are examined.
    past_limit: BTreeSet<&'static str>,
}

/// A site, stack and status, with the query or the kernel.
type Tally = (u32, u32, Option<i32>, u64);

/// A site and a stack, and what else the findings of a group share.
type Key = (u32, u32, Likeness);

struct SiteState {
    rules: Vec<Rule>,
    aspects: Aspects,
    has_history: bool,
    query: Option<usize>,
    /// The latest fingerprint of a call that broke no rule.
    harmless: Option<u64>,
}

impl SiteState {
    #[inline]
    fn tally(&self, step: &Step) -> Tally {
        let kernel = || step.model.kernel_of(step).map_or(0, |kernel| kernel.entry.hash);
        (step.origin().site, step.origin().stack, step.status(), self.query.map_or_else(kernel, |at| step.at(at)))
    }
}

#[derive(Default)]
struct ProcessState {
    history: History,
    latest: Option<Origin>,
    /// Its latest failure from `--fail`.
    injected: Option<Origin>,
    messages: u32,
}

impl Analysis for Inspector {
    #[inline]
    fn call(&mut self, step: &Step) -> Result<()> {
        let site = match self.sites.get(step.site.number) {
            Some(Some(site)) => site,
            _ => self.meet_site(step),
        };
        let (has_history, succeeded) = (site.has_history, step.succeeded());
        let group = if succeeded {
            let news = site.aspects.fingerprint(step).filter(|fingerprint| site.harmless != Some(*fingerprint));
            news.and_then(|fingerprint| self.place_success(step, fingerprint))
        } else {
            self.place_failure(step)
        };
        if let Some(group) = group {
            self.drafts[group as usize].count += 1;
        }
        let process = &mut self.processes[step.site.process];
        process.latest = Some(step.origin());
        if has_history || !succeeded {
            process.history.observe(step);
            if step.is_injected() {
                process.injected = Some(step.origin());
            }
        }
        Ok(())
    }

    #[inline]
    fn note(&mut self, step: &Step) -> Result<()> {
        match step.role {
            Role::Note(role::Note::BuildEnded) => self.end_build(step),
            Role::Note(role::Note::WaitFailed) => self.fail_latest(step),
            Role::Note(role::Note::ContextMessage) => self.take_message(step),
            _ => None,
        };
        Ok(())
    }

    #[inline]
    fn command(&mut self, command: &Command) -> Result<()> {
        if let Timing::Failed(status) = command.timing
            && self.waited_for != Some((command.process, command.id))
        {
            let mut draft = Draft::new(Kind::FailedLater, command.origin, command.process, command.thread);
            let user_event = self.processes[command.process].history.failed_user_event;
            if let Some((event, given, origin)) =
                user_event.filter(|(event, ..)| command.waits.iter().any(|wait| wait.event == *event))
            {
                draft.causes.push(
                    cause!(status, "it waits for {event}, a user event that was given the status {given}")
                        .note("it was set", Some(origin)),
                );
            }
            draft.notes.push((format!("the command is {}", resources::describe(command)), None));
            self.count(Draft { status: Some(status), subject: Some(command.name().into()), ..draft });
        }
        Ok(())
    }

    fn add_gaps(&self, coverage: &mut Coverage) {
        if !self.past_limit.is_empty() {
            let functions = listed(&self.past_limit);
            coverage.add(
                GapKind::Limit,
                format!("{functions} went wrong in too many ways, and its later calls are not examined"),
            );
        }
    }
}

/// The same for two failures with the same arguments, inputs, status and stack, on objects in a like state.
fn fingerprint_of_failure(step: &Step, aspects: &Aspects) -> u64 {
    let mut hasher = FxBuildHasher.build_hasher();
    hasher.write_usize(step.site.number);
    hasher.write_u64(step.end.map_or(step.start.0, |_| 0));
    hasher.write_u64(aspects.fingerprint(step).unwrap_or(0));
    step.args.iter().for_each(|word| hasher.write_u64(*word));
    if !sets_plain_value(step) {
        step.recorded().iter().for_each(|word| hasher.write_u64(*word));
        hasher.write(step.pointees());
    }
    hasher.finish()
}

/// The rules tell a kernel argument's bytes apart only where they are NULL, a handle or a pointer to shared memory.
fn sets_plain_value(step: &Step) -> bool {
    let is_plain = |address| {
        address != 0 && step.model.objects.get(address).is_none() && step.model.allocation_at(address).is_none()
    };
    step.role == Role::SetsArgument && matches!(step.cell(3), Cell::Bytes(bytes) if is_plain(word(bytes)))
}

impl Inspector {
    /// A rule that infers from the absence of a call has to know beforehand whether the walk will meet damage.
    pub fn new(trace: &Trace, walk: &Walk) -> Inspector {
        let (from, to) = walk.span();
        trace.verify(from, to);
        let is_whole = !trace.notices().iter().any(|notice| notice.is_loss() || matches!(notice, Notice::Untraced(_)))
            && !trace.processes.iter().any(Process::excludes_calls);
        let processes = trace.processes.iter().map(|_| ProcessState::default()).collect();
        Inspector { is_whole, processes, ..Inspector::default() }
    }

    #[cold]
    fn meet_site(&mut self, step: &Step) -> &SiteState {
        let function = step.function();
        self.sites.resize_with(self.sites.len().max(step.site.number + 1), || None);
        self.sites[step.site.number].insert(SiteState {
            rules: rules::of(function),
            aspects: Aspects::of(function, step.role),
            has_history: History::follows(function.name),
            query: function.param("param_name"),
            harmless: None,
        })
    }

    /// The group of a call that succeeded, if it is misuse.
    #[inline(always)]
    fn place_success(&mut self, step: &Step, fingerprint: u64) -> Option<u32> {
        let group = self.seen.get(fingerprint).unwrap_or_else(|| self.examine(step, fingerprint));
        if group.is_none() {
            self.sites[step.site.number].as_mut()?.harmless = Some(fingerprint);
        }
        group
    }

    #[inline(never)]
    fn place_failure(&mut self, step: &Step) -> Option<u32> {
        let site = self.sites[step.site.number].as_ref()?;
        let fingerprint = fingerprint_of_failure(step, &site.aspects);
        self.seen.get(fingerprint).unwrap_or_else(|| self.examine(step, fingerprint))
    }

    /// Holds a call against the rules.
    #[inline(never)]
    fn examine(&mut self, step: &Step, fingerprint: u64) -> Option<u32> {
        let (site, succeeded) = (self.sites[step.site.number].as_ref()?, step.succeeded());
        let tally = site.tally(step);
        let examined = self.examined.find(tally).map_or(0, |place| self.examined[place]);
        if examined
            >= MAX_EXAMINED * HALVING_OBJECTS / (HALVING_OBJECTS + step.model.objects.count() as u64) + ALWAYS_EXAMINED
        {
            self.past_limit.insert(step.function().name);
            return (!succeeded).then(|| self.add_unexamined(step));
        }
        let case = Case {
            step: *step,
            history: &self.processes[step.site.process].history,
            is_whole: self.is_whole && step.model.is_exact(),
        };
        let (broken, causes): (Vec<_>, Vec<_>) =
            if step.is_injected() { Default::default() } else { rules::broken(&site.rules, &case).into_iter().unzip() };
        let group = (!succeeded || !causes.is_empty()).then(|| {
            let draft = Draft { rules: broken, causes, builds: build_logs(step), ..outline(step) };
            let group = self.groups.get(&key(&draft)).copied();
            group.ok_or_else(|| Box::new(complete(draft, &case)))
        });
        let group = group.map(|group| {
            group.unwrap_or_else(|draft| {
                self.probes.extend(
                    probes::classify(step).filter(|_| !draft.is_injected).map(|probe| (self.drafts.len(), probe)),
                );
                self.awaited.extend(
                    Awaited::by(step).filter(|_| step.end.is_none()).map(|awaited| (self.drafts.len(), awaited)),
                );
                self.add(*draft)
            })
        });
        if group.is_some() {
            *self.examined.get_or_add(tally, || 0) += 1;
        }
        if succeeded || examined >= ALWAYS_EXAMINED {
            self.seen.insert(fingerprint, group);
        }
        group
    }

    fn add_unexamined(&mut self, step: &Step) -> u32 {
        let group = self.add(Draft { is_unexamined: true, ..outline(step) });
        self.probes.extend(probes::classify(step).map(|probe| (group as usize, probe)));
        group
    }

    fn add(&mut self, draft: Draft) -> u32 {
        *self.groups.entry(key(&draft)).or_insert_with(|| {
            self.drafts.push(draft);
            self.drafts.len() as u32 - 1
        })
    }

    fn count(&mut self, draft: Draft) {
        let group = self.add(draft);
        self.drafts[group as usize].count += 1;
    }

    fn end_build(&mut self, note: &Step) -> Option<()> {
        let program = note.model.objects.get(note.at(0))?.program()?;
        let build = program.build.as_ref().filter(|build| build.status == 0 && build.has_failed())?;
        let status = cltrace_schema::cl::CL_BUILD_PROGRAM_FAILURE;
        let draft = Draft::new(Kind::FailedLater, build.origin, note.site.process, note.thread.number);
        self.count(Draft {
            status: Some(status),
            causes: rules::build_failure(program, status).into_iter().collect(),
            builds: rules::logs_of(program),
            ..draft
        });
        Some(())
    }

    /// `--sync` has waited for the thread's latest command, in vain.
    fn fail_latest(&mut self, note: &Step) -> Option<()> {
        let command = note.model.backlog.latest_unfinished(note.thread.number)?;
        let draft = Draft::new(Kind::FailedLater, command.origin, command.process, command.thread);
        self.waited_for = Some((command.process, command.id));
        self.count(Draft {
            status: Some(note.at(0) as i32),
            subject: Some(command.name().into()),
            notes: resources::unfinished(vec![command]),
            ..draft
        });
        Some(())
    }

    fn take_message(&mut self, note: &Step) -> Option<()> {
        let (text, process) = (note.text("errinfo")?, &mut self.processes[note.site.process]);
        let mut draft = Draft::new(Kind::Message, note.origin(), note.site.process, note.thread.number);
        draft.subject =
            Some(if process.messages < MAX_MESSAGES { text.trim().into() } else { "further messages".into() });
        draft
            .notes
            .extend(process.latest.map(|origin| ("the latest call before it was made".to_owned(), Some(origin))));
        process.messages += u32::from(!self.groups.contains_key(&key(&draft)));
        self.count(draft);
        Some(())
    }

    pub fn finish(mut self, walked: &Walked) -> Findings {
        self.explain_endings(walked);
        let is_probe = |(place, draft): &(usize, Draft)| match self.probes.get(place) {
            Some(Probe::IfAnotherDeviceIsUsed) => self.processes[draft.process].history.has_found_device,
            probe => probe.is_some(),
        };
        let (probes, errors): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.drafts).into_iter().enumerate().partition(is_probe);
        let probes = merge(probes, walked).into_iter().map(|probe| Finding { is_probe: true, ..probe }).collect();
        let (running, errors) =
            errors.into_iter().partition(|(_, draft)| draft.fate == Some(Fate::Running) && draft.causes.is_empty());
        Findings { errors: merge(errors, walked), probes, running: merge(running, walked) }
    }

    fn explain_endings(&mut self, walked: &Walked) {
        let states = LastState::of_each(walked, self.is_whole);
        let misuses: Vec<_> = self.drafts.iter().filter(|draft| draft.kind == Kind::Misuse).cloned().collect();
        for (place, draft) in self.drafts.iter_mut().enumerate().filter(|(_, draft)| draft.kind == Kind::InFlight) {
            states[draft.process].explain_call(draft, self.awaited.get(&place), &misuses);
        }
        let is_admitted = |draft: &Draft| {
            walked.filter.admits_process(&walked.trace.processes[draft.process])
                && walked.filter.admits_time(draft.origin.time)
        };
        self.drafts.extend(states.iter().filter_map(|state| state.finding(&misuses)).filter(is_admitted));
        for draft in self.drafts.iter_mut().filter(|draft| draft.fate.is_some_and(|fate| fate != Fate::Exited)) {
            let injected = self.processes[draft.process].injected;
            draft.notes.extend(injected.map(|origin| ("before it, a failure was injected".to_owned(), Some(origin))));
        }
    }
}

fn key(draft: &Draft) -> Key {
    (draft.origin.site, draft.origin.stack, draft.likeness())
}

/// What tells a call's group from others.
fn outline(step: &Step) -> Draft {
    let kind = match step.end {
        None => Kind::InFlight,
        _ if step.failed() => Kind::Failed,
        _ => Kind::Misuse,
    };
    let kernel =
        || step.model.kernel_of(step).map(|kernel| kernel.entry.name.clone()).or_else(|| step.text("kernel_name"));
    Draft {
        status: step.status().filter(|_| kind == Kind::Failed && step.function().has_status()),
        subject: step.query().map(|query| query.name.into()).or_else(kernel),
        is_injected: step.is_injected(),
        ..Draft::new(kind, step.origin(), step.site.process, step.thread.number)
    }
}

/// What the compiler said, if the call is a build that failed.
fn build_logs(step: &Step) -> Vec<BuildLog> {
    let built = step.model.objects.created(step.program()).and_then(|object| object.program());
    let built = built.filter(|program| {
        step.role == Role::Builds && program.build.as_ref().is_some_and(|build| build.origin == step.origin())
    });
    built.map(|program| rules::logs_of(program)).unwrap_or_default()
}

fn complete(draft: Draft, case: &Case) -> Draft {
    let circumstances =
        if draft.is_injected { Vec::new() } else { resources::circumstances(case, !draft.causes.is_empty()) };
    Draft {
        args: Decoder { call: case.call, objects: &case.model.objects, limit: TEXT_LIMIT }.arguments(),
        notes: [rules::broken_besides(case), circumstances].concat(),
        ..draft
    }
}

/// Looks up places, and joins the groups that differ only in their process or in copies of one line.
fn merge(mut drafts: Vec<(usize, Draft)>, walked: &Walked) -> Vec<Finding> {
    drafts.sort_by_key(|(_, draft)| {
        (matches!(draft.kind, Kind::Crash | Kind::Stopped | Kind::Polling), draft.origin.time)
    });
    let (mut merged, mut places, mut by_origin) = (Vec::<Finding>::new(), FxHashMap::default(), FxHashMap::default());
    for (_, draft) in drafts {
        let (origin, likeness) = (draft.origin, draft.likeness());
        let process = &walked.trace.processes[draft.process];
        let end = draft.fate.map(|_| (&process.info.command, process.end));
        let follows = draft
            .causes
            .iter()
            .find_map(|cause| by_origin.get(&cause.follows.map(|origin| (origin.site, origin.stack))?))
            .copied();
        let finding = Finding { follows, ..draft.finish(walked) };
        let lines: Vec<_> = finding.backtrace.iter().map(Location::source_line).collect();
        let place = *places.entry((finding.name, likeness, end, lines)).or_insert(merged.len());
        by_origin.insert((origin.site, origin.stack), place);
        match merged.get_mut(place) {
            Some(earlier) => earlier.count += finding.count,
            None => merged.push(finding),
        }
    }
    merged
}
