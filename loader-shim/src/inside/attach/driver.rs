//! The tracer's own OpenCL calls. They go to the loader that the program uses, and are never recorded.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use zerocopy::{FromBytes, IntoBytes};

use super::Target;
use super::layer::{self, Table};
use super::library::{self, Library};
use crate::inside::sys::keep;
use crate::inside::thread::{Thread, Token};
use crate::inside::wrap::{WRAPPERS, slot};

const CL_INVALID_OPERATION: i32 = -59;

#[derive(Clone, Copy)]
pub struct Driver(&'static Table);

impl Driver {
    /// The functions that lie beside `target`, which is one of a loader's. Every loader dispatches on
    /// the object that it is given, so the first that is found serves the whole process.
    pub fn beside(target: Target) -> Option<Driver> {
        static FIRST: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());
        // SAFETY: the pointer is null or a kept table.
        if let Some(table) = unsafe { FIRST.load(Acquire).as_ref() } {
            return Some(Driver(table));
        }
        let library = Library::containing(target.address());
        let table = if target.is_layer() {
            *layer::below()?
        } else {
            let (library, mut table) = (library.as_ref()?, [0; slot::COUNT]);
            for plan in WRAPPERS.iter().map(|wrapper| wrapper.plan) {
                if let Some(slot) = plan.slot {
                    // The target may belong to an interposer that defines only a few functions.
                    let found =
                        library.find(plan.name).or_else(|| library::symbol(libc::RTLD_NEXT, plan.name));
                    table[slot] = found.unwrap_or(0);
                }
            }
            table
        };
        if let Some(library) = library {
            library.pin();
        }
        let table = keep(table);
        FIRST.store(table, Release);
        Some(Driver(table))
    }

    /// Calls a function that returns a status.
    ///
    /// # Safety
    /// `args` are valid arguments of the function in `slot`.
    #[inline]
    pub unsafe fn call(self, slot: usize, args: &[u64]) -> i32 {
        type Function = Option<unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> i32>;
        // SAFETY: an entry is null or a function that takes integers and ignores those past its own.
        let Some(function) = (unsafe { std::mem::transmute::<usize, Function>(self.0[slot]) }) else {
            return CL_INVALID_OPERATION;
        };
        let [a, b, c, d, e, f, g, h] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        let token = &Thread::current().token;
        let outer = token.replace(Token::OWN);
        // SAFETY: the caller's promise.
        let status = unsafe { function(a, b, c, d, e, f, g, h) };
        token.set(outer);
        status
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
            let mut bytes = vec![0u8; (size as usize).min(1 << 28)];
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

    /// The devices of a platform, of every type.
    ///
    /// # Safety
    /// `platform` is a valid platform.
    pub unsafe fn devices(self, platform: u64) -> Vec<u64> {
        const CL_DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;
        let (mut devices, mut count) = (vec![0u64; 256], 0u32);
        let args = [
            platform,
            CL_DEVICE_TYPE_ALL,
            devices.len() as u64,
            devices.as_mut_ptr() as u64,
            &raw mut count as u64,
        ];
        // SAFETY: the caller's promise, and the outputs are as large as is stated.
        let status = unsafe { self.call(slot::clGetDeviceIDs, &args) };
        devices.truncate(if status == 0 { count as usize } else { 0 });
        devices
    }
}
