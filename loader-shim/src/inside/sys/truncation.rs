//! Keeps the program alive when its trace is truncated. A store to a mapped page past the end of a file raises
//! SIGBUS, and nothing can stop another process from truncating one.
//!
//! So this is the one signal that the shim handles. Its handler takes the place of the program's, with the program's
//! mask and flags, and passes on every signal that is not about the trace. `sigaction` and `signal` hide it.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use libc::{SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGBUS, sighandler_t, siginfo_t};

use super::next_symbol::NextSymbol;
use super::pending_error;
use super::pending_error::PendingError;
use super::signals::KeepErrno;
use crate::machine;
use crate::trace_file::MAPPED;

static SIGACTION: NextSymbol = NextSymbol::new(c"sigaction");
static SIGNAL: NextSymbol = NextSymbol::new(c"signal");

static IS_GUARDING: AtomicBool = AtomicBool::new(false);
/// What the program has asked for.
static OWN_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static OWN_FLAGS: AtomicI32 = AtomicI32::new(0);

pub fn prepare() {
    [&SIGACTION, &SIGNAL].iter().for_each(|next| _ = next.address());
}

/// # Safety
/// As for `sigaction`.
unsafe fn real_sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    // SAFETY: the caller's promise, and the C library defines the function with this signature.
    unsafe { transmute::<usize, Sigaction>(SIGACTION.address())(signal, new, old) }
}

fn guard_address() -> sighandler_t {
    on_bus_error as *const () as sighandler_t
}

/// Puts the shim's handler in front of the present one. A signal that is ignored stays so, since `exec` keeps that.
pub fn guard() {
    IS_GUARDING.store(true, Relaxed);
    // SAFETY: zeros are a valid action, and the handler stays loaded.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        if real_sigaction(SIGBUS, ptr::null(), &mut action) == 0
            && ![SIG_IGN, guard_address()].contains(&action.sa_sigaction)
        {
            OWN_HANDLER.store(action.sa_sigaction, Relaxed);
            OWN_FLAGS.store(action.sa_flags, Relaxed);
            // Go demands the alternate stack of every handler that may run on its threads.
            let stack = if action.sa_sigaction == SIG_DFL { SA_ONSTACK } else { 0 };
            (action.sa_sigaction, action.sa_flags) =
                (guard_address(), action.sa_flags & !SA_RESETHAND | SA_SIGINFO | stack);
            real_sigaction(SIGBUS, &action, ptr::null_mut());
        }
    }
}

unsafe extern "C-unwind" fn on_bus_error(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the signal's description. Another handler that calls this one may pass none.
    let (code, address) = unsafe { info.as_ref().map_or((0, 0), |info| (info.si_code, info.si_addr() as usize)) };
    if code == libc::BUS_ADRERR && MAPPED.contains(address) && replace_page(address) {
        return pending_error::raise(PendingError::Truncated);
    }
    let (handler, flags) = (OWN_HANDLER.load(Relaxed), OWN_FLAGS.load(Relaxed));
    if flags & SA_RESETHAND != 0 {
        OWN_HANDLER.store(SIG_DFL, Relaxed);
    }
    // SAFETY: zeros are the default action, and the program gave the handler for this signal. One without
    // `SA_SIGINFO` ignores the further arguments.
    unsafe {
        if handler != SIG_DFL {
            return transmute::<usize, unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void)>(handler)(
                signal, info, context,
            );
        }
        real_sigaction(SIGBUS, &zeroed(), ptr::null_mut());
        // An instruction that has faulted runs again, and faults again.
        if !(libc::BUS_ADRALN..=libc::BUS_MCEERR_AR).contains(&code) {
            libc::raise(SIGBUS);
        }
    }
}

/// Lets the store succeed, into memory that belongs to no file.
fn replace_page(address: usize) -> bool {
    let (_errno, size) = (KeepErrno::new(), machine::page_size());
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED);
    // SAFETY: the page is part of one of the shim's own mappings.
    unsafe { libc::mmap((address - address % size) as *mut c_void, size, access, kind, -1, 0) != libc::MAP_FAILED }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the program's own arguments.
    let result = unsafe { real_sigaction(signal, new, old) };
    if signal == SIGBUS && result == 0 && IS_GUARDING.load(Relaxed) {
        // SAFETY: the C library has just filled it.
        if let Some(old) = unsafe { old.as_mut() }.filter(|old| old.sa_sigaction == guard_address()) {
            (old.sa_sigaction, old.sa_flags) = (OWN_HANDLER.load(Relaxed), OWN_FLAGS.load(Relaxed));
        }
        if !new.is_null() {
            guard();
        }
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own arguments, and the C library defines the function with this signature.
    let old = unsafe {
        transmute::<usize, unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t>(SIGNAL.address())(signal, handler)
    };
    if signal != SIGBUS || !IS_GUARDING.load(Relaxed) {
        return old;
    }
    let old = if old == guard_address() { OWN_HANDLER.load(Relaxed) } else { old };
    guard();
    old
}
