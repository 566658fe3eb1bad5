//! The `cl_loader_layers` protocol, through which a loader puts the wrappers into its own table.
//!
//! These functions run inside the loader's `pthread_once`, so they make no OpenCL call. They can
//! run more than once in a process, for two loaders or for one that was unloaded.

use std::ffi::c_void;

use cltrace_schema::cl::CL_INVALID_VALUE;

use crate::inside::api::slot;
use crate::inside::driver::{self, DispatchTable};
use crate::inside::sys::library::{self, KeepDlerror};
use crate::inside::sys::memory::answer;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::{leak, loaded, stubs};
use crate::inside::wrap::WRAPPERS;

const CL_LAYER_API_VERSION: u32 = 0x4240;
const CL_LAYER_NAME: u32 = 0x4241;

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
    table_ret: *mut *const DispatchTable,
) -> i32 {
    // SAFETY: the loader's arguments.
    unsafe { init(count, below, count_ret, table_ret) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    count: u32,
    below: *const usize,
    count_ret: *mut u32,
    table_ret: *mut *const DispatchTable,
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
unsafe fn init(count: u32, below: *const usize, count_ret: *mut u32, table_ret: *mut *const DispatchTable) -> i32 {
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
    driver::set_table_below_layer(table);
    for wrapper in &WRAPPERS {
        if let Some(entry) = wrapper.plan.slot.map(|slot| &mut table[slot]).filter(|entry| **entry != 0) {
            *entry = stubs::bind(wrapper.layer as usize, *entry).unwrap_or(*entry);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { (*count_ret, *table_ret) = (count as u32, leak(table)) };
    0
}

type InitLayer = unsafe extern "C" fn(u32, *const usize, *mut u32, *mut *const DispatchTable) -> i32;

/// A loader that `dlmopen` has put in a namespace of its own loads a second copy of the library. Both would record
/// the same calls, so the copy in the program's namespace serves as the layer.
fn first_copy() -> Option<InitLayer> {
    let (_blocked, _error) = (SignalsBlocked::new(), KeepDlerror::new());
    let own = loaded::containing(first_copy as *const () as usize)?;
    // SAFETY: the name is a C string, and the function has this type in every copy of this file.
    unsafe {
        let handle = Some(libc::dlmopen(libc::LM_ID_BASE, own.name.as_ptr(), libc::RTLD_LAZY))
            .filter(|handle| !handle.is_null())?;
        let init = library::symbol(handle, c"clInitLayer").filter(|address| !own.range.contains(address))?;
        Some(std::mem::transmute::<usize, InitLayer>(init))
    }
}
