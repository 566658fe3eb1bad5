//! Brings objects into the processor's cache ahead of their calls.
//!
//! Where a program has thousands of objects, each call begins with a chain of cache misses. Here the chain of a
//! call that is still to come is followed one link at a time, with the work of a few calls between two links.

use super::kernel::Argument;
use super::objects::Objects;
use crate::prefetch;
use crate::read::Stretch;

/// This many objects stay in the cache unaided.
const CACHED: usize = 1 << 9;
/// The calls between two links, and between the last link and the call.
const GAP: usize = 4;

impl Objects {
    /// Is called at each call, with those that follow it.
    #[inline(always)]
    pub fn warm(&self, rest: &Stretch) -> Option<()> {
        (self.known.count() > CACHED).then_some(())?;
        let [nearest, nearer, farther, farthest] = rest.subjects([GAP, 2 * GAP, 3 * GAP, 4 * GAP])?;
        let object_at = |address| if address == 0 { None } else { self.known.get(address) };
        if farthest != 0 {
            self.known.prefetch(farthest);
        }
        if let Some(object) = object_at(farther) {
            prefetch::shared(object, size_of_val(&**object));
        }
        if let Some(kernel) = object_at(nearer).and_then(|object| object.kernel()) {
            prefetch::shared(&kernel.entry, size_of_val(&*kernel.entry));
            prefetch::shared(&kernel.arguments, 3 * size_of::<Argument>());
        }
        object_at(nearest)?.kernel().map(|kernel| kernel.entry.prefetch())
    }
}
