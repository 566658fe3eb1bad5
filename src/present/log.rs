//! One line for each call, as text or as JSON.

use std::fmt::{self, Display};
use std::io::{self, Write};

use cltrace_schema::names::status_name;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::json;
use super::location::write_backtrace;
use super::style::{ERROR, Styled};
use super::value::{Status, write_fields};
use crate::analyse::objects::Objects;
use crate::analyse::value::{Decoder, Value};
use crate::read::Call;
use crate::read::symbols::Location;
use crate::units::{Nanos, Text};

/// The most that a line of text shows of one string.
const TEXT_LIMIT: usize = 200;

/// The call sites and backtraces that have been looked up.
#[derive(Default)]
pub struct Places {
    sites: FxHashMap<usize, Text>,
    backtraces: FxHashMap<(usize, u32), Vec<Location>>,
}

impl Places {
    /// The call's site, and its backtrace if it has one.
    pub fn of(&mut self, call: &Call) -> (&Text, Option<&[Location]>) {
        let symbols = &call.trace.symbols;
        let site = self
            .sites
            .entry(call.site.number)
            .or_insert_with(|| symbols.call_site(call.process(), call.site.frame).to_string().into());
        let backtrace = match call.outcome().stack {
            0 => None,
            stack => Some(
                self.backtraces
                    .entry((call.site.process, stack))
                    .or_insert_with(|| symbols.backtrace(call.process(), call.frames())),
            ),
        };
        (site, backtrace.map(|backtrace| &backtrace[..]))
    }
}

#[derive(Default)]
pub struct Log {
    pub as_json: bool,
    /// The text has styles.
    pub is_styled: bool,
    places: Places,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    name: &'static str,
    status: Option<i32>,
    status_name: Option<&'static str>,
    pid: u32,
    tid: u32,
    start_ns: Nanos,
    duration_ns: Option<Nanos>,
    args: JsonArguments<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    site: &'a Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    backtrace: Option<&'a [Location]>,
}

pub struct JsonArguments<'a>(pub Decoder<'a>);

impl Serialize for JsonArguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.each_argument())
    }
}

impl Log {
    pub fn new(as_json: bool, is_styled: bool) -> Log {
        Log { as_json, is_styled, places: Places::default() }
    }

    pub fn write(&mut self, out: &mut impl Write, call: &Call, objects: &Objects) -> io::Result<()> {
        let (pid, tid) = (call.process().info.pid, call.thread.tid);
        let (site, backtrace) = self.places.of(call);
        if self.as_json {
            let decoder = Decoder { call, objects, limit: usize::MAX };
            let (name, status, start_ns, duration_ns) =
                (call.function().name, call.status(), call.start, call.duration());
            let status_name = status.filter(|_| call.function().has_status()).and_then(status_name);
            let (args, result) = (JsonArguments(decoder), decoder.result());
            return json::write_line(
                out,
                &JsonLine {
                    name,
                    status,
                    status_name,
                    pid,
                    tid,
                    start_ns,
                    duration_ns,
                    args,
                    result,
                    site,
                    backtrace,
                },
            );
        }
        let (seconds, micros) = (call.start.0 / 1_000_000_000, call.start.0 / 1000 % 1_000_000);
        write!(out, "{seconds:3}.{micros:06} {pid}/{tid} ")?;
        match call.duration() {
            Some(duration) => write!(out, "{duration:>7} ")?,
            None => write!(out, "{:>7} ", "-")?,
        }
        let decoder = Decoder { call, objects, limit: TEXT_LIMIT };
        match self.is_styled && !call.succeeded() {
            true => writeln!(out, "{}", Styled(ERROR, CallText(decoder)))?,
            false => writeln!(out, "{}", CallText(decoder))?,
        }
        // A failure's stack is in `errors`; this one is here because `--backtrace` asked for it.
        backtrace
            .filter(|_| call.succeeded())
            .map_or(Ok(()), |backtrace| write_backtrace(out, "      ", backtrace))
    }
}

struct CallText<'a>(Decoder<'a>);

impl Display for CallText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let call = self.0.call;
        f.write_str(call.function().name)?;
        f.write_str("(")?;
        write_fields(f, self.0.each_argument().filter(|(name, _)| *name != "errcode_ret"))?;
        match (call.status(), self.0.result()) {
            (None, _) => f.write_str(") did not return"),
            (Some(0), Some(result)) => write!(f, ") = {result}"),
            (Some(status), Some(result)) => write!(f, ") = {result}, {}", Status(status)),
            (Some(status), None) if call.function().has_status() => write!(f, ") = {}", Status(status)),
            (Some(_), None) => f.write_str(")"),
        }
    }
}
