//! What happens when the library loads, and when the process exits.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use cltrace_schema::settings;

use super::attach::{private_scopes, unreached};
use super::features::endings;
use super::options::OPTIONS;
use super::sys::signals::SignalsBlocked;
use super::sys::{handlers, library, loaded};
use super::write::recording::Recording;
use super::write::thread::retire_writers;
use super::write::{self, guarded, output};

#[ctor::ctor(unsafe)]
fn on_load() {
    let _blocked = SignalsBlocked::new();
    write::prepare();
    // A layer interposes nothing, and loads while other threads may be reading the environment.
    if library::is_preloaded() {
        endings::prepare();
        unreached::prepare();
        handlers::prepare();
        if OPTIONS.is_root {
            share_run();
        }
    }
}

/// Tells the process's descendants which run they belong to.
fn share_run() {
    type Setenv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    let (name, value) = (CString::new(settings::RUN), CString::new(OPTIONS.run.to_value().into_vec()));
    if let (Ok(name), Ok(value), Some(setenv)) = (name, value, library::symbol(libc::RTLD_NEXT, c"setenv")) {
        // SAFETY: this is the C library's `setenv` (bash has its own, which cannot run yet), and a
        // preloaded library's constructor runs before the program has started a thread.
        unsafe { std::mem::transmute::<usize, Setenv>(setenv)(name.as_ptr(), value.as_ptr(), 1) };
    }
}

/// A handler that is registered while `exit` is running goes after every library's destructor.
#[dtor::dtor(unsafe, method = linker)]
fn on_unload() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // SAFETY: the handler stays loaded, and ignores its argument.
    unsafe { on_exit(on_process_exit, std::ptr::null_mut()) };
}

extern "C" fn on_process_exit(status: c_int, _: *mut c_void) {
    guarded(private_scopes::at_exit);
    endings::exits(status);
    let Some(recording) = Recording::attached() else { return };
    retire_writers();
    if let Some(export) = &recording.export {
        let own = loaded::containing(on_process_exit as *const () as usize).map(|own| own.name).unwrap_or_default();
        let library = OPTIONS.started_in.join(OsStr::from_bytes(own.to_bytes()));
        output::export(&SignalsBlocked::new(), &library, recording.file.path(), export);
    }
}

/// GCC's AddressSanitizer refuses to start behind a preloaded library unless it is told otherwise.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
