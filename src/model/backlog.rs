//! Follows each command from its enqueue until it is known to be over.

use std::collections::{BTreeMap, VecDeque};

use cltrace_schema::cl::CL_COMPLETE;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::clock_fit::{DeviceClock, Stamps};
use super::command::{BoxedCommand, Command, CommandId, Timing, Work};
use crate::units::Nanos;

/// Past this many commands in one queue, the oldest are given up. The tracer times at most half as many at once.
const MAX_PENDING: usize = 1 << 19;
/// A search for the first command that passes the filter stops after this many, and assumes that the next does.
const MAX_SEARCHED: usize = 4096;
/// A search for a command that uses a memory object stops after this many, and assumes that the next does.
const MAX_NON_USERS: usize = 256;
/// Only so many queues are searched for the users of a memory object.
const RECENT_QUEUES: usize = 32;

/// The serial numbers up to which a queue's commands have been flushed, and have been waited for with success.
#[derive(Default, Clone, Copy, Serialize, Deserialize)]
struct QueueProgress {
    flushed: u64,
    confirmed: u64,
}

/// The launches of one kernel from one site that were over before any wait had confirmed them.
#[derive(Clone, Serialize, Deserialize)]
struct UnconfirmedLaunches {
    first: BoxedCommand,
    last_serial: u64,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Backlog {
    /// By the number of the queue, oldest first.
    queues: IndexMap<u64, VecDeque<BoxedCommand>, FxBuildHasher>,
    /// The command that each awaited `command_ended` note is about.
    awaited: FxHashMap<u64, CommandId>,
    /// By the number of the device.
    clocks: BTreeMap<u64, DeviceClock>,
    /// The numbers of the queues that were last given commands.
    recent_queues: VecDeque<u64>,
    /// By the number of the queue.
    progress: FxHashMap<u64, QueueProgress>,
    /// By a hash of the kernel and the site.
    unconfirmed: FxHashMap<u64, UnconfirmedLaunches>,
    /// Commands that are ready for the analysis: the trace says no more about them.
    #[serde(skip)]
    pub(crate) done: Vec<BoxedCommand>,
}

impl Backlog {
    /// `number` is that of the command's `command_ended` note, or 0 if it is not timed.
    pub(super) fn add(&mut self, mut command: BoxedCommand, number: u64) {
        if number != 0 {
            command.timing = Timing::Unread;
            self.awaited.insert(number, command.id);
        }
        if self.recent_queues.front() != Some(&command.id.queue) {
            let index = self.recent_queues.iter().position(|queue| *queue == command.id.queue);
            self.recent_queues.remove(index.unwrap_or(RECENT_QUEUES - 1));
            self.recent_queues.push_front(command.id.queue);
        }
        let pending = self.queues.entry(command.id.queue).or_default();
        // An untimed command that is over stays until now, since the analysis of the wait for it may have needed it.
        while let Some(oldest) = pending.front()
            && (pending.len() >= MAX_PENDING || oldest.timing == Timing::Skipped && oldest.deadline.is_some())
        {
            self.done.extend(pending.pop_front());
        }
        pending.push_back(command);
    }

    #[inline]
    pub fn get(&self, id: CommandId) -> Option<&Command> {
        let pending = self.queues.get(&id.queue)?;
        Some(&pending[index_of(pending, id.serial)?])
    }

    pub(crate) fn get_mut(&mut self, id: CommandId) -> Option<&mut Command> {
        let pending = self.queues.get_mut(&id.queue)?;
        index_of(pending, id.serial).map(|index| &mut *pending[index])
    }

    /// The commands that are not known to be over, oldest first.
    pub fn unfinished(&self) -> Vec<&Command> {
        let mut commands: Vec<_> =
            self.queues.values().flatten().map(Box::as_ref).filter(|command| command.deadline.is_none()).collect();
        commands.sort_by_key(|command| command.id.serial);
        commands
    }

    pub fn unfinished_one(&self, id: CommandId) -> Option<&Command> {
        self.get(id).filter(|command| command.deadline.is_none())
    }

