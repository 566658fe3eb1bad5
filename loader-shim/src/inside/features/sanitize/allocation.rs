//! A buffer or an SVM allocation, with the guards around it.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::order::{Enqueued, Progress, next_number};
use super::skipped::Skipped;
use crate::inside::driver::Driver;
use crate::inside::sys::lock::Lock;
use crate::machine;
use crate::opencl::{Handle, OpenCl};

/// The size of each guard. It is a page, so that the program's bytes are aligned as they would be without it.
pub const GUARD_BYTES: u64 = 4096;

/// The memory as the sanitizer's kernels take it. Unless it is unguarded, it begins with the first guard.
#[derive(Clone, Copy)]
pub enum Storage {
    /// The parent of the program's buffer or, if that is unguarded, the buffer itself.
    Buffer(Handle),
    /// A buffer that uses the same host memory as the program's, with the flags that the program has asked for.
    Alias { buffer: Handle, flags: u64 },
    /// `base` is what `clSVMAlloc` has returned.
    Svm { address: u64, base: u64 },
}

pub struct Allocation {
    pub number: u64,
    pub context: Handle,
    pub storage: Storage,
    /// The bytes that the program has asked for.
    pub size: u64,
    /// Why it has no guards.
    pub unguarded: Option<Skipped>,
    pub is_read_only: bool,
    state: Lock<State>,
}

#[derive(Default)]
pub struct State {
    /// The device of its first launch.
    pub device: Handle,
    /// Why it is no longer checked.
    pub abandoned: Option<Skipped>,
    /// A check has seen its guards filled.
    pub is_filled: bool,
    /// The in-order queue that has last been told to fill them.
    pub filled_on: u64,
    /// For the first guard and the second: it is known to have changed.
    pub is_damaged: [bool; 2],
    pub has_been_mapped: bool,
    pub writes: Writes,
}

/// The commands other than launches that may write the memory.
#[derive(Default)]
pub struct Writes {
    /// The mappings, and the calls in progress.
    open: i64,
    /// Counts the beginnings and the ends of those calls.
    pub version: u64,
    /// The in-order queue of the latest, or 0, and the version since which all have been on that queue.
    latest_queue: (u64, u64),
    /// The latest on each queue.
    unfinished: Vec<Enqueued>,
}

/// The part of an allocation that an argument leads to.
#[derive(Clone)]
pub struct Region {
    pub allocation: Arc<Allocation>,
    pub bytes: Range<u64>,
}

impl Region {
    /// The whole of a new allocation.
    pub fn allocated(
        context: Handle,
        storage: Storage,
        size: u64,
        is_read_only: bool,
        unguarded: Option<Skipped>,
    ) -> Region {
        let (number, state) = (next_number(), Lock::default());
        let allocation = Allocation { number, context, storage, size, unguarded, is_read_only, state };
        Region { allocation: Arc::new(allocation), bytes: 0..size }
    }
}

impl Allocation {
    /// `change` must not call the driver.
    pub fn with<T: Default>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.state.lock().map(|mut state| change(&mut state)).unwrap_or_default()
    }

    /// Where the program's bytes begin in the storage.
    pub fn origin(&self) -> u64 {
        if self.unguarded.is_none() { GUARD_BYTES } else { 0 }
    }

    /// Each has its own pattern. Otherwise a kernel could copy one guard into another unseen, and the guards of
    /// memory that an earlier process has used would look filled.
    pub fn seed(&self) -> u32 {
        static OF_PROCESS: LazyLock<u64> = LazyLock::new(machine::unique_id);
        xxh3_64_with_seed(&self.number.to_le_bytes(), *OF_PROCESS) as u32
    }

    pub fn is_svm(&self) -> bool {
        matches!(self.storage, Storage::Svm { .. })
    }
}

/// `clSVMFree` does not wait for commands, so the memory is freed only once no check needs it.
impl Drop for Allocation {
    fn drop(&mut self) {
        if let (Storage::Svm { base, .. }, Some(driver)) = (self.storage, Driver::known()) {
            // SAFETY: the program has freed the memory. The context is the one that it gave, or a check has kept it.
            let _ = unsafe { driver.svm_free(self.context, base as *const u8) };
        }
    }
}

impl Writes {
    pub fn begin(&mut self, queue: &Progress) {
        let queue_number = if queue.is_in_order() { queue.queue_number } else { 0 };
        (self.open, self.version) = (self.open + 1, self.version + 1);
        if queue_number != self.latest_queue.0 {
            self.latest_queue = (queue_number, self.version);
        }
    }

    /// The call has returned. `mappings` is how many more there are now.
    pub fn end(&mut self, unfinished: Option<Enqueued>, mappings: i64) {
        (self.open, self.version) = (self.open - 1 + mappings, self.version + 1);
        let is_replaced = |write: &Enqueued| unfinished.as_ref().is_some_and(|new| new.shares_queue(write));
        self.unfinished.retain(|write| !write.is_finished() && !is_replaced(write));
        self.unfinished.extend(unfinished);
    }

    /// Whether all writes so far end before the next command on `queue` begins.
    pub fn precede_next_on(&self, queue: &Progress) -> bool {
        self.open <= 0 && self.unfinished.iter().all(|write| write.precedes_next_on(queue))
    }

    /// Whether all writes since `version` have waited for the commands that `queue` had by then.
    pub fn follow(&self, version: u64, queue: &Progress) -> bool {
        self.version == version || self.latest_queue.0 == queue.queue_number && self.latest_queue.1 <= version + 1
    }
}
