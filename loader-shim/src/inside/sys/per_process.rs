//! State that belongs to one process.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::{fork, leak};

/// A static that a forked child does not inherit: it starts from `T::default()` again. The parent's value is left as
/// it is, since one of the parent's other threads may have been in the middle of changing it.
pub struct PerProcess<T>(AtomicPtr<Versioned<T>>);

struct Versioned<T> {
    fork_depth: u32,
    value: T,
}

impl<T: Default + 'static> PerProcess<T> {
    pub const fn new() -> PerProcess<T> {
        PerProcess(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn get(&self) -> &'static T {
        loop {
            let stale = self.0.load(Acquire);
            if let Some(value) = self.existing() {
                return value;
            }
            let new = leak(Versioned { fork_depth: fork::depth(), value: T::default() });
            let _ = self.0.compare_exchange(stale, new, AcqRel, Acquire);
        }
    }

    /// `None` until this process has called [`PerProcess::get`].
    #[inline]
    pub fn existing(&self) -> Option<&'static T> {
        self.at_depth(fork::depth())
    }

    /// The value of the process that forked this one, until this one has its own.
    pub fn of_parent(&self) -> Option<&'static T> {
        self.at_depth(fork::depth().checked_sub(1)?)
    }

    #[inline]
    fn at_depth(&self, fork_depth: u32) -> Option<&'static T> {
        // SAFETY: the pointer is null or a leaked value.
        let latest = unsafe { self.0.load(Acquire).as_ref() }?;
        (latest.fork_depth == fork_depth).then_some(&latest.value)
    }
}
