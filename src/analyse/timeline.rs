//! Lays a run out on tracks: a thread's calls, a queue's commands, flows between them, and counters.
//! Every export draws this one layout.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::ranges::{Range, Ranges};
use super::reorder::ReorderBuffer;
use crate::model::command::{Command, Times};
use crate::read::Thread;
use crate::units::{Nanos, Text};
use crate::walk::{Analysis, Step};

/// When more commands than this run in a queue at once, the others overlap on the last lane.
const MAX_RUNNING_LANES: usize = 1024;
/// When more commands than this wait in a queue at once, the waits of the others are not drawn.
const MAX_WAITING_LANES: usize = 8;
/// An event can be waited on until this many later commands have been enqueued.
const MAX_PRODUCERS: usize = 1 << 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TrackId {
    /// Its index in the catalog.
    Thread(usize),
    /// Numbered from 0, in the order of [`Canvas::track`].
    Own(usize),
}

#[derive(Debug, Clone)]
pub struct Track {
    pub process: usize,
    pub name: Text,
    pub kind: TrackKind,
    /// The number of its queue, and which of the queue's lanes of this kind it is.
    pub queue: u64,
    pub lane: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TrackKind {
    Memory,
    Running,
    Waiting,
    Depth,
}

/// The start of a slice.
#[derive(Debug, Clone, Copy)]
pub struct SliceStart {
    pub track: TrackId,
    pub time: Nanos,
}

/// What a timeline is drawn on. Calls come in order of time, and the rest a little late.
pub trait Canvas {
    /// Comes before anything is drawn on the track.
    fn track(&mut self, number: usize, track: &Track) -> Result<()>;
    /// Likewise for a thread.
    fn thread(&mut self, thread: &Thread) -> Result<()>;
    fn call(&mut self, step: &Step) -> Result<()>;
    /// The time in which the device ran the command.
    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()>;
    /// A command that has no device times.
    fn untimed_command(&mut self, _command: &Command) {}
    /// A stage before it ran: `queued` on the host, or `submitted` to the device.
    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()>;
    /// Comes after both its slices. `is_wait` tells a wait list's flow from an enqueue's.
    fn flow(&mut self, from: SliceStart, to: SliceStart, is_wait: bool) -> Result<()>;
    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()>;
    /// A range that the program has named. It comes after the calls inside it.
    fn range(&mut self, range: &Range) -> Result<()>;
}

pub struct Timeline<C> {
    pub canvas: C,
    tracks: usize,
    threads: usize,
    ranges: Ranges,
    processes: Vec<ProcessLayout>,
}

#[derive(Default)]
struct ProcessLayout {
    /// The end of its latest call.
    until: Nanos,
    memory: u64,
    memory_track: Option<usize>,
    queues: FxHashMap<u64, QueueLayout>,
    /// Where the commands that have events were drawn. It is a ring buffer, indexed by serial number.
    producers: Vec<Option<(u64, SliceStart)>>,
    /// Commands that were drawn before one that they waited for.
    early: FxHashMap<u64, Vec<SliceStart>>,
    early_count: usize,
}

#[derive(Default)]
struct QueueLayout {
    /// Each lane's track, and the time from which it is free.
    running: Vec<(usize, Nanos)>,
    waiting: Vec<(usize, Nanos)>,
    depth_track: Option<usize>,
    depth: u64,
    /// True where a command enters the queue, and false where one leaves it.
    changes: ReorderBuffer<bool>,
    /// When commands left the queue. They are added to `changes` together, since two sorted runs sort much faster.
    departures: Vec<Nanos>,
    /// For an in-order queue, the serial numbers of its latest commands: with their starts if they were timed, and
    /// with their deadlines if not.
    starts: Vec<(u64, Nanos)>,
    deadlines: Vec<(u64, Nanos)>,
}

impl QueueLayout {
    fn add_departure(&mut self, command: &Command) {
        let (serial, is_in_order) = (command.id.serial, command.queue.is_in_order());
        match command.times() {
            Some(times) => {
                self.departures.push(times.end);
                self.starts.extend(is_in_order.then_some((serial, times.start)));
            }
            None if is_in_order => self.deadlines.extend(command.deadline.map(|deadline| (serial, deadline))),
            None => self.departures.extend(command.deadline),
        }
    }

