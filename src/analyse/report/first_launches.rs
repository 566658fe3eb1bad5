//! Finds the launches in which a driver compiled. Some finish compiling a kernel, for each work size, inside the times
//! that they give for its first launch.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::units::Nanos;

/// A first launch has compiled if it took this long, and this many times as long as the second.
const MIN_DURATION: Nanos = Nanos(1_000_000);
const MIN_RATIO: u64 = 10;
/// Kernels and sizes past this many are not followed.
const MAX_FOLLOWED: usize = 1 << 16;

pub struct FirstLaunches<T> {
    /// By a hash of the program, the kernel and the work size. It has a slow first launch until the second comes.
    known: FxHashMap<u64, Option<(T, Nanos)>>,
}

impl<T> Default for FirstLaunches<T> {
    fn default() -> FirstLaunches<T> {
        FirstLaunches { known: FxHashMap::default() }
    }
}

impl<T> FirstLaunches<T> {
    /// If this launch shows that the first compiled, returns that one's tag and the time by which it was slower.
    pub fn add(&mut self, key: u64, tag: T, duration: Nanos) -> Option<(T, Nanos)> {
        let has_room = self.known.len() < MAX_FOLLOWED;
        match self.known.entry(key) {
            Entry::Occupied(known) => {
                let (tag, first) = known.into_mut().take()?;
                (first.0 / MIN_RATIO >= duration.0).then_some((tag, first - duration))
            }
            Entry::Vacant(vacant) if has_room => {
                vacant.insert((duration >= MIN_DURATION).then_some((tag, duration)));
                None
            }
            Entry::Vacant(_) => None,
        }
    }
}
