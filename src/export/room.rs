//! Writes many small parts with one check of a vector's capacity.

use cltrace_schema::format::bytes::Out;

/// `write` may append at most `MOST` bytes.
#[inline(always)]
pub fn with_room<const MOST: usize>(out: &mut Vec<u8>, write: impl FnOnce(&mut Out)) {
    let start = out.len();
    out.extend([0; MOST]);
    let mut room = Out::new(&mut out[start..][..MOST]);
    write(&mut room);
    let end = start + room.written();
    out.truncate(end);
}

/// A few bytes. They are copied with their padding, which takes no call of `memcpy`.
pub struct Padded<const SIZE: usize> {
    bytes: [u8; SIZE],
    count: usize,
}

impl<const SIZE: usize> Padded<SIZE> {
    pub fn new(text: &[u8]) -> Padded<SIZE> {
        let mut bytes = [0; SIZE];
        bytes[..text.len()].copy_from_slice(text);
        Padded { bytes, count: text.len() }
    }

    /// The padding needs room too.
    #[inline(always)]
    pub fn write(&self, out: &mut Out) {
        let place = out.gap(self.count);
        out.fill(place, &self.bytes);
    }
}
