//! Each thread keeps the object of a type that it used last. Looking one up takes four atomic operations, which cost
//! as much as recording the call.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;
use std::thread::LocalKey;

use super::thread;

/// Where a thread keeps its object. It is empty while that is in use.
pub type Slot<T> = ManuallyDrop<Cell<Option<Arc<T>>>>;

/// What the shim knows of one of the driver's objects.
pub trait Cacheable: Sized + 'static {
    fn slot() -> &'static LocalKey<Slot<Self>>;

    fn find(handle: u64) -> Option<Arc<Self>>;

    /// Whether [`Cacheable::find`] would still give this one.
    fn has_handle(&self, handle: u64) -> bool;
}

/// An object, for the length of one call.
pub struct Cached<T: Cacheable>(Option<Arc<T>>);

impl<T: Cacheable> Cached<T> {
    #[inline]
    pub fn of(handle: u64) -> Option<Cached<T>> {
        let object = T::slot().with(|slot| slot.take()).filter(|object| object.has_handle(handle)).or_else(|| {
            let found = T::find(handle)?;
            thread::at_end(|| T::slot().with(|slot| slot.set(None)));
            Some(found)
        });
        object.map(|object| Cached(Some(object)))
    }
}

impl<T: Cacheable> Deref for Cached<T> {
    type Target = Arc<T>;
    #[inline]
    fn deref(&self) -> &Arc<T> {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl<T: Cacheable> Drop for Cached<T> {
    #[inline]
    fn drop(&mut self) {
        T::slot().with(|slot| slot.set(self.0.take()));
    }
}