    /// The latest unfinished command of each recent queue that uses a memory object, which was made after `serial`.
    pub(super) fn users_of(&self, memory: u64, serial: u64) -> impl Iterator<Item = CommandId> {
        self.recent_queues.iter().filter_map(|queue| self.queues.get(queue)).filter_map(move |pending| {
            let mut since = pending.iter().rev().take_while(|command| command.id.serial > serial).enumerate();
            let (_, user) = since.find(|(passed, command)| command.uses(memory) || *passed == MAX_NON_USERS)?;
            user.deadline.is_none().then_some(user.id)
        })
    }

    /// The launches that are over, though no wait for them has succeeded, oldest first. A GPU can call a kernel
    /// complete, and report its fault at a later call.
    pub fn unconfirmed(&self) -> Vec<&Command> {
        let is_open =
            |launches: &&UnconfirmedLaunches| launches.last_serial > self.progress(launches.first.id.queue).confirmed;
        let mut launches: Vec<_> = self.unconfirmed.values().filter(is_open).map(|launches| &*launches.first).collect();
        launches.sort_by_key(|launch| launch.id.serial);
        launches
    }

    pub fn is_flushed(&self, id: CommandId) -> bool {
        id.serial <= self.progress(id.queue).flushed
    }

    fn progress(&self, queue: u64) -> QueueProgress {
        self.progress.get(&queue).copied().unwrap_or_default()
    }

    /// `serial` is that of the process's latest command.
    pub(super) fn flush(&mut self, queue: u64, serial: u64) {
        self.progress.entry(queue).or_default().flushed = serial;
    }

    /// A wait for the queue's commands up to this one has succeeded.
    pub(super) fn confirm(&mut self, id: CommandId) {
        let confirmed = &mut self.progress.entry(id.queue).or_default().confirmed;
        *confirmed = id.serial.max(*confirmed);
    }

    /// Is called as a command leaves its queue.
    fn remember_if_unconfirmed(&mut self, command: &Command) {
        let confirmed = self.progress(command.id.queue).confirmed;
        let Work::Launch(launch) = &command.work else { return };
        if command.id.serial <= confirmed {
            return;
        }
        let key = launch.kernel.entry.hash ^ u64::from(command.origin.site);
        match self.unconfirmed.get_mut(&key) {
            Some(known) if known.first.id.queue == command.id.queue && known.last_serial > confirmed => {
                known.last_serial = command.id.serial
            }
            _ => {
                self.unconfirmed.insert(
                    key,
                    UnconfirmedLaunches { first: Box::new(command.clone()), last_serial: command.id.serial },
                );
            }
        }
    }

    /// The program has learnt at `now` that a command failed. The tracer says the same of one that it times.
    pub(super) fn fail(&mut self, id: CommandId, status: i32, now: Nanos) {
        let Some(pending) = self.queues.get_mut(&id.queue) else { return };
        let Some(index) = index_of(pending, id.serial) else { return };
        pending[index].deadline.get_or_insert(now);
        if pending[index].timing == Timing::Skipped {
            pending[index].timing = Timing::Failed(status);
            self.done.extend(pending.remove(index));
        }
    }

    /// A thread's latest command, unless it is known to be over.
    pub fn latest_unfinished(&self, thread: usize) -> Option<&Command> {
        let latest =
            self.queues.values().filter_map(|pending| pending.iter().rfind(|command| command.thread == thread));
        latest.max_by_key(|command| command.id.serial).filter(|command| command.deadline.is_none()).map(Box::as_ref)
    }

    pub fn count(&self) -> usize {
        self.queues.values().map(VecDeque::len).sum::<usize>()
            + self.clocks.values().map(DeviceClock::count).sum::<usize>()
    }

    /// A `clFinish` that began at `start` has returned at `end`.
    pub(super) fn finish(&mut self, queue: u64, start: Nanos, end: Nanos) {
        let mut awaited = Vec::new();
        for command in
            self.queues.get_mut(&queue).into_iter().flatten().rev().filter(|command| command.returned <= start)
        {
            if !tighten_deadline(command, end, &mut awaited) && command.queue.is_in_order() {
                break;
            }
        }
        awaited.into_iter().for_each(|id| self.mark_over(id, end));
    }

