//! The timeline in memory: 16 bytes for each span, 8 more for each call, and 40 more for each command.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::commands::{CallKey, Commands, IndexedCommand, Wait};
use super::lanes::{Lane, LaneKind, Span};
use super::tags::{SpanClass, Tags};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, SliceStart, Track, TrackId, TrackKind, queue_name};
use crate::model::command::{Command, Times, Timing};
use crate::read::{Call, Thread};
use crate::units::{Nanos, Text};
use crate::walk::Step;

/// Calls that `longjmp` has left never end, and would each add a lane.
const MAX_DEPTH: usize = 16;
const NO_TAG: u32 = u32::MAX;

/// Identifies a span by its lane and its start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SpanId {
    pub time: u64,
    pub lane: u32,
}

#[derive(Default)]
pub struct Index {
    pub lanes: Vec<Lane>,
    pub tags: Tags,
    /// In order of time.
    pub calls: Vec<CallPosition>,
    pub commands: Commands,
    pub end: u64,
    threads: Vec<ThreadLanes>,
    tracks: Vec<u32>,
    /// By process and queue.
    untimed_lanes: FxHashMap<(usize, u64), u32>,
}

/// Where a call is in the index.
#[derive(Clone, Copy)]
pub struct CallPosition {
    pub lane: u32,
    /// The index of its span on that lane.
    span: u32,
}

struct ThreadLanes {
    process: usize,
    /// Each lane, and the time from which it is free.
    calls: Vec<(u32, u64)>,
    ranges: Vec<u32>,
}

impl Index {
    pub fn span(&self, call: CallPosition) -> &Span {
        &self.lanes[call.lane as usize].spans[call.span as usize]
    }

    pub fn id_of(&self, call: CallPosition) -> SpanId {
        SpanId { lane: call.lane, time: self.span(call).start }
    }

    /// How many calls began before `time`.
    pub fn calls_before(&self, time: u64) -> usize {
        self.calls.partition_point(|call| self.span(*call).start < time)
    }

    /// A call that began at exactly `time`: on this lane, or else on any.
    pub fn call_at(&self, lane: Option<u32>, time: u64) -> Option<CallPosition> {
        self.calls_at(time).find(|call| lane.is_none_or(|lane| call.lane == lane))
    }

    pub fn find_call(&self, key: CallKey) -> Option<CallPosition> {
        self.calls_at(key.0).find(|call| self.key_of(self.id_of(*call)) == key)
    }

    fn calls_at(&self, time: u64) -> impl Iterator<Item = CallPosition> {
        self.calls[self.calls_before(time)..].iter().copied().take_while(move |call| self.span(*call).start == time)
    }

    pub fn key_of(&self, call: SpanId) -> CallKey {
        (call.time, self.lanes[call.lane as usize].owner as u32)
    }

    /// Removes all spans, and keeps the lanes, the tags and the commands.
    pub fn clear(&mut self) {
        self.calls.clear();
        self.lanes.iter_mut().for_each(Lane::clear);
    }

    /// A thread can be renamed, and is shown with its last name.
    pub fn name_threads(&mut self, threads: &[Thread]) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.kind <= LaneKind::Calls) {
            let thread = &threads[lane.owner as usize];
            (lane.name, lane.tid) = (thread.name.clone(), Some(thread.tid));
        }
    }

    fn add_lane(&mut self, process: usize, kind: LaneKind, owner: u64, depth: usize, name: Text) -> u32 {
        self.lanes.push(Lane::new(process, kind, owner, depth, name));
        self.lanes.len() as u32 - 1
    }

    fn push(&mut self, lane: u32, start: Nanos, end: Nanos, tag: u32) {
        self.end = self.end.max(end.0);
        self.lanes[lane as usize].spans.push(Span { start: start.0, duration: (end - start).0 as f32, tag });
    }

    fn add_command(&mut self, command: &Command, lane: u32) {
        let (start, duration) = command.times().map_or((0, 0), |times| (times.start.0, times.duration.0));
        self.commands.all.push(IndexedCommand {
            enqueued: command.origin.time.0,
            thread: command.thread as u32,
            tag: self.tags.of_command(command),
            is_timed: command.times().is_some(),
            lane,
            start,
            duration,
        });
    }
}

/// A call that never returned ends with the run.
pub fn end_of(call: &Call) -> Nanos {
    let of_run = || Some(call.process().clock.of_monotonic(call.trace.launch_of(call.process().file)?.ended));
    call.end.or_else(of_run).map_or(call.start, |end| end.max(call.start))
}

