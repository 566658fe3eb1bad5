//! Who besides the program may be using which of its memory.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::transfer::{Transfer, overlap};
use super::watch::Watch;
use crate::inside::features::sanitize::order::Enqueued;
use crate::inside::sys::lock::{Guard, Lock};
use crate::inside::sys::per_process::PerProcess;
use crate::opencl::Handle;

/// Past this many, a queue's unwatched transfers are joined into one range.
const MAX_UNWATCHED: usize = 64;

#[derive(Default)]
pub struct Owners {
    pub watches: Vec<Watch>,
    /// The non-blocking transfers and maps that are not watched. Only a wait for their whole queue removes them.
    unwatched: Vec<(Transfer, Enqueued)>,
    /// What kernels can reach: shared allocations by their addresses, and the `host_ptr` of objects by their handles.
    pub allocations: FxHashMap<u64, Range<u64>>,
    pub objects: FxHashMap<u64, Range<u64>>,
    /// The mappings of buffers and images, which belong to the driver.
    pub mappings: Vec<Range<u64>>,
    /// For recent events, a number from after their commands were enqueued.
    pub events: FxHashMap<Handle, u64>,
    /// The program can learn of a command's end, or a device can reach its memory, in a way that is not seen.
    pub is_stopped: bool,
}

impl Owners {
    /// A watch ends under this lock, so no thread gets ahead of the copy of a read's data. It is never held during a
    /// call to the driver.
    pub fn lock() -> Option<Guard<'static, Owners>> {
        static OWNERS: PerProcess<Lock<Owners>> = PerProcess::new();
        OWNERS.get().lock()
    }

    pub fn add_unwatched(&mut self, transfer: Transfer, enqueued: Enqueued) {
        self.unwatched.retain(|(_, enqueued)| !enqueued.is_finished());
        let is_full = self.unwatched.len() >= MAX_UNWATCHED;
        let can_join = |(known, earlier): &&mut (Transfer, Enqueued)| {
            earlier.shares_queue(&enqueued) && (is_full || known.bytes == transfer.bytes)
        };
        match self.unwatched.iter_mut().rfind(can_join) {
            Some((known, earlier)) => {
                known.bytes = known.bytes.start.min(transfer.bytes.start)..known.bytes.end.max(transfer.bytes.end);
                known.is_read |= transfer.is_read;
                *earlier = enqueued;
            }
            None => self.unwatched.push((transfer, enqueued)),
        }
    }

    pub fn is_in_allocation(&self, address: u64) -> bool {
        self.allocations.contains_key(&address)
            || self.allocations.values().any(|bytes| (bytes.start..=bytes.end).contains(&address))
    }

    /// Whether a command may rightly use the transfer's memory while it would be watched.
    pub fn is_shared(&self, transfer: &Transfer) -> bool {
        self.objects.values().any(|bytes| overlap(bytes, &transfer.bytes))
            || self.unwatched.iter().any(|(other, enqueued)| other.conflicts_with(transfer) && !enqueued.is_finished())
    }

    /// Whether the driver or another watch has a say in the protection of these bytes.
    pub fn has_other_owner(&self, bytes: &Range<u64>) -> bool {
        let watched = self.watches.iter().map(|watch| &watch.transfer.bytes);
        self.mappings.iter().chain(watched).any(|other| overlap(other, bytes))
    }
}
