//! Writes the records of a stream of calls. Entries and exits hold only the fields that changed
//! since the last call from the same site, which the caller keeps in `last`.
//!
//! This is the hot path: it is inlined into each wrapper, where its loops fold over constants.

use super::Frame;
use super::bytes::{Out, word};
use super::calls::{Cell, Outcome, tag, trails};
use crate::api::layout::Pointee;

/// Runs the body for each index below `$count`, which is at most [`crate::api::MAX_POINTEES`].
/// LLVM unrolls no loop with a body this large, and only unrolled code folds over a row's constants.
#[macro_export]
macro_rules! for_each_pointee {
    ($index:ident in $count:expr => $body:block) => {
        $crate::for_each_pointee!($index in $count => $body, 0 1 2 3 4 5 6)
    };
    ($index:ident in $count:expr => $body:block, $($each:literal)*) => {
        $(if $each < $count {
            let $index: usize = $each;
            $body
        })*
    };
}

pub fn function(out: &mut Out, signature: &str) {
    out.byte(tag::FUNCTION);
    out.counted(signature.as_bytes());
}

pub fn site(out: &mut Out, function: u32, frame: Frame) {
    out.byte(tag::SITE);
    out.varint(function.into());
    out.varint(frame.module.into());
    out.varint(frame.offset);
}

pub fn thread(out: &mut Out, tid: u32, name: &[u8]) {
    out.byte(tag::THREAD);
    out.varint(tid.into());
    out.counted(name);
}

/// Announces an entry that began `earlier` ticks before the time that its record gives.
pub fn resume(out: &mut Out, earlier: u64) {
    out.byte(tag::RESUME);
    out.varint(earlier);
}

#[inline(always)]
pub fn entry(out: &mut Out, site: u32, elapsed: u64, last: &mut [u64], args: &[u64]) {
    let changed = differ(args, last);
    let code = u64::from(site) << 1 | u64::from(changed);
    if code < u64::from(tag::EXIT - tag::ENTRY) {
        out.byte(tag::ENTRY + code as u8);
    } else {
        out.byte(tag::LONG_ENTRY);
        out.varint(code);
    }
    out.varint(elapsed);
    if changed {
        let mask_len = args.len().div_ceil(8);
        let mask_at = out.gap(mask_len);
        let mut changes = Changes { out, last, mask: 0 };
        for (index, arg) in args.iter().enumerate() {
            changes.set(index, *arg);
        }
        let mask = changes.mask;
        out.fill(mask_at, &mask.to_le_bytes()[..mask_len]);
    }
}

#[inline(always)]
pub fn exit(out: &mut Out, elapsed: u64, last: &mut [u64], outcome: Outcome, pointees: &[Pointee], cells: &[Cell]) {
    let mask_len = (last.len() + 1).div_ceil(8);
    let mask_at = out.gap(mask_len);
    out.varint(elapsed);
    let mut changes = Changes { out, last, mask: 0 };
    let [status, result, stack, attachment] = outcome.to_fields();
    if differ(&[status, result, stack, attachment], changes.last) {
        changes.set(0, status);
        changes.set(1, result);
        changes.set(2, stack);
        changes.set(3, attachment);
    }
    for_each_pointee!(index in pointees.len() => {
        let (pointee, at) = (&pointees[index], usize::from(pointees[index].field));
        changes.set(at, cells[index].head());
        match cells[index] {
            Cell::Blob { key, .. } => changes.set(at + 1, key),
            Cell::Bytes(bytes) if !trails(pointee, bytes.len()) => {
                for number in (0..pointee.words as usize).take_while(|number| bytes.len() > 8 * number) {
                    changes.set(at + 1 + number, word(&bytes[8 * number..]));
                }
            }
            _ => {}
        }
    });
    let mask = changes.mask;
    let tagged = mask & 0x7f | u64::from(tag::EXIT) | mask >> 7 << 8;
    out.fill(mask_at, &tagged.to_le_bytes()[..mask_len]);
    for_each_pointee!(index in pointees.len() => {
        if let Cell::Bytes(bytes) = cells[index] && trails(&pointees[index], bytes.len()) {
            out.bytes(bytes);
        }
    });
}

#[inline(always)]
fn differ(new: &[u64], old: &[u64]) -> bool {
    new.iter().zip(old).fold(0, |bits, (new, old)| bits | (new ^ old)) != 0
}

/// Writes the fields that differ from `last`, and notes which they were.
struct Changes<'a, 'b> {
    out: &'a mut Out<'b>,
    last: &'a mut [u64],
    mask: u64,
}

impl Changes<'_, '_> {
    #[inline(always)]
    fn set(&mut self, index: usize, value: u64) {
        if self.last[index] != value {
            self.out.change(self.last[index], value);
            self.last[index] = value;
            self.mask |= 1 << index;
        }
    }
}
