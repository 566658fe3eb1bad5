//! The tracer's own OpenCL calls. They go to the loader that the program uses, and are never recorded.

mod owned;
pub mod token;

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

pub use owned::Owned;

use super::api::{Call, EXPORTED, Target, slot};
use super::sys::leak;
use super::sys::library::{self, Library};
use super::sys::signals::SignalsBlocked;
use crate::opencl::{Dispatch, LoaderFunction, call_address};

/// The address of each function that a loader has, or 0.
pub type DispatchTable = [usize; slot::COUNT];

struct Functions {
    table: DispatchTable,
    /// They lie below the layer, which then never sees these calls.
    is_below_layer: bool,
}

/// Its methods are those of [`crate::opencl::OpenCl`].
#[derive(Clone, Copy)]
pub struct Driver(&'static Functions);

/// Every loader dispatches on the object that it is given, so the first serves the whole process.
static FIRST: AtomicPtr<Functions> = AtomicPtr::new(std::ptr::null_mut());
static BELOW_LAYER: AtomicPtr<DispatchTable> = AtomicPtr::new(std::ptr::null_mut());

/// The table that the latest loader has put below the layer, if one has loaded it.
pub fn table_below_layer() -> Option<&'static DispatchTable> {
    // SAFETY: the pointer is null or a leaked table.
    unsafe { BELOW_LAYER.load(Acquire).as_ref() }
}

pub fn set_table_below_layer(table: DispatchTable) {
    BELOW_LAYER.store(leak(table), Release);
}

impl Driver {
    /// The driver, once some call has found it.
    #[inline]
    pub fn known() -> Option<Driver> {
        // SAFETY: the pointer is null or a leaked value.
        unsafe { FIRST.load(Acquire).as_ref() }.map(Driver)
    }

    /// The driver, which the call can lead to if its function is one of a loader's.
    pub fn of(call: &Call) -> Option<Driver> {
        Driver::known().or_else(|| call.plan.slot.and_then(|_| Driver::find(call.target)))
    }

    #[cold]
    fn find(target: Target) -> Option<Driver> {
        let _blocked = SignalsBlocked::new();
        let library = Library::containing(target.address());
        let table = if target.is_layer() {
            *table_below_layer()?
        } else {
            let (library, mut table) = (library.as_ref()?, [0; slot::COUNT]);
            for LoaderFunction { slot, name } in EXPORTED {
                // The target may belong to an interposer that defines only a few functions.
                table[*slot] = library.find(name).or_else(|| library::symbol(libc::RTLD_NEXT, name)).unwrap_or(0);
            }
            table
        };
        if let Some(library) = library {
            library.pin();
        }
        FIRST.store(leak(Functions { table, is_below_layer: target.is_layer() }), Release);
        Driver::known()
    }
}

impl Dispatch for Driver {
    #[inline]
    unsafe fn invoke(self, LoaderFunction { slot, .. }: LoaderFunction, args: &[u64]) -> Option<u64> {
        let address = Some(self.0.table[slot]).filter(|address| *address != 0)?;
        let outer = if self.0.is_below_layer { token::clear() } else { token::send(Some(slot)) };
        // SAFETY: the caller's promise.
        let result = unsafe { call_address(address, args) };
        token::restore(outer);
        Some(result)
    }
}
