//! The vocabulary of a stream of calls: record tags, and the fields of an exit.

use zerocopy::IntoBytes;

use super::bytes::MAX_VARINT;
use crate::api::layout::Pointee;

/// The first byte of a record.
pub mod tag {
    /// Gives the block's next function number a signature.
    pub const FUNCTION: u8 = 1;
    /// Gives the block's next site number a function and a return address.
    pub const SITE: u8 = 2;
    /// Names the thread of the records that follow.
    pub const THREAD: u8 = 3;
    /// The exit that follows holds only the inputs of a call that has not returned yet.
    pub const INPUTS: u8 = 4;
    /// The entry that follows repeats an earlier one, so that its exit can come right after it.
    pub const RESUME: u8 = 5;
    /// An entry whose code follows as a varint.
    pub const LONG_ENTRY: u8 = 7;
    /// From here up to `EXIT`, an entry with its code added to the tag.
    pub const ENTRY: u8 = 8;
    /// From here up, an exit with the first seven bits of its mask in the tag.
    pub const EXIT: u8 = 0x80;
}

/// The fields that every exit begins with. Each pointee then adds a head and its words.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Outcome {
    pub status: i32,
    /// The handle or pointer returned.
    pub result: u64,
    /// The id of the call's stack, or 0.
    pub stack: u32,
    /// For a call that enqueued a command, the number that its `command_ended` note will have. For any
    /// other, the key of its evidence. It is 0 when there is neither.
    pub attachment: u64,
}

/// The attachment of a failure that the tracer was asked to inject. No blob has this key.
pub const INJECTED: u64 = 1;

pub const OUTCOME_FIELDS: usize = 4;
/// An exit's mask and its tag bit fit in 64 bits.
pub const MAX_EXIT_FIELDS: usize = 63;

impl Outcome {
    #[inline(always)]
    pub(super) fn to_fields(self) -> [u64; OUTCOME_FIELDS] {
        [i64::from(self.status) as u64, self.result, self.stack.into(), self.attachment]
    }

    #[inline(always)]
    pub fn from_fields(fields: &[u64; OUTCOME_FIELDS]) -> Outcome {
        Outcome { status: fields[0] as i32, result: fields[1], stack: fields[2] as u32, attachment: fields[3] }
    }
}

/// What was found behind a pointer parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell<'a> {
    /// Nothing was read: the pointer is NULL, or the driver wrote no output.
    Absent,
    Bytes(&'a [u8]),
    /// The pointer leads to no readable memory.
    Unreadable,
    Blob {
        len: u64,
        key: u64,
    },
}

const ABSENT: u64 = 0;
const BYTES: u64 = 1;
const UNREADABLE: u64 = 2;
const BLOB: u64 = 3;

impl<'a> Cell<'a> {
    #[inline(always)]
    pub(super) fn head(&self) -> u64 {
        match self {
            Cell::Absent => ABSENT,
            Cell::Bytes(bytes) => (bytes.len() as u64) << 2 | BYTES,
            Cell::Unreadable => UNREADABLE,
            Cell::Blob { len, .. } => len << 2 | BLOB,
        }
    }

    /// The cell of pointee number `index`, from an exit's fields and the bytes that trailed them.
    #[inline(always)]
    pub fn from_fields(pointees: &[Pointee], index: usize, fields: &'a [u64], tail: &'a [u8]) -> Cell<'a> {
        let at = usize::from(pointees[index].field);
        let len = fields[at] >> 2;
        if fields[at] & 3 == BYTES && !trails(&pointees[index], len as usize) {
            return Cell::Bytes(&fields[at + 1..].as_bytes()[..len as usize]);
        }
        rarely();
        match fields[at] & 3 {
            ABSENT => Cell::Absent,
            BYTES => Cell::Bytes(&tail[tail_len(&pointees[..index], fields)..][..len as usize]),
            UNREADABLE => Cell::Unreadable,
            _ => Cell::Blob { len, key: fields[at + 1] },
        }
    }
}

/// Keeps the common case out of a jump table.
#[cold]
#[inline]
fn rarely() {}

/// Whether `len` bytes are too many for the pointee's words, and so follow the exit's fields.
#[inline(always)]
pub(super) fn trails(pointee: &Pointee, len: usize) -> bool {
    len > 8 * pointee.words as usize
}

/// How many bytes follow an exit that has these fields.
#[inline(always)]
pub(super) fn tail_len(pointees: &[Pointee], fields: &[u64]) -> usize {
    let trailing = |pointee: &Pointee| {
        let head = fields[usize::from(pointee.field)];
        let len = (head >> 2) as usize;
        if head & 3 == BYTES && trails(pointee, len) { len } else { 0 }
    };
    pointees.iter().map(trailing).fold(0, usize::saturating_add)
}

#[inline]
pub const fn exit_fields(pointees: &[Pointee]) -> usize {
    match pointees.last() {
        None => OUTCOME_FIELDS,
        Some(last) => last.field as usize + 1 + last.words as usize,
    }
}

/// The most bytes that an entry or an exit with this many fields takes, without its tail.
pub const fn record_bound(fields: usize) -> usize {
    (fields + 3) * MAX_VARINT
}

/// An element of the cell of an array of strings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, zerocopy::FromBytes, IntoBytes, zerocopy::Immutable)]
#[repr(C)]
pub struct TextRef {
    /// The string's length or, when it could not be read, its address.
    pub len: u64,
    /// The blob that holds it, or 0 when it could not be read.
    pub key: u64,
}
