//! Hands out wrappers to programs that open a loader and look its functions up. The program opens
//! the loader itself, so it gets the one that it would have got, and fails as it would have failed.

use std::ffi::{CStr, c_char, c_void};

use super::private_scopes;
use crate::inside::sys::arch;
use crate::inside::sys::library::{self, Library, real_dlsym};
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::wrap::{self, exports, wrapper_of};

arch::linker_hook!(dlsym_hook, "dlsym", route);

/// The function that answers this `dlsym`.
///
/// # Safety
/// `name` is a C string, as `dlsym` requires.
unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char, _: usize, caller: usize) -> usize {
    if ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&handle) {
        // SAFETY: the program's own handle.
        unsafe { private_scopes::before_lookup(handle) };
    }
    // SAFETY: the caller's promise.
    match wrapper_of(unsafe { CStr::from_ptr(name) }) {
        Some(wrapper) if handle == libc::RTLD_DEFAULT => {
            let _blocked = SignalsBlocked::new();
            let exists = exports::in_scope(wrapper.plan.name, caller).is_some();
            if exists { real_dlsym() as usize } else { find_past_exports as *const () as usize }
        }
        Some(_) if handle != libc::RTLD_NEXT => find_and_wrap as *const () as usize,
        _ => real_dlsym() as usize,
    }
}

/// A program that probes for OpenCL must not find the shim's exports where there is no loader.
unsafe extern "C" fn find_past_exports(_: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: `name` is the program's argument to `dlsym`. A tail call would make it the caller.
    std::hint::black_box(unsafe { real_dlsym()(libc::RTLD_NEXT, name) })
}

unsafe extern "C" fn find_and_wrap(handle: *mut c_void, name: *const c_char, _: usize, caller: usize) -> *mut c_void {
    // SAFETY: these are the program's arguments to `dlsym`.
    let (found, wrapper) = unsafe { (real_dlsym()(handle, name), wrapper_of(CStr::from_ptr(name))) };
    let Some(wrapper) = wrapper.filter(|_| !found.is_null()) else { return found };
    let _blocked = SignalsBlocked::new();
    if library::is_own(found as usize) {
        // SAFETY: as above.
        return if unsafe { find_past_exports(handle, name) }.is_null() { std::ptr::null_mut() } else { found };
    }
    if is_internal_lookup(wrapper.plan.name, found as usize, caller) {
        return found;
    }
    wrap::stub_for(Some(wrapper), wrapper.plan.name, found as usize) as *mut c_void
}

/// Whether a loader, a driver or another interposer is looking for what lies below it.
fn is_internal_lookup(name: &CStr, found: usize, caller: usize) -> bool {
    const ENTRY: &CStr = c"clGetExtensionFunctionAddress";
    // A loader that is linked into the program exports nothing, but asks drivers for just these.
    let probes_driver = || Library::containing(found).is_some_and(|library| library.is_driver());
    Library::containing(caller).is_some_and(|caller| caller.defines(ENTRY).is_some())
        || [ENTRY, c"clGetPlatformInfo"].contains(&name) && probes_driver()
}
