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
use crate::present::fields::Places;
use crate::present::json::{self, Members, member};
use crate::present::memo::Memo;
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
    tracks: Vec<Vec<u8>>,
    /// For each track, the member with its name, and what its values count if it is a counter's.
    counters: Vec<(Vec<u8>, &'static str)>,
    flows: u64,
}

fn address(pid: u32, tid: u32) -> Vec<u8> {
    let mut members = Vec::new();
    member(&mut members, "pid", &pid);
    member(&mut members, "tid", &tid);
    members
}

/// The format counts microseconds. Three decimals keep every nanosecond, where a float would not.
#[inline(always)]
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
        let (places, memos, threads, tracks, counters) = Default::default();
        Chrome { pipe, places, memos, pids: distinct_pids(trace), threads, tracks, counters, flows: 0 }
    }

    /// Begins an event whose name has nothing to escape.
    #[inline(always)]
    fn open_plain(&mut self, name: &str) {
        self.pipe.buffer.extend(br#"{"name":""#);
        self.pipe.buffer.extend(name.as_bytes());
        self.pipe.buffer.extend(br#"","#);
    }

    fn open(&mut self, name: &str) {
        self.pipe.buffer.extend(br#"{"name":"#);
        json::string(&mut self.pipe.buffer, name);
        self.pipe.buffer.push(b',');
    }

    /// Writes the other members that every event has.
    #[inline(always)]
    fn place(&mut self, phase: u8, category: &str, at: Point, end: Option<Nanos>) {
        let out = &mut self.pipe.buffer;
        out.extend(br#""cat":""#);
        out.extend(category.as_bytes());
        out.extend(br#"","ph":""#);
        out.extend([phase, b'"', b',']);
        micros(out, br#""ts":"#, at.time);
        if let Some(end) = end {
            micros(out, br#""dur":"#, end - at.time);
        }
        out.extend(match at.track {
            TrackId::Thread(thread) => &self.threads[thread],
            TrackId::Own(track) => &self.tracks[track],
        });
    }

    /// Closes this many objects.
    #[inline(always)]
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
        self.tracks.push(address(pid, tid));
        let mut start = vec![b'{'];
        member(&mut start, "name", &track.name);
        self.counters.push((start, if track.kind == TrackKind::Memory { "bytes" } else { "commands" }));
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
        let at = Point { track: TrackId::Thread(range.thread), time: range.start };
        self.open(&range.name);
        self.place(b'X', RANGE_CATEGORY, at, Some(range.end));
        self.close(1)
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        let at = Point { track: TrackId::Thread(step.thread.number), time: step.start };
        self.open_plain(step.function().name);
        self.place(if step.end.is_some() { b'X' } else { b'B' }, CALL_CATEGORY, at, step.end);
        let out = &mut self.pipe.buffer;
        if !step.succeeded() {
            // Chrome's name for red.
            out.extend(br#""cname":"terrible","#);
        }
        out.extend(br#""args":{"#);
        call_fields(step, &mut self.places, &mut self.memos[0].fields(step.site.number, out, &mut Members));
        self.close(2)
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        self.open(command.name());
        self.place(b'X', COMMAND_CATEGORY, Point { track: TrackId::Own(track), time: times.start }, Some(times.end));
        let (out, site) = (&mut self.pipe.buffer, command.origin.site as usize);
        out.extend(br#""args":{"#);
        command_fields(command, times, &mut self.memos[1].fields(site, out, &mut Members));
        self.close(2)
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        self.open_plain(stage);
        self.place(b'X', STAGE_CATEGORY, Point { track: TrackId::Own(track), time: start }, Some(end));
        self.pipe.buffer.extend(br#""args":{"#);
        member(&mut self.pipe.buffer, "command", command.name());
        self.close(2)
    }

    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        self.flows += 1;
        for (phase, at) in [(b's', from), (b'f', to)] {
            self.open_plain(flow_name(is_wait));
            self.place(phase, "flow", at, None);
            if phase == b'f' {
                // It binds the end to the slice around it.
                self.pipe.buffer.extend(br#""bp":"e","#);
            }
            member(&mut self.pipe.buffer, "id", &self.flows);
            self.close(1)?;
        }
        Ok(())
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.pipe.buffer.extend(&self.counters[track].0);
        self.place(b'C', "counter", Point { track: TrackId::Own(track), time }, None);
        self.pipe.buffer.extend(br#""args":{"#);
        member(&mut self.pipe.buffer, self.counters[track].1, &value);
        self.close(2)
    }
}
