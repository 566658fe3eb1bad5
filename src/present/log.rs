//! One line for each call, as text or as JSON.

use std::io::{self, Write};

use cltrace_schema::names::status_name;

use super::fields::{self, Memo, Places};
use super::json::{self, member};
use super::location::write_backtrace;
use super::style::ERROR;
use super::value::{Status, write_fields};
use crate::analyse::model::role::Role;
use crate::analyse::value::{Decoder, Value};
use crate::analyse::walk::Step;

/// The most that a line of text shows of one string.
const TEXT_LIMIT: usize = 200;

#[derive(Default)]
pub struct Log {
    as_json: bool,
    /// The text has styles.
    is_styled: bool,
    places: Places,
    memo: Memo,
}

impl Log {
    pub fn new(as_json: bool, is_styled: bool) -> Log {
        Log { as_json, is_styled, ..Log::default() }
    }

    pub fn write(&mut self, out: &mut Vec<u8>, step: &Step) -> io::Result<()> {
        if self.as_json { self.write_json(out, step) } else { self.write_text(out, step) }
    }

    fn write_json(&mut self, out: &mut Vec<u8>, step: &Step) -> io::Result<()> {
        let decoder = Decoder { call: step.call, objects: &step.model.objects, limit: usize::MAX };
        let mut memo = self.memo.at(step.site.number);
        let mut field = |out: &mut Vec<u8>, name, value| out.extend(memo.next(name, value, member));
        let status = step.status();
        out.push(b'{');
        field(out, "name", Value::Name(step.function().name));
        field(out, "status", status.map_or(Value::Null, |status| Value::Signed(status.into())));
        field(
            out,
            "status_name",
            status.filter(|_| step.function().has_status()).and_then(status_name).map_or(Value::Null, Value::Name),
        );
        field(out, "pid", Value::Unsigned(step.process().info.pid.into()));
        field(out, "tid", Value::Unsigned(step.thread.tid.into()));
        member(out, "start_ns", &step.start);
        member(out, "duration_ns", &step.duration());
        out.extend(br#""args":{"#);
        decoder.each_argument().for_each(|(name, value)| field(out, name, value));
        json::close(out);
        out.push(b',');
        field(out, "site", self.places.site(step).clone().into());
        decoder.result().into_iter().for_each(|result| field(out, "result", result));
        if let Some((name, arguments)) = fields::launch(step) {
            field(out, "kernel_name", name);
            field(out, "kernel_args", arguments);
        }
        if step.is_injected() {
            member(out, "injected", &true);
        }
        self.places.backtrace(step).into_iter().for_each(|backtrace| out.extend(&backtrace.json));
        json::close(out);
        out.write_all(b"\n")
    }

    fn write_text(&mut self, out: &mut Vec<u8>, step: &Step) -> io::Result<()> {
        let (seconds, micros) = (step.start.0 / 1_000_000_000, step.start.0 / 1000 % 1_000_000);
        write!(out, "{seconds:3}.{micros:06} {}/{} ", step.process().info.pid, step.thread.tid)?;
        match step.duration() {
            Some(duration) => write!(out, "{duration:>7} ")?,
            None => write!(out, "{:>7} ", "-")?,
        }
        if self.is_styled && !step.succeeded() {
            write!(out, "{ERROR}")?;
            self.write_call(out, step)?;
            write!(out, "{ERROR:#}")?;
        } else {
            self.write_call(out, step)?;
        }
        out.push(b'\n');
        // A failure's stack is in `errors`, and so is a build's. This one is here because `--backtrace` asked for it.
        let is_asked_for = step.succeeded() && step.role != Role::Builds;
        self.places
            .backtrace(step)
            .filter(|_| is_asked_for)
            .map_or(Ok(()), |backtrace| write_backtrace(out, "      ", &backtrace.frames))
    }

    /// The function, its arguments and what came of it.
    pub fn write_call(&mut self, out: &mut Vec<u8>, step: &Step) -> io::Result<()> {
        let decoder = Decoder { call: step.call, objects: &step.model.objects, limit: TEXT_LIMIT };
        let mut memo = self.memo.at(step.site.number);
        out.extend(step.function().name.as_bytes());
        out.push(b'(');
        for (index, (name, value)) in decoder.each_argument().filter(|(name, _)| *name != "errcode_ret").enumerate() {
            out.extend(if index > 0 { &b", "[..] } else { b"" });
            out.extend(memo.next(name, value, |out, name, value| _ = write!(out, "{name}={value}")));
        }
        match (step.status(), decoder.result()) {
            (None, _) => out.extend(b") did not return"),
            (Some(0), Some(result)) => write!(out, ") = {result}")?,
            (Some(status), Some(result)) => write!(out, ") = {result}, {}", Status(status))?,
            (Some(_), None) if !step.function().has_status() => out.push(b')'),
            (Some(0), None) => out.extend(b") = CL_SUCCESS"),
            (Some(status), None) => write!(out, ") = {}", Status(status))?,
        }
        if let Some((Value::Text { text: name, .. }, Value::Fields(arguments))) = fields::launch(step) {
            write!(out, "  {name}({})", std::fmt::from_fn(|f| write_fields(f, &arguments)))?;
        }
        out.write_all(if step.is_injected() { b" (injected)" } else { b"" })
    }
}
