//! For each row, a bit for each optional feature that watches its calls. A row that none watches pays one load.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Plan, ROWS};

/// The row's next call finds out.
const UNKNOWN: u16 = u16::MAX;

static WATCHERS: [AtomicU16; ROWS] = [const { AtomicU16::new(UNKNOWN) }; ROWS];

#[inline(always)]
pub fn has_none(plan: &Plan) -> bool {
    are(plan, 0)
}

#[inline(always)]
pub fn are(plan: &Plan, bits: u16) -> bool {
    WATCHERS[plan.id as usize].load(Relaxed) == bits
}

/// The row's bits, which `find` gives where they are not known.
#[inline]
pub fn of(plan: &Plan, mut find: impl FnMut() -> u16) -> u16 {
    let row = &WATCHERS[plan.id as usize];
    let known = row.load(Relaxed);
    if known != UNKNOWN {
        return known;
    }
    let found = find();
    row.store(found, SeqCst);
    // Another thread may have called `forget` just before the store.
    if find() != found {
        row.store(UNKNOWN, SeqCst);
    }
    found
}

/// Something has changed that may decide which features watch a row.
pub fn forget() {
    WATCHERS.iter().for_each(|row| row.store(UNKNOWN, SeqCst));
}
