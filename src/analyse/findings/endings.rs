//! Crashes and hangs: what the process was doing when it ended.

use cltrace_schema::format::facts::Ending;
use rustc_hash::FxHashSet;

use super::finding::{Draft, Fate, Kind};
use crate::analyse::model::Model;
use crate::analyse::model::command::{Command, Dependency};
use crate::analyse::model::detail::Event;
use crate::analyse::model::role::Role;
use crate::analyse::rules::resources::{describe, unfinished};
use crate::analyse::rules::{Cause, cause};
use crate::analyse::walk::Step;
use crate::read::Trace;

const FAULTS: [i32; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

/// What a call in flight waits for.
#[derive(Default)]
pub struct Awaited {
    queue: Option<u64>,
    events: Vec<Dependency>,
}

impl Awaited {
    pub fn by(step: &Step) -> Option<Awaited> {
        let queue = || step.model.objects.get(step.at(0))?.queue();
        match step.role {
            Role::Finishes => Some(Awaited { queue: Some(queue()?.id.number), events: Vec::new() }),
            Role::WaitsForEvents => Some(Awaited { queue: None, events: Dependency::listed(step, 1, step.model) }),
            Role::Enqueues(enqueue) if step.at(enqueue.blocking?.into()) != 0 => Some(Awaited {
                queue: queue().filter(|queue| queue.is_in_order()).map(|queue| queue.id.number),
                events: Dependency::listed(step, enqueue.wait_list?.into(), step.model),
            }),
            _ => None,
        }
    }

    /// The unfinished commands that must end first, directly or through wait lists.
    fn commands<'a>(&self, model: &'a Model) -> Vec<&'a Command> {
        let mut wanted: FxHashSet<_> = self.events.iter().filter_map(|wait| wait.command).collect();
        let mut whole_queues: FxHashSet<_> = self.queue.into_iter().collect();
        // A command can only wait for earlier ones, so one pass from the newest finds them all.
        let is_needed = |command: &&Command| {
            let is_needed = whole_queues.contains(&command.id.queue) || wanted.contains(&command.id);
            if is_needed {
                wanted.extend(command.waits.iter().filter_map(|wait| wait.command));
                whole_queues.extend(command.queue.is_in_order().then_some(command.id.queue));
            }
            is_needed
        };
        let mut needed: Vec<_> = model.backlog.unfinished().into_iter().rev().filter(is_needed).collect();
        needed.reverse();
        needed
    }

    fn unset_user_event(&self, model: &Model) -> Option<Cause> {
        let of_commands = self
            .commands(model)
            .into_iter()
            .flat_map(|command| command.waits.iter().map(move |wait| (wait, Some(command))));
        self.events.iter().map(|wait| (wait, None)).chain(of_commands).find_map(|(wait, command)| {
            let event = model
                .objects
                .get(wait.address)
                .filter(|event| event.id == wait.event && matches!(event.event(), Some(Event::User(None))))?;
            let link = command.map(|command| format!("{}, which waits for ", describe(command))).unwrap_or_default();
            let cause =
                cause!(0, "it waits for {link}{}, a user event that no clSetUserEventStatus has completed", event.id);
            let cause = cause.help("call clSetUserEventStatus before this wait, or from another thread").made(event);
            Some(
                command
                    .into_iter()
                    .fold(cause, |cause, command| cause.note("the command was enqueued", Some(command.origin))),
            )
        })
    }
}

pub fn fate(trace: &Trace, process: usize) -> Fate {
    let process = &trace.processes[process];
    let own = trace.launches.iter().find(|launch| launch.pid == process.info.pid);
    match (own.or(trace.launches.first()).map(|launch| launch.ending), own.is_some()) {
        _ if process.exited.is_some() => Fate::Exited,
        (Some(Ending::Signalled(signal)), true) if FAULTS.contains(&signal) => Fate::Crash,
        (Some(Ending::Signalled(_) | Ending::TimedOut), _) => Fate::Hang,
        (Some(Ending::Exited(_)), true) => Fate::Exited,
        _ if trace.has_writers() => Fate::Running,
        _ => Fate::Vanished,
    }
}

/// Adds what the process's last state says about a call in flight, or about a crash between calls.
/// `others` are the findings so far.
pub fn explain(draft: &mut Draft, awaited: Option<&Awaited>, model: &Model, others: &[Draft]) {
    let has_died = matches!(draft.fate, Some(Fate::Crash | Fate::Vanished));
    draft.causes.extend(
        awaited.filter(|_| draft.fate != Some(Fate::Crash)).and_then(|awaited| awaited.unset_user_event(model)),
    );
    if !draft.causes.is_empty() {
        return;
    }
    // A kernel on a CPU device can crash the process whatever the program's own threads are doing.
    let commands = if has_died {
        model.backlog.unfinished()
    } else {
        awaited.map(|awaited| awaited.commands(model)).unwrap_or_default()
    };
    let sites: FxHashSet<_> = commands.iter().map(|command| command.origin.site).collect();
    let misuse =
        others.iter().find(|other| has_died && other.kind == Kind::Misuse && sites.contains(&other.origin.site));
    if let Some((misuse, broken)) = misuse.and_then(|misuse| Some((misuse, misuse.causes.first()?))) {
        let cause = cause!(0, "an unfinished command breaks a rule: {}", broken.text);
        draft.causes.push(Cause { help: broken.help.clone(), ..cause }.follows(Some(misuse.origin)));
    }
    if commands.is_empty() && draft.kind == Kind::Crash {
        draft.notes.push(("no command was unfinished, so look in the program's own code first".to_owned(), None));
    }
    draft.notes.extend(unfinished(commands));
}
