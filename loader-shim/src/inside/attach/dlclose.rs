//! Learns when a module may have gone.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::dlsym;
use crate::inside::stacks::loaded::GENERATION;

/// Interposes `dlclose`, since another module may come to lie where this one did.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the program's own argument.
    let result = unsafe { close(handle) };
    GENERATION.fetch_add(1, Relaxed);
    result
}

/// The `dlclose` that the shim's hides.
///
/// # Safety
/// As for `dlclose`.
pub unsafe fn close(handle: *mut c_void) -> c_int {
    // SAFETY: the C library defines the function, with this signature.
    unsafe {
        let real: unsafe extern "C" fn(*mut c_void) -> c_int =
            std::mem::transmute(dlsym::real()(libc::RTLD_NEXT, c"dlclose".as_ptr()));
        real(handle)
    }
}
