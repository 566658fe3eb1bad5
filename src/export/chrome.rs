//! Chrome's trace event format, streamed.

use anyhow::Result;
use serde_json::json;

use super::{
    CALL_CATEGORY, COMMAND_CATEGORY, COVERAGE_CATEGORY, FLOW_CATEGORY, FieldWriter, RANGE_CATEGORY, STAGE_CATEGORY,
    TEXT_LIMIT, caveats, distinct_pids, flow_name, tid_of_lane, write_call_fields, write_command_fields,
};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, SliceStart, Track, TrackId, TrackKind};
use crate::model::command::{Command, Times};
use crate::model::value::Value;
use crate::output::pipe::Pipe;
use crate::present::json;
use crate::present::row::{CommandRow, RowBuilder};
use crate::read::{Thread, Trace};
use crate::units::Nanos;
use crate::walk::{Step, Walked};

pub struct Chrome<'a> {
    pipe: &'a mut Pipe,
    rows: RowBuilder,
    pids: Vec<u32>,
    /// The `pid` and `tid` members of the events on each thread.
    threads: Vec<Vec<u8>>,
    /// Each other track, with the same.
    tracks: Vec<(Track, Vec<u8>)>,
    flow_count: u64,
}

/// What every event has.
struct TraceEvent<'a> {
    name: EventName<'a>,
    category: &'static str,
    phase: u8,
    at: SliceStart,
    end: Option<Nanos>,
}

enum EventName<'a> {
    /// It has nothing to escape.
    Identifier(&'static str),
    FromTrace(&'a str),
}

impl<'a> TraceEvent<'a> {
    /// A slice that has no end is only begun.
    fn slice(
        name: EventName<'a>,
        category: &'static str,
        track: TrackId,
        start: Nanos,
        end: Option<Nanos>,
    ) -> TraceEvent<'a> {
        TraceEvent {
            name,
            category,
            phase: if end.is_some() { b'X' } else { b'B' },
            at: SliceStart { track, time: start },
            end,
        }
    }

    fn instant(name: EventName<'a>, category: &'static str, phase: u8, at: SliceStart) -> TraceEvent<'a> {
        TraceEvent { name, category, phase, at, end: None }
    }
}

struct JsonFields;

impl FieldWriter for JsonFields {
    fn field(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value) {
        json::member(out, name, value);
    }

    fn group(&mut self, out: &mut Vec<u8>, name: &'static str, write_entries: impl FnOnce(&mut Self, &mut Vec<u8>)) {
        json::nested(out, name, |out| write_entries(self, out));
    }

    fn entry(&mut self, out: &mut Vec<u8>, name: &str, value: &Value) {
        json::entry(out, name, value);
    }
}

/// The format counts microseconds. Three decimals keep every nanosecond, where a float would not.
#[inline]
fn write_micros(out: &mut Vec<u8>, name: &'static str, Nanos(nanos): Nanos) {
    let digit = |unit: u64| b'0' + (nanos / unit % 10) as u8;
    json::key(out, name);
    out.extend(itoa::Buffer::new().format(nanos / 1000).as_bytes());
    out.extend([b'.', digit(100), digit(10), digit(1), b',']);
}

