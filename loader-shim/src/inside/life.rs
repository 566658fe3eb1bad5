//! What happens when the library loads, and when a thread ends, the process forks or it exits.

use std::env;
use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Once};

use cltrace_schema::settings;

use super::attach::{library, unreached};
use super::device::Lease;
use super::endings;
use super::options::OPTIONS;
use super::stacks::loaded;
use super::sys::guard::{Quiet, contained};
use super::sys::{clock, errand, message};
use super::thread::Thread;
use super::write::output;
use super::write::process::Process;
use crate::machine;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

static FORK_TIME: AtomicU64 = AtomicU64::new(0);

static THREAD_END: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = libc::pthread_key_t::MAX;
    // SAFETY: `key` is a valid place to write. If no key is free it stays invalid, which is harmless.
    unsafe { libc::pthread_key_create(&mut key, Some(on_thread_end)) };
    key
});

/// Sets the library up. Another library's constructor may call OpenCL before [`on_load`] has run.
pub fn prepare() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        // This library has its own copy of `std`, so the program's hook is not touched.
        std::panic::set_hook(Box::new(|_| {}));
        LazyLock::force(&OPTIONS);
        clock::prepare();
        message::prepare();
        // SAFETY: the handlers stay loaded, since the library is linked with `-z nodelete`.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(loaded::release), Some(in_forked_child)) };
        watch_thread_end();
    });
}

extern "C" fn on_load() {
    let _quiet = Quiet::new();
    prepare();
    // A layer loads while other threads may be reading the environment.
    let is_preloaded = env::var_os("LD_PRELOAD").is_some_and(|list| list.to_string_lossy().contains("cltrace"));
    if is_preloaded {
        endings::prepare();
        unreached::prepare();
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
    retire_writer();
}

fn retire_writer() {
    if let Some(writer) = Thread::current().take_writer() {
        contained(|| writer.retire());
    }
}

/// A child has the objects that its parent had at this moment.
unsafe extern "C" fn before_fork() {
    // SAFETY: both of the handlers that follow a fork release the lock.
    unsafe { loaded::hold() };
    FORK_TIME.store(machine::monotonic_nanos(), Relaxed);
}

/// The parent's writers, locks and extents are left as they are: its other threads may have been
/// in the middle of using them, and the parent goes on filling the extents.
unsafe extern "C" fn in_forked_child() {
    // SAFETY: `loaded::hold` ran before the fork, and the child has no other thread.
    unsafe {
        loaded::release();
        Process::forget_parent(FORK_TIME.load(Relaxed));
    }
    Thread::current().take_writer();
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
    endings::exits(status);
    let Some(process) = Process::attached() else { return };
    retire_writer();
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
