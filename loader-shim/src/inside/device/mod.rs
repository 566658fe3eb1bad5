//! Times commands on the device. The tracer holds an event for each command, and reads the finished
//! ones in batches at the program's own synchronisation points. It never flushes or waits.

mod events;
mod lease;
mod queue;
mod sampling;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Once};

pub use lease::Lease;
pub use queue::{Queue, Sweep};
use rustc_hash::FxHashMap;
pub use sampling::Sampler;

use super::sys::guard::contained;
use super::sys::lock::Lock;
use super::write::process::Process;

/// One call collects from no more queues than this, and the next goes on with others.
const QUEUES_AT_ONCE: usize = 16;

/// The queues of one process. No lock here is held during a call to the driver, whose callbacks may
/// come back into the wrappers.
#[derive(Default)]
pub struct Queues {
    /// A queue's entry stays until its address is reused, since its events outlive it.
    by_handle: Lock<FxHashMap<u64, Arc<Queue>>>,
    /// Those that have held an event since they were last looked at, in the order in which their turns come.
    busy: Lock<VecDeque<Arc<Queue>>>,
    /// How many of them hold an event.
    holders: AtomicUsize,
    hides_profiling: AtomicBool,
    numbers: AtomicU64,
    pub sampler: Sampler,
}

impl Queues {
    #[inline]
    pub fn of_process() -> Option<&'static Queues> {
        Process::attached().map(|process| &process.queues)
    }

    /// The process's queues, if they hold any event.
    #[inline]
    pub fn holding() -> Option<&'static Queues> {
        Queues::of_process().filter(|queues| queues.holders.load(Relaxed) > 0)
    }

    /// The process's queues, if one has had profiling that the program did not ask for.
    #[inline]
    pub fn hiding() -> Option<&'static Queues> {
        Queues::of_process().filter(|queues| queues.hides_profiling.load(Relaxed))
    }

    /// `None` stands for a queue that is not timed, and takes the place of an older one at its address.
    pub fn add(&self, handle: u64, queue: Option<Queue>) -> Option<()> {
        let older = self.by_handle.lock()?.remove(&handle);
        older.inspect(|older| older.handle.store(0, Relaxed));
        let queue = Arc::new(queue?);
        queue.handle.store(handle, Relaxed);
        static AT_EXIT: Once = Once::new();
        // SAFETY: the handler stays loaded. It is registered after the driver's own, and so runs before them.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        self.hides_profiling.fetch_or(queue.hides_profiling(), Relaxed);
        self.by_handle.lock()?.insert(handle, queue).map(drop)
    }

    #[inline]
    pub fn get(&self, handle: u64) -> Option<Arc<Queue>> {
        self.with(handle, Arc::clone)
    }

    /// Looks at a queue, without a call to the driver.
    #[inline]
    pub fn with<T>(&self, handle: u64, look: impl FnOnce(&Arc<Queue>) -> T) -> Option<T> {
        self.by_handle.lock()?.get(&handle).map(look)
    }

    pub fn set_hidden(&self, queue: &Queue, is_hidden: bool) {
        self.hides_profiling.fetch_or(is_hidden, Relaxed);
        queue.is_hidden.store(is_hidden, Relaxed);
    }

    /// The program has let go of the queue for good.
    pub fn retire(&self, queue: &Arc<Queue>) -> Option<()> {
        queue.collect(self, Sweep::All);
        queue.hand_over(self)
    }

    /// The queue has begun to hold an event.
    #[inline]
    fn list(&self, queue: &Arc<Queue>) {
        if !queue.is_listed.load(SeqCst) && !queue.is_listed.swap(true, SeqCst) {
            match self.busy.lock() {
                Some(mut busy) => busy.push_back(queue.clone()),
                None => queue.is_listed.store(false, SeqCst),
            }
        }
    }

    /// Collects from the queues whose turn it is. In most programs that is every one.
    #[inline(never)]
    pub fn collect(&self, sweep: Sweep) {
        contained(|| {
            let (mut busy, mut chosen) = (self.busy.lock()?, Vec::new());
            let most = if sweep == Sweep::AtExit { usize::MAX } else { QUEUES_AT_ONCE };
            for _ in 0..busy.len() {
                let Some(queue) = (chosen.len() < most).then(|| busy.pop_front()).flatten() else { break };
                // A thread that adds an event at this moment either is seen here, or lists the queue again.
                queue.is_listed.store(false, SeqCst);
                if queue.is_holding() && !queue.is_listed.swap(true, SeqCst) {
                    chosen.push(queue.clone());
                    busy.push_back(queue);
                }
            }
            drop(busy);
            chosen.iter().for_each(|queue| _ = queue.collect(self, sweep));
            Some(())
        });
    }
}

extern "C" fn at_exit() {
    if let Some(queues) = Queues::holding() {
        queues.collect(Sweep::AtExit);
    }
}
