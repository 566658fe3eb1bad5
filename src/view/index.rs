//! The timeline in memory: 16 bytes for each slice, and 8 more for each call.

use std::cell::OnceCell;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId, TrackKind};
use crate::model::command::{Command, Times, Work};
use crate::model::role::{Role, Task};
use crate::read::{Call, Thread};
use crate::units::{Nanos, Text};
use crate::walk::Step;

/// Calls that `longjmp` has left never end, and would each add a lane.
const MAX_DEPTH: usize = 16;
/// A program can give every range another name.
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

/// What many spans share.
#[derive(Serialize)]
pub struct Tag {
    pub name: Text,
    pub class: Class,
    pub kernel: Option<Text>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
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
    /// The number of its thread in the catalog or of its queue, and which lane of that it is.
    pub owner: u64,
    pub depth: usize,
    pub name: Text,
    pub tid: Option<u32>,
    /// In order, and without overlap. A counter's have its value in place of a duration.
    #[serde(skip)]
    pub spans: Vec<Span>,
    /// The starts of the calls that failed or never returned.
    #[serde(skip)]
    pub marks: Vec<u64>,
    /// The highest value of a counter in each run of its spans.
    #[serde(skip)]
    pub peaks: OnceCell<Vec<f32>>,
}

/// The start of a span.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Spot {
    pub time: u64,
    pub lane: u32,
}

#[derive(Clone, Copy, Serialize)]
pub struct Flow {
    pub from: Spot,
    pub to: Spot,
    pub is_wait: bool,
}

#[derive(Default)]
pub struct Index {
    pub lanes: Vec<Lane>,
    pub tags: Vec<Tag>,
    /// Each call's lane and its place there, in order of time.
    pub calls: Vec<(u32, u32)>,
    pub flows: Vec<Flow>,
    pub end: u64,
    threads: Vec<ThreadLanes>,
    tracks: Vec<u32>,
    /// For each [`List`].
    tag_numbers: [FxHashMap<(usize, u64, Class), u32>; 3],
    /// For each site, the kernel, the class and the tag of its latest call.
    latest: Vec<Option<(u64, Class, u32)>>,
    range_names: usize,
}

/// The spans of each come in an order of their own.
enum List {
    Calls,
    Commands,
    Others,
}

struct ThreadLanes {
    process: usize,
    /// Each lane, and the time from which it is free.
    calls: Vec<(u32, u64)>,
    ranges: Vec<u32>,
}

impl Index {
    pub fn span(&self, (lane, place): (u32, u32)) -> &Span {
        &self.lanes[lane as usize].spans[place as usize]
    }

    pub fn span_at(&self, spot: Spot) -> Option<&Span> {
        let spans = &self.lanes.get(spot.lane as usize)?.spans;
        spans.get(spans.partition_point(|span| span.start < spot.time)).filter(|span| span.start == spot.time)
    }

    /// Where the call that a thread began at `time` lies.
    pub fn spot_of(&self, thread: usize, time: Nanos) -> Option<Spot> {
        let mut spots = self.threads.get(thread)?.calls.iter().map(|(lane, _)| Spot { lane: *lane, time: time.0 });
        spots.find(|spot| self.span_at(*spot).is_some())
    }

    /// Keeps the lanes and the tags, and forgets what lies on them.
    pub fn clear(&mut self) {
        self.calls.clear();
        for lane in &mut self.lanes {
            (lane.spans, lane.marks, lane.peaks) = Default::default();
        }
    }

