//! Perfetto's protobuf format, streamed. The messages are the part of its `TracePacket` that is used.

use anyhow::Result;
use prost::Message;

use super::{
    CALL_CATEGORY, COMMAND_CATEGORY, RANGE_CATEGORY, STAGE_CATEGORY, call_fields, command_fields, distinct_pids,
    flow_name, tid_of_lane,
};
use crate::analyse::model::command::{Command, Times};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId, TrackKind};
use crate::analyse::value::Value;
use crate::analyse::walk::{Step, Walked};
use crate::present::fields::{Memo, Places};
use crate::present::pipe::Pipe;
use crate::read::{Thread, Trace};
use crate::units::Nanos;

const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
const COUNTER: i32 = 4;
const UNIT_COUNT: i32 = 2;
const UNIT_BYTES: i32 = 3;

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    /// A [`TrackEvent`] in pieces, which a reader merges.
    #[prost(bytes = "vec", tag = "11")]
    track_event: Vec<u8>,
    #[prost(message, optional, boxed, tag = "60")]
    track_descriptor: Option<Box<TrackDescriptor>>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(message, optional, tag = "6")]
    legacy_event: Option<LegacyEvent>,
    #[prost(int32, tag = "9")]
    r#type: i32,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, tag = "22")]
    categories: String,
    #[prost(string, tag = "23")]
    name: String,
    #[prost(int64, optional, tag = "30")]
    counter_value: Option<i64>,
}

/// The piece of a [`TrackEvent`] with one of its fields.
#[derive(Message)]
struct Annotated {
    #[prost(message, required, tag = "4")]
    debug_annotations: DebugAnnotation,
}

/// Only this kind of flow can be added after its slices have been written.
#[derive(Message)]
struct LegacyEvent {
    #[prost(int32, tag = "2")]
    phase: i32,
    #[prost(uint64, tag = "6")]
    unscoped_id: u64,
    #[prost(bool, tag = "12")]
    bind_to_enclosing: bool,
}

#[derive(Message)]
struct DebugAnnotation {
    #[prost(bool, optional, tag = "2")]
    bool_value: Option<bool>,
    #[prost(uint64, optional, tag = "3")]
    uint_value: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    int_value: Option<i64>,
    #[prost(string, optional, tag = "6")]
    string_value: Option<String>,
    #[prost(string, tag = "10")]
    name: String,
    #[prost(message, repeated, tag = "11")]
    dict_entries: Vec<DebugAnnotation>,
    #[prost(message, repeated, tag = "12")]
    array_values: Vec<DebugAnnotation>,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, optional, tag = "3")]
    process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    parent_uuid: u64,
    #[prost(message, optional, tag = "8")]
    counter: Option<CounterDescriptor>,
}

#[derive(Message)]
struct ProcessDescriptor {
    #[prost(uint32, required, tag = "1")]
    pid: u32,
    #[prost(string, tag = "6")]
    process_name: String,
}

#[derive(Message)]
struct ThreadDescriptor {
    #[prost(uint32, required, tag = "1")]
    pid: u32,
    #[prost(uint32, required, tag = "2")]
    tid: u32,
    #[prost(string, tag = "5")]
    thread_name: String,
}

#[derive(Message)]
struct CounterDescriptor {
    #[prost(int32, tag = "3")]
    unit: i32,
}

pub struct Perfetto<'a> {
    pipe: &'a mut Pipe,
    places: Places,
    memos: [Memo; 2],
    pids: Vec<u32>,
    flows: u64,
    /// Both are kept for their buffers.
    packet: TracePacket,
    event: TrackEvent,
}

fn process_uuid(process: usize) -> u64 {
    (process as u64) << 2 | 1
}

fn uuid(track: TrackId) -> u64 {
    match track {
        TrackId::Thread(number) => (number as u64) << 2 | 2,
        TrackId::Own(number) => (number as u64) << 2 | 3,
    }
}

fn annotation(name: &str, value: &Value) -> DebugAnnotation {
    let mut annotation = DebugAnnotation { name: name.to_owned(), ..DebugAnnotation::default() };
    match value {
        Value::Bool(truth) => annotation.bool_value = Some(*truth),
        Value::Unsigned(number) => annotation.uint_value = Some(*number),
        Value::Signed(number) => annotation.int_value = Some(*number),
        Value::Text { text, len } if *len == text.len() => annotation.string_value = Some((**text).to_owned()),
        Value::Fields(fields) if !fields.is_empty() => {
            annotation.dict_entries = fields.iter().map(|(name, value)| self::annotation(name, value)).collect()
        }
        Value::List(items) if !items.is_empty() => {
            annotation.array_values = items.iter().map(|item| self::annotation("", item)).collect()
        }
        _ => annotation.string_value = Some(value.to_string()),
    }
    annotation
}

fn annotate(out: &mut Vec<u8>, name: &str, value: &Value) {
    Annotated { debug_annotations: annotation(name, value) }.encode_raw(out);
}

