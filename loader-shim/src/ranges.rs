//! A set of address ranges that needs no lock, so that a signal handler and an allocator can use it.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// It grows to the most ranges that it has held at once, and each operation goes through them all.
#[derive(Default)]
pub struct Ranges(AtomicPtr<Entry>);

/// An entry is never freed. It is empty while its start is 0.
struct Entry {
    start: AtomicUsize,
    end: AtomicUsize,
    next: *mut Entry,
}

impl Ranges {
    pub const fn new() -> Ranges {
        Ranges(AtomicPtr::new(std::ptr::null_mut()))
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        // SAFETY: each pointer is null or an entry, and `next` does not change once that is in the list.
        unsafe { std::iter::successors(self.0.load(Acquire).as_ref(), |entry| entry.next.as_ref()) }
    }

    pub fn insert(&self, range: Range<usize>) {
        let take = |entry: &&Entry| {
            entry.start.load(Relaxed) == 0 && entry.start.compare_exchange(0, range.start, AcqRel, Relaxed).is_ok()
        };
        if let Some(entry) = self.entries().find(take) {
            return entry.end.store(range.end, Release);
        }
        let entry =
            Box::leak(Box::new(Entry { start: range.start.into(), end: range.end.into(), next: std::ptr::null_mut() }));
        let _ = self.0.fetch_update(Release, Acquire, |first| {
            entry.next = first;
            Some(entry)
        });
    }

    pub fn remove(&self, start: usize) {
        if let Some(entry) = self.entries().find(|entry| entry.start.load(Acquire) == start) {
            entry.end.store(0, Release);
            entry.start.store(0, Release);
        }
    }

    pub fn contains(&self, address: usize) -> bool {
        self.entries().any(|entry| (entry.start.load(Acquire)..entry.end.load(Acquire)).contains(&address))
    }
}
