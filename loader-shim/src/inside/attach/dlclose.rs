//! Learns when a module may have gone.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use crate::inside::sys::library::real_dlclose;
use crate::inside::sys::loaded::GENERATION;

/// Interposes `dlclose`, since another module may come to lie where this one did.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the program's own argument.
    let result = unsafe { real_dlclose(handle) };
    GENERATION.fetch_add(1, Relaxed);
    result
}
