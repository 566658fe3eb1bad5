//! Chrome's trace event format, streamed.

use anyhow::Result;
use cltrace_schema::format::bytes::Out;
use serde_json::json;

use super::room::{Padded, with_room};
use super::{
    CALL_CATEGORY, CAVEAT_CATEGORY, COMMAND_CATEGORY, RANGE_CATEGORY, STAGE_CATEGORY, call_fields, caveats,
    command_fields, distinct_pids, flow_name, tid_of_lane,
};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId, TrackKind};
use crate::model::command::{Command, Times};
use crate::output::pipe::Pipe;
use crate::present::fields::Places;
use crate::present::json;
use crate::present::json::{Members, member};
use crate::present::memo::{Format, Memo};
use crate::read::{Thread, Trace};
use crate::units::Nanos;
use crate::walk::{Step, Walked};

const ARGS: &[u8; 8] = br#""args":{"#;
const END: &[u8; 3] = b"},\n";
const END_OF_ARGS: &[u8; 4] = b"}},\n";

pub struct Chrome<'a> {
    pipe: &'a mut Pipe,
    places: Places,
    memos: [Memo; 2],
    pids: Vec<u32>,
    /// The members that put an event on each thread and each other track.
    threads: Vec<Address>,
    tracks: Vec<Address>,
    /// For each track, how a counter's event begins, and whether it counts bytes.
    counters: Vec<(Vec<u8>, bool)>,
    flows: u64,
    /// The whole milliseconds of the latest event's time, and their digits.
    millis: (u64, Padded<16>),
}

type Address = Padded<36>;

fn address(pid: u32, tid: u32) -> Address {
    let mut members = Vec::new();
    member(&mut members, "pid", &pid);
    member(&mut members, "tid", &tid);
    Padded::new(&members)
}

/// The last three digits of a number.
#[inline(always)]
fn triple(out: &mut Out, number: u64) {
    static ALL: [[u8; 3]; 1000] = {
        let (mut all, mut number) = ([[0; 3]; 1000], 0);
        while number < 1000 {
            all[number] = [b'0' + (number / 100) as u8, b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8];
            number += 1;
        }
        all
    };
    out.bytes(&ALL[(number % 1000) as usize]);
}

/// The format counts microseconds. Three decimals keep every nanosecond, where a float would not.
#[inline(always)]
fn micros(out: &mut Out, time: Nanos, millis: Option<&Padded<16>>) {
    match (millis, time.0 / 1000) {
        (_, whole @ ..10) => out.byte(b'0' + whole as u8),
        (Some(millis), whole @ 1000..) => {
            millis.write(out);
            triple(out, whole);
        }
        (_, whole) => out.bytes(itoa::Buffer::new().format(whole).as_bytes()),
    }
    out.byte(b'.');
    triple(out, time.0);
    out.byte(b',');
}

