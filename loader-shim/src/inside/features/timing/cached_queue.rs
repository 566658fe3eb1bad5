//! Each thread keeps the queue that it used last. Looking a queue up takes four atomic operations,
//! which cost as much as recording the call.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use super::queue::Queue;
use super::queues::QUEUES;
use crate::inside::sys::thread;

thread_local! {
    static RECENT: ManuallyDrop<Cell<Option<Arc<Queue>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// A queue, for the length of one call.
pub struct CachedQueue(Option<Arc<Queue>>);

impl CachedQueue {
    #[inline]
    pub fn of(handle: u64) -> Option<CachedQueue> {
        let queues = QUEUES.existing()?;
        // A forked child has none of its parent's queues.
        let is_it = |queue: &Arc<Queue>| handle != 0 && queue.handle() == handle && std::ptr::eq(queue.queues, queues);
        let queue = RECENT.with(|recent| recent.take()).filter(is_it).or_else(|| {
            thread::at_end(|| RECENT.with(|recent| recent.set(None)));
            queues.get(handle)
        });
        queue.map(|queue| CachedQueue(Some(queue)))
    }
}

impl Deref for CachedQueue {
    type Target = Arc<Queue>;
    #[inline]
    fn deref(&self) -> &Arc<Queue> {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for CachedQueue {
    #[inline]
    fn drop(&mut self) {
        RECENT.with(|recent| recent.set(self.0.take()));
    }
}
