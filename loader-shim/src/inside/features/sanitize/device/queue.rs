//! A queue of the program's, and the moments at which its checks are enqueued and collected.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::thread::LocalKey;
use std::time::Duration;

use cltrace_schema::cl::*;

use super::chain::Chain;
use super::checks::Checks;
use super::context::Context;
use crate::inside::driver::Driver;
use crate::inside::features::sanitize::allocation::Allocation;
use crate::inside::features::sanitize::order::Progress;
use crate::inside::features::sanitize::skipped::Skipped;
use crate::inside::features::sanitize::{Forward, budget, objects};
use crate::inside::features::waits;
use crate::inside::options::OPTIONS;
use crate::inside::sys::cached::{Cacheable, Slot};
use crate::inside::sys::lock::Lock;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::guarded;
use crate::opencl::{Handle, OpenCl};

/// A wait begins no further read of results while a queue has this many.
pub const MAX_FETCHES: usize = 4;
/// At exit, the last results get this long to arrive.
const EXIT_POLLS: u32 = 5000;
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// The queues that have checks to enqueue or to collect.
static ACTIVE: PerProcess<Lock<Vec<Arc<Queue>>>> = PerProcess::new();

thread_local! {
    static IS_CHECKING: Cell<bool> = const { Cell::new(false) };
}

pub struct Queue {
    driver: Driver,
    handle: Handle,
    pub device: Handle,
    pub context: Arc<Context>,
    pub progress: Arc<Progress>,
    /// The references that the program holds. Nothing is enqueued once it has none.
    references: AtomicI64,
    is_active: AtomicBool,
    /// It is held during calls to the driver, so that launches and checks reach the queue in a known order.
    checks: Mutex<Checks>,
}

/// A queue's checks, for one thread.
pub struct Locked<'a> {
    queue: &'a Arc<Queue>,
    pub checks: MutexGuard<'a, Checks>,
    was_checking: bool,
}

impl Queue {
    /// # Safety
    /// The driver has just made the queue.
    pub unsafe fn follow(driver: Driver, handle: Handle) {
        // SAFETY: the caller's promise.
        let ask = |query| unsafe { driver.get_command_queue_info(handle, query) }.value::<u64>().unwrap_or(0);
        let Some(context) = objects::context(ask(CL_QUEUE_CONTEXT)) else { return };
        context.change_holders(1);
        let progress = Progress::new(ask(CL_QUEUE_PROPERTIES) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0);
        let (device, references, is_active) = (ask(CL_QUEUE_DEVICE), 1.into(), false.into());
        let queue =
            Queue { driver, handle, device, context, progress, references, is_active, checks: Mutex::default() };
        objects::with(|objects| objects.queues.insert(handle, Arc::new(queue)));
    }

    /// The thread that has the checks may be waiting in the driver for a callback, so no callback waits for them.
    #[inline]
    pub fn lock(self: &Arc<Queue>) -> Option<Locked<'_>> {
        if IS_CHECKING.get() || waits::is_in_callback() {
            self.try_lock()
        } else {
            self.locked(self.checks.lock().ok())
        }
    }

    fn try_lock(self: &Arc<Queue>) -> Option<Locked<'_>> {
        self.locked(self.checks.try_lock().ok())
    }

    #[inline]
    fn locked<'a>(self: &'a Arc<Queue>, checks: Option<MutexGuard<'a, Checks>>) -> Option<Locked<'a>> {
        checks.map(|checks| Locked { queue: self, checks, was_checking: IS_CHECKING.replace(true) })
    }

    #[cold]
    fn set_active(self: &Arc<Queue>, is_active: bool) {
        static AT_EXIT: Once = Once::new();
        // SAFETY: the handler stays loaded. It is registered after the driver's own, and so runs before them.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        let Some(mut active) = ACTIVE.get().lock() else { return };
        self.is_active.store(is_active, Relaxed);
        match is_active {
            true => active.push(self.clone()),
            false => active.retain(|queue| !Arc::ptr_eq(queue, self)),
        }
    }

    /// A program that flushes may learn of the end in a callback, and never wait.
    pub fn before_flush(self: &Arc<Queue>) {
        if let Some(mut locked) = self.try_lock().filter(|locked| !locked.checks.is_idle()) {
            locked.collect();
            if locked.checks.fetches() == 0 && budget::DEVICE.has_plenty() {
                locked.fetch();
            }
        }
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

    fn find(handle: Handle) -> Option<Arc<Queue>> {
        objects::queue(handle)
    }

    #[inline]
    fn has_handle(&self, handle: Handle) -> bool {
        self.handle == handle && self.references.load(Relaxed) > 0
    }
}

