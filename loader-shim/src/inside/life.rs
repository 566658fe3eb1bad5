//! What happens when the library loads, and when a thread ends, the process forks or it exits.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{LazyLock, Once};

use cltrace_schema::settings;

use super::attach::{library, private_scopes, unreached};
use super::device::Lease;
use super::endings;
use super::options::OPTIONS;
use super::stacks::loaded;
use super::sys::guard::{Quiet, contained};
use super::sys::{clock, errand, fork, message, trouble};
use super::thread::Thread;
use super::write::output;
use super::write::process::Process;
use super::write::writer::Writer;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

/// glibc stores the values of higher keys in memory from `malloc`.
const LAST_INLINE_KEY: libc::pthread_key_t = 31;

/// The C library of a `dlmopen` namespace gives out keys from 0 again, for the same slots of each thread. A driver
/// there would take this key's value for its own, so the key is a high one. If none is free it is invalid, which is
/// harmless.
static THREAD_END: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let (mut key, mut lower) = (libc::pthread_key_t::MAX, Vec::new());
    // SAFETY: `key` is a valid place to write, and the keys that are deleted were made here and never used.
    unsafe {
        while libc::pthread_key_create(&mut key, Some(on_thread_end)) == 0 && key < LAST_INLINE_KEY {
            lower.push(std::mem::replace(&mut key, libc::pthread_key_t::MAX));
        }
        lower.into_iter().for_each(|key| _ = libc::pthread_key_delete(key));
    }
    key
});

/// Sets the library up. Another library's constructor may call OpenCL before [`on_load`] has run.
pub fn prepare() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        // This library has its own copy of `std`, so the program's hook is not touched.
        std::panic::set_hook(Box::new(trouble::remember_panic));
        library::prepare();
        LazyLock::force(&OPTIONS);
        clock::prepare();
        message::prepare();
        // SAFETY: the handlers stay loaded, since the library is linked with `-z nodelete`.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_forking_parent), Some(in_forked_child)) };
        watch_thread_end();
    });
}

extern "C" fn on_load() {
    let _quiet = Quiet::new();
    prepare();
    // A layer loads while other threads may be reading the environment.
    let is_preloaded = library::is_preloaded();
    if is_preloaded {
        endings::prepare();
        unreached::prepare();
        super::sys::truncation::prepare();
    }
    if OPTIONS.is_root && is_preloaded {
        share_run();
    }
}

/// Tells the process's descendants which run they belong to.
fn share_run() -> Option<()> {
    type Setenv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    let (name, value) = (CString::new(settings::RUN).ok()?, CString::new(OPTIONS.run.to_value().into_vec()).ok()?);
    // SAFETY: this is the C library's `setenv` (bash has its own, which cannot run yet), and a
    // preloaded library's constructor runs before the program has started a thread.
    unsafe {
        let setenv: Setenv = std::mem::transmute(library::symbol(libc::RTLD_NEXT, c"setenv")?);
        setenv(name.as_ptr(), value.as_ptr(), 1);
    }
    Some(())
}

pub fn watch_thread_end() {
    // SAFETY: the value is never dereferenced.
    unsafe { libc::pthread_setspecific(*THREAD_END, std::ptr::dangling()) };
}

/// A later destructor that calls OpenCL takes a writer again, and glibc then runs this once more.
extern "C" fn on_thread_end(_: *mut c_void) {
    // SAFETY: these have no preconditions.
    if unsafe { libc::gettid() == libc::getpid() } {
        errand::main_has_ended();
    }
    Lease::forget_recent();
    retire_writers();
}

fn retire_writers() {
    let thread = Thread::current();
    if thread.has_writer.get() {
        contained(|| thread.give_up_writers(&Quiet::new()).try_for_each(Writer::retire));
    }
}

extern "C" fn before_fork() {
    let (_quiet, thread) = (Quiet::new(), Thread::current());
    fork::begin();
    if let Some(writer) = thread.take_writer() {
        writer.expire();
        thread.put_writer(writer);
    }
}

extern "C" fn in_forking_parent() {
    fork::end_in_parent();
}

/// The parent's writers, locks and extents are left as they are: its other threads may have been
/// in the middle of using them, and the parent goes on filling the extents.
pub extern "C" fn in_forked_child() {
    let quiet = Quiet::new();
    let Some(forked_at) = fork::end_in_child() else { return };
    // SAFETY: a child has no other thread.
    unsafe { Process::forget_parent(forked_at) };
    Thread::current().give_up_writers(&quiet).count();
    Lease::forget_recent();
    watch_thread_end();
}

/// A handler that is registered while `exit` is running goes after every library's destructor.
extern "C" fn on_unload() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // SAFETY: the handler stays loaded, and ignores its argument.
    unsafe { on_exit(on_process_exit, std::ptr::null_mut()) };
}

extern "C" fn on_process_exit(status: c_int, _: *mut c_void) {
    contained(private_scopes::at_exit);
    endings::exits(status);
    let Some(process) = Process::attached() else { return };
    retire_writers();
    if let Some(export) = &process.export {
        let own = loaded::containing(on_unload as *const () as usize).map(|own| own.name).unwrap_or_default();
        let library = OPTIONS.started_in.join(std::ffi::OsStr::from_bytes(own.to_bytes()));
        output::export(&Quiet::new(), &library, process.file.path(), export);
    }
}

/// GCC's AddressSanitizer refuses to start behind a preloaded library unless it is told otherwise.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
