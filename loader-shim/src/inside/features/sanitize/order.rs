//! The little that the sanitizer knows of the order of commands: which queue each is in, and how far the program has
//! waited for that queue.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Names a launch, a transfer, a queue or an allocation. A later number is greater.
pub fn next_number() -> u64 {
    static LATEST: AtomicU64 = AtomicU64::new(0);
    LATEST.fetch_add(1, SeqCst) + 1
}

pub struct Progress {
    pub queue_number: u64,
    is_in_order: AtomicBool,
    /// Every command with a lower number has ended.
    finished: AtomicU64,
}

impl Progress {
    pub fn new(is_in_order: bool) -> Arc<Progress> {
        Arc::new(Progress { queue_number: next_number(), is_in_order: is_in_order.into(), finished: 0.into() })
    }

    pub fn is_in_order(&self) -> bool {
        self.is_in_order.load(Relaxed)
    }

    pub fn forget_order(&self) {
        self.is_in_order.store(false, Relaxed);
    }

    /// A wait for the whole queue, which began at `number`, has returned.
    pub fn finish_before(&self, number: u64) {
        self.finished.fetch_max(number, SeqCst);
    }
}

/// A command that the driver has accepted.
#[derive(Clone)]
pub struct Enqueued {
    queue: Arc<Progress>,
    number: u64,
}

impl Enqueued {
    pub fn just_now(queue: &Arc<Progress>) -> Enqueued {
        Enqueued { queue: queue.clone(), number: next_number() }
    }

    pub fn is_finished(&self) -> bool {
        self.number < self.queue.finished.load(SeqCst)
    }

    pub fn shares_queue(&self, other: &Enqueued) -> bool {
        Arc::ptr_eq(&self.queue, &other.queue)
    }

    /// Whether it ends before any command begins that is enqueued on `queue` from now on.
    pub fn precedes_next_on(&self, queue: &Progress) -> bool {
        self.is_finished() || queue.is_in_order() && self.queue.queue_number == queue.queue_number
    }
}
