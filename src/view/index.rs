//! The timeline in memory: 16 bytes for each span, and 8 more for each call.

use std::cell::OnceCell;
use std::hash::BuildHasher;

use anyhow::Result;
use cltrace_schema::api::{Kind, Returns};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId, TrackKind};
use crate::model::command::{Command, Times, Work};
use crate::model::role::{Role, Task};
use crate::read::{Call, Thread};
use crate::units::{Nanos, Text};
use crate::walk::Step;
use crate::walk::filter::kernel_names;

/// Calls that `longjmp` has left never end, and would each add a lane.
const MAX_DEPTH: usize = 16;
/// A program can give every range a different name. Past this many names, new ranges are all called "range".
const MAX_RANGE_NAMES: usize = 50_000;

#[derive(Clone, Copy)]
pub struct Span {
    pub start: u64,
    /// Exact to seven digits, which is enough to draw it. It is infinite for a call in flight.
    pub duration: f32,
    pub tag: u32,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration as u64)
    }
}

/// The name and the class of a span. Many spans share one.
#[derive(Serialize)]
pub struct Tag {
    pub name: Text,
    pub class: SpanClass,
    pub kernel: Option<Text>,
    /// The names by which the kernel filter finds a call.
    #[serde(skip)]
    pub kernel_names: Vec<Text>,
}