    /// The command was over by `end`, and so was all that it had to wait for.
    pub(super) fn mark_over(&mut self, id: CommandId, end: Nanos) {
        let (mut next, mut awaited) = (Some(id), Vec::new());
        while let Some(id) = next {
            if let Some(pending) = self.queues.get_mut(&id.queue)
                && let Some(index) = index_of(pending, id.serial)
                && tighten_deadline(&mut pending[index], end, &mut awaited)
                && pending[index].queue.is_in_order()
            {
                // Of two calls that overlap, either may have been enqueued first.
                let start = pending[index].origin.time;
                for earlier in pending.range_mut(..index).rev().filter(|command| command.returned <= start) {
                    if !tighten_deadline(earlier, end, &mut awaited) {
                        break;
                    }
                }
            }
            next = awaited.pop();
        }
    }

    /// Takes in a `command_ended` note that was written at `now`.
    pub(super) fn end(&mut self, number: u64, status: i32, stamps: Stamps, now: Nanos) {
        let Some(id) = self.awaited.remove(&number) else { return };
        let Some(pending) = self.queues.get_mut(&id.queue) else { return };
        let Some(mut command) = index_of(pending, id.serial).and_then(|index| pending.remove(index)) else { return };
        let deadline = *command.deadline.insert(command.deadline.map_or(now, |known| known.min(now)));
        self.remember_if_unconfirmed(&command);
        // In an in-order queue, the untimed commands before it are over too.
        let is_before =
            |oldest: &mut BoxedCommand| oldest.timing == Timing::Skipped && oldest.returned <= command.origin.time;
        while command.queue.is_in_order()
            && let Some(mut oldest) = self.queues.get_mut(&id.queue).and_then(|pending| pending.pop_front_if(is_before))
        {
            oldest.deadline.get_or_insert(deadline);
            self.remember_if_unconfirmed(&oldest);
            self.done.push(oldest);
        }
        if status == CL_COMPLETE && stamps.make_sense(deadline - command.origin.time) {
            let device = command.queue.device.as_ref().map_or(0, |device| device.id.number);
            self.clocks.entry(device).or_default().add(command, stamps, &mut self.done);
        } else {
            command.timing = if status < 0 { Timing::Failed(status) } else { Timing::Unread };
            self.done.push(command);
        }
    }

    /// Finishes the commands that have their stamps, and returns the earliest enqueue of those that are left
    /// and pass the filter.
    pub(crate) fn settle(&mut self) -> Option<Nanos> {
        self.clocks.values_mut().for_each(|clock| clock.flush(&mut self.done));
        self.queues.retain(|_, pending| {
            let over = pending
                .iter()
                .take_while(|command| command.timing == Timing::Skipped && command.deadline.is_some())
                .count();
            self.done.extend(pending.drain(..over));
            !pending.is_empty()
        });
        let earliest = |pending: &VecDeque<BoxedCommand>| {
            let index = pending.iter().take(MAX_SEARCHED).take_while(|command| !command.is_admitted).count();
            Some(pending.get(index)?.origin.time)
        };
        self.queues.values().filter_map(earliest).min()
    }

    /// The trace has ended.
    pub(crate) fn close(&mut self) {
        self.settle();
        self.done.extend(self.queues.values().flatten().cloned());
    }
}

/// Most lookups are for the oldest or the newest command.
#[inline]
fn index_of(pending: &VecDeque<BoxedCommand>, serial: u64) -> Option<usize> {
    match (pending.front()?.id.serial, pending.back()?.id.serial) {
        (first, _) if first == serial => Some(0),
        (_, last) if last == serial => Some(pending.len() - 1),
        _ => pending.binary_search_by_key(&serial, |command| command.id.serial).ok(),
    }
}

/// Makes `end` the command's deadline, and returns true, if that is earlier than the one it has. The commands in its
/// wait list are then added to `awaited`.
fn tighten_deadline(command: &mut Command, end: Nanos, awaited: &mut Vec<CommandId>) -> bool {
    let is_earlier = command.deadline.is_none_or(|known| end < known);
    if is_earlier {
        command.deadline = Some(end);
        awaited.extend(command.waits.iter().filter_map(|wait| wait.command));
    }
    is_earlier
}

#[cfg(test)]
mod tests;