impl<'a> Perfetto<'a> {
    pub fn begin(pipe: &'a mut Pipe, trace: &Trace) -> Result<Perfetto<'a>> {
        let (places, memos, flows, event) = Default::default();
        let packet = TracePacket { trusted_packet_sequence_id: 1, ..TracePacket::default() };
        let mut perfetto = Perfetto { pipe, places, memos, pids: distinct_pids(trace), flows, packet, event };
        for (number, process) in trace.processes.iter().enumerate() {
            let process =
                Some(ProcessDescriptor { pid: perfetto.pids[number], process_name: (*process.name()).to_owned() });
            perfetto.describe(TrackDescriptor { uuid: process_uuid(number), process, ..TrackDescriptor::default() })?;
        }
        Ok(perfetto)
    }

    /// Threads are described again, with the names that they had last.
    pub fn finish(mut self, walked: &Walked) -> Result<()> {
        walked.catalog.threads.iter().try_for_each(|thread| self.thread(thread))
    }

    /// Writes the packet as an element of the file's one field.
    fn send(&mut self, time: Option<Nanos>) -> Result<()> {
        self.packet.timestamp = time.map(|time| time.0);
        prost::encoding::message::encode(1, &self.packet, &mut self.pipe.buffer);
        self.packet.track_event.clear();
        self.packet.track_descriptor = None;
        Ok(self.pipe.pass_on()?)
    }

    fn describe(&mut self, descriptor: TrackDescriptor) -> Result<()> {
        self.packet.track_descriptor = Some(Box::new(descriptor));
        self.send(None)
    }

    /// Adds the event to what the packet has of its fields, and sends it.
    fn event(&mut self, kind: i32, name: &str, category: &str, track: TrackId, time: Nanos) -> Result<()> {
        (self.event.r#type, self.event.track_uuid) = (kind, uuid(track));
        name.clone_into(&mut self.event.name);
        category.clone_into(&mut self.event.categories);
        self.event.encode_raw(&mut self.packet.track_event);
        (self.event.legacy_event, self.event.counter_value) = (None, None);
        self.send(Some(time))
    }

    fn slice(&mut self, name: &str, category: &str, track: TrackId, start: Nanos, end: Option<Nanos>) -> Result<()> {
        self.event(SLICE_BEGIN, name, category, track, start)?;
        end.map_or(Ok(()), |end| self.event(SLICE_END, "", "", track, end))
    }
}

impl Canvas for Perfetto<'_> {
    fn track(&mut self, number: usize, track: &Track) -> Result<()> {
        let (uuid, name) = (uuid(TrackId::Own(number)), (*track.name).to_owned());
        self.describe(match track.kind {
            TrackKind::Running | TrackKind::Waiting => {
                let thread =
                    ThreadDescriptor { pid: self.pids[track.process], tid: tid_of_lane(number), thread_name: name };
                TrackDescriptor { uuid, thread: Some(thread), ..TrackDescriptor::default() }
            }
            TrackKind::Memory | TrackKind::Depth => {
                let counter =
                    CounterDescriptor { unit: if track.kind == TrackKind::Memory { UNIT_BYTES } else { UNIT_COUNT } };
                TrackDescriptor {
                    uuid,
                    name,
                    parent_uuid: process_uuid(track.process),
                    counter: Some(counter),
                    ..TrackDescriptor::default()
                }
            }
        })
    }

    fn thread(&mut self, own: &Thread) -> Result<()> {
        let thread =
            Some(ThreadDescriptor { pid: self.pids[own.process], tid: own.tid, thread_name: (*own.name).to_owned() });
        self.describe(TrackDescriptor { uuid: uuid(TrackId::Thread(own.number)), thread, ..TrackDescriptor::default() })
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        self.slice(&range.name, RANGE_CATEGORY, TrackId::Thread(range.thread), range.start, Some(range.end))
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        let (out, mut memo) = (&mut self.packet.track_event, self.memos[0].at(self.places.kin(step)));
        call_fields(step, &mut self.places, |name, value| out.extend(memo.next(name, value, annotate)));
        self.slice(step.function().name, CALL_CATEGORY, TrackId::Thread(step.thread.number), step.start, step.end)
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        let (out, mut memo) = (&mut self.packet.track_event, self.memos[1].at(command.origin.site as usize));
        command_fields(command, times).for_each(|(name, value)| out.extend(memo.next(name, value, annotate)));
        self.slice(command.name(), COMMAND_CATEGORY, TrackId::Own(track), times.start, Some(times.end))
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        annotate(&mut self.packet.track_event, "command", &crate::units::Text::from(command.name()).into());
        self.slice(stage, STAGE_CATEGORY, TrackId::Own(track), start, Some(end))
    }

    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        self.flows += 1;
        [(b's', from), (b'f', to)].into_iter().try_for_each(|(phase, at)| {
            self.event.legacy_event =
                Some(LegacyEvent { phase: phase.into(), unscoped_id: self.flows, bind_to_enclosing: phase == b'f' });
            self.event(0, flow_name(is_wait), "flow", at.track, at.time)
        })
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.event.counter_value = Some(value.try_into().unwrap_or(i64::MAX));
        self.event(COUNTER, "", "", TrackId::Own(track), time)
    }
}
