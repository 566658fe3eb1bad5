//! The analysis that runs the rules on calls, and collects the findings.

use std::collections::BTreeSet;

use anyhow::Result;
use cltrace_schema::cl::CL_BUILD_PROGRAM_FAILURE;
use rustc_hash::FxHashMap;

use super::endings::LastState;
use super::finding::Draft;
use super::fingerprint::Fingerprinter;
use super::groups::{Groups, merge};
use super::hazards::Hazards;
use super::rules::probes::ProbeKind;
use super::rules::{self, BuildLog, Case, History, Rule, cause, probes, resources};
use super::sanitizer::Sanitizer;
use super::suspects::Suspect;
use super::waits::Awaited;
use super::{Finding, FindingKind, Findings, ProcessOutcome};
use crate::model::command::{Command, CommandId, Timing};
use crate::model::role::{self, Role};
use crate::model::value::ValueDecoder;
use crate::read::{Notice, Origin, Process, Trace};
use crate::units::{Nanos, listed};
use crate::walk::coverage::{Coverage, GapKind};
use crate::walk::{Analysis, Step, Walk, Walked};

/// The most that a finding shows of one string.
const TEXT_LIMIT: usize = 400;
/// This many failures with one status and stack are examined even if they look alike, since a rule
/// may read state that a fingerprint leaves out.
const ALWAYS_EXAMINED: u64 = 100;
/// This many distinct failures or misuses are examined for each stack, status and kernel. Some rules go through all
/// objects, so the limit falls with their number: it is halved at [`HALVING_OBJECTS`].
const MAX_EXAMINED: u64 = 100_000;
const HALVING_OBJECTS: u64 = 2000;
/// After this many distinct messages from a driver, the rest share a group.
const MAX_MESSAGES: u32 = 200;
/// The cache of fingerprints is emptied at this size.
const MAX_FINGERPRINTS: usize = 50_000;

#[derive(Default)]
pub struct Inspector {
    /// No call is known to be missing from the trace.
    is_whole: bool,
    sites: Vec<Option<SiteRules>>,
    processes: Vec<ProcessHistory>,
    groups: Groups,
    hazards: Hazards,
    sanitizer: Sanitizer,
    /// For each fingerprint that has been examined, its group, or `None` if the call broke no rule.
    fingerprints: FxHashMap<u64, Option<u32>>,
    /// How many faulty calls were examined, by site, stack, status, and query or kernel.
    examined: FxHashMap<(u32, u32, Option<i32>, u64), u64>,
    /// The functions that have had more than are examined.
    past_limit: BTreeSet<&'static str>,
    /// The latest command whose failure a wait has shown already, with its process.
    waited_for: Option<(usize, CommandId)>,
}

struct SiteRules {
    rules: Vec<Rule>,
    fingerprinter: Fingerprinter,
    /// Its successful calls matter to the [`History`].
    has_history: bool,
    /// The index of its `param_name`.
    query: Option<usize>,
}

#[derive(Default)]
struct ProcessHistory {
    history: History,
    latest_call: Option<Origin>,
    /// Its latest failure from `--fail`.
    injected: Option<Origin>,
    messages: u32,
}

impl Analysis for Inspector {
    fn call(&mut self, step: &Step) -> Result<()> {
        self.sanitizer.call(step);
        self.hazards.follow(step, true);
        if self.sites.len() <= step.site.number {
            self.sites.resize_with(step.site.number + 1, || None);
        }
        let site = self.sites[step.site.number].get_or_insert_with(|| SiteRules::new(step));
        let (has_history, succeeded) = (site.has_history, step.succeeded());
        let fingerprint =
            if succeeded { site.fingerprinter.of_success(step) } else { Some(site.fingerprinter.of_failure(step)) };
        if let Some(fingerprint) = fingerprint {
            let known = self.fingerprints.get(&fingerprint).copied();
            if let Some(group) = known.unwrap_or_else(|| self.examine(step, fingerprint)) {
                self.groups.count(group);
            }
        }
        let process = &mut self.processes[step.site.process];
        process.latest_call = Some(step.origin());
        if has_history || !succeeded {
            process.history.observe(step);
            if step.is_injected() {
                process.injected = Some(step.origin());
            }
        }
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        self.hazards.follow(step, true);
        match step.role {
            Role::Note(role::Note::BuildEnded) => self.add_late_build_failure(step),
            Role::Note(role::Note::WaitFailed) => self.add_failed_wait(step),
            Role::Note(role::Note::ContextMessage) => self.add_message(step),
            Role::Note(role::Note::Other) if step.function().name.starts_with("sanitize_") => {
                self.sanitizer.note(step, &mut self.groups)
            }
            _ => {}
        }
        Ok(())
    }

