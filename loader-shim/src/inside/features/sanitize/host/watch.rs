//! The host memory of one non-blocking transfer, from its enqueue until the program can know that it has ended.
//!
//! Its whole pages are protected, and the rest is hashed. The driver could not fill protected pages, so a read goes
//! to a staging buffer, and is copied from there at the end.

use std::ops::Range;
use std::sync::Arc;

use cltrace_schema::cl::CL_COMPLETE;
use xxhash_rust::xxh3::Xxh3;

use super::transfer::Transfer;
use crate::inside::api::note;
use crate::inside::driver::Owned;
use crate::inside::features::sanitize::order::Enqueued;
use crate::inside::sys::memory::read_bytes;
use crate::inside::sys::protection::ProtectedPages;
use crate::inside::write::notes;

/// The kernel copies this much at a time for a hash.
const CHUNK_BYTES: u64 = 1 << 16;

pub struct Watch {
    pub number: u64,
    pub transfer: Transfer,
    pub enqueued: Enqueued,
    pub event: Arc<Owned>,
    /// The status that a callback has been given for the event, which then must not be asked for.
    pub called_back: Option<i32>,
    /// `None` once the program has touched them, or if there are none.
    pub protected: Option<ProtectedPages>,
    /// The bytes that the hash leaves out.
    pub pages: Range<u64>,
    /// `None` once a fault has shown what the hash would.
    pub hash: Option<u64>,
    pub staging: Option<Vec<u8>>,
}

/// A hash of `bytes` without `pages`. `None` if they cannot be read.
pub fn hash_around(bytes: &Range<u64>, pages: &Range<u64>) -> Option<u64> {
    let mut hasher = Xxh3::new();
    for part in [bytes.start..pages.start, pages.end..bytes.end] {
        for start in part.clone().step_by(CHUNK_BYTES as usize) {
            hasher.update(&read_bytes(start, CHUNK_BYTES.min(part.end - start) as usize)?);
        }
    }
    Some(hasher.digest())
}

impl Watch {
    /// How the transfer has ended, if that is known without asking the driver.
    pub fn known_status(&self) -> Option<i32> {
        self.called_back.or(self.enqueued.is_finished().then_some(CL_COMPLETE))
    }

    /// The program has touched a protected page, and may go on.
    pub fn give_up(&mut self) {
        self.hash = None;
        self.protected.take().map(ProtectedPages::restore);
    }

    /// Gives the memory back to the program, with the data of a read that `has_succeeded`. A read has ended by now.
    pub fn end(&mut self, has_succeeded: bool) {
        let is_mapped = self.protected.take().is_none_or(ProtectedPages::restore);
        let bytes = &self.transfer.bytes;
        let now = hash_around(bytes, &self.pages);
        if let Some(staging) = self.staging.take().filter(|_| has_succeeded && is_mapped && now.is_some()) {
            // SAFETY: the program has given these bytes for the data, and they are still mapped.
            unsafe { (bytes.start as *mut u8).copy_from_nonoverlapping(staging.as_ptr(), staging.len()) };
        }
        let has_changed = self.hash.is_some() && (!is_mapped || now != self.hash);
        notes::write_plain(note::SANITIZE_TRANSFER_ENDED, &[[self.number, has_changed.into()]]);
    }
}
