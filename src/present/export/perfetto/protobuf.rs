//! Appends protobuf fields. Events are written with these, since building a message for each takes
//! twice as long.

use cltrace_schema::format::bytes::{MAX_VARINT, Out};

const VARINT: u32 = 0;
const LENGTH_DELIMITED: u32 = 2;

#[inline(always)]
fn varint(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        out.push(value as u8);
    } else {
        out.extend([0; MAX_VARINT]);
        let start = out.len() - MAX_VARINT;
        let mut room = Out::new(&mut out[start..]);
        room.varint(value);
        let end = start + room.written();
        out.truncate(end);
    }
}

#[inline(always)]
pub fn number(out: &mut Vec<u8>, field: u32, value: u64) {
    varint(out, (field << 3 | VARINT).into());
    varint(out, value);
}

#[inline(always)]
pub fn text(out: &mut Vec<u8>, field: u32, text: &str) {
    nested(out, field, |out| out.extend(text.as_bytes()));
}

/// A message or a string, whose bytes `write` appends.
#[inline(always)]
pub fn nested(out: &mut Vec<u8>, field: u32, write: impl FnOnce(&mut Vec<u8>)) {
    varint(out, (field << 3 | LENGTH_DELIMITED).into());
    out.push(0);
    let start = out.len();
    write(out);
    match out.len() - start {
        short @ ..0x80 => out[start - 1] = short as u8,
        _ => lengthen(out, start),
    }
}

/// Gives the bytes from `start` on a length, for which one byte was left.
fn lengthen(out: &mut Vec<u8>, start: usize) {
    let end = out.len();
    varint(out, (end - start) as u64);
    let (mut length, size) = ([0; MAX_VARINT], out.len() - end);
    length[..size].copy_from_slice(&out[end..]);
    out.copy_within(start..end, start + size - 1);
    out[start - 1..][..size].copy_from_slice(&length[..size]);
    out.pop();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_of_every_size_are_those_of_prost() {
        for length in [0, 127, 128, 16_383, 16_384, 3_000_000] {
            let (string, mut own, mut theirs) = ("ab".repeat(length)[..length].to_owned(), vec![7], vec![7]);
            text(&mut own, 23, &string);
            prost::encoding::string::encode(23, &string, &mut theirs);
            assert!(own == theirs, "{length}");
        }
    }
}
