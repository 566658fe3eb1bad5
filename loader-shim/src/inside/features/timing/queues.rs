//! The timed queues of a process.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Once};
use std::thread::LocalKey;

use rustc_hash::FxHashMap;

use super::queue::{Queue, Sweep};
use crate::inside::sys::cached::{Cacheable, Slot};
use crate::inside::sys::lock::Lock;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::guarded;

/// One call collects from no more queues than this, and the next goes on with others.
const QUEUES_AT_ONCE: usize = 16;

pub static QUEUES: PerProcess<Queues> = PerProcess::new();

/// No lock here is held during a call to the driver, whose callbacks may come back into the wrappers.
#[derive(Default)]
pub struct Queues {
    /// A queue's entry stays until its address is reused, since its events outlive it.
    by_handle: Lock<FxHashMap<u64, Arc<Queue>>>,
    /// Those that have held an event since they were last collected from, in the order in which their turns come.
    busy: Lock<VecDeque<Arc<Queue>>>,
    /// How many of them hold an event.
    pub holders: AtomicUsize,
    hides_profiling: AtomicBool,
    /// How many numbers for commands have been given out.
    pub numbers: AtomicU64,
}

impl Queues {
    /// The process's queues, if they hold any event.
    #[inline]
    pub fn holding() -> Option<&'static Queues> {
        QUEUES.existing().filter(|queues| queues.holders.load(Relaxed) > 0)
    }

    /// The process's queues, if one has had profiling that the program did not ask for.
    #[inline]
    pub fn hiding() -> Option<&'static Queues> {
        QUEUES.existing().filter(|queues| queues.hides_profiling.load(Relaxed))
    }

    /// A new queue replaces an older one at its address. `None` stands for a queue that is not timed.
    pub fn add(&self, handle: u64, queue: Option<Queue>) {
        static AT_EXIT: Once = Once::new();
        if let Some(queue) = &queue {
            queue.handle.store(handle, Relaxed);
            self.hides_profiling.fetch_or(queue.hides_profiling(), Relaxed);
            // SAFETY: the handler stays loaded. It is registered after the driver's own, and so runs before them.
            AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        }
        let Some(mut by_handle) = self.by_handle.lock() else { return };
        if let Some(older) = by_handle.remove(&handle) {
            older.handle.store(0, Relaxed);
        }
        by_handle.extend(queue.map(|queue| (handle, Arc::new(queue))));
    }

    #[inline]
    pub fn get(&self, handle: u64) -> Option<Arc<Queue>> {
        self.with(handle, Arc::clone)
    }

    /// `read` must not call the driver.
    #[inline]
    pub fn with<T>(&self, handle: u64, read: impl FnOnce(&Arc<Queue>) -> T) -> Option<T> {
        self.by_handle.lock()?.get(&handle).map(read)
    }

    pub fn set_hidden(&self, queue: &Queue, is_hidden: bool) {
        self.hides_profiling.fetch_or(is_hidden, Relaxed);
        queue.is_hidden.store(is_hidden, Relaxed);
    }

    /// The queue has begun to hold an event.
    #[inline]
    pub fn mark_busy(&self, queue: &Arc<Queue>) {
        if !queue.is_marked_busy.load(SeqCst) && !queue.is_marked_busy.swap(true, SeqCst) {
            match self.busy.lock() {
                Some(mut busy) => busy.push_back(queue.clone()),
                None => queue.is_marked_busy.store(false, SeqCst),
            }
        }
    }

    /// Collects finished commands from the queues whose turn it is. In most programs that is every one.
    #[inline]
    pub fn collect(sweep: Sweep) {
        if let Some(queues) = Queues::holding() {
            queues.collect_in_turn(sweep);
        }
    }

    #[inline(never)]
    fn collect_in_turn(&self, sweep: Sweep) {
        guarded(|| {
            let (Some(mut busy), mut chosen) = (self.busy.lock(), Vec::new()) else { return };
            let most = if sweep == Sweep::AtExit { usize::MAX } else { QUEUES_AT_ONCE };
            for _ in 0..busy.len() {
                let Some(queue) = busy.pop_front_if(|_| chosen.len() < most) else { break };
                // A thread that adds an event at this moment either is seen here, or marks the queue again.
                queue.is_marked_busy.store(false, SeqCst);
                if queue.is_holding() && !queue.is_marked_busy.swap(true, SeqCst) {
                    chosen.push(queue.clone());
                    busy.push_back(queue);
                }
            }
            drop(busy);
            chosen.iter().for_each(|queue| queue.collect(sweep));
        });
    }
}

impl Cacheable for Queue {
    #[inline]
    fn slot() -> &'static LocalKey<Slot<Queue>> {
        thread_local! {
            static RECENT: Slot<Queue> = const { Slot::new(Cell::new(None)) };
        }
        &RECENT
    }

    fn find(handle: u64) -> Option<Arc<Queue>> {
        QUEUES.existing()?.get(handle)
    }

    /// A forked child has none of its parent's queues.
    #[inline]
    fn has_handle(&self, handle: u64) -> bool {
        handle != 0 && self.handle() == handle && QUEUES.existing().is_some_and(|own| std::ptr::eq(self.queues, own))
    }
}

extern "C" fn at_exit() {
    Queues::collect(Sweep::AtExit);
}
