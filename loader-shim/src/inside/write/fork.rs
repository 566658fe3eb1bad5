//! Keeps a forked child out of its parent's blocks.

use std::sync::atomic::Ordering::Relaxed;

use super::recording::Recording;
use super::thread::ThreadWriters;
use crate::inside::sys::loaded::GENERATION;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::{fork, thread};

pub fn prepare() {
    // SAFETY: the handlers stay loaded, since the library is linked with `-z nodelete`.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
}

extern "C" fn before_fork() {
    let (_blocked, writers) = (SignalsBlocked::new(), ThreadWriters::current());
    fork::begin();
    if let Some(writer) = writers.take() {
        writer.expire();
        writers.put(writer);
    }
}

extern "C" fn in_parent() {
    fork::end_in_parent();
}

/// The parent's writers, locks and extents are left as they are: its other threads may have been
/// in the middle of using them, and the parent goes on filling the extents.
pub extern "C" fn in_child() {
    let blocked = SignalsBlocked::new();
    let Some(forked_at) = fork::end_in_child() else { return };
    // SAFETY: a child has no other thread.
    unsafe { Recording::forget_parent(forked_at) };
    ThreadWriters::current().take_all(&blocked).count();
    GENERATION.fetch_add(1, Relaxed);
    thread::watch_end();
}
