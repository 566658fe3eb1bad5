//! Hands out wrappers to programs that open a loader and look its functions up. The program opens
//! the loader itself, so it gets the one that it would have got, and fails as it would have failed.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::format::facts::Fact;

use super::library::{self, Library};
use super::{bindings, exports, private_scopes};
use crate::inside::arch;
use crate::inside::sys::guard::{Quiet, contained};
use crate::inside::wrap::{WRAPPERS, Wrapper};
use crate::inside::write::process::Process;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The `dlsym` that the program would have called. Allocators call it while they start, so this
/// takes no lock and no thread-local.
pub fn real() -> Dlsym {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Relaxed) == 0 {
        REAL.store(arch::next_dlsym() as usize, Relaxed);
    }
    // SAFETY: the value was made from such a function just above.
    unsafe { std::mem::transmute(REAL.load(Relaxed)) }
}

/// The function that answers this `dlsym`. It gets the caller's address as a third argument.
///
/// # Safety
/// `name` is a C string, as `dlsym` requires.
pub unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char, caller: usize) -> usize {
    if ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&handle) {
        // SAFETY: the program's own handle.
        unsafe { private_scopes::before_lookup(handle) };
    }
    // SAFETY: the caller's promise.
    match wrapper_of(unsafe { CStr::from_ptr(name) }) {
        Some(wrapper) if handle == libc::RTLD_DEFAULT => {
            let _quiet = Quiet::new();
            let exists = exports::in_scope(wrapper.plan.name, caller).is_some();
            if exists { real() as usize } else { find_past_exports as *const () as usize }
        }
        Some(_) if handle != libc::RTLD_NEXT => find_and_wrap as *const () as usize,
        _ => real() as usize,
    }
}

pub fn wrapper_of(name: &CStr) -> Option<&'static Wrapper> {
    let is_opencl = matches!(name.to_bytes(), [b'c', b'l', b'A'..=b'Z', ..]);
    is_opencl.then(|| WRAPPERS.iter().find(|wrapper| wrapper.plan.slot.is_some() && wrapper.plan.name == name))?
}

/// A program that probes for OpenCL must not find the shim's exports where there is no loader.
unsafe extern "C" fn find_past_exports(_: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: `name` is the program's argument to `dlsym`. A tail call would make it the caller.
    std::hint::black_box(unsafe { real()(libc::RTLD_NEXT, name) })
}

unsafe extern "C" fn find_and_wrap(handle: *mut c_void, name: *const c_char, caller: usize) -> *mut c_void {
    // SAFETY: these are the program's arguments to `dlsym`.
    let (found, wrapper) = unsafe { (real()(handle, name), wrapper_of(CStr::from_ptr(name))) };
    let Some(wrapper) = wrapper.filter(|_| !found.is_null()) else { return found };
    let _quiet = Quiet::new();
    if library::is_own(found as usize) {
        // SAFETY: as above.
        return if unsafe { find_past_exports(handle, name) }.is_null() { std::ptr::null_mut() } else { found };
    }
    if is_plumbing(wrapper.plan.name, found as usize, caller) {
        return found;
    }
    let stub = bindings::bind(wrapper.body as usize, found as usize);
    if stub.is_none() {
        let function = wrapper.plan.name.to_string_lossy().into_owned();
        contained(|| Process::current()?.state(&Fact::Untraced { function }));
    }
    stub.map_or(found, |stub| stub as *mut c_void)
}

/// Whether a loader, a driver or another interposer is looking for what lies below it.
fn is_plumbing(name: &CStr, found: usize, caller: usize) -> bool {
    const ENTRY: &CStr = c"clGetExtensionFunctionAddress";
    // A loader that is linked into the program exports nothing, but asks drivers for just these.
    let probes_driver = || Library::containing(found).is_some_and(|library| library.is_driver());
    Library::containing(caller).is_some_and(|caller| caller.defines(ENTRY).is_some())
        || [ENTRY, c"clGetPlatformInfo"].contains(&name) && probes_driver()
}
