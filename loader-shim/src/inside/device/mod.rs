//! Times commands on the device. The tracer holds an event for each command, and reads the finished
//! ones in batches at the program's own synchronisation points. It never flushes or waits.

mod events;
mod lease;
mod queue;
mod sampling;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Once, RwLock};

pub use lease::Lease;
pub use queue::{Queue, Sweep};
use rustc_hash::FxHashMap;
pub use sampling::Sampler;

use super::sys::guard::contained;
use super::write::process::Process;

/// The queues of one process. No lock here is held during a call to the driver, whose callbacks may
/// come back into the wrappers.
#[derive(Default)]
pub struct Queues {
    /// A queue's entry stays until its address is reused, since its events outlive it.
    by_handle: RwLock<FxHashMap<u64, Arc<Queue>>>,
    /// Those that the program still holds.
    live: Mutex<Vec<Arc<Queue>>>,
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
        let older = self.by_handle.write().ok()?.remove(&handle);
        older.inspect(|older| older.handle.store(0, Relaxed));
        let queue = Arc::new(queue?);
        queue.handle.store(handle, Relaxed);
        static AT_EXIT: Once = Once::new();
        // SAFETY: the handler stays loaded. It is registered after the driver's own, and so runs before them.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        self.hides_profiling.fetch_or(queue.hides_profiling(), Relaxed);
        self.live.lock().ok()?.push(queue.clone());
        self.by_handle.write().ok()?.insert(handle, queue).map(drop)
    }

    #[inline]
    pub fn get(&self, handle: u64) -> Option<Arc<Queue>> {
        self.with(handle, Arc::clone)
    }

    /// Looks at a queue, without a call to the driver.
    #[inline]
    pub fn with<T>(&self, handle: u64, look: impl FnOnce(&Arc<Queue>) -> T) -> Option<T> {
        self.by_handle.read().ok()?.get(&handle).map(look)
    }

    pub fn set_hidden(&self, queue: &Queue, is_hidden: bool) {
        self.hides_profiling.fetch_or(is_hidden, Relaxed);
        queue.is_hidden.store(is_hidden, Relaxed);
    }

    /// The program has let go of the queue for good.
    pub fn retire(&self, queue: &Arc<Queue>) -> Option<()> {
        self.live.lock().ok()?.retain(|other| !Arc::ptr_eq(other, queue));
        queue.collect(self, Sweep::All);
        queue.hand_over(self)
    }

    /// Collects from every queue.
    #[inline(never)]
    pub fn collect(&self, sweep: Sweep) {
        contained(|| {
            let busy: Vec<_> = self.live.lock().ok()?.iter().filter(|queue| queue.is_holding()).cloned().collect();
            busy.iter().for_each(|queue| _ = queue.collect(self, sweep));
            Some(())
        });
    }

    /// Whether the tracer holds a reference to `event`.
    pub fn holds(&self, event: u64) -> bool {
        self.live.lock().is_ok_and(|live| live.iter().any(|queue| queue.holds(event)))
    }
}

extern "C" fn at_exit() {
    if let Some(queues) = Queues::holding() {
        queues.collect(Sweep::AtExit);
    }
}
