//! Knows when a `fork` is under way.
//!
//! Other libraries' `pthread_atfork` handlers may run between the shim's and the fork, and again in the child before
//! the shim's. They may call OpenCL, or wait for a thread that does. So nothing here is a lock, and each wait ends.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use super::thread::Thread;
use crate::machine;

/// A fork and the work that it must not interrupt wait for each other for this long.
const TIMEOUT_NANOS: u64 = 1_000_000_000;

static FORKS: AtomicUsize = AtomicUsize::new(0);
static WORKERS: AtomicUsize = AtomicUsize::new(0);
/// When the latest fork began.
static BEGAN: AtomicU64 = AtomicU64::new(0);
/// How many forks lie between the process that loaded the library and this one.
static DEPTH: AtomicU32 = AtomicU32::new(0);

/// Sleeps a little, and returns false once the latest fork has waited for long enough.
fn wait() -> bool {
    let has_time = machine::monotonic_nanos() < BEGAN.load(SeqCst) + TIMEOUT_NANOS;
    if has_time {
        std::thread::sleep(Duration::from_micros(50));
    }
    has_time
}

/// Runs work in the middle of which no other thread should fork.
pub fn postpone_during<T>(work: impl FnOnce() -> T) -> T {
    struct Working;
    impl Drop for Working {
        fn drop(&mut self) {
            let _ = WORKERS.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
        }
    }
    let start = || {
        WORKERS.fetch_add(1, SeqCst);
        Working
    };
    let mut working = start();
    while FORKS.load(SeqCst) > 0 && !is_forking() {
        drop(working);
        let has_time = wait();
        working = start();
        if !has_time {
            break;
        }
    }
    work()
}

/// This thread is about to fork.
pub fn begin() {
    Thread::current().forking_pid.set(std::process::id());
    BEGAN.store(machine::monotonic_nanos(), SeqCst);
    FORKS.fetch_add(1, SeqCst);
    while WORKERS.load(SeqCst) > 0 && wait() {}
}

pub fn end_in_parent() {
    if Thread::current().forking_pid.replace(0) != 0 {
        FORKS.fetch_sub(1, SeqCst);
    }
}

/// Returns when the fork began, unless the child has been through this already.
pub fn end_in_child() -> Option<u64> {
    let is_new = Thread::current().forking_pid.replace(0) != 0;
    is_new.then(|| {
        DEPTH.fetch_add(1, SeqCst);
        FORKS.store(0, SeqCst);
        WORKERS.store(0, SeqCst);
        BEGAN.load(SeqCst)
    })
}

/// Whether this thread is between the shim's handlers.
#[inline]
pub fn is_forking() -> bool {
    FORKS.load(SeqCst) > 0 && Thread::current().forking_pid.get() != 0
}

/// Whether this is a child in which the shim's handler has yet to run.
#[inline]
pub fn is_new_child() -> bool {
    is_forking() && Thread::current().forking_pid.get() != std::process::id()
}

/// Tells a child from its parent, from the moment of the fork on.
#[inline]
pub fn depth() -> u32 {
    DEPTH.load(SeqCst) + u32::from(is_new_child())
}
