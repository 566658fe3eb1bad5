//! Chrome's trace event format, streamed.

use std::io::Write;

use anyhow::Result;
use arrayvec::ArrayVec;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{
    CALL_CATEGORY, COMMAND_CATEGORY, COVERAGE_CATEGORY, FLOW_CATEGORY, RANGE_CATEGORY, STAGE_CATEGORY, TEXT_LIMIT,
    backtrace_field, call_fields, caveats, command_fields, distinct_pids, flow_name, tid_of_lane,
};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId, TrackKind};
use crate::model::command::{Command, Times};
use crate::model::value::Value;
use crate::output::pipe::Pipe;
use crate::present::json::{self, RawJson};
use crate::present::row::{CommandRow, RowBuilder};
use crate::read::{Thread, Trace};
use crate::units::Nanos;
use crate::walk::{Step, Walked};

pub struct Chrome<'a> {
    out: &'a mut Pipe,
    line: Vec<u8>,
    rows: RowBuilder,
    pids: Vec<u32>,
    /// The pid and tid of each thread.
    threads: Vec<(u32, u32)>,
    tracks: Vec<Track>,
    flow_count: u64,
}

/// The fields have the format's names.
#[derive(Serialize, Default)]
struct Event<'a> {
    name: &'a str,
    cat: &'a str,
    ph: &'a str,
    ts: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<Micros>,
    pid: u32,
    tid: u32,
    /// The name of a colour.
    #[serde(skip_serializing_if = "Option::is_none")]
    cname: Option<&'a str>,
    /// What the end of a flow binds to.
    #[serde(skip_serializing_if = "Option::is_none")]
    bp: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<EventArgs<'a>>,
}

struct EventArgs<'a> {
    fields: &'a [(&'static str, Value)],
    backtrace: Option<RawJson<'a>>,
}

impl<'a> EventArgs<'a> {
    fn of(fields: &'a [(&'static str, Value)]) -> Option<EventArgs<'a>> {
        Some(EventArgs { fields, backtrace: None })
    }
}

impl Serialize for EventArgs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.fields {
            map.serialize_entry(name, value)?;
        }
        if let Some(backtrace) = &self.backtrace {
            map.serialize_entry("backtrace", backtrace)?;
        }
        map.end()
    }
}

/// The format counts microseconds. Three decimals keep every nanosecond, where a float would not.
#[derive(Default)]
struct Micros(Nanos);

impl Serialize for Micros {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Micros(Nanos(nanos)) = *self;
        let digit = |value: u64| b'0' + (nanos / value % 10) as u8;
        let mut number: ArrayVec<u8, 24> = itoa::Buffer::new().format(nanos / 1000).bytes().collect();
        number.extend([b'.', digit(100), digit(10), digit(1)]);
        RawJson(&number).serialize(serializer)
    }
}

impl<'a> Chrome<'a> {
    pub fn begin(out: &'a mut Pipe, trace: &Trace) -> Result<Chrome<'a>> {
        out.write_all(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n")?;
        Ok(Chrome {
            out,
            line: Vec::new(),
            rows: RowBuilder::default(),
            pids: distinct_pids(trace),
            threads: Vec::new(),
            tracks: Vec::new(),
            flow_count: 0,
        })
    }

    fn event<'e>(&self, name: &'e str, category: &'e str, phase: &'e str, at: Point) -> Event<'e> {
        let (pid, tid) = match at.track {
            TrackId::Thread(thread) => self.threads[thread],
            TrackId::Own(track) => (self.pids[self.tracks[track].process], tid_of_lane(track)),
        };
        Event { name, cat: category, ph: phase, ts: Micros(at.time), pid, tid, ..Event::default() }
    }

    /// A slice that has no end is only begun.
    fn slice<'e>(&self, name: &'e str, category: &'e str, at: Point, end: Option<Nanos>) -> Event<'e> {
        let phase = if end.is_some() { "X" } else { "B" };
        Event { dur: end.map(|end| Micros(end - at.time)), ..self.event(name, category, phase, at) }
    }

    fn write(&mut self, event: &impl Serialize) -> Result<()> {
        self.line.clear();
        json::append(&mut self.line, event)?;
        self.line.extend(b",\n");
        Ok(self.out.write_all(&self.line)?)
    }

