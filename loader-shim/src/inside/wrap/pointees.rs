//! Reads what a pointer parameter points to.

use std::borrow::Cow;

use cltrace_schema::api::layout::{Extent, Pointee, StoredIn};
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::{Cell, TextRef};
use zerocopy::IntoBytes;

use crate::inside::api::{Call, MAX_SHORT_POINTEE, slot};
use crate::inside::sys::memory::{Memory, kernel_copies};
use crate::inside::write::writer::Writer;
use crate::inside::write::{MAX_BLOB, Stopped};

/// The most that is stored of one pointee in a call's record.
const MAX_IN_RECORD: usize = 64 << 20;
/// A length that the driver has not accepted may be wrong, and reach into the program's private
/// data. So only this much is read: the largest vector type, or this many elements of an array.
const UNPROVEN_BYTES: usize = 128;
const UNPROVEN_ELEMENTS: usize = 256;
/// A wait may never return, and any event of its list can be the reason.
const MAX_WAITED_FOR: usize = 1 << 16;
const MAX_TEXTS: usize = 1 << 20;

#[derive(Default)]
pub enum PointeeCopy<'a> {
    #[default]
    Absent,
    Unreadable,
    Whole(Cow<'a, [u8]>),
    /// The start of a pointee.
    Part(Cow<'a, [u8]>),
    Blob {
        len: u64,
        key: u64,
    },
}

impl PointeeCopy<'_> {
    /// A pointee that could not be copied. It counts as unreadable only where the address is to blame.
    fn unread() -> PointeeCopy<'static> {
        if kernel_copies() { PointeeCopy::Unreadable } else { PointeeCopy::Absent }
    }

    pub fn cell(&self) -> Cell<'_> {
        match *self {
            PointeeCopy::Absent => Cell::Absent,
            PointeeCopy::Unreadable => Cell::Unreadable,
            PointeeCopy::Whole(ref bytes) | PointeeCopy::Part(ref bytes) => Cell::Bytes(bytes),
            PointeeCopy::Blob { len, key } => Cell::Blob { len, key },
        }
    }

    pub fn into_owned(self) -> PointeeCopy<'static> {
        match self {
            PointeeCopy::Absent => PointeeCopy::Absent,
            PointeeCopy::Unreadable => PointeeCopy::Unreadable,
            PointeeCopy::Whole(bytes) => PointeeCopy::Whole(bytes.into_owned().into()),
            PointeeCopy::Part(bytes) => PointeeCopy::Part(bytes.into_owned().into()),
            PointeeCopy::Blob { len, key } => PointeeCopy::Blob { len, key },
        }
    }
}

/// The pointee's bytes as the arguments give them, or 0 where a terminator does.
#[inline(always)]
pub fn stated_len(pointee: &Pointee, args: &[u64], filled: u64) -> u64 {
    let count = match pointee.extent {
        Extent::Fixed(count) => count.into(),
        Extent::Counted(count) | Extent::Texts { count, .. } => args[count as usize],
        Extent::Filled { capacity, .. } => args[capacity as usize].min(filled),
        Extent::String | Extent::Properties => 0,
    };
    count.saturating_mul(pointee.element_size.into())
}

pub struct PointeeReader<'a> {
    pub call: &'a Call<'a>,
    pub writer: &'a mut Writer,
    pub filled: u64,
}

impl PointeeReader<'_> {
    pub fn read<'m>(&mut self, pointee: &Pointee, memory: Memory<'m>) -> Result<PointeeCopy<'m>, Stopped> {
        let address = self.call.args[pointee.param as usize];
        if address == 0 {
            return Ok(PointeeCopy::Absent);
        }
        let memory = if pointee.out { memory } else { memory.for_input(address) };
        let stated = stated_len(pointee, self.call.args, self.filled) as usize;
        let size = pointee.element_size as usize;
        let limit = match (pointee.storage, memory.is_proven()) {
            (StoredIn::Blob, _) => MAX_BLOB,
            (_, true) => MAX_IN_RECORD,
            _ if size == 1 => UNPROVEN_BYTES,
            _ => UNPROVEN_ELEMENTS * size,
        };
        let (bytes, is_whole) = match pointee.extent {
            Extent::String => (memory.string(address, limit), true),
            Extent::Properties => (memory.properties(address).map(Cow::Owned), true),
            Extent::Texts { lengths, .. } => {
                let lengths = lengths.map_or(0, |at| self.call.args[at as usize]);
                return self.texts(&memory, address, lengths, (stated / size).min(MAX_TEXTS));
            }
            Extent::Counted(_) if stated > limit && !memory.is_proven() && self.is_wait_list(pointee) => {
                let bytes = long_wait_list(&memory, address, stated).or_else(|| memory.bytes(address, limit));
                let is_whole = bytes.as_ref().is_some_and(|bytes| bytes.len() == stated);
                (bytes, is_whole)
            }
            _ => (memory.bytes(address, stated.min(limit)), stated <= limit),
        };
        Ok(match bytes {
            None => PointeeCopy::unread(),
            Some(bytes) if pointee.storage == StoredIn::Blob && bytes.len() > MAX_SHORT_POINTEE => {
                PointeeCopy::Blob { len: bytes.len() as u64, key: self.writer.blob(&bytes)? }
            }
            Some(bytes) if is_whole => PointeeCopy::Whole(bytes),
            Some(bytes) => PointeeCopy::Part(bytes),
        })
    }

    /// Whether it lists the events that the call itself waits for. In a call that blocks, no other input is counted.
    fn is_wait_list(&self, pointee: &Pointee) -> bool {
        let plan = self.call.plan;
        pointee.element_size == 8 && (plan.slot == Some(slot::clWaitForEvents) || plan.blocking.is_some())
    }

    /// Each string is a blob of its own, so a header that many programs share is stored once.
    fn texts(
        &mut self,
        memory: &Memory,
        strings: u64,
        lengths: u64,
        count: usize,
    ) -> Result<PointeeCopy<'static>, Stopped> {
        let lengths = if lengths == 0 { Some(Vec::new()) } else { memory.words(lengths, count) };
        let Some((addresses, lengths)) = memory.words(strings, count).zip(lengths) else {
            return Ok(PointeeCopy::unread());
        };
        let mut texts = Vec::new();
        for (index, address) in addresses.into_iter().enumerate() {
            let text = match lengths.get(index).copied().unwrap_or(0) as usize {
                _ if address == 0 => None,
                0 => memory.string(address, MAX_BLOB),
                len => memory.bytes(address, len.min(MAX_BLOB)),
            };
            texts.push(match text {
                Some(text) => TextRef { len: text.len() as u64, key: self.writer.blob(&text)? },
                None if address != 0 && !kernel_copies() => return Ok(PointeeCopy::Absent),
                None => TextRef { len: address, key: 0 },
            });
        }
        let bytes = texts.as_bytes().to_vec().into();
        Ok(if texts.iter().all(|text| text.key != 0) { PointeeCopy::Whole(bytes) } else { PointeeCopy::Part(bytes) })
    }
}

/// A wait list that the driver has not accepted, if all of it looks like handles and so is no other data.
fn long_wait_list<'m>(memory: &Memory<'m>, address: u64, len: usize) -> Option<Cow<'m, [u8]>> {
    let is_handle = |value: u64| (1 << 16..1 << 48).contains(&value) && value.is_multiple_of(8);
    memory.bytes(address, len.min(8 * MAX_WAITED_FOR)).filter(|bytes| bytes.chunks(8).map(word).all(is_handle))
}
