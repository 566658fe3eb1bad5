//! The `cl_loader_layers` protocol, through which a loader puts the wrappers into its own table.
//!
//! These functions run inside the loader's `pthread_once`, so they make no OpenCL call. They can
//! run more than once in a process, for two loaders or for one that was unloaded.

use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use cltrace_schema::cl::CL_INVALID_VALUE;

use super::bindings;
use super::library::{self, KeepDlerror};
use crate::inside::stacks::loaded;
use crate::inside::sys::guard::Quiet;
use crate::inside::sys::{answer, keep};
use crate::inside::wrap::{WRAPPERS, slot};

const CL_LAYER_API_VERSION: u32 = 0x4240;
const CL_LAYER_NAME: u32 = 0x4241;

pub type Table = [usize; slot::COUNT];

/// A copy of the table that the latest loader put below this layer.
static BELOW: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());

pub fn below() -> Option<&'static Table> {
    // SAFETY: the pointer is null or a kept table.
    unsafe { BELOW.load(Acquire).as_ref() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(name: u32, size: usize, value: *mut u8, size_ret: *mut usize) -> i32 {
    let bytes: &[u8] = match name {
        CL_LAYER_API_VERSION => &100u32.to_ne_bytes(),
        CL_LAYER_NAME => b"cltrace\0",
        _ => return CL_INVALID_VALUE,
    };
    // SAFETY: the loader passes the outputs of a query.
    unsafe { answer(bytes, size, value, size_ret) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    count: u32,
    below: *const usize,
    count_ret: *mut u32,
    table_ret: *mut *const Table,
) -> i32 {
    // SAFETY: the loader's arguments.
    unsafe { init(count, below, count_ret, table_ret) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    count: u32,
    below: *const usize,
    count_ret: *mut u32,
    table_ret: *mut *const Table,
    _properties: *const c_void,
) -> i32 {
    // SAFETY: the loader's arguments.
    unsafe { init(count, below, count_ret, table_ret) }
}

/// The trace belongs to the process and outlives the loader, so there is nothing to undo.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    0
}

/// # Safety
/// `below` has `count` entries, and the outputs are null or writable.
unsafe fn init(count: u32, below: *const usize, count_ret: *mut u32, table_ret: *mut *const Table) -> i32 {
    if below.is_null() || count_ret.is_null() || table_ret.is_null() {
        return CL_INVALID_VALUE;
    }
    if let Some(first) = first_copy() {
        // SAFETY: the caller's promise.
        return unsafe { first(count, below, count_ret, table_ret) };
    }
    let count = slot::COUNT.min(count as usize);
    let mut table = [0; slot::COUNT];
    // SAFETY: the caller's promise.
    table[..count].copy_from_slice(unsafe { std::slice::from_raw_parts(below, count) });
    BELOW.store(keep(table), Release);
    for wrapper in &WRAPPERS {
        if let Some(entry) = wrapper.plan.slot.map(|slot| &mut table[slot]).filter(|entry| **entry != 0) {
            *entry = bindings::bind(wrapper.layer as usize, *entry).unwrap_or(*entry);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { (*count_ret, *table_ret) = (count as u32, keep(table)) };
    0
}

type InitLayer = unsafe extern "C" fn(u32, *const usize, *mut u32, *mut *const Table) -> i32;

/// A loader that `dlmopen` has put in a namespace of its own loads a second copy of the library. Both would record
/// the same calls, so the copy in the program's namespace serves as the layer.
fn first_copy() -> Option<InitLayer> {
    let (_quiet, _error) = (Quiet::new(), KeepDlerror::new());
    let own = loaded::containing(first_copy as *const () as usize)?;
    // SAFETY: the name is a C string, and the function has this type in every copy of this file.
    unsafe {
        let handle = Some(libc::dlmopen(libc::LM_ID_BASE, own.name.as_ptr(), libc::RTLD_LAZY))
            .filter(|handle| !handle.is_null())?;
        let init = library::symbol(handle, c"clInitLayer").filter(|address| !own.range.contains(address))?;
        Some(std::mem::transmute::<usize, InitLayer>(init))
    }
}