impl Tag {
    fn new(name: &str, class: SpanClass) -> Tag {
        Tag { name: name.into(), class, kernel: None, kernel_names: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanClass {
    Launch,
    Transfer,
    Wait,
    Build,
    Other,
    Failed,
    InFlight,
    Queued,
    Range,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LaneKind {
    Ranges,
    Calls,
    Running,
    Waiting,
    Depth,
    Memory,
}

#[derive(Serialize)]
pub struct Lane {
    pub process: usize,
    pub kind: LaneKind,
    /// The number of its thread in the catalog, or of its queue.
    pub owner: u64,
    /// Which of its owner's lanes of this kind it is.
    pub depth: usize,
    pub name: Text,
    pub tid: Option<u32>,
    /// In order, and without overlap. On a counter's lane, `duration` holds the counter's value.
    #[serde(skip)]
    pub spans: Vec<Span>,
    /// The starts of the calls that failed or never returned.
    #[serde(skip)]
    pub marks: Vec<u64>,
    /// The highest value of a counter in each block of its spans.
    #[serde(skip)]
    pub peaks: OnceCell<Vec<f32>>,
}

/// Identifies a span by its lane and its start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SpanId {
    pub time: u64,
    pub lane: u32,
}

#[derive(Clone, Copy, Serialize)]
pub struct Flow {
    pub from: SpanId,
    pub to: SpanId,
    pub is_wait: bool,
}

#[derive(Default)]
pub struct Index {
    pub lanes: Vec<Lane>,
    pub tags: Vec<Tag>,
    /// In order of time.
    pub calls: Vec<CallPosition>,
    pub flows: Vec<Flow>,
    pub end: u64,
    threads: Vec<ThreadLanes>,
    tracks: Vec<u32>,
    tag_numbers: FxHashMap<TagKey, u32>,
    range_names: usize,
}

/// Spans with the same key share a tag. A function is given by the address of its name, and a kernel by a hash.
#[derive(PartialEq, Eq, Hash)]
enum TagKey {
    Call { function: usize, kernel: u64, class: SpanClass },
    Command { function: usize, kernel: u64, class: SpanClass },
    Stage(&'static str),
    Range(Text),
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

    pub fn span_at(&self, span_id: SpanId) -> Option<&Span> {
        let spans = &self.lanes.get(span_id.lane as usize)?.spans;
        spans.get(spans.partition_point(|span| span.start < span_id.time)).filter(|span| span.start == span_id.time)
    }

    /// The call that a thread began at `time`.
    pub fn call_id(&self, thread: usize, time: Nanos) -> Option<SpanId> {
        let mut span_ids = self.threads.get(thread)?.calls.iter().map(|(lane, _)| SpanId { lane: *lane, time: time.0 });
        span_ids.find(|span_id| self.span_at(*span_id).is_some())
    }

    /// Removes all spans, and keeps the lanes and the tags.
    pub fn clear(&mut self) {
        self.calls.clear();
        for lane in &mut self.lanes {
            lane.spans = Vec::new();
            lane.marks = Vec::new();
            lane.peaks = OnceCell::new();
        }
    }

    /// A thread can be renamed, and is shown with its last name.
    pub fn name_threads(&mut self, threads: &[Thread]) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.kind <= LaneKind::Calls) {
            let thread = &threads[lane.owner as usize];
            (lane.name, lane.tid) = (thread.name.clone(), Some(thread.tid));
        }
    }

    fn add_lane(&mut self, process: usize, kind: LaneKind, owner: u64, depth: usize, name: Text) -> u32 {
        let (spans, marks, peaks) = (Vec::new(), Vec::new(), OnceCell::new());
        self.lanes.push(Lane { process, kind, owner, depth, name, tid: None, spans, marks, peaks });
        self.lanes.len() as u32 - 1
    }

    /// `make` is called for the first span with this key.
    fn tag(&mut self, key: TagKey, make: impl FnOnce() -> Tag) -> u32 {
        *self.tag_numbers.entry(key).or_insert_with(|| {
            self.tags.push(make());
            self.tags.len() as u32 - 1
        })
    }

    fn tag_of_call(&mut self, step: &Step, class: SpanClass) -> u32 {
        let (function, entry) = (step.function(), step.model.kernel_of(step).map(|kernel| &kernel.entry));
        let kernel = match entry {
            Some(entry) => entry.hash,
            None if function.returns == Returns::New(Kind::Kernel) => FxBuildHasher.hash_one(kernel_names(step)),
            None => 0,
        };
        self.tag(TagKey::Call { function: function.name.as_ptr().addr(), kernel, class }, || Tag {
            kernel: entry.map(|entry| entry.name.clone()),
            kernel_names: kernel_names(step),
            ..Tag::new(function.name, class)
        })
    }

    fn push(&mut self, lane: u32, start: Nanos, end: Nanos, tag: u32) {
        self.end = self.end.max(end.0);
        self.lanes[lane as usize].spans.push(Span { start: start.0, duration: (end - start).0 as f32, tag });
    }

    pub fn id_at(&self, point: Point) -> Option<SpanId> {
        match point.track {
            TrackId::Own(track) => Some(SpanId { lane: self.tracks[track], time: point.time.0 }),
            TrackId::Thread(thread) if self.threads[thread].calls.len() == 1 => {
                Some(SpanId { lane: self.threads[thread].calls[0].0, time: point.time.0 })
            }
            TrackId::Thread(thread) => self.call_id(thread, point.time),
        }
    }
}

/// A call that never returned ends with the run.
pub fn end_of(call: &Call) -> Nanos {
    let of_run = || Some(call.process().clock.of_monotonic(call.trace.launch_of(call.process().file)?.ended));
    call.end.or_else(of_run).map_or(call.start, |end| end.max(call.start))
}

fn class_of(step: &Step) -> SpanClass {
    match step.role {
        _ if step.end.is_none() => SpanClass::InFlight,
        _ if step.failed() => SpanClass::Failed,
        Role::Builds => SpanClass::Build,
        Role::Finishes | Role::WaitsForEvents => SpanClass::Wait,
        Role::Enqueues(enqueue) if enqueue.task == Task::Kernel => SpanClass::Launch,
        Role::Enqueues(enqueue) if matches!(enqueue.task, Task::Transfer { .. }) => SpanClass::Transfer,
        _ => SpanClass::Other,
    }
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
        let class = class_of(step);
        let tag = self.tag_of_call(step, class);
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
        lane.spans.push(Span { start: step.start.0, duration, tag });
        if matches!(class, SpanClass::Failed | SpanClass::InFlight) {
            lane.marks.push(step.start.0);
        }
        self.end = self.end.max(end_of(step).0);
        Ok(())
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        let (class, kernel) = match &command.work {
            Work::Launch(launch) => (SpanClass::Launch, launch.kernel.entry.hash),
            Work::Transfer { .. } => (SpanClass::Transfer, 0),
            Work::Other => (SpanClass::Other, 0),
        };
        let key = TagKey::Command { function: command.function.name.as_ptr().addr(), kernel, class };
        let tag = self.tag(key, || Tag::new(command.name(), class));
        self.push(self.tracks[track], times.start, times.end, tag);
        Ok(())
    }

    fn stage(&mut self, track: usize, _command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        let tag = self.tag(TagKey::Stage(stage), || Tag::new(stage, SpanClass::Queued));
        self.push(self.tracks[track], start, end, tag);
        Ok(())
    }

    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        if let (Some(from), Some(to)) = (self.id_at(from), self.id_at(to)) {
            self.flows.push(Flow { from, to, is_wait });
        }
        Ok(())
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.lanes[self.tracks[track] as usize].spans.push(Span { start: time.0, duration: value as f32, tag: 0 });
        Ok(())
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        while self.threads[range.thread].ranges.len() <= range.depth {
            let ThreadLanes { process, ranges, .. } = &self.threads[range.thread];
            let lane = self.add_lane(*process, LaneKind::Ranges, range.thread as u64, ranges.len(), Text::default());
            self.threads[range.thread].ranges.push(lane);
        }
        let name = if self.range_names < MAX_RANGE_NAMES { &range.name } else { "range" };
        let known = self.tags.len();
        let tag = self.tag(TagKey::Range(name.into()), || Tag::new(name, SpanClass::Range));
        self.range_names += self.tags.len() - known;
        self.push(self.threads[range.thread].ranges[range.depth], range.start, range.end, tag);
        Ok(())
    }
}
