//! What a wait or a polling loop waits for, and why that cannot finish.

use cltrace_schema::cl::CL_QUEUED;
use rustc_hash::FxHashSet;

use super::rules::resources::{Notes, describe};
use super::rules::{Cause, cause};
use crate::model::Model;
use crate::model::command::{Command, Dependency};
use crate::model::detail::Event;
use crate::model::polls::Poll;
use crate::model::role::Role;
use crate::units::{Nanos, Status};
use crate::walk::Step;

/// A driver that starts commands without a flush has done so after this long.
const AUTO_FLUSH_TIME: Nanos = Nanos(100_000_000);
const FLUSH_HELP: &str = "call clFlush after the enqueue: a driver need not start a command before that";

#[derive(Clone)]
pub struct Awaited {
    queue: Option<u64>,
    events: Vec<Dependency>,
}

impl Awaited {
    /// `None` for a call that does not wait for commands.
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

    pub fn by_poll(poll: &Poll) -> Awaited {
        Awaited { queue: None, events: vec![poll.event] }
    }

    /// The unfinished commands that must end first, directly or through wait lists.
    pub fn commands<'a>(&self, model: &'a Model) -> Vec<&'a Command> {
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

    /// A user event that it waits for, and that nothing has completed.
    pub fn user_event(&self, model: &Model) -> Option<Cause> {
        let cause = user_event_in(&self.events, "it", model);
        cause.or_else(|| user_event_before(&self.commands(model), "it waits for ", model))
    }

    /// The wait itself flushes only the queue that it names.
    pub fn unflushed(&self, model: &Model) -> Notes {
        let commands = self.commands(model);
        unflushed(commands.into_iter().filter(|command| Some(command.id.queue) != self.queue).collect(), model)
    }
}

/// A user event that holds up one of the commands. `lead` goes before the command in the sentence.
pub fn user_event_before(commands: &[&Command], lead: &str, model: &Model) -> Option<Cause> {
    let command = commands.iter().find(|command| user_event_in(&command.waits, "", model).is_some())?;
    let cause = user_event_in(&command.waits, &format!("{lead}{}, which", describe(command)), model)?;
    Some(cause.note("the command was enqueued", Some(command.origin)))
}

fn user_event_in(waits: &[Dependency], subject: &str, model: &Model) -> Option<Cause> {
    waits.iter().enumerate().find_map(|(index, wait)| {
        let event = model.objects.get(wait.address).filter(|event| event.id == wait.event)?;
        let position = if waits.len() > 1 {
            format!(" (event {} of {} in the list)", index + 1, waits.len())
        } else {
            String::new()
        };
        let waits_for = format!("{subject} waits for {}{position}, a user event that", event.id);
        let cause = match *event.event()? {
            Event::User(None) => cause!(0, "{waits_for} no clSetUserEventStatus has completed")
                .help("call clSetUserEventStatus before this wait, or from another thread"),
            Event::User(Some((status @ ..0, origin))) => cause!(0, "{waits_for} was given the status {status}")
                .help("a command that waits for a failed event never runs: do not wait for it")
                .note("it was set", Some(origin)),
            _ => return None,
        };
        Some(cause.made(event))
    })
}

/// Notes the first of the commands that nothing has flushed. It proves nothing, since most drivers do not wait for that.
pub fn unflushed(commands: Vec<&Command>, model: &Model) -> Notes {
    let first = commands.into_iter().find(|command| !model.backlog.is_flushed(command.id));
    let note = |command: &Command| {
        let text = format!(
            "some drivers start nothing before clFlush, and {} has had none since a command was enqueued",
            command.queue.id
        );
        (text, Some(command.origin))
    };
    first.map(note).into_iter().collect()
}

/// Whether a loop that waits for the polled event to complete would still be running.
pub fn is_open(poll: &Poll, model: &Model) -> bool {
    let is_pending = match poll.event.command {
        Some(command) => model.backlog.unfinished_one(command).is_some(),
        None => {
            matches!(model.objects.get(poll.event.address).and_then(|event| event.event()), Some(Event::User(None)))
        }
    };
    poll.count > 1 && (poll.status < 0 || is_pending)
}

/// Why the polled event will not complete. Unless the trace `is_whole`, a call that it lacks may have seen to that.
pub fn stuck_poll(poll: &Poll, model: &Model, is_whole: bool) -> Option<Cause> {
    let (event, awaited) = (poll.event.event, Awaited::by_poll(poll));
    if poll.status < 0 {
        let cause = cause!(0, "{event} has failed with {}, so it will never be CL_COMPLETE", Status(poll.status));
        return Some(
            cause.help("poll only while the status is above CL_COMPLETE, and treat a negative one as an error"),
        );
    }
    let never_flushed = || {
        // With other commands before it, one of those may be what takes so long.
        let [command] = awaited.commands(model)[..] else { return None };
        let is_stuck = poll.status == CL_QUEUED && poll.origin.time - poll.since >= AUTO_FLUSH_TIME;
        (is_stuck && !model.backlog.is_flushed(command.id)).then(|| {
            cause!(0, "{event} belongs to {}, which is still CL_QUEUED and was never flushed", describe(command))
                .help(FLUSH_HELP)
                .note("the command was enqueued", Some(command.origin))
        })
    };
    awaited.user_event(model).or_else(never_flushed).filter(|_| is_whole)
}