impl<'a> Chrome<'a> {
    pub fn begin(pipe: &'a mut Pipe, trace: &Trace) -> Chrome<'a> {
        pipe.buffer.extend(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
        let (places, memos, threads, tracks, counters) = Default::default();
        Chrome {
            pipe,
            places,
            memos,
            pids: distinct_pids(trace),
            threads,
            tracks,
            counters,
            flows: 0,
            millis: (0, Padded::new(b"")),
        }
    }

    /// Begins an event whose name has nothing to escape.
    #[inline(always)]
    fn open_plain(&mut self, name: &str) {
        self.pipe.buffer.extend(*br#"{"name":""#);
        self.pipe.buffer.extend(name.as_bytes());
        self.pipe.buffer.push(b'"');
    }

    #[inline(always)]
    fn open(&mut self, name: &str) {
        self.pipe.buffer.extend(*br#"{"name":"#);
        json::string(&mut self.pipe.buffer, name);
    }

    /// Writes the other members that every event has, and then `more`.
    #[inline(always)]
    fn place(&mut self, phase: u8, category: &str, at: Point, end: Option<Nanos>, more: &[u8]) {
        let millis = at.time.0 / 1_000_000;
        if self.millis.0 != millis {
            self.millis = (millis, Padded::new(itoa::Buffer::new().format(millis).as_bytes()));
        }
        let address = match at.track {
            TrackId::Thread(thread) => &self.threads[thread],
            TrackId::Own(track) => &self.tracks[track],
        };
        with_room::<128>(
            &mut self.pipe.buffer,
            #[inline(always)]
            |out| {
                out.bytes(br#","cat":""#);
                out.bytes(category.as_bytes());
                out.bytes(br#"","ph":""#);
                out.byte(phase);
                out.bytes(br#"","ts":"#);
                micros(out, at.time, Some(&self.millis.1));
                if let Some(end) = end {
                    out.bytes(br#""dur":"#);
                    micros(out, end - at.time, None);
                }
                address.write(out);
                out.bytes(more);
            },
        );
    }

    /// Ends the event with `ending`, in place of the comma after its last member.
    #[inline(always)]
    fn close<const N: usize>(&mut self, ending: &[u8; N]) -> Result<()> {
        self.pipe.buffer.pop();
        self.end(ending)
    }

    #[inline(always)]
    fn end<const N: usize>(&mut self, ending: &[u8; N]) -> Result<()> {
        self.pipe.buffer.extend(*ending);
        Ok(self.pipe.pass_on()?)
    }

    #[inline(always)]
    fn flow_end(&mut self, phase: u8, at: Point, is_wait: bool, before_id: &[u8], id: &str) -> Result<()> {
        self.open_plain(flow_name(is_wait));
        self.place(phase, "flow", at, None, before_id);
        self.pipe.buffer.extend(id.as_bytes());
        self.end(END)
    }

    fn describe(&mut self, kind: &str, pid: u32, tid: u32, args: serde_json::Value) -> Result<()> {
        json::write(&mut self.pipe.buffer, &json!({"name": kind, "ph": "M", "pid": pid, "tid": tid, "args": args}))?;
        self.end(b",\n")
    }

    pub fn finish(mut self, walked: &Walked) -> Result<()> {
        for (number, process) in walked.trace.processes.iter().enumerate() {
            self.describe("process_name", self.pids[number], self.pids[number], json!({"name": process.name()}))?;
        }
        for thread in &walked.catalog.threads {
            self.describe("thread_name", self.pids[thread.process], thread.tid, json!({"name": thread.name}))?;
        }
        for name in caveats(walked) {
            let event = json!({"name": name, "cat": CAVEAT_CATEGORY, "ph": "i", "s": "g", "ts": 0, "pid": 0, "tid": 0});
            json::write(&mut self.pipe.buffer, &event)?;
            self.end(b",\n")?;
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
        start.pop();
        self.counters.push((start, track.kind == TrackKind::Memory));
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
        self.place(b'X', RANGE_CATEGORY, at, Some(range.end), b"");
        self.close(END)
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        let at = Point { track: TrackId::Thread(step.thread.number), time: step.start };
        self.open_plain(step.function().name);
        self.place(if step.end.is_some() { b'X' } else { b'B' }, CALL_CATEGORY, at, step.end, b"");
        let out = &mut self.pipe.buffer;
        if !step.succeeded() {
            // Chrome's name for red.
            out.extend(*br#""cname":"terrible","#);
        }
        out.extend(*ARGS);
        self.memos[0].write(step.site.number, out, &mut Members, |fields| call_fields(step, &mut self.places, fields));
        self.close(END_OF_ARGS)
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        self.open(command.name());
        self.place(
            b'X',
            COMMAND_CATEGORY,
            Point { track: TrackId::Own(track), time: times.start },
            Some(times.end),
            ARGS,
        );
        let (out, site) = (&mut self.pipe.buffer, command.origin.site as usize);
        self.memos[1].write(site, out, &mut Members, |fields| command_fields(command, times, fields));
        self.close(END_OF_ARGS)
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        self.open_plain(stage);
        self.place(b'X', STAGE_CATEGORY, Point { track: TrackId::Own(track), time: start }, Some(end), ARGS);
        self.pipe.buffer.extend(*br#""command":"#);
        json::string(&mut self.pipe.buffer, command.name());
        self.end(END_OF_ARGS)
    }

    #[inline(always)]
    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        self.flows += 1;
        let mut digits = itoa::Buffer::new();
        let id = digits.format(self.flows);
        self.flow_end(b's', from, is_wait, br#""id":"#, id)?;
        // `bp` binds the end to the slice around it.
        self.flow_end(b'f', to, is_wait, br#""bp":"e","id":"#, id)
    }

    #[inline(always)]
    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.pipe.buffer.extend(&self.counters[track].0);
        self.place(b'C', "counter", Point { track: TrackId::Own(track), time }, None, ARGS);
        match self.counters[track].1 {
            true => Members.number(&mut self.pipe.buffer, "bytes", value),
            false => Members.number(&mut self.pipe.buffer, "commands", value),
        }
        self.close(END_OF_ARGS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_of_every_length_keep_each_nanosecond() {
        let times = (0..20).flat_map(|digits| [10u64.pow(digits) - 1, 10u64.pow(digits) + 7]).chain([u64::MAX]);
        for time in times {
            let (mut out, millis) = (Vec::new(), Padded::new((time / 1_000_000).to_string().as_bytes()));
            for millis in [None, Some(&millis)] {
                with_room::<32>(&mut out, |out| micros(out, Nanos(time), millis));
            }
            assert_eq!(String::from_utf8(out).unwrap(), format!("{}.{:03},", time / 1000, time % 1000).repeat(2));
        }
    }
}
