//! Follows each command from its enqueue until it is known to be over.

use std::collections::VecDeque;

use cltrace_schema::cl::CL_COMPLETE;
use serde::{Deserialize, Serialize};

use super::clock_fit::{DeviceClock, Stamps};
use super::command::{Command, CommandId, Pending, Timing, Work};
use super::number_map::NumberMap;
use super::spares::Spares;
use crate::units::Nanos;

/// Past this many commands in one queue, the oldest are given up. The tracer holds no more than half.
const MAX_PENDING: usize = 1 << 19;
/// After this many commands that a filter leaves out, the next is taken to pass it.
const MAX_SEARCHED: usize = 4096;
/// After this many commands that do not use a memory object, the next is taken to use it.
const MAX_NON_USERS: usize = 256;
/// Only so many queues are searched for the users of a memory object.
const RECENT_QUEUES: usize = 32;

/// The serial numbers up to which a queue's commands have been flushed, and have been waited for with success.
#[derive(Default, Clone, Copy, Serialize, Deserialize)]
struct Progress {
    flushed: u64,
    confirmed: u64,
}

/// The launches of one kernel from one site that were over before any wait had confirmed them.
#[derive(Clone, Serialize, Deserialize)]
struct Unconfirmed {
    first: Pending,
    last_serial: u64,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Backlog {
    /// By the number of the queue, oldest first.
    lines: NumberMap<VecDeque<Pending>>,
    /// The command that each awaited `command_ended` note is about.
    awaited: NumberMap<CommandId>,
    /// By the number of the device.
    clocks: NumberMap<DeviceClock>,
    /// The numbers of the queues that were last given commands.
    recent_queues: VecDeque<u64>,
    /// By the number of the queue.
    progress: NumberMap<Progress>,
    unconfirmed: NumberMap<Unconfirmed>,
    /// Commands of which no more will be learnt.
    #[serde(skip)]
    pub(crate) done: Vec<Pending>,
    #[serde(skip)]
    pub(super) spares: Spares,
}

impl Backlog {
    /// `number` is that of its note, or 0 if it will get none.
    #[inline(always)]
    pub(super) fn add(&mut self, new: Command, number: u64) {
        let mut command = self.spares.boxed(new);
        if number != 0 {
            command.timing = Timing::Unread;
            self.awaited.insert(number, command.id);
        }
        if self.recent_queues.front() != Some(&command.id.queue) {
            self.recent_queues.retain(|queue| *queue != command.id.queue);
            self.recent_queues.truncate(RECENT_QUEUES - 1);
            self.recent_queues.push_front(command.id.queue);
        }
        let line = self.lines.get_or_default(command.id.queue);
        // The untimed commands stay until the next is added, since their wait may still be visited.
        while let Some(oldest) = line.front()
            && (line.len() >= MAX_PENDING || oldest.timing == Timing::Skipped && oldest.deadline.is_some())
        {
            self.done.extend(line.pop_front());
        }
        line.push_back(command);
    }

    /// The commands that are `done` have been handed on.
    pub(crate) fn clear_done(&mut self) {
        self.done.drain(..).for_each(|command| self.spares.keep(command));
    }

    #[inline(always)]
    pub fn get(&self, id: CommandId) -> Option<&Command> {
        let line = self.lines.get(id.queue)?;
        Some(&line[place(line, id.serial)?])
    }

    pub(crate) fn get_mut(&mut self, id: CommandId) -> Option<&mut Command> {
        let line = self.lines.get_mut(id.queue)?;
        place(line, id.serial).map(|place| &mut *line[place])
    }

    /// The commands that are not known to be over, oldest first.
    pub fn unfinished(&self) -> Vec<&Command> {
        let mut commands: Vec<_> =
            self.lines.values().flatten().map(Box::as_ref).filter(|command| command.deadline.is_none()).collect();
        commands.sort_by_key(|command| command.id.serial);
        commands
    }

    pub fn unfinished_one(&self, id: CommandId) -> Option<&Command> {
        self.get(id).filter(|command| command.deadline.is_none())
    }