    /// `kind` is `process_name` or `thread_name`.
    fn write_name(&mut self, kind: &str, pid: u32, tid: u32, name: &str) -> Result<()> {
        self.write(&json!({"name": kind, "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}))
    }

    pub fn finish(mut self, walked: &Walked) -> Result<()> {
        for (index, process) in walked.trace.processes.iter().enumerate() {
            self.write_name("process_name", self.pids[index], self.pids[index], &process.name())?;
        }
        for thread in &walked.catalog.threads {
            self.write_name("thread_name", self.pids[thread.process], thread.tid, &thread.name)?;
        }
        for name in caveats(walked) {
            self.write(
                &json!({"name": name, "cat": COVERAGE_CATEGORY, "ph": "i", "s": "g", "ts": 0, "pid": 0, "tid": 0}),
            )?;
        }
        // The list cannot end with a comma.
        Ok(self.out.write_all(b"{\"name\":\"trace_end\",\"ph\":\"M\",\"pid\":0,\"tid\":0,\"args\":{}}\n]}\n")?)
    }
}

impl Canvas for Chrome<'_> {
    fn track(&mut self, number: usize, track: &Track) -> Result<()> {
        self.tracks.push(track.clone());
        match track.kind {
            TrackKind::Running | TrackKind::Waiting => {
                self.write_name("thread_name", self.pids[track.process], tid_of_lane(number), &track.name)
            }
            TrackKind::Memory | TrackKind::Depth => Ok(()),
        }
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        self.threads.push((self.pids[thread.process], thread.tid));
        Ok(())
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        let at = Point { track: TrackId::Thread(range.thread), time: range.start };
        self.write(&self.slice(&range.name, RANGE_CATEGORY, at, Some(range.end)))
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        const RED: &str = "terrible";
        let mut row = self.rows.row(step, TEXT_LIMIT);
        let at = Point { track: TrackId::Thread(step.thread.number), time: row.start_ns };
        let slice = self.slice(row.name, CALL_CATEGORY, at, step.end);
        let (cname, backtrace) = ((!row.has_succeeded).then_some(RED), row.backtrace.take());
        let backtrace = backtrace.as_ref().map(|backtrace| {
            RawJson(backtrace.formatted(|out, frames| _ = json::append(out, &backtrace_field(frames))))
        });
        self.write(&Event { cname, args: Some(EventArgs { fields: &call_fields(row), backtrace }), ..slice })
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        let row = CommandRow::new(command, *times);
        let at = Point { track: TrackId::Own(track), time: times.start };
        let slice = self.slice(row.name, COMMAND_CATEGORY, at, Some(times.end));
        self.write(&Event { args: EventArgs::of(&command_fields(&row)), ..slice })
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        let slice = self.slice(stage, STAGE_CATEGORY, Point { track: TrackId::Own(track), time: start }, Some(end));
        self.write(&Event { args: EventArgs::of(&[("command", Value::text(command.name()))]), ..slice })
    }

    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        const ENCLOSING_SLICE: &str = "e";
        self.flow_count += 1;
        let (name, id) = (flow_name(is_wait), Some(self.flow_count));
        self.write(&Event { id, ..self.event(name, FLOW_CATEGORY, "s", from) })?;
        self.write(&Event { id, bp: Some(ENCLOSING_SLICE), ..self.event(name, FLOW_CATEGORY, "f", to) })
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        let Track { name, kind, .. } = self.tracks[track].clone();
        let unit = if kind == TrackKind::Memory { "bytes" } else { "commands" };
        let event = self.event(&name, "counter", "C", Point { track: TrackId::Own(track), time });
        self.write(&Event { args: EventArgs::of(&[(unit, Value::Unsigned(value))]), ..event })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_of_every_length_keep_each_nanosecond() {
        let times = (0..20).flat_map(|digits| [10u64.pow(digits) - 1, 10u64.pow(digits) + 7]).chain([u64::MAX]);
        for time in times {
            let mut out = Vec::new();
            json::append(&mut out, &Micros(Nanos(time))).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), format!("{}.{:03}", time / 1000, time % 1000));
        }
    }
}
