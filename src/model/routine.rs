//! A map for keys that come in the same order again and again, as a program's kernels do.
//!
//! With thousands of keys, a hash map misses the cache twice in a row at each lookup. Here each entry
//! names the one that followed it last time, which the processor can fetch before the key is known.

use std::hash::Hash;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::prefetch;

/// This many entries stay in the cache unaided. Of more, the one that arrived this many after the latest is fetched.
const CACHED: usize = 256;
const LEAD: usize = 24;

/// Entries keep their places, which count from 0 in order of arrival.
pub struct Routine<K, V> {
    /// Each key, and the place of the one that followed it.
    keys: Vec<(K, u32)>,
    values: Vec<V>,
    places: FxHashMap<K, u32>,
    latest: usize,
}

impl<K, V> Default for Routine<K, V> {
    fn default() -> Routine<K, V> {
        Routine { keys: Vec::new(), values: Vec::new(), places: FxHashMap::default(), latest: 0 }
    }
}

impl<K: Copy + Eq + Hash, V> Routine<K, V> {
    #[inline(always)]
    pub fn find(&mut self, key: K) -> Option<usize> {
        let guess = self.keys.get(self.latest)?.1 as usize;
        self.latest = if self.keys[guess].0 == key { guess } else { self.look_up(key)? };
        if self.keys.len() > CACHED {
            prefetch::line(self.keys.as_ptr().wrapping_add(self.latest + LEAD));
            prefetch::bytes(self.values.as_ptr().wrapping_add(self.latest + LEAD), size_of::<V>().max(1));
        }
        Some(self.latest)
    }

    #[inline(never)]
    fn look_up(&mut self, key: K) -> Option<usize> {
        self.keys[self.latest].1 = *self.places.get(&key)?;
        Some(self.keys[self.latest].1 as usize)
    }

    /// For a key that it does not have.
    #[cold]
    pub fn add(&mut self, key: K, value: V) -> usize {
        let place = self.keys.len();
        self.keys.push((key, 0));
        self.values.push(value);
        self.places.insert(key, place as u32);
        self.keys[std::mem::replace(&mut self.latest, place)].1 = place as u32;
        place
    }

    #[inline(always)]
    pub fn find_or_add(&mut self, key: K, make: impl FnOnce() -> V) -> usize {
        self.find(key).unwrap_or_else(|| self.add(key, make()))
    }

    #[inline(always)]
    pub fn get_or_add(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let place = self.find_or_add(key, make);
        &mut self.values[place]
    }

    /// A value that is in the cache and may well be wanted soon, unless all are in the cache.
    #[inline(always)]
    pub fn upcoming(&self) -> Option<&V> {
        self.values.get(self.latest + LEAD / 2).filter(|_| self.keys.len() > CACHED)
    }

    pub fn values(&self) -> &[V] {
        &self.values
    }

    pub fn into_values(self) -> Vec<V> {
        self.values
    }
}

impl<K, V> Index<usize> for Routine<K, V> {
    type Output = V;
    #[inline]
    fn index(&self, place: usize) -> &V {
        &self.values[place]
    }
}

impl<K, V> IndexMut<usize> for Routine<K, V> {
    #[inline]
    fn index_mut(&mut self, place: usize) -> &mut V {
        &mut self.values[place]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_keeps_its_place_in_whatever_order_the_keys_come() {
        let (mut routine, mut arrived) = (Routine::default(), Vec::new());
        for key in (0..5000u64).map(|turn| if turn % 500 < 300 { turn % 7 } else { turn * turn % 41 }) {
            assert_eq!(routine.find(key), arrived.iter().position(|earlier| *earlier == key));
            assert_eq!(*routine.get_or_add(key, || key), key);
            arrived.extend((!arrived.contains(&key)).then_some(key));
        }
        assert_eq!(routine.into_values(), arrived);
    }
}