    /// Threads go by the names that they had last.
    pub fn name_threads(&mut self, threads: &[Thread]) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.kind <= LaneKind::Calls) {
            let thread = &threads[lane.owner as usize];
            (lane.name, lane.tid) = (thread.name.clone(), Some(thread.tid));
        }
    }

    fn add_lane(&mut self, process: usize, kind: LaneKind, owner: u64, depth: usize, name: Text) -> u32 {
        let (spans, marks, peaks) = Default::default();
        self.lanes.push(Lane { process, kind, owner, depth, name, tid: None, spans, marks, peaks });
        self.lanes.len() as u32 - 1
    }

    /// Spans with the same static name, kernel hash and class share a tag.
    fn tag(
        &mut self,
        list: List,
        name: &'static str,
        hash: u64,
        class: Class,
        make: impl FnOnce() -> (Text, Option<Text>),
    ) -> u32 {
        *self.tag_numbers[list as usize].entry((name.as_ptr().addr(), hash, class)).or_insert_with(|| {
            let (name, kernel) = make();
            self.tags.push(Tag { name, class, kernel });
            self.tags.len() as u32 - 1
        })
    }

    fn push(&mut self, lane: u32, start: Nanos, end: Nanos, tag: u32) {
        self.end = self.end.max(end.0);
        self.lanes[lane as usize].spans.push(Span { start: start.0, duration: (end - start).0 as f32, tag });
    }

    pub fn spot(&self, point: Point) -> Option<Spot> {
        match point.track {
            TrackId::Own(track) => Some(Spot { lane: self.tracks[track], time: point.time.0 }),
            TrackId::Thread(thread) if self.threads[thread].calls.len() == 1 => {
                Some(Spot { lane: self.threads[thread].calls[0].0, time: point.time.0 })
            }
            TrackId::Thread(thread) => self.spot_of(thread, point.time),
        }
    }
}

/// A call in flight lasted for as long as the run did.
pub fn end_of(call: &Call) -> Nanos {
    let of_run = || Some(call.process().clock.of_monotonic(call.trace.launch_of(call.process().file)?.ended));
    call.end.or_else(of_run).map_or(call.start, |end| end.max(call.start))
}

fn class_of(step: &Step) -> Class {
    match step.role {
        _ if step.end.is_none() => Class::InFlight,
        _ if step.failed() => Class::Failed,
        Role::Builds => Class::Build,
        Role::Finishes | Role::WaitsForEvents => Class::Wait,
        Role::Enqueues(enqueue) if enqueue.task == Task::Kernel => Class::Launch,
        Role::Enqueues(enqueue) if matches!(enqueue.task, Task::Transfer { .. }) => Class::Transfer,
        _ => Class::Other,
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
        let (class, entry, name) =
            (class_of(step), step.model.kernel_of(step).map(|kernel| &kernel.entry), step.function().name);
        let hash = entry.map_or(0, |entry| entry.hash);
        let tag = match self.latest.get(step.site.number) {
            Some(Some((own_hash, own_class, tag))) if (*own_hash, *own_class) == (hash, class) => *tag,
            _ => {
                let tag =
                    self.tag(List::Calls, name, hash, class, || (name.into(), entry.map(|entry| entry.name.clone())));
                self.latest.resize(step.catalog.sites.len(), None);
                self.latest[step.site.number] = Some((hash, class, tag));
                tag
            }
        };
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
        self.calls.push((*number, lane.spans.len() as u32));
        lane.spans.push(Span { start: step.start.0, duration, tag });
        lane.marks.extend(matches!(class, Class::Failed | Class::InFlight).then_some(step.start.0));
        self.end = self.end.max(end_of(step).0);
        Ok(())
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        let (class, hash) = match &command.work {
            Work::Launch(launch) => (Class::Launch, launch.kernel.entry.hash),
            Work::Transfer { .. } => (Class::Transfer, 0),
            Work::Other => (Class::Other, 0),
        };
        let tag = self.tag(List::Commands, command.function.name, hash, class, || (command.name().into(), None));
        self.push(self.tracks[track], times.start, times.end, tag);
        Ok(())
    }

    fn stage(&mut self, track: usize, _command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        let tag = self.tag(List::Others, stage, 0, Class::Queued, || (stage.into(), None));
        self.push(self.tracks[track], start, end, tag);
        Ok(())
    }

    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        let flow = self.spot(from).zip(self.spot(to)).map(|(from, to)| Flow { from, to, is_wait });
        self.flows.extend(flow);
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
        let (name, known) = (if self.range_names < MAX_RANGE_NAMES { &range.name } else { "range" }, self.tags.len());
        let tag = self
            .tag(List::Others, "", xxhash_rust::xxh3::xxh3_64(name.as_bytes()), Class::Range, || (name.into(), None));
        self.range_names += self.tags.len() - known;
        self.push(self.threads[range.thread].ranges[range.depth], range.start, range.end, tag);
        Ok(())
    }
}
