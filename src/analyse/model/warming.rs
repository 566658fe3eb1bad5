//! Brings objects into the processor's cache ahead of their calls.
//!
//! Where a program has thousands of objects, each call begins with several cache misses in a row. Only in
//! loops as short as these do the misses of different objects overlap.

use std::hint::black_box;
use std::rc::Rc;

use arrayvec::ArrayVec;

use super::kernel::Argument;
use super::objects::Objects;

/// This many objects stay in the cache unaided.
const CACHED: usize = 1 << 10;
const MOST: usize = 256;

impl Objects {
    pub fn warm(&self, addresses: impl Iterator<Item = u64>) {
        if self.count() <= CACHED {
            return;
        }
        let mut distinct = ArrayVec::<_, MOST>::new();
        addresses
            .take(MOST)
            .for_each(|address| distinct.extend((distinct.last() != Some(&address)).then_some(address)));
        let objects: ArrayVec<_, MOST> = distinct.iter().filter_map(|address| self.known_at(*address)).collect();
        for object in &objects {
            black_box((Rc::strong_count(object), object.references, object.made, object.released));
            black_box(object.memory().map(|memory| memory.footprint()));
        }
        let kernels: ArrayVec<_, MOST> = objects.iter().filter_map(|object| object.kernel()).collect();
        for kernel in &kernels {
            black_box((Rc::strong_count(&kernel.entry), kernel.entry.hash, Rc::strong_count(&kernel.arguments)));
            black_box(kernel.arguments.last().map(|last| matches!(last, Argument::Unset)));
        }
        for entry in kernels.iter().map(|kernel| &kernel.entry) {
            let Some(parameters) = entry.parameters_so_far() else { continue };
            black_box(entry.name.bytes().next());
            parameters
                .iter()
                .take(16)
                .for_each(|parameter| _ = black_box((parameter.layout, parameter.name.bytes().next())));
        }
    }
}
