//! Crashes and hangs: what a process was doing when it ended.

use cltrace_schema::names;
use rustc_hash::{FxHashMap, FxHashSet};

use super::finding::{Draft, FindingKind, ProcessOutcome};
use super::rules::resources::{Notes, unfinished};
use super::rules::{Cause, cause};
use super::suspects::Suspect;
use super::waits;
use super::waits::Awaited;
use crate::model::Model;
use crate::model::command::{Command, Work};
use crate::model::polls::Poll;
use crate::read::{End, Origin, Process};
use crate::units::{Nanos, Status};
use crate::walk::Walked;

/// How many of a stopped process's last calls are shown.
const LAST_CALLS: usize = 3;

/// One process where its trace ends.
pub struct LastState<'a> {
    number: usize,
    end: End,
    was_in_tracer: bool,
    model: &'a Model,
    /// The last call from each of its sites, with that call's thread, latest first.
    last_calls: Vec<(Origin, usize)>,
    /// Its file has lost no record, so a call without an exit never returned.
    is_intact: bool,
    /// No call at all is missing, so one that is not in the trace was never made.
    is_whole: bool,
    /// The last call in the trace is the last that it made.
    has_last_call: bool,
}

impl<'a> LastState<'a> {
    /// `is_whole` says that no call is known to be missing from the trace.
    pub fn of_each(walked: &'a Walked, is_whole: bool) -> Vec<LastState<'a>> {
        let state = |(number, (process, model)): (usize, (&Process, &'a Model))| {
            let is_intact = !walked.trace.has_loss_in(process.file);
            LastState {
                number,
                end: process.end,
                was_in_tracer: process.was_in_tracer,
                model,
                last_calls: Vec::new(),
                is_intact,
                is_whole: is_whole && is_intact && model.is_exact(),
                has_last_call: is_intact && !model.is_paused && !process.excludes_calls(),
            }
        };
        let mut states: Vec<_> = walked.trace.processes.iter().zip(&walked.models).enumerate().map(state).collect();
        for call in &walked.last_calls {
            states[walked.catalog.site(call.0).process].last_calls.push(*call);
        }
        states
    }

    /// `is_waiting` says that the process waits for a command. If it does not, its parent may end it at any time.
    fn fate(&self, is_waiting: bool) -> ProcessOutcome {
        match self.end {
            End::Crashed(_) => ProcessOutcome::Crash,
            End::Killed(_) | End::TimedOut(_) => ProcessOutcome::Hang,
            End::Dismissed(_) if is_waiting => ProcessOutcome::Hang,
            End::Exited(_) | End::Replaced | End::Dismissed(_) => ProcessOutcome::Exited,
            End::Running => ProcessOutcome::Running,
            End::Vanished | End::Unknown => ProcessOutcome::Vanished,
        }
    }

    /// Adds what became of a call in flight. `others` are the findings so far.
    pub fn explain_call(&self, draft: &mut Draft, others: &[Draft]) {
        let awaited = draft.awaited.take();
        let fate =
            *draft.fate.insert(if self.is_intact { self.fate(awaited.is_some()) } else { ProcessOutcome::Unrecorded });
        // After a filter's end, the model has not seen what may have ended the wait.
        if fate == ProcessOutcome::Unrecorded || self.last_calls.is_empty() {
            return;
        }
        let awaited = awaited.as_ref().filter(|_| fate != ProcessOutcome::Crash);
        draft.causes.extend(awaited.filter(|_| self.is_whole).and_then(|awaited| awaited.user_event(self.model)));
        if !draft.causes.is_empty() {
            return;
        }
        if matches!(fate, ProcessOutcome::Crash | ProcessOutcome::Vanished) {
            self.explain_death(draft, others);
        } else if let Some(awaited) = awaited {
            self.explain_wait(draft, awaited);
        }
    }

    fn explain_wait(&self, draft: &mut Draft, awaited: &Awaited) {
        draft.notes.extend(unfinished(awaited.commands(self.model)));
        if self.is_whole {
            draft.notes.extend(awaited.unflushed(self.model));
        }
    }

    /// A kernel on a CPU device can crash the process whatever the program's own threads are doing.
    fn explain_death(&self, draft: &mut Draft, others: &[Draft]) {
        let commands = self.model.backlog.unfinished();
        let has_kernels = commands.iter().any(|command| matches!(command.work, Work::Launch(_)));
        if self.was_in_tracer && matches!(self.end, End::Crashed(_)) && !has_kernels {
            draft.is_in_tracer = true;
            draft
                .notes
                .push(("the fault may be cltrace's and not the program's: run it untraced to tell".to_owned(), None));
            return;
        }
        let sites: FxHashSet<_> = commands.iter().map(|command| (command.origin.site, command.name())).collect();
        let is_unfinished = |other: &&Draft| {
            let is_at = |subject: &str| sites.contains(&(other.origin.site, subject));
            let is_transfer = || sites.iter().any(|(site, _)| *site == other.origin.site);
            other.kind == FindingKind::Misuse && other.subject.as_deref().map_or_else(is_transfer, is_at)
        };
        if let Some((misuse, broken)) =
            others.iter().filter(is_unfinished).find_map(|misuse| Some((misuse, misuse.causes.first()?)))
        {
            let cause = cause!(0, "an unfinished command breaks a rule: {}", broken.text);
            draft.causes.push(Cause { help: broken.help.clone(), ..cause }.follows(Some(misuse.origin)));
        }
        if commands.is_empty() && draft.kind == FindingKind::Crash && self.is_whole {
            draft.notes.push(("no command was unfinished, so look in the program's own code first".to_owned(), None));
        }
        draft.suspect = Suspect::among(commands.iter().copied()).filter(|_| draft.causes.is_empty());
        draft.notes.extend(unfinished(commands));
    }

    /// The finding about its end, unless its calls in flight tell all. `others` are the findings so far.
    pub fn finding(&self, others: &[Draft]) -> Option<Draft> {
        let &(origin, thread) = self.last_calls.first()?;
        let has_died = matches!(self.end, End::Crashed(_) | End::Vanished);
        let kind = if has_died { FindingKind::Crash } else { FindingKind::Stopped };
        let mut draft =
            Draft { count: 1, fate: Some(self.fate(false)), ..Draft::new(kind, origin, self.number, thread) };
        if let Some(poll) =
            self.poll().filter(|_| self.has_last_call && self.fate(true) != ProcessOutcome::Exited && !has_died)
        {
            return (self.end != End::Unknown).then(|| self.polling(poll));
        }
        if !self.end.is_abrupt() || self.is_intact && self.model.has_call_in_flight {
            return None;
        }
        if !self.has_last_call {
            draft.is_unplaced = true;
            draft.notes.push(("the trace does not hold what it was doing then".to_owned(), None));
        } else if has_died {
            draft.notes = self.notes_of_last_calls(1);
            self.explain_death(&mut draft, others);
        } else {
            draft.notes = self.notes_of_last_calls(LAST_CALLS);
            draft.notes.extend(self.notes_of_pending(self.model.backlog.unfinished()));
        }
        Some(draft)
    }

    fn notes_of_last_calls(&self, count: usize) -> Notes {
        let texts = std::iter::once("the last call was made").chain(std::iter::repeat("before that, a call was made"));
        texts.zip(&self.last_calls).take(count).map(|(text, (origin, _))| (text.to_owned(), Some(*origin))).collect()
    }

    /// The program may be waiting for a callback of one of these commands, but nothing proves that it is.
    fn notes_of_pending(&self, commands: Vec<&Command>) -> Notes {
        if !self.is_whole {
            return unfinished(commands);
        }
        match waits::user_event_before(&commands, "unfinished: ", self.model) {
            Some(cause) => [(cause.text, None)].into_iter().chain(cause.notes).collect(),
            None => [unfinished(commands.clone()), waits::unflushed(commands, self.model)].concat(),
        }
    }

    /// The latest polling loop that its thread has not left behind.
    fn poll(&self) -> Option<&'a Poll> {
        let last_times: FxHashMap<usize, Nanos> =
            self.last_calls.iter().rev().map(|(origin, thread)| (*thread, origin.time)).collect();
        let is_current = |poll: &&Poll| {
            last_times.get(&poll.thread).is_some_and(|last| *last - poll.origin.time <= poll.origin.time - poll.since)
        };
        let polls = self.model.polls.values().filter(is_current).filter(|poll| waits::is_open(poll, self.model));
        // Of the events that one loop goes through, the earliest holds up the others.
        polls.min_by_key(|poll| poll.event.event)
    }

    fn polling(&self, poll: &Poll) -> Draft {
        let answer = names::find("execution_status", poll.status.into());
        let answer = answer.map_or_else(|| Status(poll.status).to_string(), |answer| answer.name.to_owned());
        let (event, span) = (poll.event.event, poll.origin.time - poll.since);
        let mut draft = Draft {
            count: 1,
            fate: Some(self.fate(true)),
            subject: Some(event.to_string().into()),
            causes: waits::stuck_poll(poll, self.model, self.is_whole).into_iter().collect(),
            notes: vec![(format!("the last {} queries of {event}, over {span}, all gave {answer}", poll.count), None)],
            ..Draft::new(FindingKind::Polling, poll.origin, self.number, poll.thread)
        };
        if draft.causes.is_empty() {
            self.explain_wait(&mut draft, &Awaited::by_poll(poll));
        }
        draft
    }
}
