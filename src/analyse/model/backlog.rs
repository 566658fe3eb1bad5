//! Follows each command from its enqueue until it is known to be over.

use std::collections::VecDeque;

use cltrace_schema::cl::CL_COMPLETE;
use serde::{Deserialize, Serialize};

use super::clock_fit::{DeviceClock, Stamps};
use super::command::{Command, CommandId, Pending, Timing};
use super::spares::Spares;
use crate::analyse::number_map::NumberMap;
use crate::units::Nanos;

/// Past this many commands in one queue, the oldest are given up. The tracer holds no more than half.
const MAX_PENDING: usize = 1 << 19;
/// After this many commands that a filter leaves out, the next is taken to pass it.
const MAX_SEARCHED: usize = 4096;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Backlog {
    /// By the number of the queue, oldest first.
    lines: NumberMap<VecDeque<Pending>>,
    /// The command that each awaited `command_ended` note is about.
    awaited: NumberMap<CommandId>,
    /// By the number of the device.
    clocks: NumberMap<DeviceClock>,
    /// Commands of which no more will be learnt.
    #[serde(skip)]
    pub(in crate::analyse) done: Vec<Pending>,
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
    pub(in crate::analyse) fn clear_done(&mut self) {
        self.done.drain(..).for_each(|command| self.spares.keep(command));
    }

    #[inline(always)]
    pub fn get(&self, id: CommandId) -> Option<&Command> {
        let line = self.lines.get(id.queue)?;
        Some(&line[place(line, id.serial)?])
    }

    pub(in crate::analyse) fn get_mut(&mut self, id: CommandId) -> Option<&mut Command> {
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
        while command.queue.is_in_order()
            && line
                .front()
                .is_some_and(|oldest| oldest.timing == Timing::Skipped && oldest.returned <= command.origin.time)
        {
            let mut oldest = line.pop_front()?;
            oldest.deadline.get_or_insert(deadline);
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
    pub(in crate::analyse) fn settle(&mut self) -> Option<Nanos> {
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
    pub(in crate::analyse) fn close(&mut self) {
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