    /// A command that was not timed has left by the start of the next that was, which may be long before any wait.
    fn take_departures(&mut self) {
        if !self.deadlines.is_empty() {
            self.starts.sort_unstable();
        }
        for (serial, deadline) in self.deadlines.drain(..) {
            let next = self.starts.get(self.starts.partition_point(|(timed, _)| *timed < serial));
            self.departures.push(next.map_or(deadline, |(_, start)| deadline.min(*start)));
        }
        self.starts.clear();
        self.departures.drain(..).for_each(|end| self.changes.push(end, false));
    }
}

impl<C: Canvas> Timeline<C> {
    pub fn new(canvas: C) -> Timeline<C> {
        Timeline { canvas, tracks: 0, threads: 0, ranges: Ranges::default(), processes: Vec::new() }
    }

    /// Announces new threads to the canvas, and notes when the call ends.
    fn track_call(&mut self, step: &Step) -> Result<()> {
        if self.threads < step.catalog.threads.len() || self.processes.len() <= step.site.process {
            self.processes.resize_with(step.trace.processes.len(), ProcessLayout::default);
            let known = std::mem::replace(&mut self.threads, step.catalog.threads.len());
            step.catalog.threads.iter().skip(known).try_for_each(|thread| self.canvas.thread(thread))?;
        }
        let until = &mut self.processes[step.site.process].until;
        *until = step.end.unwrap_or(step.start).max(*until);
        Ok(())
    }
}

fn new_track(canvas: &mut impl Canvas, tracks: &mut usize, track: Track) -> Result<usize> {
    *tracks += 1;
    canvas.track(*tracks - 1, &track).map(|()| *tracks - 1)
}

impl<C: Canvas> Analysis for Timeline<C> {
    fn call(&mut self, step: &Step) -> Result<()> {
        self.track_call(step)?;
        let (Timeline { canvas, tracks, processes, .. }, process) = (self, step.site.process);
        let layout = &mut processes[process];
        if std::mem::replace(&mut layout.memory, step.model.device_bytes()) != layout.memory {
            let track = match layout.memory_track {
                Some(track) => track,
                None => new_track(
                    canvas,
                    tracks,
                    Track { process, name: "device memory".into(), kind: TrackKind::Memory, queue: 0, lane: 0 },
                )?,
            };
            canvas.counter(*layout.memory_track.insert(track), step.start, layout.memory)?;
        }
        canvas.call(step)
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        self.track_call(step)?;
        self.ranges.observe(step).map_or(Ok(()), |range| self.canvas.range(&range))
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        let Timeline { canvas, tracks, processes, .. } = self;
        let layout = &mut processes[command.process];
        let queue = layout.queues.entry(command.id.queue).or_default();
        let mut add_track = |canvas: &mut C, kind, lane| new_track(canvas, tracks, queue_track(command, kind, lane));
        if queue.depth_track.is_none() {
            queue.depth_track = Some(add_track(canvas, TrackKind::Depth, 0)?);
        }
        queue.changes.push(command.origin.time, true);
        queue.add_departure(command);
        let Some(times) = command.times() else {
            canvas.untimed_command(command);
            return Ok(());
        };

        // Viewers drop slices that overlap on one track, and cannot tell apart two that start together.
        let mut take_lane = |canvas: &mut C, lanes: &mut Vec<(usize, Nanos)>, kind, start: Nanos, end: Nanos, most| {
            let lane = lanes.iter().position(|(_, free)| *free <= start).unwrap_or(lanes.len());
            if lane == lanes.len() && lane < most {
                lanes.push((add_track(canvas, kind, lane)?, end));
            }
            anyhow::Ok(lanes.get_mut(lane).map(|(track, free)| {
                *free = end.max(start + Nanos(1));
                *track
            }))
        };
        let lane =
            take_lane(canvas, &mut queue.running, TrackKind::Running, times.start, times.end, MAX_RUNNING_LANES)?;
        let track = lane.unwrap_or_else(|| queue.running[MAX_RUNNING_LANES - 1].0);
        canvas.command(track, command, &times)?;
        if times.queued < times.start
            && let Some(lane) =
                take_lane(canvas, &mut queue.waiting, TrackKind::Waiting, times.queued, times.start, MAX_WAITING_LANES)?
        {
            let stages = [("queued", times.queued, times.submitted), ("submitted", times.submitted, times.start)];
            stages
                .into_iter()
                .filter(|(_, start, end)| start < end)
                .try_for_each(|(stage, start, end)| canvas.stage(lane, command, stage, start, end))?;
        }

        let here = SliceStart { track: TrackId::Own(track), time: times.start };
        canvas.flow(SliceStart { track: TrackId::Thread(command.thread), time: command.origin.time }, here, false)?;
        layout.link(canvas, command, here)
    }

