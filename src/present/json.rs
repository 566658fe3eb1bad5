//! Writes JSON that is safe to show in a terminal too.

use std::io::{self, Write};

use serde::Serialize;

use crate::units::Text;

pub fn append(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    const DEL: u8 = 0x7f;
    let start = out.len();
    serde_json::to_writer(&mut *out, value).expect("all keys are strings, and a vector takes any bytes");
    // JSON allows DEL, the C1 controls and the bidirectional controls unescaped, and terminals obey them.
    if out[start..].iter().any(|byte| *byte >= DEL) {
        for character in String::from_utf8_lossy(&out.split_off(start)).chars() {
            if Text::must_escape(character) {
                out.extend(format!("\\u{:04x}", character as u32).as_bytes());
            } else {
                out.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
    }
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    append(&mut line, value);
    line.push(b'\n');
    out.write_all(&line)
}

// The functions below write an object one member at a time, so that each member can be cached.

/// Appends `"name":value,`. A static name is an identifier, and has nothing to escape.
#[inline]
pub fn member(out: &mut Vec<u8>, name: &'static str, value: &(impl Serialize + ?Sized)) {
    key(out, name);
    append(out, value);
    out.push(b',');
}

/// Likewise, for a name from a trace.
pub fn entry(out: &mut Vec<u8>, name: &str, value: &impl Serialize) {
    append(out, name);
    out.push(b':');
    append(out, value);
    out.push(b',');
}

/// Appends `"name":number,`.
#[inline]
pub fn number(out: &mut Vec<u8>, name: &'static str, number: u64) {
    key(out, name);
    out.extend(itoa::Buffer::new().format(number).as_bytes());
    out.push(b',');
}

/// Appends `"name":"identifier",`.
#[inline]
pub fn identifier(out: &mut Vec<u8>, name: &'static str, identifier: &'static str) {
    key(out, name);
    out.push(b'"');
    out.extend(identifier.as_bytes());
    out.extend(b"\",");
}

/// Appends `"name":{members},`.
#[inline]
pub fn nested(out: &mut Vec<u8>, name: &'static str, write_members: impl FnOnce(&mut Vec<u8>)) {
    key(out, name);
    object(out, write_members);
    out.push(b',');
}

/// Appends `{members}`.
#[inline]
pub fn object(out: &mut Vec<u8>, write_members: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'{');
    write_members(out);
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}

/// Appends `"name":`.
#[inline]
pub fn key(out: &mut Vec<u8>, name: &'static str) {
    out.push(b'"');
    out.extend(name.as_bytes());
    out.extend(b"\":");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_that_a_terminal_obeys_is_left() {
        let mut out = Vec::new();
        object(&mut out, |out| nested(out, "a", |out| entry(out, "\u{202e}", &"é\x1b\x7f\u{9b}")));
        assert_eq!(String::from_utf8(out).unwrap(), r#"{"a":{"\u202e":"é\u001b\u007f\u009b"}}"#);
    }
}
