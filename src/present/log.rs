//! One line for each call, as text or as JSON.

use std::io::{self, Write};

use cltrace_schema::names::status_name;

use super::fields::Places;
use super::json::{Members, member};
use super::location::write_backtrace;
use super::memo::{Format, Memo};
use super::style::ERROR;
use super::value::Utf8;
use super::{fields, json};
use crate::model::key::Key;
use crate::model::role::Role;
use crate::model::value::{Decoder, Value};
use crate::units::{Nanos, Status, Text};
use crate::walk::Step;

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
        let (function, status) = (step.function(), step.status());
        out.push(b'{');
        self.memo.write(step.site.number, out, &mut Members, |fields| {
            fields.keyed("name", 0, || Value::Name(function.name));
            fields.keyed("status", Key::of_status(status), || {
                status.map_or(Value::Null, |status| Value::Signed(status.into()))
            });
            fields.keyed("status_name", Key::of_status(status), || {
                status.filter(|_| function.has_status()).and_then(status_name).map_or(Value::Null, Value::Name)
            });
            fields.keyed("pid", 0, || Value::Unsigned(step.process().info.pid.into()));
            fields.keyed("tid", u64::from(step.thread.tid), || Value::Unsigned(step.thread.tid.into()));
            fields.fresh("start_ns", step.start.0);
            member(fields.out(), "duration_ns", &step.duration());
            fields.out().extend(br#""args":{"#);
            fields.arguments(&decoder);
            json::close(fields.out());
            fields.out().push(b',');
            fields.site_and_result(&decoder, &mut self.places);
            fields.launch(step);
        });
        if step.is_injected() {
            member(out, "injected", &true);
        }
        if let Some(backtrace) = self.places.backtrace(step) {
            out.extend(backtrace.written(|out, frames| member(out, "backtrace", frames)));
        }
        json::close(out);
        out.write_all(b"\n")
    }

    fn write_text(&mut self, out: &mut Vec<u8>, step: &Step) -> io::Result<()> {
        write_start(out, step.start);
        for (id, after) in [(step.process().info.pid, b'/'), (step.thread.tid, b' ')] {
            out.extend(itoa::Buffer::new().format(id).as_bytes());
            out.push(after);
        }
        pad::<7>(out, step.duration().map(Nanos::shown).as_deref().unwrap_or("-"), b' ');
        out.push(b' ');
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
        let backtrace = is_asked_for.then(|| self.places.backtrace(step)).flatten();
        out.extend(
            backtrace.map_or(&[][..], |at| at.written(|out, frames| _ = write_backtrace(out, "      ", frames))),
        );
        Ok(())
    }

    /// The function, its arguments and what came of it.
    pub fn write_call(&mut self, out: &mut Vec<u8>, step: &Step) -> io::Result<()> {
        let decoder = Decoder { call: step.call, objects: &step.model.objects, limit: TEXT_LIMIT };
        out.extend(step.function().name.as_bytes());
        out.push(b'(');
        self.memo.write(step.site.number, out, &mut Pairs, |fields| {
            fields.arguments(&decoder);
            close(fields.out());
            let (status, result) = (step.status(), decoder.result());
            if let Some(result) = &result {
                fields.out().extend(b" = ");
                let _ = result.write(&mut Utf8(fields.out()));
            }
            fields.verbatim(Key::of_status(status), || match (status, result) {
                (None, _) => " did not return".to_owned(),
                (Some(0), Some(_)) => String::new(),
                (Some(status), Some(_)) => format!(", {}", Status(status)),
                (Some(_), None) if !step.function().has_status() => String::new(),
                (Some(status), None) => format!(" = {}", Status(status)),
            });
            if let Some(kernel) = fields::launched(step) {
                fields.out().extend(b"  ");
                let _ = kernel.entry.name.write(&mut Utf8(fields.out()));
                fields.kernel_arguments("", kernel);
            }
        });
        out.write_all(if step.is_injected() { b" (injected)" } else { b"" })
    }
}

/// Writes `name=value, `.
struct Pairs;

impl Format for Pairs {
    #[inline]
    fn write(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value) {
        // The status at the end of the line says the same.
        if name != "errcode_ret" {
            out.extend(name.as_bytes());
            out.push(b'=');
            let _ = value.write(&mut Utf8(out));
            out.extend(b", ");
        }
    }

    fn group(&mut self, out: &mut Vec<u8>, _name: &'static str, write: impl FnOnce(&mut Self, &mut Vec<u8>)) {
        out.push(b'(');
        write(self, out);
        close(out);
    }

    fn entry(&mut self, out: &mut Vec<u8>, name: &Text, value: &Value) {
        let _ = name.write(&mut Utf8(out));
        self.write(out, "", value);
    }
}

/// Ends a list of [`Pairs`].
#[inline]
fn close(out: &mut Vec<u8>) {
    out.truncate(out.strip_suffix(b", ").unwrap_or(out).len());
    out.push(b')');
}

/// Seconds, to the microsecond.
#[inline]
fn write_start(out: &mut Vec<u8>, start: Nanos) {
    pad::<3>(out, itoa::Buffer::new().format(start.0 / 1_000_000_000), b' ');
    out.push(b'.');
    pad::<6>(out, itoa::Buffer::new().format(start.0 / 1000 % 1_000_000), b'0');
    out.push(b' ');
}

#[inline(always)]
fn pad<const WIDTH: usize>(out: &mut Vec<u8>, text: &str, with: u8) {
    out.extend([with; WIDTH]);
    out.truncate(out.len() - text.len().min(WIDTH));
    out.extend(text.as_bytes());
}