    fn settle(&mut self, process: usize, time: Nanos) -> Result<()> {
        if let (Nanos::MAX, Some(layout)) = (time, self.processes.get(process)) {
            self.ranges.close(process, layout.until).iter().try_for_each(|range| self.canvas.range(range))?;
        }
        for queue in self.processes.get_mut(process).into_iter().flat_map(|layout| layout.queues.values_mut()) {
            queue.take_departures();
            for (time, enters) in queue.changes.drain(time) {
                queue.depth = if enters { queue.depth + 1 } else { queue.depth.saturating_sub(1) };
                queue.depth_track.map_or(Ok(()), |track| self.canvas.counter(track, time, queue.depth))?;
            }
        }
        Ok(())
    }
}

impl ProcessLayout {
    /// Draws the flows along the wait lists that the command at `here` has, or is in.
    fn link(&mut self, canvas: &mut impl Canvas, command: &Command, here: SliceStart) -> Result<()> {
        for producer in command.waits.iter().filter_map(|wait| wait.command) {
            match self.producers.get(producer.serial as usize % MAX_PRODUCERS) {
                Some(Some((serial, from))) if *serial == producer.serial => canvas.flow(*from, here, true)?,
                _ => {
                    self.early.entry(producer.serial).or_default().push(here);
                    self.early_count += 1;
                }
            }
        }
        if self.early_count > MAX_PRODUCERS {
            self.early.clear();
            self.early_count = 0;
        }
        if command.has_event {
            let early = self.early.remove(&command.id.serial).unwrap_or_default();
            self.early_count -= early.len();
            early.into_iter().try_for_each(|to| canvas.flow(here, to, true))?;
            let index = command.id.serial as usize % MAX_PRODUCERS;
            self.producers.resize(self.producers.len().max(index + 1), None);
            self.producers[index] = Some((command.id.serial, here));
        }
        Ok(())
    }
}

fn queue_track(command: &Command, kind: TrackKind, lane: usize) -> Track {
    let (queue, more) = (&command.queue, if lane > 0 { format!(" ({})", lane + 1) } else { String::new() });
    let name = match kind {
        TrackKind::Depth => format!("{} depth", queue.id).into(),
        TrackKind::Waiting => format!("{} waiting{more}", queue.id).into(),
        _ if lane == 0 => queue_name(command),
        _ => format!("{}{more}", queue.id).into(),
    };
    Track { process: command.process, name, kind, queue: queue.id.number, lane }
}

/// A command's queue, with its device.
pub fn queue_name(command: &Command) -> Text {
    let queue = &command.queue;
    queue
        .device
        .as_ref()
        .map_or_else(|| queue.id.to_string(), |device| format!("{} on {}", queue.id, device.name))
        .into()
}
