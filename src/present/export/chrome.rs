//! Chrome's trace event format, streamed.

use anyhow::Result;
use serde_json::json;

use super::{
    CALL_CATEGORY, COMMAND_CATEGORY, RANGE_CATEGORY, STAGE_CATEGORY, call_fields, command_fields, distinct_pids,
    flow_name, tid_of_lane,
};
use crate::analyse::model::command::{Command, Times};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId, TrackKind};
use crate::analyse::walk::{Step, Walked};
use crate::present::fields::{Memo, Places};
use crate::present::json::{self, member};
use crate::present::pipe::Pipe;
use crate::read::{Thread, Trace};
use crate::units::Nanos;

pub struct Chrome<'a> {
    pipe: &'a mut Pipe,
    places: Places,
    memos: [Memo; 2],
    pids: Vec<u32>,
    /// The members that put an event on each thread and each other track.
    threads: Vec<Vec<u8>>,
    tracks: Vec<(Vec<u8>, Track)>,
    flows: u64,
}

fn address(pid: u32, tid: u32) -> Vec<u8> {
    let mut members = Vec::new();
    member(&mut members, "pid", &pid);
    member(&mut members, "tid", &tid);
    members
}

/// The format counts microseconds. Three decimals keep every nanosecond, where a float would not.
fn micros(out: &mut Vec<u8>, name: &[u8], time: Nanos) {
    out.extend(name);
    out.extend(itoa::Buffer::new().format(time.0 / 1000).as_bytes());
    out.extend([
        b'.',
        b'0' + (time.0 / 100 % 10) as u8,
        b'0' + (time.0 / 10 % 10) as u8,
        b'0' + (time.0 % 10) as u8,
        b',',
    ]);
}

impl<'a> Chrome<'a> {
    pub fn begin(pipe: &'a mut Pipe, trace: &Trace) -> Chrome<'a> {
        pipe.buffer.extend(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
        let (places, memos, threads, tracks) = Default::default();
        Chrome { pipe, places, memos, pids: distinct_pids(trace), threads, tracks, flows: 0 }
    }

    /// Writes the members that every event has.
    #[inline]
    fn open(&mut self, phase: u8, name: &str, category: &str, at: Point, end: Option<Nanos>) {
        let out = &mut self.pipe.buffer;
        out.push(b'{');
        member(out, "name", name);
        for part in [br#""cat":""#, category.as_bytes(), br#"","ph":""#, &[phase], br#"","#] {
            out.extend(part);
        }
        micros(out, br#""ts":"#, at.time);
        end.into_iter().for_each(|end| micros(out, br#""dur":"#, end - at.time));
        out.extend(match at.track {
            TrackId::Thread(thread) => &self.threads[thread],
            TrackId::Own(track) => &self.tracks[track].0,
        });
    }

    /// Closes this many objects.
    #[inline]
    fn close(&mut self, depth: usize) -> Result<()> {
        (0..depth).for_each(|_| json::close(&mut self.pipe.buffer));
        self.pipe.buffer.extend(b",\n");
        Ok(self.pipe.pass_on()?)
    }

    fn describe(&mut self, kind: &str, pid: u32, tid: u32, args: serde_json::Value) -> Result<()> {
        json::write(&mut self.pipe.buffer, &json!({"name": kind, "ph": "M", "pid": pid, "tid": tid, "args": args}))?;
        self.close(0)
    }

    pub fn finish(mut self, walked: &Walked) -> Result<()> {
        for (number, process) in walked.trace.processes.iter().enumerate() {
            self.describe("process_name", self.pids[number], self.pids[number], json!({"name": process.name()}))?;
        }
        for thread in &walked.catalog.threads {
            self.describe("thread_name", self.pids[thread.process], thread.tid, json!({"name": thread.name}))?;
        }
        // The list cannot end with a comma.
        self.pipe.buffer.extend(b"{\"name\":\"trace_end\",\"ph\":\"M\",\"pid\":0,\"tid\":0,\"args\":{}}\n]}\n");
        Ok(())
    }
}

impl Canvas for Chrome<'_> {
    fn track(&mut self, number: usize, track: &Track) -> Result<()> {
        let (pid, tid) = (self.pids[track.process], tid_of_lane(number));
        self.tracks.push((address(pid, tid), track.clone()));
        match track.kind {
            TrackKind::Running | TrackKind::Waiting => {
                self.describe("thread_name", pid, tid, json!({"name": track.name}))
            }
            TrackKind::Memory | TrackKind::Depth => Ok(()),
        }
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        self.threads.push(address(self.pids[thread.process], thread.tid));
        Ok(())
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        self.open(
            b'X',
            &range.name,
            RANGE_CATEGORY,
            Point { track: TrackId::Thread(range.thread), time: range.start },
            Some(range.end),
        );
        self.close(1)
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        let at = Point { track: TrackId::Thread(step.thread.number), time: step.start };
        self.open(if step.end.is_some() { b'X' } else { b'B' }, step.function().name, CALL_CATEGORY, at, step.end);
        let (out, mut memo) = (&mut self.pipe.buffer, self.memos[0].at(self.places.kin(step)));
        if !step.succeeded() {
            // Chrome's name for red.
            member(out, "cname", "terrible");
        }
        out.extend(br#""args":{"#);
        call_fields(step, &mut self.places, |name, value| out.extend(memo.next(name, value, member)));
        self.close(2)
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        self.open(
            b'X',
            command.name(),
            COMMAND_CATEGORY,
            Point { track: TrackId::Own(track), time: times.start },
            Some(times.end),
        );
        let (out, mut memo) = (&mut self.pipe.buffer, self.memos[1].at(command.origin.site as usize));
        out.extend(br#""args":{"#);
        command_fields(command, times).for_each(|(name, value)| out.extend(memo.next(name, value, member)));
        self.close(2)
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        self.open(b'X', stage, STAGE_CATEGORY, Point { track: TrackId::Own(track), time: start }, Some(end));
        self.pipe.buffer.extend(br#""args":{"#);
        member(&mut self.pipe.buffer, "command", command.name());
        self.close(2)
    }

    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        self.flows += 1;
        // `bp` binds the end to the slice around it.
        for (phase, at, binding) in [(b's', from, &b""[..]), (b'f', to, br#""bp":"e","#)] {
            self.open(phase, flow_name(is_wait), "flow", at, None);
            self.pipe.buffer.extend(binding);
            member(&mut self.pipe.buffer, "id", &self.flows);
            self.close(1)?;
        }
        Ok(())
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        let Track { name, kind, .. } = self.tracks[track].1.clone();
        self.open(b'C', &name, "counter", Point { track: TrackId::Own(track), time }, None);
        self.pipe.buffer.extend(br#""args":{"#);
        member(&mut self.pipe.buffer, if kind == TrackKind::Memory { "bytes" } else { "commands" }, &value);
        self.close(2)
    }
}
