//! Chrome's trace event format, streamed.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

use super::json;
use super::log::Places;
use super::value::Status;
use crate::analyse::objects::Objects;
use crate::analyse::value::Decoder;
use crate::read::symbols::Location;
use crate::read::{Call, Catalog, Trace};
use crate::units::{Nanos, Text};

/// The most that an event holds of one string.
const TEXT_LIMIT: usize = 4096;

pub struct Chrome<W> {
    out: W,
    separator: &'static [u8],
    places: Places,
    pids: Vec<u32>,
}

#[derive(serde::Serialize)]
struct Event<'a> {
    name: &'static str,
    cat: &'static str,
    ph: &'static str,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    pid: u32,
    tid: u32,
    /// Chrome's name for red.
    #[serde(skip_serializing_if = "Option::is_none")]
    cname: Option<&'static str>,
    args: Arguments<'a>,
}

struct Arguments<'a> {
    decoder: Decoder<'a>,
    site: &'a Text,
    backtrace: Option<&'a [Location]>,
}

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let call = self.decoder.call;
        let mut map = serializer.serialize_map(None)?;
        self.decoder.each_argument().try_for_each(|(name, value)| map.serialize_entry(name, &value))?;
        if let Some(result) = self.decoder.result() {
            map.serialize_entry("result", &result)?;
        }
        match call.status() {
            Some(status) if call.function().has_status() => {
                map.serialize_entry("status", &format_args!("{}", Status(status)))?
            }
            Some(_) => {}
            None => map.serialize_entry("status", "did not return")?,
        }
        if !call.succeeded() {
            map.serialize_entry("failed", &true)?;
        }
        map.serialize_entry("site", self.site)?;
        if let Some(backtrace) = self.backtrace {
            map.serialize_entry("backtrace", &backtrace.iter().map(Location::to_string).collect::<Vec<_>>())?;
        }
        map.end()
    }
}

fn micros(time: Nanos) -> f64 {
    time.0 as f64 / 1e3
}

impl<W: Write> Chrome<W> {
    pub fn begin(mut out: W, trace: &Trace) -> io::Result<Chrome<W>> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Chrome { out, separator: b"\n", places: Places::default(), pids: distinct_pids(trace) })
    }

    pub fn add(&mut self, call: &Call, objects: &Objects) -> io::Result<()> {
        let (site, backtrace) = self.places.of(call);
        let event = Event {
            name: call.function().name,
            cat: "api",
            ph: if call.end.is_some() { "X" } else { "B" },
            ts: micros(call.start),
            dur: call.duration().map(micros),
            pid: self.pids[call.site.process],
            tid: call.thread.tid,
            cname: (!call.succeeded()).then_some("terrible"),
            args: Arguments { decoder: Decoder { call, objects, limit: TEXT_LIMIT }, site, backtrace },
        };
        self.out.write_all(std::mem::replace(&mut self.separator, b",\n"))?;
        json::write(&mut self.out, &event)
    }

    pub fn finish(mut self, trace: &Trace, catalog: &Catalog) -> io::Result<()> {
        let processes = trace
            .processes
            .iter()
            .zip(&self.pids)
            .map(|(process, pid)| ("process_name", *pid, *pid, process.name()));
        let threads = catalog
            .threads
            .iter()
            .map(|thread| ("thread_name", self.pids[thread.process], thread.tid, thread.name.clone()));
        for (kind, pid, tid, name) in processes.chain(threads) {
            self.out.write_all(std::mem::replace(&mut self.separator, b",\n"))?;
            json::write(
                &mut self.out,
                &json!({"name": kind, "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}),
            )?;
        }
        self.out.write_all(b"\n]}\n")
    }
}

/// Viewers take one pid to be one process, but `exec` keeps a pid and two machines may share one.
fn distinct_pids(trace: &Trace) -> Vec<u32> {
    const PID_LIMIT: u32 = 1 << 22;
    let mut seen = rustc_hash::FxHashSet::default();
    let numbered = trace.processes.iter().map(|process| process.info.pid).zip(PID_LIMIT..);
    numbered.map(|(pid, spare)| if seen.insert(pid) { pid } else { spare }).collect()
}