impl Locked<'_> {
    /// `None` once the program has released the queue.
    pub fn chain(&self) -> Option<Chain> {
        let Queue { driver, handle, progress, references, .. } = &**self.queue;
        // SAFETY: the last release takes this lock before it calls the driver.
        (references.load(Relaxed) > 0).then(|| unsafe { Chain::new(*driver, *handle, progress.is_in_order()) })
    }

    #[inline(never)]
    pub fn check(&mut self) {
        self.chain().into_iter().for_each(|mut chain| self.checks.check(self.queue, &mut chain));
    }

    fn fetch(&mut self) {
        self.chain().into_iter().for_each(|mut chain| self.checks.fetch(self.queue, &mut chain));
    }

    fn fetch_and_flush(&mut self) {
        let fetches = self.checks.fetches();
        self.fetch();
        if let Some(chain) = self.chain().filter(|_| self.checks.fetches() > fetches) {
            // SAFETY: a chain's queue is live.
            let _ = unsafe { chain.driver.flush(chain.queue) };
        }
    }

    pub fn collect(&mut self) {
        self.checks.collect(self.queue.driver, &self.queue.progress);
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        IS_CHECKING.set(self.was_checking);
        let is_active = !self.checks.is_idle();
        if self.queue.is_active.load(Relaxed) != is_active {
            guarded(|| self.queue.set_active(is_active));
        }
    }
}

fn active() -> Vec<Arc<Queue>> {
    ACTIVE.existing().and_then(Lock::lock).map(|active| active.clone()).unwrap_or_default()
}

/// Visits the active queues that no other thread is working on.
fn for_each_active(mut visit: impl FnMut(&mut Locked)) {
    active().iter().filter_map(Queue::try_lock).for_each(|mut locked| visit(&mut locked));
}

/// Reports the results that have arrived.
pub fn collect() {
    for_each_active(|locked| locked.collect());
}

/// The program is about to wait for commands of `queue`, or of any.
pub fn before_wait(queue: Option<&Arc<Queue>>) {
    let is_wanted = |locked: &Locked| locked.checks.fetches() < MAX_FETCHES && budget::DEVICE.has_some();
    match queue {
        Some(queue) => queue.try_lock().filter(is_wanted).into_iter().for_each(|mut locked| locked.fetch()),
        None => for_each_active(|locked| {
            if is_wanted(locked) {
                locked.fetch_and_flush();
            }
        }),
    }
}

/// In a callback the driver may hold a lock that its functions take, so none is called.
pub fn after_wait(is_in_callback: bool) {
    for_each_active(|locked| {
        locked.checks.is_awaited = true;
        if !is_in_callback {
            locked.collect();
        }
    });
}

/// Enqueues any check of the allocation that is due, since the program is done with it.
pub fn check_now(allocation: &Allocation) {
    for_each_active(|locked| {
        if locked.checks.is_due(allocation) {
            locked.check();
        }
    });
}

/// A command is about to write the allocation.
pub fn end_scans_of(allocation: &Allocation) {
    if !allocation.is_read_only {
        return;
    }
    for_each_active(|locked| {
        match (locked.checks.is_scanning(allocation), OPTIONS.syncs || budget::DEVICE.has_some()) {
            (true, true) => locked.check(),
            (true, false) => {
                locked.checks.drop_scans_of(allocation);
                Skipped::ContentsOverBudget.note();
            }
            (false, _) => {}
        }
    });
}

/// `clRetainCommandQueue` or `clReleaseCommandQueue`.
pub fn change_queue_references(forward: &mut Forward, change: i64) -> u64 {
    guarded(|| {
        let Some(queue) = objects::queue(forward.call.args[0]) else { return };
        let is_last = change < 0 && queue.references.load(Relaxed) == 1;
        let mut locked = is_last.then(|| queue.lock()).flatten();
        if let Some(locked) = &mut locked {
            locked.fetch_and_flush();
            locked.collect();
        }
        let is_released = queue.references.fetch_add(change, Relaxed) + change == 0;
        drop(locked);
        if is_released {
            objects::with(|objects| objects.queues.remove(&queue.handle));
            queue.context.change_holders(-1);
        }
    });
    let status = forward.run();
    // On some drivers the last release waits for the queue.
    if change < 0 {
        guarded(|| crate::inside::features::sanitize::waiting::after_wait(&[], None));
    }
    status
}

/// A launch that the program has not waited for may still be compiling, with a compiler that is being destroyed. Its
/// queue is left alone, and readers say that it is unchecked.
extern "C" fn at_exit() {
    guarded(|| {
        for_each_active(|locked| {
            if locked.checks.is_awaited {
                locked.fetch_and_flush();
            }
        });
        for _ in 0..EXIT_POLLS {
            let mut is_waiting = false;
            for_each_active(|locked| {
                locked.collect();
                is_waiting |= locked.checks.is_awaited && locked.checks.fetches() > 0;
            });
            if !is_waiting {
                break;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    });
}
