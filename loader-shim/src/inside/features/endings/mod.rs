//! Stores how each process ends. A process can tell of its own `exit`, `_exit` and `exec`. Only its parent
//! learns of a fatal signal, so every process that has the library preloaded passes on what `wait` tells it.

mod interposed;
mod traces;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

use cltrace_schema::format::facts::{Ended, Ending, Fact};

use crate::inside::options::OPTIONS;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::library;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::write::guarded;
use crate::inside::write::recording::{Recording, SEES_EXIT};
use crate::machine;

/// The address of glibc's `__libc_single_threaded`, or 0 before glibc 2.32.
static SINGLE_THREADED: AtomicUsize = AtomicUsize::new(0);
/// The latest processes that this one has sent a signal to, each at its pid's remainder.
static SIGNALLED: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];
/// The pid of this process, once it has stored that a signal ended a child.
static SAW_A_KILL: AtomicU32 = AtomicU32::new(0);

/// Runs in the constructor of a preloaded library, before the program has a second thread.
pub fn prepare() {
    interposed::prepare();
    traces::prepare();
    let find = |name| library::symbol(libc::RTLD_DEFAULT, name);
    SINGLE_THREADED.store(find(c"__libc_single_threaded").unwrap_or(0), Relaxed);
    // Go's runtime exits with a system call of its own.
    SEES_EXIT.store(find(c"_exit").is_some_and(library::is_own) && find(c"crosscall2").is_none(), Relaxed);
    if !OPTIONS.is_root {
        let pid = std::process::id();
        traces::append(pid, || Fact::Executed {
            pid,
            started: machine::process_start(),
            time: machine::monotonic_nanos(),
        });
    }
}

/// This process is about to exit.
pub fn exits(status: i32) {
    if let Some(recording) = Recording::attached() {
        recording.add_exit(status);
    } else if SAW_A_KILL.load(Relaxed) != 0 && SAW_A_KILL.load(Relaxed) == std::process::id() {
        ended(std::process::id(), Ending::Exited(status & 0xff));
    }
}

fn signalled(pid: u32) {
    SIGNALLED[pid as usize % SIGNALLED.len()].store(pid, Relaxed);
}

fn ended(pid: u32, ending: Ending) {
    let (blocked, witness) = (SignalsBlocked::new(), std::process::id());
    let was_signalled_by_witness =
        SIGNALLED[pid as usize % SIGNALLED.len()].compare_exchange(pid, 0, Relaxed, Relaxed).is_ok();
    let ended = Ended { pid, time: machine::monotonic_nanos(), ending, witness, was_signalled_by_witness };
    let store = move || traces::append(pid, || Fact::Ended(ended));
    // Another thread could close a descriptor of this one, but a signal handler must not start a thread.
    let is_direct = is_single_threaded() || blocked.may_be_in_handler();
    let is_stored = guarded(|| if is_direct { store() } else { IsolatedThread::run(&blocked, store) });
    if is_stored && matches!(ending, Ending::Signalled(_)) {
        SAW_A_KILL.store(witness, Relaxed);
    }
}

fn is_single_threaded() -> bool {
    // SAFETY: the address is null, or that of a byte in the C library which is there to be read.
    unsafe { (SINGLE_THREADED.load(Relaxed) as *const AtomicU8).as_ref() }.is_some_and(|flag| flag.load(Relaxed) != 0)
}
