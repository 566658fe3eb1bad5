//! The tracer's own OpenCL calls. They go to the loader that the program uses, and are never recorded.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use cltrace_schema::cl::{CL_DEVICE_TYPE_ALL, CL_INVALID_OPERATION};
use cltrace_schema::format::evidence::Answers;
use zerocopy::{FromBytes, IntoBytes};

use super::Target;
use super::layer::{self, Table};
use super::library::{self, Library};
use crate::inside::sys::guard::Quiet;
use crate::inside::sys::{keep, zeros};
use crate::inside::thread::{Thread, Token};
use crate::inside::wrap::{Call, WRAPPERS, slot};

struct Functions {
    table: Table,
    /// They lie below the layer, which then never sees these calls.
    is_below_layer: bool,
}

#[derive(Clone, Copy)]
pub struct Driver(&'static Functions);

/// Every loader dispatches on the object that it is given, so the first serves the whole process.
static FIRST: AtomicPtr<Functions> = AtomicPtr::new(std::ptr::null_mut());

impl Driver {
    /// The driver, once some call has found it.
    #[inline]
    pub fn known() -> Option<Driver> {
        // SAFETY: the pointer is null or a kept value.
        unsafe { FIRST.load(Acquire).as_ref() }.map(Driver)
    }

    /// The functions that lie beside the call's own, if that is one of a loader's.
    pub fn beside(call: &Call) -> Option<Driver> {
        Driver::known().or_else(|| call.plan.slot.and_then(|_| Driver::find(call.target)))
    }

    #[cold]
    fn find(target: Target) -> Option<Driver> {
        let _quiet = Quiet::new();
        let library = Library::containing(target.address());
        let table = if target.is_layer() {
            *layer::below()?
        } else {
            let (library, mut table) = (library.as_ref()?, [0; slot::COUNT]);
            for plan in WRAPPERS.iter().map(|wrapper| wrapper.plan) {
                if let Some(slot) = plan.slot {
                    // The target may belong to an interposer that defines only a few functions.
                    let found = library.find(plan.name).or_else(|| library::symbol(libc::RTLD_NEXT, plan.name));
                    table[slot] = found.unwrap_or(0);
                }
            }
            table
        };
        if let Some(library) = library {
            library.pin();
        }
        FIRST.store(keep(Functions { table, is_below_layer: target.is_layer() }), Release);
        Driver::known()
    }

    /// Calls a function that returns a status.
    ///
    /// # Safety
    /// `args` are valid arguments of the function in `slot`.
    #[inline]
    pub unsafe fn call(self, slot: usize, args: &[u64]) -> i32 {
        // SAFETY: the caller's promise.
        unsafe { self.raw(slot, args) }.map_or(CL_INVALID_OPERATION, |status| status as i32)
    }

    /// Calls a function that makes an object, with NULL for the arguments that are left out.
    ///
    /// # Safety
    /// As for [`Driver::call`].
    pub unsafe fn create(self, slot: usize, args: &[u64]) -> Option<u64> {
        // SAFETY: the caller's promise.
        unsafe { self.raw(slot, args) }.filter(|handle| *handle != 0)
    }

    /// # Safety
    /// As for [`Driver::call`].
    #[inline]
    unsafe fn raw(self, slot: usize, args: &[u64]) -> Option<u64> {
        type Function = Option<unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64>;
        // SAFETY: an entry is null or a function that takes integers and ignores those past its own.
        let function = unsafe { std::mem::transmute::<usize, Function>(self.0.table[slot]) }?;
        let [a, b, c, d, e, f, g, h, i] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        let token = &Thread::current().token;
        let outer = token.replace(if self.0.is_below_layer { Token::NONE } else { Token::of_slot(slot) });
        // SAFETY: the caller's promise.
        let result = unsafe { function(a, b, c, d, e, f, g, h, i) };
        token.set(outer);
        Some(result)
    }

    /// The answer of a query whose size is not known beforehand.
    ///
    /// # Safety
    /// `leading` are valid arguments of the query in `slot`, up to and including `param_name`.
    pub unsafe fn query(self, slot: usize, leading: &[u64]) -> Option<Vec<u8>> {
        let mut size = 0u64;
        // SAFETY: the caller's promise, and each output is as large as is stated.
        unsafe {
            (self.call(slot, &[leading, &[0, 0, &raw mut size as u64]].concat()) == 0).then_some(())?;
            let mut bytes = zeros((size as usize).min(1 << 28))?;
            let outputs = [bytes.len() as u64, bytes.as_mut_ptr() as u64, 0];
            (bytes.is_empty() || self.call(slot, &[leading, &outputs].concat()) == 0).then_some(bytes)
        }
    }

    /// The answer of a query about one object, of a known type.
    ///
    /// # Safety
    /// `object` is a live object that the query in `slot` takes.
    #[inline]
    pub unsafe fn value<T: FromBytes + IntoBytes>(self, slot: usize, object: u64, name: u32) -> Option<T> {
        let mut value = T::new_zeroed();
        let args = [object, name.into(), size_of::<T>() as u64, &raw mut value as u64, 0];
        // SAFETY: the caller's promise, and the output is as large as is stated.
        (unsafe { self.call(slot, &args) } == 0).then_some(value)
    }

    /// Asks each of `queries`, and keeps the answers that the driver has.
    ///
    /// # Safety
    /// `leading` are valid arguments of the query in `slot`, up to `param_name`.
    pub unsafe fn answers(self, slot: usize, leading: &[u64], queries: &[u32]) -> Answers {
        // SAFETY: the caller's promise.
        let ask = |query: &u32| Some((*query, unsafe { self.query(slot, &[leading, &[(*query).into()]].concat()) }?));
        Answers(queries.iter().filter_map(ask).collect())
    }

    /// Calls a function that lists 64-bit values, such as `clGetPlatformIDs`.
    ///
    /// # Safety
    /// `leading` are valid arguments of the function in `slot`, up to `num_entries`.
    pub unsafe fn list(self, slot: usize, leading: &[u64]) -> Option<Vec<u64>> {
        let (mut items, mut count) = (vec![0u64; 512], 0u32);
        let outputs = [items.len() as u64, items.as_mut_ptr() as u64, &raw mut count as u64];
        // SAFETY: the caller's promise, and the outputs are as large as is stated.
        (unsafe { self.call(slot, &[leading, &outputs].concat()) } == 0).then_some(())?;
        items.truncate(count as usize);
        Some(items)
    }

    /// The devices of a platform, of every type.
    ///
    /// # Safety
    /// `platform` is a valid platform.
    pub unsafe fn devices(self, platform: u64) -> Vec<u64> {
        // SAFETY: the caller's promise.
        unsafe { self.list(slot::clGetDeviceIDs, &[platform, CL_DEVICE_TYPE_ALL]) }.unwrap_or_default()
    }
}
