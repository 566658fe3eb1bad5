//! Appends protobuf fields. Events are written with these, since building a message for each takes
//! twice as long.

use cltrace_schema::format::bytes::MAX_VARINT;

use crate::export::room::with_room;

const VARINT: u32 = 0;
const LENGTH_DELIMITED: u32 = 2;

/// A field's tag, and the varint that follows it.
#[inline(always)]
fn tagged(out: &mut Vec<u8>, tag: u32, value: u64) {
    match (tag, value) {
        (..0x80, ..0x80) => out.extend([tag as u8, value as u8]),
        (..0x4000, ..0x80) => out.extend([tag as u8 | 0x80, (tag >> 7) as u8, value as u8]),
        _ => with_room::<16>(out, |room| {
            room.varint(tag.into());
            room.varint(value);
        }),
    }
}

#[inline(always)]
pub fn number(out: &mut Vec<u8>, field: u32, value: u64) {
    tagged(out, field << 3 | VARINT, value);
}

#[inline(always)]
pub fn text(out: &mut Vec<u8>, field: u32, text: &str) {
    nested(out, field, |out| out.extend(text.as_bytes()));
}

/// A message or a string, whose bytes `write` appends.
#[inline(always)]
pub fn nested(out: &mut Vec<u8>, field: u32, write: impl FnOnce(&mut Vec<u8>)) {
    tagged(out, field << 3 | LENGTH_DELIMITED, 0);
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
    with_room::<MAX_VARINT>(out, |room| room.varint((end - start) as u64));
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