impl Canvas for Index {
    fn track(&mut self, _number: usize, track: &Track) -> Result<()> {
        let kind = match track.kind {
            TrackKind::Running => LaneKind::Running,
            TrackKind::Waiting => LaneKind::Waiting,
            TrackKind::Depth => LaneKind::Depth,
            TrackKind::Memory => LaneKind::Memory,
        };
        let lane = self.add_lane(track.process, kind, track.queue, track.lane, track.name.clone());
        self.tracks.push(lane);
        Ok(())
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        self.threads.push(ThreadLanes { process: thread.process, calls: Vec::new(), ranges: Vec::new() });
        Ok(())
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        let class = SpanClass::of(step);
        let tag = self.tags.of_call(step, class);
        let thread = step.thread.number;
        let lanes = &self.threads[thread].calls;
        let depth = lanes.iter().position(|(_, free)| *free <= step.start.0).unwrap_or(lanes.len().min(MAX_DEPTH - 1));
        if depth == lanes.len() {
            let lane = self.add_lane(step.site.process, LaneKind::Calls, thread as u64, depth, Text::default());
            self.threads[thread].calls.push((lane, 0));
        }
        let (number, free) = &mut self.threads[thread].calls[depth];
        *free = step.end.unwrap_or(Nanos::MAX).0;
        let (lane, duration) =
            (&mut self.lanes[*number as usize], step.duration().map_or(f32::INFINITY, |duration| duration.0 as f32));
        self.calls.push(CallPosition { lane: *number, span: lane.spans.len() as u32 });
        if !class.has_succeeded() {
            lane.marks.push(lane.spans.len() as u32);
        }
        lane.spans.push(Span { start: step.start.0, duration, tag });
        self.end = self.end.max(end_of(step).0);
        Ok(())
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        let lane = self.tracks[track];
        self.add_command(command, lane);
        self.push(lane, times.start, times.end, self.commands.all[self.commands.all.len() - 1].tag);
        Ok(())
    }

    /// It ran at some time between its enqueue and its deadline. Such stretches are joined where they overlap.
    fn untimed_command(&mut self, command: &Command) {
        let (process, queue) = (command.process, command.id.queue);
        let lane = *self.untimed_lanes.entry((process, queue)).or_insert_with(|| {
            self.lanes.push(Lane::new(process, LaneKind::Untimed, queue, 0, queue_name(command)));
            self.lanes.len() as u32 - 1
        });
        self.add_command(command, lane);
        if matches!(command.timing, Timing::Failed(_)) {
            return;
        }
        let (mut start, mut end) = (command.origin.time.0, command.deadline.unwrap_or(Nanos::MAX).0);
        let (tag, spans) = (self.tags.of_stage("not timed", SpanClass::Untimed), &mut self.lanes[lane as usize].spans);
        while let Some(earlier) = spans.pop_if(|earlier| earlier.end() >= start) {
            (start, end) = (start.min(earlier.start), end.max(earlier.end()));
        }
        spans.push(Span { start, duration: end.saturating_sub(start) as f32, tag });
    }

    fn stage(&mut self, track: usize, _command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        let tag = self.tags.of_stage(stage, SpanClass::Queued);
        self.push(self.tracks[track], start, end, tag);
        Ok(())
    }

    /// A flow from a thread is an enqueue's, which its command holds already.
    fn flow(&mut self, from: SliceStart, to: SliceStart, _is_wait: bool) -> Result<()> {
        if let (TrackId::Own(from_track), TrackId::Own(to_track)) = (from.track, to.track) {
            let span_id = |track: usize, time: Nanos| SpanId { lane: self.tracks[track], time: time.0 };
            self.commands.waits.push(Wait { from: span_id(from_track, from.time), to: span_id(to_track, to.time) });
        }
        Ok(())
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.lanes[self.tracks[track] as usize].spans.push(Span { start: time.0, duration: value as f32, tag: NO_TAG });
        Ok(())
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        while self.threads[range.thread].ranges.len() <= range.depth {
            let ThreadLanes { process, ranges, .. } = &self.threads[range.thread];
            let lane = self.add_lane(*process, LaneKind::Ranges, range.thread as u64, ranges.len(), Text::default());
            self.threads[range.thread].ranges.push(lane);
        }
        let tag = self.tags.of_range(&range.name);
        self.push(self.threads[range.thread].ranges[range.depth], range.start, range.end, tag);
        Ok(())
    }
}
