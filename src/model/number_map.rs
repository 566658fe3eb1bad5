//! A hash map from numbers, for the lookups that are made at every call.
//!
//! A key lies beside its value. So a lookup reads one line of memory, which can be fetched ahead.

use std::convert::identity;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::prefetch;

#[derive(Clone)]
pub struct NumberMap<V> {
    /// None, or a power of two of which at most half are filled. No empty one lies between a key's home and the key.
    slots: Vec<Option<(u64, V)>>,
    count: usize,
}

impl<V> Default for NumberMap<V> {
    fn default() -> NumberMap<V> {
        NumberMap { slots: Vec::new(), count: 0 }
    }
}

/// While it costs little memory, few keys lie away from their homes, since each such lookup is a branch guessed wrong.
#[inline(always)]
fn slots_for(count: usize) -> usize {
    (6 * count).min(2 * count + (1 << 14))
}

impl<V> NumberMap<V> {
    #[inline(always)]
    fn wrap(&self, place: usize) -> usize {
        place & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    fn home(&self, key: u64) -> usize {
        let product = u128::from(key) * 0x9e37_79b9_7f4a_7c15;
        self.wrap((product >> 64) as usize ^ product as usize)
    }

    /// Where the key is, or else where it would go.
    #[inline(always)]
    fn find(&self, key: u64) -> Result<usize, usize> {
        let mut place = self.home(key);
        loop {
            match self.slots.get(place) {
                Some(Some((other, _))) if *other == key => return Ok(place),
                Some(Some(_)) => place = self.wrap(place + 1),
                _ => return Err(place),
            }
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, key: u64) {
        prefetch::line(self.slots.as_ptr().wrapping_add(self.home(key)));
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<&V> {
        self.slots[self.find(key).ok()?].as_ref().map(|(_, value)| value)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        let place = self.find(key).ok()?;
        self.slots[place].as_mut().map(|(_, value)| value)
    }

    #[inline(always)]
    pub fn get_or_default(&mut self, key: u64) -> &mut V
    where
        V: Default,
    {
        let place = self.find(key).unwrap_or_else(|free| self.add(free, key, V::default()));
        &mut self.slots[place].as_mut().expect("it has the key").1
    }

    /// Returns the value that the key had.
    #[inline(always)]
    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        match self.find(key) {
            Ok(place) => self.slots[place].replace((key, value)).map(|(_, old)| old),
            Err(free) => {
                self.add(free, key, value);
                None
            }
        }
    }

    #[inline]
    fn add(&mut self, mut free: usize, key: u64, value: V) -> usize {
        if slots_for(self.count + 1) > self.slots.len() {
            self.resize(self.count + 1);
            free = self.find(key).unwrap_or_else(identity);
        }
        self.slots[free] = Some((key, value));
        self.count += 1;
        free
    }

    #[cold]
    fn resize(&mut self, count: usize) {
        let empty = std::iter::repeat_with(|| None).take(slots_for(count.max(2)).next_power_of_two()).collect();
        for (key, value) in std::mem::replace(&mut self.slots, empty).into_iter().flatten() {
            let place = self.find(key).unwrap_or_else(identity);
            self.slots[place] = Some((key, value));
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: u64) -> Option<V> {
        let mut hole = self.find(key).ok()?;
        let (_, value) = self.slots[hole].take()?;
        self.count -= 1;
        let mut next = self.wrap(hole + 1);
        while let Some((other, _)) = self.slots[next] {
            if self.wrap(next.wrapping_sub(self.home(other))) >= self.wrap(next.wrapping_sub(hole)) {
                self.slots.swap(std::mem::replace(&mut hole, next), next);
            }
            next = self.wrap(next + 1);
        }
        Some(value)
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&mut V) -> bool) {
        let before = self.count;
        for slot in &mut self.slots {
            self.count -= usize::from(slot.take_if(|(_, value)| !keeps(value)).is_some());
        }
        if self.count < before {
            self.resize(self.count);
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The memory that it takes, without what its values point to.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    /// In no order.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.slots.iter().flatten().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.slots.iter_mut().flatten().map(|(_, value)| value)
    }
}

impl<V: Serialize> Serialize for NumberMap<V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.slots.iter().flatten().collect::<Vec<_>>())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for NumberMap<V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<NumberMap<V>, D::Error> {
        let (entries, mut map) = (Vec::deserialize(from)?, NumberMap::default());
        // They come in order of their homes, and would pile up in a map that grew meanwhile.
        map.resize(entries.len());
        entries.into_iter().for_each(|(key, value)| _ = map.insert(key, value));
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_answers_as_a_tree_does() {
        let (mut map, mut tree) = (NumberMap::<u64>::default(), BTreeMap::new());
        for turn in 0..200_000u64 {
            let random = xxhash_rust::xxh3::xxh3_64(&turn.to_le_bytes());
            let key = (random >> 32) % (3 << (turn / 20_000)) * 4096;
            match random % 1000 {
                0 => {
                    map.retain(|value| *value % 3 == 0);
                    tree.retain(|_, value| *value % 3 == 0);
                }
                1 => map = postcard::from_bytes(&postcard::to_stdvec(&map).unwrap()).unwrap(),
                2..400 => assert_eq!(map.insert(key, turn), tree.insert(key, turn)),
                400..500 => assert_eq!(map.get_or_default(key), tree.entry(key).or_default()),
                500..800 => assert_eq!(map.remove(key), tree.remove(&key)),
                _ => assert_eq!(map.get(key), tree.get(&key)),
            }
            assert_eq!(map.count(), tree.len());
        }
        assert_eq!(map.values().sum::<u64>(), tree.values().sum::<u64>());
    }
}