    fn left_out(&mut self, step: &Step) {
        self.hazards.follow(step, false);
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        if let Timing::Failed(status) = command.timing
            && self.waited_for != Some((command.process, command.id))
        {
            let mut draft = late_failure(command, status);
            if let Some((event, given, origin)) = self.processes[command.process].history.failed_user_event
                && command.waits.iter().any(|wait| wait.event == event)
            {
                let cause = cause!(status, "it waits for {event}, a user event that was given the status {given}");
                draft.causes.push(cause.note("it was set", Some(origin)));
                draft.suspect = None;
            }
            draft.notes.push((format!("the command is {}", resources::describe(command)), None));
            self.groups.add_and_count(draft);
        }
        Ok(())
    }

    fn add_gaps(&self, coverage: &mut Coverage) {
        self.sanitizer.add_gaps(coverage);
        if self.hazards.is_past_limit() {
            coverage.add(GapKind::Limit, "there are too many different hazards, and the later ones are not shown");
        }
        if !self.past_limit.is_empty() {
            let functions = listed(&self.past_limit);
            let text = format!("{functions} went wrong in too many ways, and its later calls are not examined");
            coverage.add(GapKind::Limit, text);
        }
    }
}

impl SiteRules {
    #[cold]
    fn new(step: &Step) -> SiteRules {
        let function = step.function();
        SiteRules {
            rules: rules::of(function),
            fingerprinter: Fingerprinter::new(function, step.role),
            has_history: History::follows(function.name),
            query: function.param("param_name"),
        }
    }
}

impl Inspector {
    /// A rule that infers from the absence of a call has to know beforehand whether the walk will meet damage.
    pub fn new(trace: &Trace, walk: &Walk) -> Inspector {
        let (from, to) = walk.span();
        trace.verify(from, to);
        let is_whole = !trace.notices().iter().any(|notice| notice.is_loss() || matches!(notice, Notice::Untraced(_)))
            && !trace.processes.iter().any(Process::excludes_calls);
        let processes = trace.processes.iter().map(|_| ProcessHistory::default()).collect();
        // The threads of a trace that is still growing are read up to different times.
        let hazards = Hazards::new(trace.processes.len(), from, is_whole && !trace.is_live());
        Inspector { is_whole, processes, hazards, sanitizer: Sanitizer::new(trace), ..Inspector::default() }
    }

    /// Makes the hazards of a walk with `--from` the same whichever checkpoint it has begun at.
    pub fn starting_at(mut self, from: Nanos) -> Inspector {
        self.hazards.from = from;
        self
    }

    /// Runs the rules on a call. Returns its group, unless it succeeded and broke no rule.
    #[cold]
    fn examine(&mut self, step: &Step, fingerprint: u64) -> Option<u32> {
        let (site, succeeded) = (self.sites[step.site.number].as_ref()?, step.succeeded());
        let kernel = || step.model.kernel_of(step).map_or(0, |kernel| kernel.entry.hash);
        let subject = site.query.map_or_else(kernel, |index| step.at(index));
        let counter = (step.origin().site, step.origin().stack, step.status(), subject);
        let examined = self.examined.get(&counter).copied().unwrap_or(0);
        let limit = MAX_EXAMINED * HALVING_OBJECTS / (HALVING_OBJECTS + step.model.objects.count() as u64);
        if examined >= limit + ALWAYS_EXAMINED {
            self.past_limit.insert(step.function().name);
            let draft = || Draft { is_unexamined: true, probe: probes::classify(step), ..draft_of(step) };
            return (!succeeded).then(|| self.groups.find_or_add(draft(), |draft| draft));
        }
        let history = &self.processes[step.site.process].history;
        let case = Case { step: *step, history, is_whole: self.is_whole && step.model.is_exact() };
        let broken = if step.is_injected() { Vec::new() } else { rules::broken(&site.rules, &case) };
        let mut group = None;
        if !succeeded || !broken.is_empty() {
            let (rules, causes) = broken.into_iter().unzip();
            let draft = Draft { rules, causes, builds: build_logs(step), ..draft_of(step) };
            group = Some(self.groups.find_or_add(draft, |draft| complete(draft, &case)));
            self.examined.insert(counter, examined + 1);
        }
        if succeeded || examined >= ALWAYS_EXAMINED {
            if self.fingerprints.len() >= MAX_FINGERPRINTS {
                self.fingerprints.clear();
            }
            self.fingerprints.insert(fingerprint, group);
        }
        group
    }

    /// A build with a callback has ended. It may have failed after its call succeeded.
    fn add_late_build_failure(&mut self, note: &Step) {
        let Some(program) = note.model.objects.get(note.at(0)).and_then(|object| object.program()) else { return };
        let Some(build) = program.build.as_ref().filter(|build| build.status == 0 && build.has_failed()) else {
            return;
        };
        self.groups.add_and_count(Draft {
            status: Some(CL_BUILD_PROGRAM_FAILURE),
            causes: rules::build_failure(program, CL_BUILD_PROGRAM_FAILURE).into_iter().collect(),
            builds: rules::logs_of(program),
            ..Draft::new(FindingKind::FailedLater, build.origin, note.site.process, note.thread.number)
        });
    }

