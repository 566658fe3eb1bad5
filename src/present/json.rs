//! Writes JSON that is safe to show in a terminal too.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use super::memo::Format;
use super::value::Utf8;
use crate::model::value::Value;
use crate::units::Text;

/// JSON allows DEL and the C1 controls raw, and terminals obey them.
struct Escaping;

impl Formatter for Escaping {
    #[inline]
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.bytes().fold(0, u8::max) < 0x7f {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|character| match Text::must_escape(character) {
            true => write!(out, "\\u{:04x}", character as u32),
            false => write!(out, "{character}"),
        })
    }
}

pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Escaping))?)
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write(out, value)?;
    out.write_all(b"\n")
}

/// Writes fields as [`member`] does.
pub struct Members;

impl Format for Members {
    #[inline]
    fn write(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value) {
        key(out, name);
        append(out, value);
    }

    #[inline(always)]
    fn number(&mut self, out: &mut Vec<u8>, name: &'static str, number: u64) {
        key(out, name);
        out.extend(itoa::Buffer::new().format(number).as_bytes());
        out.push(b',');
    }

    #[inline]
    fn group(&mut self, out: &mut Vec<u8>, name: &'static str, write: impl FnOnce(&mut Self, &mut Vec<u8>)) {
        key(out, name);
        out.push(b'{');
        write(self, out);
        close(out);
        out.push(b',');
    }

    fn entry(&mut self, out: &mut Vec<u8>, name: &Text, value: &Value) {
        string(out, name);
        out.push(b':');
        append(out, value);
    }
}

/// Appends `value,`.
#[inline]
fn append(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Unsigned(number) => out.extend(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Signed(number) => out.extend(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Text { text, len } if *len == text.len() => string(out, text),
        // These have nothing to escape.
        Value::Object(_) | Value::Hex(_) | Value::Noted(_) => {
            out.push(b'"');
            let _ = value.write(&mut Utf8(out));
            out.push(b'"');
        }
        _ => write(out, value).expect("a vector takes any bytes"),
    }
    out.push(b',');
}

/// The bytes that stand for themselves in a string.
static IS_PLAIN: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], b' ');
    while byte <= b'~' {
        table[byte as usize] = byte != b'"' && byte != b'\\';
        byte += 1;
    }
    table
};

/// Appends a string, which seldom has anything to escape.
#[inline]
pub fn string(out: &mut Vec<u8>, text: &str) {
    if text.bytes().fold(true, |is_plain, byte| is_plain & IS_PLAIN[usize::from(byte)]) {
        out.push(b'"');
        out.extend(text.as_bytes());
        out.push(b'"');
    } else {
        write(out, &text).expect("a vector takes any bytes");
    }
}

#[inline(always)]
fn key(out: &mut Vec<u8>, name: &str) {
    out.push(b'"');
    out.extend(name.as_bytes());
    out.extend(*b"\":");
}

/// Appends `"name":value,`. The name is an identifier.
#[inline(always)]
pub fn member(out: &mut Vec<u8>, name: &str, value: &(impl Serialize + ?Sized)) {
    key(out, name);
    write(out, &value).expect("a vector takes any bytes");
    out.push(b',');
}

/// Ends an object whose members [`member`] has written.
#[inline]
pub fn close(out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}
