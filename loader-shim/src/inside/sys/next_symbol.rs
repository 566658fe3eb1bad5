//! The definition of a function of the C library that the shim's own hides.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::library;

pub struct NextSymbol {
    name: &'static CStr,
    address: AtomicUsize,
}

impl NextSymbol {
    pub const fn new(name: &'static CStr) -> NextSymbol {
        NextSymbol { name, address: AtomicUsize::new(0) }
    }

    /// A signal handler cannot look it up, so callers ask for it once while the library loads.
    pub fn address(&self) -> usize {
        if self.address.load(Relaxed) == 0 {
            self.address.store(library::symbol(libc::RTLD_NEXT, self.name).unwrap_or(0), Relaxed);
        }
        self.address.load(Relaxed)
    }
}
