//! Gathers all that went wrong in a run, groups it, and has the rules explain each group.

mod endings;
mod finding;
mod novelty;

use std::hash::{BuildHasher, Hasher};

use anyhow::Result;
use cltrace_schema::settings::steering;
use endings::Awaited;
pub(super) use endings::fate;
use finding::Draft;
pub use finding::{Fate, Finding, Kind, Note};
use novelty::{Aspects, Seen};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::model::command::{Command, CommandId, Timing};
use super::model::role::{self, Role};
use super::routine::Routine;
use super::rules::probes::{self, Probe};
use super::rules::{self, Case, History, Rule, cause, resources};
use super::value::Decoder;
use super::walk::{Analysis, Step, Walk, Walked};
use crate::read::symbols::Location;
use crate::read::{Notice, Origin, Trace};
use crate::units::Text;

/// The most that a finding shows of one string.
const TEXT_LIMIT: usize = 400;
/// This many failures with one status and stack are examined even if they look alike, since a rule
/// may read state that a fingerprint leaves out.
const ALWAYS_EXAMINED: u32 = 100;
/// After this many unlike failures with one status and stack, the rest join the latest group unexamined.
const MAX_EXAMINED: u32 = 2000;
/// Likewise for the calls from one site that turn out to be misuse, and for the driver's messages.
const MAX_MISUSES: u32 = 200;

#[derive(Serialize, Default)]
pub struct Findings {
    /// In order of first occurrence.
    pub errors: Vec<Finding>,
    /// Failures that only ask what the driver can do.
    pub probes: Vec<Finding>,
}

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
    examined: Routine<Tally, Examined>,
}

/// How many failures were examined, the group of the latest, and whether any went to another.
struct Examined {
    count: u32,
    group: u32,
    is_mixed: bool,
}

/// A site, stack, status and query.
type Tally = (u32, u32, Option<i32>, u64);

type Key = (Kind, u32, u32, Option<i32>, Option<Text>, Vec<usize>, bool);

struct SiteState {
    rules: Vec<Rule>,
    aspects: Aspects,
    has_history: bool,
    query: Option<usize>,
    misuses: u32,
    /// The latest fingerprint of a call that broke no rule.
    harmless: Option<u64>,
}

impl SiteState {
    #[inline]
    fn tally(&self, step: &Step) -> Tally {
        (step.origin().site, step.origin().stack, step.status(), self.query.map_or(0, |at| step.at(at)))
    }
}

#[derive(Default)]
struct ProcessState {
    history: History,
    /// Its latest call, with that call's thread.
    latest: Option<(Origin, usize)>,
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
        process.latest = Some((step.origin(), step.thread.number));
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
}

/// The same for two failures with the same arguments, inputs, status and stack, on objects in a like state.
fn fingerprint_of_failure(step: &Step, aspects: &Aspects) -> u64 {
    let mut hasher = FxBuildHasher.build_hasher();
    hasher.write_usize(step.site.number);
    hasher.write_u64(step.end.map_or(step.start.0, |_| 0));
    hasher.write_u64(aspects.fingerprint(step).unwrap_or(0));
    [step.args, step.recorded()].into_iter().for_each(|words| words.iter().for_each(|word| hasher.write_u64(*word)));
    if !step.pointees().is_empty() {
        hasher.write(step.pointees());
    }
    hasher.finish()
}

impl Inspector {
    /// A rule that infers from the absence of a call has to know beforehand whether the walk will meet damage.
    pub fn new(trace: &Trace, walk: &Walk) -> Inspector {
        let (from, to) = walk.span();
        trace.verify(from, to);
        let is_whole = !trace.notices().iter().any(|notice| notice.is_loss() || matches!(notice, Notice::Untraced(_)))
            && !trace.processes.iter().any(|process| process.setting(steering::EXCLUDE).is_some());
        let (sites, seen, drafts, probes, awaited, groups, examined) = Default::default();
        let processes = trace.processes.iter().map(|_| ProcessState::default()).collect();
        Inspector { is_whole, sites, processes, seen, drafts, probes, awaited, groups, waited_for: None, examined }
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
            misuses: 0,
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
        let examined = self.examined.find(site.tally(step)).map(|place| &self.examined[place]);
        let settled = examined.filter(|examined| examined.count >= MAX_EXAMINED);
        if let Some(Examined { group, is_mixed: false, .. }) = settled {
            return Some(*group);
        }
        let (latest, fingerprint) =
            (settled.map(|examined| examined.group), fingerprint_of_failure(step, &site.aspects));
        self.seen.get(fingerprint).unwrap_or_else(|| latest.or_else(|| self.examine(step, fingerprint)))
    }

