//! Each thread keeps the queue that it used last. Looking a queue up takes four atomic operations,
//! which cost as much as recording the call.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use super::{Queue, Queues};

thread_local! {
    /// It has no destructor, for the same reason as [`crate::inside::thread::Thread`].
    static RECENT: ManuallyDrop<Cell<Option<Arc<Queue>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// A queue, for the length of one call.
pub struct Lease(Option<Arc<Queue>>);

impl Lease {
    #[inline]
    pub fn of(queues: &Queues, handle: u64) -> Option<Lease> {
        let recent = RECENT.with(|recent| recent.take()).filter(|queue| handle != 0 && queue.handle() == handle);
        recent.or_else(|| queues.get(handle)).map(|queue| Lease(Some(queue)))
    }

    /// For a thread that ends, and for a forked child, which has none of its parent's queues.
    pub fn forget_recent() {
        RECENT.with(|recent| recent.set(None));
    }
}

impl Deref for Lease {
    type Target = Arc<Queue>;
    #[inline]
    fn deref(&self) -> &Arc<Queue> {
        self.0.as_ref().expect("it is taken only when the lease ends")
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        RECENT.with(|recent| recent.set(self.0.take()));
    }
}
