//! A lock for the paths that cannot afford to block signals.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;
use std::sync::{Mutex, MutexGuard};

use super::thread::Thread;

/// A thread holds one of these at a time. If it asks for a second, a signal handler is calling OpenCL, and the code
/// that it has interrupted may hold the very lock. So the handler does not wait.
#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

/// The fields drop in order, so the thread is marked for as long as it holds the lock.
pub struct Guard<'a, T>(MutexGuard<'a, T>, #[expect(dead_code, reason = "it is held for its drop")] Mark);

struct Mark {
    thread: &'static Thread,
    was_locking: bool,
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Lock<T> {
        Lock(Mutex::new(value))
    }

    /// `None` where it would deadlock, and after a panic.
    #[inline]
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        let thread = Thread::current();
        let mark = Mark { thread, was_locking: thread.is_locking.replace(true) };
        compiler_fence(SeqCst);
        let guard = if mark.was_locking { self.0.try_lock().ok() } else { self.0.lock().ok() };
        guard.map(|guard| Guard(guard, mark))
    }
}

impl Drop for Mark {
    #[inline]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.thread.is_locking.set(self.was_locking);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
