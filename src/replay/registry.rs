//! Values by name, which live while the program holds them or while another value does, as OpenCL's objects do.

use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::op::Name;

pub struct Registry<T> {
    held: FxHashMap<Name, Rc<T>>,
    /// Those that the program has released while something else held them.
    released: FxHashMap<Name, Weak<T>>,
    /// The size at which the dead are removed from `released`.
    next_pruning: usize,
}

impl<T> Default for Registry<T> {
    fn default() -> Registry<T> {
        Registry { held: FxHashMap::default(), released: FxHashMap::default(), next_pruning: 0 }
    }
}

impl<T> Registry<T> {
    pub fn get(&self, name: Name) -> Option<Rc<T>> {
        self.held.get(&name).cloned().or_else(|| self.released.get(&name)?.upgrade())
    }

    pub fn insert(&mut self, name: Name, value: Rc<T>) {
        self.held.insert(name, value);
    }

    pub fn retain(&mut self, name: Name) {
        self.held.extend(self.released.remove(&name).and_then(|weak| weak.upgrade()).map(|value| (name, value)));
    }

    pub fn release(&mut self, name: Name) -> Option<Rc<T>> {
        let value = self.held.remove(&name)?;
        if Rc::strong_count(&value) > 1 {
            self.released.insert(name, Rc::downgrade(&value));
        }
        if self.released.len() > self.next_pruning {
            self.released.retain(|_, weak| weak.strong_count() > 0);
            self.next_pruning = 2 * self.released.len() + 64;
        }
        Some(value)
    }
}
