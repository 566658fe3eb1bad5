//! A value for each call path. Most calls have no stack, and are found by their site's number alone.

use rustc_hash::FxHashMap;

use crate::read::{CallPath, Origin};

#[derive(Default)]
pub struct PerPath<T> {
    /// Each value, with the first call of its path.
    values: Vec<(Origin, T)>,
    indices: FxHashMap<CallPath, usize>,
    /// For each site, the stack and the index of its latest call.
    latest: Vec<Option<(u32, usize)>>,
}

impl<T: Default> PerPath<T> {
    #[inline]
    pub fn at(&mut self, origin: Origin) -> &mut T {
        let index = match self.latest.get(origin.site as usize) {
            Some(&Some((stack, index))) if stack == origin.stack => index,
            _ => self.find(origin),
        };
        &mut self.values[index].1
    }

    fn find(&mut self, origin: Origin) -> usize {
        let index = *self.indices.entry(origin.path()).or_insert_with(|| {
            self.values.push((origin, T::default()));
            self.values.len() - 1
        });
        self.latest.resize(self.latest.len().max(origin.site as usize + 1), None);
        self.latest[origin.site as usize] = Some((origin.stack, index));
        index
    }

    pub fn get(&self, origin: Origin) -> Option<&T> {
        self.indices.get(&origin.path()).map(|index| &self.values[*index].1)
    }

    /// In the order of their first calls.
    pub fn all(&self) -> &[(Origin, T)] {
        &self.values
    }

    pub fn into_all(self) -> Vec<(Origin, T)> {
        self.values
    }
}