    /// `--sync` has waited for the thread's latest command, and the wait has failed.
    fn add_failed_wait(&mut self, note: &Step) {
        let Some(command) = note.model.backlog.latest_unfinished(note.thread.number) else { return };
        self.waited_for = Some((command.process, command.id));
        let notes = resources::unfinished(vec![command]);
        self.groups.add_and_count(Draft { notes, ..late_failure(command, note.at(0) as i32) });
    }

    fn add_message(&mut self, note: &Step) {
        let Some(text) = note.text("errinfo") else { return };
        let process = &mut self.processes[note.site.process];
        let mut draft = Draft::new(FindingKind::Message, note.origin(), note.site.process, note.thread.number);
        draft.subject = Some(if process.messages < MAX_MESSAGES { text.trim() } else { "further messages" }.into());
        if let Some(origin) = process.latest_call {
            draft.notes.push(("the latest call before it was made".to_owned(), Some(origin)));
        }
        let is_new = self.groups.add_and_count(draft);
        process.messages += u32::from(is_new);
    }

    pub fn finish(mut self, walked: &Walked) -> Findings {
        let mut drafts = std::mem::take(&mut self.groups).into_drafts();
        let (hazards, unread_kernels) = std::mem::take(&mut self.hazards).finish(walked);
        drafts.extend(hazards);
        self.explain_endings(&mut drafts, walked);
        let is_probe = |draft: &Draft| match draft.probe {
            Some(ProbeKind::IfAnotherDeviceIsUsed) => self.processes[draft.process].history.has_found_device,
            probe => probe.is_some(),
        };
        let (probes, errors): (Vec<_>, Vec<_>) = drafts.into_iter().partition(is_probe);
        let probes = merge(probes, walked).into_iter().map(|probe| Finding { is_probe: true, ..probe }).collect();
        let (running, errors) = errors
            .into_iter()
            .partition(|draft| draft.fate == Some(ProcessOutcome::Running) && draft.causes.is_empty());
        let is_possible = |draft: &Draft| draft.hazard.as_ref().is_some_and(|hazard| hazard.is_possible);
        let (possible, errors) = Vec::into_iter(errors).partition(is_possible);
        let [errors, running, possible_hazards] = [errors, running, possible].map(|drafts| merge(drafts, walked));
        Findings { errors, probes, running, possible_hazards, unread_kernels }
    }

    fn explain_endings(&self, drafts: &mut Vec<Draft>, walked: &Walked) {
        let states = LastState::of_each(walked, self.is_whole);
        let misuses: Vec<_> = drafts.iter().filter(|draft| draft.kind == FindingKind::Misuse).cloned().collect();
        for draft in drafts.iter_mut().filter(|draft| draft.kind == FindingKind::InFlight) {
            states[draft.process].explain_call(draft, &misuses);
        }
        let is_admitted = |draft: &Draft| {
            walked.filter.admits_process(&walked.trace.processes[draft.process])
                && walked.filter.admits_time(draft.origin.time)
        };
        drafts.extend(states.iter().filter_map(|state| state.finding(&misuses)).filter(is_admitted));
        for draft in drafts.iter_mut().filter(|draft| draft.fate.is_some_and(|fate| fate != ProcessOutcome::Exited)) {
            let injected = self.processes[draft.process].injected;
            draft.notes.extend(injected.map(|origin| ("before it, a failure was injected".to_owned(), Some(origin))));
        }
    }
}

fn late_failure(command: &Command, status: i32) -> Draft {
    let draft = Draft::new(FindingKind::FailedLater, command.origin, command.process, command.thread);
    Draft { status: Some(status), subject: Some(command.name().into()), suspect: Suspect::of(command), ..draft }
}

/// The part of a call's draft that decides its group.
fn draft_of(step: &Step) -> Draft {
    let kind = match step.end {
        None => FindingKind::InFlight,
        _ if step.failed() => FindingKind::Failed,
        _ => FindingKind::Misuse,
    };
    let kernel =
        || step.model.kernel_of(step).map(|kernel| kernel.entry.name.clone()).or_else(|| step.text("kernel_name"));
    Draft {
        status: step.status().filter(|_| kind == FindingKind::Failed && step.function().has_status()),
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

/// Adds what is shown of the first call of a group.
fn complete(draft: Draft, case: &Case) -> Draft {
    let circumstances =
        if draft.is_injected { Vec::new() } else { resources::circumstances(case, !draft.causes.is_empty()) };
    Draft {
        args: ValueDecoder { call: case.call, objects: &case.model.objects, limit: TEXT_LIMIT }.arguments(),
        notes: [rules::broken_besides(case), circumstances].concat(),
        probe: probes::classify(case).filter(|_| !draft.is_injected),
        suspect: resources::suspect(case).filter(|_| draft.causes.is_empty()),
        awaited: Awaited::by(case).filter(|_| case.end.is_none()),
        ..draft
    }
}
