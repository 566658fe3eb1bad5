//! Lends each thread its writer.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use super::recording::Recording;
use super::writer::Writer;
use super::{Stopped, guarded};
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::thread;

pub struct ThreadWriters {
    /// Empty while it is in use.
    first: Cell<Option<NonNull<Writer>>>,
    /// The thread has a first writer, in use or not.
    has_first: Cell<bool>,
    /// For the calls of a signal handler that has interrupted a use of the first.
    second: Cell<Option<NonNull<Writer>>>,
    /// Counts the uses of both. A call whose entry was the last use can simply add its exit.
    uses: Cell<u64>,
}

impl ThreadWriters {
    #[inline(always)]
    pub fn current() -> &'static ThreadWriters {
        thread_local! {
            static WRITERS: ThreadWriters = const {
                ThreadWriters { first: Cell::new(None), has_first: Cell::new(false), second: Cell::new(None), uses: Cell::new(0) }
            };
        }
        // SAFETY: the value has no destructor, so it lasts as long as the thread. It is not `Sync`, so no other
        // thread can be given the reference.
        unsafe { &*WRITERS.with(std::ptr::from_ref) }
    }

    #[inline(always)]
    pub fn uses(&self) -> u64 {
        self.uses.get()
    }

    /// The first writer, unless the thread has none yet or is using it.
    #[inline(always)]
    pub fn take(&self) -> Option<&'static mut Writer> {
        take_from(&self.first)
    }

    #[inline(always)]
    pub fn put(&self, writer: &'static mut Writer) {
        self.put_in(&self.first, writer);
    }

    #[inline(always)]
    fn put_in(&self, cell: &Cell<Option<NonNull<Writer>>>, writer: &'static mut Writer) {
        self.uses.set(self.uses.get() + 1);
        compiler_fence(SeqCst);
        cell.set(Some(writer.into()));
    }

    /// Takes both writers away for good.
    pub(super) fn take_all(&self, _blocked: &SignalsBlocked) -> impl Iterator<Item = &'static mut Writer> {
        self.has_first.set(false);
        self.take().into_iter().chain(take_from(&self.second))
    }

    /// The thread has no writer yet, or a signal handler has interrupted its use.
    #[cold]
    fn with_another<T>(&self, work: impl FnOnce(&mut Writer) -> Result<T, Stopped>) -> Result<T, Stopped> {
        let (recording, _blocked) = (Recording::current().ok_or(Stopped)?, SignalsBlocked::new());
        let cell = if self.has_first.replace(true) { &self.second } else { &self.first };
        let writer = take_from(cell).unwrap_or_else(|| {
            thread::at_end(retire_writers);
            // A call that is in flight was entered with another writer.
            self.uses.set(self.uses.get() + 1);
            recording.idle_writer()
        });
        let result = work(writer);
        self.put_in(cell, writer);
        result
    }
}

#[inline(always)]
fn take_from(cell: &Cell<Option<NonNull<Writer>>>) -> Option<&'static mut Writer> {
    let writer = cell.take();
    compiler_fence(SeqCst);
    // SAFETY: the pointer was made from such a reference, and the cell no longer holds it.
    writer.map(|mut writer| unsafe { writer.as_mut() })
}

/// Runs a slow path with the thread's writer, which it gets first if need be. `None` once the recording has stopped.
#[inline]
pub fn with_writer<T>(work: impl FnOnce(&mut Writer) -> Result<T, Stopped>) -> Option<T> {
    guarded(|| {
        let writers = ThreadWriters::current();
        let Some(writer) = writers.take() else { return writers.with_another(work).ok() };
        let result = if writer.recording.is_stopped() { Err(Stopped) } else { work(writer) };
        writers.put(writer);
        result.ok()
    })
}

/// Stores a blob unless the trace has it, and returns its key.
pub fn store_blob(bytes: &[u8]) -> Option<u64> {
    with_writer(|writer| writer.blob(bytes))
}

/// Leaves this thread's writers for other threads.
pub fn retire_writers() {
    let writers = ThreadWriters::current();
    if writers.has_first.get() {
        guarded(|| writers.take_all(&SignalsBlocked::new()).for_each(Writer::retire));
    }
}
