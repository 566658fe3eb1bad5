//! Asks the dynamic linker what a loaded library defines.
//!
//! These calls take the linker's lock, which a thread also holds while it runs a constructor that
//! calls OpenCL. So none of the shim's own locks may be held around them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use super::loaded::Loaded;
use super::{arch, loaded};

/// Whether `address` lies in the shim itself.
pub fn is_own(address: usize) -> bool {
    static OWN: OnceLock<Option<Loaded>> = OnceLock::new();
    let own = OWN.get_or_init(|| loaded::containing(is_own as *const () as usize));
    own.as_ref().is_some_and(|own| own.range.contains(&address))
}

/// Whether the library is in the program's global scope, and not only a loader's layer.
pub fn is_preloaded() -> bool {
    let _error = KeepDlerror::new();
    // SAFETY: the handle is that of the program, which needs no closing.
    symbol(unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) }, c"clDeinitLayer").is_some_and(is_own)
}

/// How far glibc's record of a thread's last linker error lies from its `errno`, or 0 before glibc 2.34.
static DLERROR_OFFSET: AtomicIsize = AtomicIsize::new(0);

pub fn prepare() {
    // SAFETY: the names are C strings. Both variables lie in the C library's own thread-local block.
    unsafe {
        let record = libc::dlvsym(libc::RTLD_DEFAULT, c"__libc_dlerror_result".as_ptr(), c"GLIBC_PRIVATE".as_ptr());
        libc::dlerror();
        if !record.is_null() {
            DLERROR_OFFSET.store(record as isize - libc::__errno_location() as isize, Relaxed);
        }
    }
}

/// Each call to the linker frees the message of the one before. While this lives, the program's is out of reach, and
/// the shim's own is dropped at the end. No public function can do that.
pub struct KeepDlerror(Option<(*mut usize, usize)>);

impl KeepDlerror {
    pub fn new() -> KeepDlerror {
        let offset = Some(DLERROR_OFFSET.load(Relaxed)).filter(|offset| *offset != 0);
        // SAFETY: the variable is this thread's, and is a pointer for which null means no error.
        KeepDlerror(offset.map(|offset| unsafe {
            let record = libc::__errno_location().wrapping_byte_offset(offset).cast::<usize>();
            (record, record.replace(0))
        }))
    }
}

impl Drop for KeepDlerror {
    fn drop(&mut self) {
        // SAFETY: the first call takes any message and the second frees it. The variable is as in `new`.
        unsafe {
            if !libc::dlerror().is_null() {
                libc::dlerror();
            }
            self.0.into_iter().for_each(|(record, saved)| record.write(saved));
        }
    }
}

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The `dlsym` that the shim's own hides. Allocators call it while they start, so this takes no lock and no
/// thread-local.
pub fn real_dlsym() -> Dlsym {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Relaxed) == 0 {
        // SAFETY: glibc has this version of `dlsym` on every system, with this signature. Asking it for the next
        // definition keeps any later interposer in the chain.
        let next = unsafe {
            let of_libc: Dlsym =
                std::mem::transmute(libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), arch::GLIBC_BASE.as_ptr()));
            of_libc(libc::RTLD_NEXT, c"dlsym".as_ptr())
        };
        REAL.store(next as usize, Relaxed);
    }
    // SAFETY: the value was made from such a function just above.
    unsafe { std::mem::transmute(REAL.load(Relaxed)) }
}

/// The `dlclose` that the shim's own hides.
///
/// # Safety
/// As for `dlclose`.
pub unsafe fn real_dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the C library defines the function, with this signature.
    unsafe {
        let real: unsafe extern "C" fn(*mut c_void) -> c_int =
            std::mem::transmute(real_dlsym()(libc::RTLD_NEXT, c"dlclose".as_ptr()));
        real(handle)
    }
}

/// Looks `name` up.
pub fn symbol(handle: *mut c_void, name: &CStr) -> Option<usize> {
    let _error = KeepDlerror::new();
    // SAFETY: callers pass an open handle or `RTLD_NEXT`, and `name` is a C string.
    Some(unsafe { real_dlsym()(handle, name.as_ptr()) } as usize).filter(|address| *address != 0)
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
        let _error = KeepDlerror::new();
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
            let _error = KeepDlerror::new();
            // SAFETY: the handle is open, and this was its only use.
            unsafe { real_dlclose(self.handle) };
        }
    }
}
