//! Varints and byte strings, written to and read from slices.

use super::Malformed;

pub const MAX_VARINT: usize = 10;

/// Writes into a slice that the caller has made large enough.
pub struct Out<'a> {
    buffer: &'a mut [u8],
    len: usize,
}

impl<'a> Out<'a> {
    #[inline(always)]
    pub fn new(buffer: &'a mut [u8]) -> Out<'a> {
        Out { buffer, len: 0 }
    }

    #[inline(always)]
    pub fn written(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn byte(&mut self, byte: u8) {
        self.buffer[self.len] = byte;
        self.len += 1;
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.buffer[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    #[inline(always)]
    pub fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    /// Writes the length, then the bytes.
    pub fn counted(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.bytes(bytes);
    }

    /// Writes how `new` differs from `old`, zigzag-encoded.
    #[inline(always)]
    pub fn change(&mut self, old: u64, new: u64) {
        let step = new.wrapping_sub(old) as i64;
        self.varint(((step << 1) ^ (step >> 63)) as u64);
    }

    /// Leaves `count` bytes to be filled by [`Out::fill`], and returns their offset.
    #[inline(always)]
    pub fn gap(&mut self, count: usize) -> usize {
        self.len += count;
        self.len - count
    }

    #[inline(always)]
    pub fn fill(&mut self, offset: usize, bytes: &[u8]) {
        self.buffer[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// Reads what [`Out`] wrote.
#[derive(Clone, Copy)]
pub struct In<'a>(pub &'a [u8]);

impl<'a> In<'a> {
    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(Malformed)
    }

    #[inline(always)]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    /// A little-endian number of fewer than eight bytes.
    #[inline(always)]
    pub fn fixed(&mut self, count: usize) -> Result<u64, Malformed> {
        let ahead = self.0.first_chunk().map(|bytes| u64::from_le_bytes(*bytes) & !(u64::MAX << (8 * count)));
        self.bytes(count).map(|bytes| ahead.unwrap_or_else(|| word(bytes)))
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok((*byte).into());
        }
        if let [low, high @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(low & 0x7f) | u64::from(*high) << 7);
        }
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed)
    }

    pub fn small(&mut self) -> Result<u32, Malformed> {
        self.varint()?.try_into().map_err(|_| Malformed)
    }

    pub fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.varint()?;
        self.bytes(count as usize)
    }

    #[inline(always)]
    pub fn change(&mut self, old: u64) -> Result<u64, Malformed> {
        let zigzag = self.varint()?;
        Ok(old.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()))
    }
}

/// Up to the first eight bytes, as a little-endian number.
#[inline(always)]
pub fn word(bytes: &[u8]) -> u64 {
    let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
    if let Some(whole) = bytes.first_chunk() {
        u64::from_le_bytes(*whole)
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (bytes.len() - 4))
    } else if bytes.is_empty() {
        0
    } else {
        byte(0) | byte(bytes.len() / 2) | byte(bytes.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_is_its_first_eight_bytes() {
        let bytes = [1, 2, 3, 4, 5, 6, 7, 8, 9];
        for count in 0..=bytes.len() {
            assert_eq!(super::word(&bytes[..count]), 0x0807_0605_0403_0201 & ((1u128 << (8 * count)) - 1) as u64);
        }
    }
}