    /// The latest unfinished command of each recent queue that uses a memory object, which was made after `serial`.
    pub(super) fn users_of(&self, memory: u64, serial: u64) -> impl Iterator<Item = CommandId> {
        self.recent_queues.iter().filter_map(|queue| self.lines.get(*queue)).filter_map(move |line| {
            let mut since = line.iter().rev().take_while(|command| command.id.serial > serial).enumerate();
            let (_, user) = since.find(|(passed, command)| command.uses(memory) || *passed == MAX_NON_USERS)?;
            user.deadline.is_none().then_some(user.id)
        })
    }

    /// The launches that are over, though no wait for them has succeeded, oldest first. A GPU can call a kernel
    /// complete, and report its fault at a later call.
    pub fn unconfirmed(&self) -> Vec<&Command> {
        let is_open = |launches: &&Unconfirmed| launches.last_serial > self.progress(launches.first.id.queue).confirmed;
        let mut launches: Vec<_> = self.unconfirmed.values().filter(is_open).map(|launches| &*launches.first).collect();
        launches.sort_by_key(|launch| launch.id.serial);
        launches
    }

    pub fn is_flushed(&self, id: CommandId) -> bool {
        id.serial <= self.progress(id.queue).flushed
    }

    fn progress(&self, queue: u64) -> Progress {
        self.progress.get(queue).copied().unwrap_or_default()
    }

    /// `serial` is that of the process's latest command.
    pub(super) fn flush(&mut self, queue: u64, serial: u64) {
        self.progress.get_or_default(queue).flushed = serial;
    }

    /// A wait for the queue's commands up to this one has succeeded.
    pub(super) fn confirm(&mut self, id: CommandId) {
        let confirmed = &mut self.progress.get_or_default(id.queue).confirmed;
        *confirmed = id.serial.max(*confirmed);
    }

    /// The command leaves the queue.
    #[inline]
    fn remember_if_unconfirmed(&mut self, command: &Command) {
        let confirmed = self.progress(command.id.queue).confirmed;
        let (Work::Launch(launch), true) = (&command.work, command.id.serial > confirmed) else { return };
        let key = launch.kernel.entry.hash ^ u64::from(command.origin.site);
        match self.unconfirmed.get_mut(key) {
            Some(known) if known.first.id.queue == command.id.queue && known.last_serial > confirmed => {
                known.last_serial = command.id.serial
            }
            _ => {
                self.unconfirmed
                    .insert(key, Unconfirmed { first: Box::new(command.clone()), last_serial: command.id.serial });
            }
        }
    }

    /// The program has learnt at `now` that a command failed. The tracer says the same of one that it times.
    pub(super) fn fail(&mut self, id: CommandId, status: i32, now: Nanos) {
        let Some(line) = self.lines.get_mut(id.queue) else { return };
        let Some(place) = place(line, id.serial) else { return };
        line[place].deadline.get_or_insert(now);
        if line[place].timing == Timing::Skipped {
            line[place].timing = Timing::Failed(status);
            self.done.extend(line.remove(place));
        }
    }

    /// A thread's latest command, unless it is known to be over.
    pub fn latest_unfinished(&self, thread: usize) -> Option<&Command> {
        let latest = self.lines.values().filter_map(|line| line.iter().rfind(|command| command.thread == thread));
        latest.max_by_key(|command| command.id.serial).filter(|command| command.deadline.is_none()).map(Box::as_ref)
    }

    pub fn count(&self) -> usize {
        self.lines.values().map(VecDeque::len).sum::<usize>()
            + self.clocks.values().map(DeviceClock::count).sum::<usize>()
    }

    /// A `clFinish` that began at `start` has returned at `end`.
    pub(super) fn finish(&mut self, queue: u64, start: Nanos, end: Nanos) {
        let mut awaited = Vec::new();
        for command in self.lines.get_mut(queue).into_iter().flatten().rev().filter(|command| command.returned <= start)
        {
            if !meet_deadline(command, end, &mut awaited) && command.queue.is_in_order() {
                break;
            }
        }
        awaited.into_iter().for_each(|id| self.cover(id, end));
    }

