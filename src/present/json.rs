//! Writes JSON that is safe to show in a terminal too.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use crate::units::Text;

/// Bytes that are JSON already. The functions of this module copy them as they are.
pub struct RawJson<'a>(pub &'a [u8]);

impl Serialize for RawJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// serde_json's compact format, with support for [`RawJson`].
struct CompactWithRaw;

impl Formatter for CompactWithRaw {
    fn write_byte_array<W: ?Sized + Write>(&mut self, out: &mut W, raw: &[u8]) -> io::Result<()> {
        out.write_all(raw)
    }
}

pub fn append(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    const DEL: u8 = 0x7f;
    let start = out.len();
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, CompactWithRaw))?;
    // JSON allows DEL, the C1 controls and the bidirectional controls unescaped, and terminals obey them.
    if out[start..].iter().copied().fold(0, u8::max) >= DEL {
        for character in String::from_utf8_lossy(&out.split_off(start)).chars() {
            if Text::must_escape(character) {
                write!(out, "\\u{:04x}", character as u32)?;
            } else {
                write!(out, "{character}")?;
            }
        }
    }
    Ok(())
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    append(&mut line, value)?;
    line.push(b'\n');
    out.write_all(&line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_that_a_terminal_obeys_is_left() {
        let mut out = Vec::new();
        write_line(&mut out, &("é\x1b\x7f\u{9b}\u{202e}", RawJson(b"1.50"))).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "[\"é\\u001b\\u007f\\u009b\\u202e\",1.50]\n");
    }
}
