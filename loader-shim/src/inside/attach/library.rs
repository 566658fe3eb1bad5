//! Asks the dynamic linker what a loaded library defines.
//!
//! These calls take the linker's lock, which a thread also holds while it runs a constructor that
//! calls OpenCL. So none of the shim's own locks may be held around them.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use super::dlsym;
use crate::inside::stacks::loaded::{self, Loaded};

/// Whether `address` lies in the shim itself.
pub fn is_own(address: usize) -> bool {
    static OWN: OnceLock<Option<Loaded>> = OnceLock::new();
    let own = OWN.get_or_init(|| loaded::containing(is_own as *const () as usize));
    own.as_ref().is_some_and(|own| own.range.contains(&address))
}

/// Looks `name` up, and leaves no error behind for the program's `dlerror`.
pub fn symbol(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: callers pass an open handle or `RTLD_NEXT`, and `name` is a C string.
    let address = unsafe { dlsym::real()(handle, name.as_ptr()) } as usize;
    // SAFETY: `dlerror` has no preconditions.
    unsafe { libc::dlerror() };
    (address != 0).then_some(address)
}

/// A reference to a shared library that is already loaded.
pub struct Library {
    handle: *mut c_void,
    pub loaded: Loaded,
}

impl Library {
    /// `None` for the executable and for generated code.
    pub fn containing(address: usize) -> Option<Library> {
        Library::open(loaded::containing(address)?)
    }

    pub fn open(loaded: Loaded) -> Option<Library> {
        if loaded.name.is_empty() {
            return None;
        }
        // SAFETY: the name is a C string, and `RTLD_NOLOAD` runs no constructor.
        let handle = unsafe { libc::dlopen(loaded.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Library { handle, loaded })
    }

    /// `name` in the library or in those that it needs.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        symbol(self.handle, name).filter(|address| !is_own(*address))
    }

    /// `name` in the library itself.
    pub fn defines(&self, name: &CStr) -> Option<usize> {
        self.find(name).filter(|address| self.loaded.range.contains(address))
    }

    /// Whether this is a vendor's driver, which a loader opens.
    pub fn is_driver(&self) -> bool {
        self.defines(c"clIcdGetPlatformIDsKHR").is_some()
            || self.defines(c"clGetExtensionFunctionAddress").is_some() && self.defines(c"clGetPlatformIDs").is_none()
    }

    /// Keeps the library loaded, because the shim holds addresses in it.
    pub fn pin(self) {
        self.into_handle();
    }

    pub fn into_handle(mut self) -> *mut c_void {
        std::mem::take(&mut self.handle)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is open, and this was its only use.
            unsafe { super::dlclose::close(self.handle) };
        }
    }
}
