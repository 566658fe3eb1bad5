//! Appends protobuf fields to a buffer, so that no tree of messages is allocated for each event.

use arrayvec::ArrayVec;

const VARINT: u32 = 0;
const LENGTH_DELIMITED: u32 = 2;

#[inline]
fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn number(out: &mut Vec<u8>, field: u32, value: u64) {
    varint(out, (field << 3 | VARINT).into());
    varint(out, value);
}

pub fn text(out: &mut Vec<u8>, field: u32, text: &str) {
    nested(out, field, |out| out.extend(text.as_bytes()));
}

/// A message or a string, whose bytes `write` appends.
#[inline]
pub fn nested(out: &mut Vec<u8>, field: u32, write: impl FnOnce(&mut Vec<u8>)) {
    varint(out, (field << 3 | LENGTH_DELIMITED).into());
    // The length comes first, and most take one byte.
    out.push(0);
    let start = out.len();
    write(out);
    let end = out.len();
    if end - start < 0x80 {
        out[start - 1] = (end - start) as u8;
    } else {
        varint(out, (end - start) as u64);
        let length: ArrayVec<u8, 10> = out.drain(end..).collect();
        out.splice(start - 1..start, length);
    }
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
