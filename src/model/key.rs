//! A key stands for a value, and is quicker to make and to compare.

use cltrace_schema::format::bytes::word;

use super::objects::ObjectId;

/// The first word tells the kind: 0 for a number, one more than their count for bytes, or a constant below.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(u64, u64, u64, u64);

impl From<u64> for Key {
    #[inline]
    fn from(number: u64) -> Key {
        Key(0, number, 0, 0)
    }
}

impl Key {
    const OBJECT: u64 = 1 << 32;
    const ADDRESS: u64 = 2 << 32;
    const STATUS: u64 = 3 << 32;

    /// For up to three words.
    #[inline(always)]
    pub fn of_bytes(bytes: &[u8]) -> Option<Key> {
        let at = |start| bytes.get(start..).map_or(0, word);
        (bytes.len() <= 24).then(|| Key(bytes.len() as u64 + 1, at(0), at(8), at(16)))
    }

    #[inline(always)]
    pub fn of_object(id: ObjectId) -> Key {
        Key(Key::OBJECT | id.kind as u64, id.number, 0, 0)
    }

    /// For a handle that is no object's.
    #[inline(always)]
    pub fn of_address(address: u64) -> Key {
        Key(Key::ADDRESS, address, 0, 0)
    }

    /// Whether it was made from this number.
    #[inline(always)]
    pub fn is(&self, number: u64) -> bool {
        self.0 == 0 && self.1 == number
    }

    #[inline]
    pub fn of_status(status: Option<i32>) -> Key {
        Key(Key::STATUS, status.map_or(u64::MAX, |status| (status as u32).into()), 0, 0)
    }
}
