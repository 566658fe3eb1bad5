//! Appends protobuf fields. Events are written with these, since building a message for each takes
//! several times as long as writing it.

use prost::encoding::{WireType, encode_key, encode_varint};

#[inline(always)]
pub fn number(out: &mut Vec<u8>, field: u32, value: u64) {
    encode_key(field, WireType::Varint, out);
    encode_varint(value, out);
}

#[inline(always)]
pub fn text(out: &mut Vec<u8>, field: u32, text: &str) {
    nested(out, field, |out| out.extend(text.as_bytes()));
}

/// A message or a string, whose bytes `write` appends.
#[inline(always)]
pub fn nested(out: &mut Vec<u8>, field: u32, write: impl FnOnce(&mut Vec<u8>)) {
    encode_key(field, WireType::LengthDelimited, out);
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
    let (end, length) = (out.len(), out.len() - start);
    let more = prost::length_delimiter_len(length) - 1;
    out.resize(end + more, 0);
    out.copy_within(start..end, start + more);
    encode_varint(length as u64, &mut &mut out[start - 1..]);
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