fn pid_and_tid(pid: u32, tid: u32) -> Vec<u8> {
    format!(r#""pid":{pid},"tid":{tid},"#).into()
}

impl<'a> Chrome<'a> {
    pub fn begin(pipe: &'a mut Pipe, trace: &Trace) -> Chrome<'a> {
        pipe.buffer.extend(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
        let (rows, pids) = (RowBuilder::new(TEXT_LIMIT), distinct_pids(trace));
        Chrome { pipe, rows, pids, threads: Vec::new(), tracks: Vec::new(), flow_count: 0 }
    }

    /// `write_more` appends the members that only some events have.
    fn write(&mut self, event: TraceEvent, write_more: impl FnOnce(&mut Vec<u8>, &mut RowBuilder)) -> Result<()> {
        json::object(&mut self.pipe.buffer, |out| {
            match event.name {
                EventName::Identifier(name) => json::identifier(out, "name", name),
                EventName::FromTrace(name) => json::member(out, "name", name),
            }
            json::identifier(out, "cat", event.category);
            json::key(out, "ph");
            out.extend([b'"', event.phase, b'"', b',']);
            write_micros(out, "ts", event.at.time);
            if let Some(end) = event.end {
                write_micros(out, "dur", end - event.at.time);
            }
            out.extend(match event.at.track {
                TrackId::Thread(thread) => &self.threads[thread],
                TrackId::Own(track) => &self.tracks[track].1,
            });
            write_more(out, &mut self.rows);
        });
        self.end_event()
    }

    fn end_event(&mut self) -> Result<()> {
        self.pipe.buffer.extend(b",\n");
        Ok(self.pipe.flush_if_full()?)
    }

    fn write_json(&mut self, event: &serde_json::Value) -> Result<()> {
        json::append(&mut self.pipe.buffer, event);
        self.end_event()
    }

    /// `kind` is `process_name` or `thread_name`.
    fn write_name(&mut self, kind: &str, pid: u32, tid: u32, name: &str) -> Result<()> {
        self.write_json(&json!({"name": kind, "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}))
    }

    pub fn finish(mut self, walked: &Walked) -> Result<()> {
        for (index, process) in walked.trace.processes.iter().enumerate() {
            self.write_name("process_name", self.pids[index], self.pids[index], &process.name())?;
        }
        for thread in &walked.catalog.threads {
            self.write_name("thread_name", self.pids[thread.process], thread.tid, &thread.name)?;
        }
        for name in caveats(walked) {
            self.write_json(
                &json!({"name": name, "cat": COVERAGE_CATEGORY, "ph": "i", "s": "g", "ts": 0, "pid": 0, "tid": 0}),
            )?;
        }
        // The list cannot end with a comma.
        self.pipe.buffer.extend(b"{\"name\":\"trace_end\",\"ph\":\"M\",\"pid\":0,\"tid\":0,\"args\":{}}\n]}\n");
        Ok(())
    }
}

impl Canvas for Chrome<'_> {
    fn track(&mut self, number: usize, track: &Track) -> Result<()> {
        let (pid, tid) = (self.pids[track.process], tid_of_lane(number));
        self.tracks.push((track.clone(), pid_and_tid(pid, tid)));
        match track.kind {
            TrackKind::Running | TrackKind::Waiting => self.write_name("thread_name", pid, tid, &track.name),
            TrackKind::Memory | TrackKind::Depth => Ok(()),
        }
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        self.threads.push(pid_and_tid(self.pids[thread.process], thread.tid));
        Ok(())
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        let (name, track) = (EventName::FromTrace(&range.name), TrackId::Thread(range.thread));
        self.write(TraceEvent::slice(name, RANGE_CATEGORY, track, range.start, Some(range.end)), |_, _| {})
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        const RED: &str = "terrible";
        let (name, track) = (EventName::Identifier(step.function().name), TrackId::Thread(step.thread.number));
        self.write(TraceEvent::slice(name, CALL_CATEGORY, track, step.start, step.end), |out, rows| {
            let row = rows.row(step);
            if !row.has_succeeded {
                json::identifier(out, "cname", RED);
            }
            json::nested(out, "args", |out| write_call_fields(out, row, &mut JsonFields));
        })
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        let row = CommandRow::new(command, *times);
        let (name, track) = (EventName::FromTrace(row.name), TrackId::Own(track));
        self.write(TraceEvent::slice(name, COMMAND_CATEGORY, track, times.start, Some(times.end)), |out, _| {
            json::nested(out, "args", |out| write_command_fields(out, &row, &mut JsonFields));
        })
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        let event =
            TraceEvent::slice(EventName::Identifier(stage), STAGE_CATEGORY, TrackId::Own(track), start, Some(end));
        self.write(event, |out, _| json::nested(out, "args", |out| json::member(out, "command", command.name())))
    }

    fn flow(&mut self, from: SliceStart, to: SliceStart, is_wait: bool) -> Result<()> {
        self.flow_count += 1;
        let id = self.flow_count;
        let event =
            |phase, at| TraceEvent::instant(EventName::Identifier(flow_name(is_wait)), FLOW_CATEGORY, phase, at);
        self.write(event(b's', from), |out, _| json::number(out, "id", id))?;
        self.write(event(b'f', to), |out, _| {
            // This binds the end of the flow to the slice that encloses it.
            json::identifier(out, "bp", "e");
            json::number(out, "id", id);
        })
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        let Track { name, kind, .. } = self.tracks[track].0.clone();
        let unit = if kind == TrackKind::Memory { "bytes" } else { "commands" };
        let event = TraceEvent::instant(
            EventName::FromTrace(&name),
            "counter",
            b'C',
            SliceStart { track: TrackId::Own(track), time },
        );
        self.write(event, |out, _| json::nested(out, "args", |out| json::number(out, unit, value)))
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
            write_micros(&mut out, "ts", Nanos(time));
            assert_eq!(String::from_utf8(out).unwrap(), format!("\"ts\":{}.{:03},", time / 1000, time % 1000));
        }
    }
}