    /// The command was over by `end`, and so was all that it had to wait for.
    pub(super) fn cover(&mut self, id: CommandId, end: Nanos) {
        let (mut next, mut awaited) = (Some(id), Vec::new());
        while let Some(id) = next {
            if let Some(line) = self.lines.get_mut(id.queue)
                && let Some(place) = place(line, id.serial)
                && meet_deadline(&mut line[place], end, &mut awaited)
                && line[place].queue.is_in_order()
            {
                // Of two calls that overlap, either may have been enqueued first.
                let start = line[place].origin.time;
                let earlier = line.range_mut(..place).rev().filter(|command| command.returned <= start);
                earlier.map(|command| meet_deadline(command, end, &mut awaited)).take_while(|is_news| *is_news).count();
            }
            next = awaited.pop();
        }
    }

    /// Takes in a `command_ended` note that was written at `now`.
    #[inline(always)]
    pub(super) fn end(&mut self, number: u64, status: i32, stamps: Stamps, now: Nanos) -> Option<()> {
        let id = self.awaited.remove(number)?;
        let line = self.lines.get_mut(id.queue)?;
        let mut command = match place(line, id.serial)? {
            0 => line.pop_front()?,
            place => line.remove(place)?,
        };
        let deadline = *command.deadline.insert(command.deadline.map_or(now, |known| known.min(now)));
        self.remember_if_unconfirmed(&command);
        let is_before =
            |oldest: &mut Pending| oldest.timing == Timing::Skipped && oldest.returned <= command.origin.time;
        while command.queue.is_in_order()
            && let Some(mut oldest) = self.lines.get_mut(id.queue)?.pop_front_if(is_before)
        {
            oldest.deadline.get_or_insert(deadline);
            self.remember_if_unconfirmed(&oldest);
            self.done.push(oldest);
        }
        if status == CL_COMPLETE && stamps.make_sense(deadline - command.origin.time) {
            let device = command.queue.device.as_ref().map_or(0, |device| device.id.number);
            self.clocks.get_or_default(device).add(command, stamps, &mut self.done);
        } else {
            command.timing = if status < 0 { Timing::Failed(status) } else { Timing::Unread };
            self.done.push(command);
        }
        Some(())
    }

    /// Places the commands that have their stamps, and returns the earliest enqueue of those that are left
    /// and pass the filter.
    pub(crate) fn settle(&mut self) -> Option<Nanos> {
        self.clocks.values_mut().for_each(|clock| clock.place(&mut self.done));
        self.lines.retain(|line| {
            let over = line
                .iter()
                .take_while(|command| command.timing == Timing::Skipped && command.deadline.is_some())
                .count();
            self.done.extend(line.drain(..over));
            !line.is_empty()
        });
        let earliest = |line: &VecDeque<Pending>| {
            let place = line.iter().take(MAX_SEARCHED).take_while(|command| !command.is_admitted).count();
            Some(line.get(place)?.origin.time)
        };
        self.lines.values().filter_map(earliest).min()
    }

    /// The trace has ended.
    pub(crate) fn close(&mut self) {
        self.settle();
        self.done.extend(self.lines.values().flatten().cloned());
    }
}

#[inline(always)]
fn place(line: &VecDeque<Pending>, serial: u64) -> Option<usize> {
    match (line.front()?.id.serial, line.back()?.id.serial) {
        (first, _) if first == serial => Some(0),
        (_, last) if last == serial => Some(line.len() - 1),
        _ => line.binary_search_by_key(&serial, |command| command.id.serial).ok(),
    }
}

/// Whether `end` is earlier than what was known. If so, what the command waited for goes to `awaited`.
#[inline]
fn meet_deadline(command: &mut Command, end: Nanos, awaited: &mut Vec<CommandId>) -> bool {
    let is_news = command.deadline.is_none_or(|known| end < known);
    if is_news {
        command.deadline = Some(end);
        awaited.extend(command.waits.iter().filter_map(|wait| wait.command));
    }
    is_news
}