    /// Holds a call against the rules.
    #[inline(never)]
    fn examine(&mut self, step: &Step, fingerprint: u64) -> Option<u32> {
        let (site, succeeded) = (self.sites[step.site.number].as_mut()?, step.succeeded());
        (!succeeded || site.misuses < MAX_MISUSES).then_some(())?;
        let tally = site.tally(step);
        let case = Case {
            step: *step,
            history: &self.processes[step.site.process].history,
            is_whole: self.is_whole && !step.model.has_gaps,
        };
        let (broken, causes): (Vec<_>, Vec<_>) =
            if step.is_injected() { Default::default() } else { rules::broken(&site.rules, &case).into_iter().unzip() };
        let group = (!succeeded || !causes.is_empty()).then(|| {
            let draft = Draft { rules: broken, causes, ..outline(step) };
            let group = self.groups.get(&key(&draft)).copied();
            group.ok_or_else(|| Box::new(complete(draft, &case)))
        });
        site.misuses += u32::from(succeeded && group.is_some());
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
        if let (Some(group), false) = (group, succeeded) {
            let examined = self.examined.get_or_add(tally, || Examined { count: 0, group, is_mixed: false });
            *examined =
                Examined { count: examined.count + 1, group, is_mixed: examined.is_mixed || examined.group != group };
            if examined.count < ALWAYS_EXAMINED {
                return Some(group);
            }
        }
        self.seen.insert(fingerprint, group);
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
            Some(if process.messages < MAX_MISUSES { text.trim().into() } else { "further messages".into() });
        draft
            .notes
            .extend(process.latest.map(|(origin, _)| ("the latest call before it was made".to_owned(), Some(origin))));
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
        Findings { errors: merge(errors, walked), probes }
    }

    fn explain_endings(&mut self, walked: &Walked) {
        for (process, state) in self.processes.iter().enumerate() {
            let is_in_flight = |draft: &Draft| draft.kind == Kind::InFlight && draft.process == process;
            if let Some((origin, thread)) = state.latest.filter(|_| {
                endings::fate(walked.trace, process) == Fate::Crash && !self.drafts.iter().any(is_in_flight)
            }) {
                let notes = vec![("the last call was made".to_owned(), Some(origin))];
                self.drafts.push(Draft { count: 1, notes, ..Draft::new(Kind::Crash, origin, process, thread) });
            }
        }
        for place in 0..self.drafts.len() {
            if matches!(self.drafts[place].kind, Kind::InFlight | Kind::Crash) {
                let mut draft = self.drafts[place].clone();
                draft.fate = Some(endings::fate(walked.trace, draft.process));
                let model = &walked.models[draft.process];
                endings::explain(&mut draft, self.awaited.get(&place), model, &self.drafts);
                let injected = self.processes[draft.process].injected.filter(|_| draft.fate != Some(Fate::Exited));
                draft
                    .notes
                    .extend(injected.map(|origin| ("before it, a failure was injected".to_owned(), Some(origin))));
                self.drafts[place] = draft;
            }
        }
    }
}

fn key(draft: &Draft) -> Key {
    (
        draft.kind,
        draft.origin.site,
        draft.origin.stack,
        draft.status,
        draft.subject.clone(),
        draft.rules.clone(),
        draft.is_injected,
    )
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

fn complete(draft: Draft, case: &Case) -> Draft {
    let built = case.model.objects.created(case.program()).and_then(|object| object.program());
    let built = built.filter(|program| {
        case.role == Role::Builds && program.build.as_ref().is_some_and(|build| build.origin == case.origin())
    });
    Draft {
        args: Decoder { call: case.call, objects: &case.model.objects, limit: TEXT_LIMIT }.arguments(),
        notes: if draft.is_injected { Vec::new() } else { resources::circumstances(case, !draft.causes.is_empty()) },
        builds: built.map(|program| rules::logs_of(program)).unwrap_or_default(),
        ..draft
    }
}

/// Looks up places, and joins the groups that differ only in their process or in copies of one line.
fn merge(mut drafts: Vec<(usize, Draft)>, walked: &Walked) -> Vec<Finding> {
    drafts.sort_by_key(|(_, draft)| (draft.kind == Kind::Crash, draft.origin.time));
    let (mut merged, mut places, mut by_origin) = (Vec::<Finding>::new(), FxHashMap::default(), FxHashMap::default());
    for (_, draft) in drafts {
        let (origin, rules) = (draft.origin, draft.rules.clone());
        let follows = draft
            .causes
            .iter()
            .find_map(|cause| by_origin.get(&cause.follows.map(|origin| (origin.site, origin.stack))?))
            .copied();
        let finding = Finding { follows, ..draft.finish(walked) };
        let lines: Vec<_> = finding.backtrace.iter().map(Location::source_line).collect();
        let place = *places
            .entry((
                finding.kind,
                finding.name,
                finding.status,
                finding.subject.clone(),
                finding.is_injected,
                rules,
                lines,
            ))
            .or_insert(merged.len());
        by_origin.insert((origin.site, origin.stack), place);
        match merged.get_mut(place) {
            Some(earlier) => earlier.count += finding.count,
            None => merged.push(finding),
        }
    }
    merged
}
