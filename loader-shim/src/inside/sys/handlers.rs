//! The shim's handlers for memory faults: SIGBUS for a truncated trace, and SIGSEGV for the pages that `--sanitize`
//! protects.
//!
//! Each takes the place of the program's handler, with the program's mask and flags, and passes on every signal that
//! the shim has not caused. `sigaction` and `signal` hide it.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use libc::{SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGBUS, SIGSEGV, sighandler_t, siginfo_t};

use super::next_symbol::NextSymbol;

static SIGACTION: NextSymbol = NextSymbol::new(c"sigaction");
static SIGNAL: NextSymbol = NextSymbol::new(c"signal");
static IS_INTERPOSING: AtomicBool = AtomicBool::new(false);

pub static BUS_ERROR: Handler = Handler::new(SIGBUS);
pub static SEGMENTATION_FAULT: Handler = Handler::new(SIGSEGV);

pub struct Fault {
    /// The `si_code`.
    pub code: c_int,
    pub address: usize,
}

pub struct Handler {
    signal: c_int,
    /// Returns whether the fault was the shim's, so that the instruction can run again.
    resolve: OnceLock<fn(Fault) -> bool>,
    /// What the program has asked for.
    own_handler: AtomicUsize,
    own_flags: AtomicI32,
}

/// For a library that is preloaded.
pub fn prepare() {
    [&SIGACTION, &SIGNAL].iter().for_each(|next| _ = next.address());
    IS_INTERPOSING.store(true, Relaxed);
}

/// Whether the shim's handlers stay in place when the program installs its own.
pub fn is_interposing() -> bool {
    IS_INTERPOSING.load(Relaxed)
}

/// # Safety
/// As for `sigaction`.
unsafe fn real_sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    // SAFETY: the caller's promise, and the C library defines the function with this signature.
    unsafe { transmute::<usize, Sigaction>(SIGACTION.address())(signal, new, old) }
}

fn entry_address() -> sighandler_t {
    on_signal as *const () as sighandler_t
}

impl Handler {
    const fn new(signal: c_int) -> Handler {
        let (own_handler, own_flags) = (AtomicUsize::new(SIG_DFL), AtomicI32::new(0));
        Handler { signal, resolve: OnceLock::new(), own_handler, own_flags }
    }

    fn installed_for(signal: c_int) -> Option<&'static Handler> {
        let is_it = |handler: &&Handler| handler.signal == signal && handler.resolve.get().is_some();
        [&BUS_ERROR, &SEGMENTATION_FAULT].into_iter().find(is_it)
    }

    /// Returns whether the handler is in place.
    pub fn install(&self, resolve: fn(Fault) -> bool) -> bool {
        let _ = self.resolve.set(resolve);
        self.go_first()
    }

    /// Puts the shim's handler in front of the present one. A signal that is ignored stays so, since `exec` keeps that.
    fn go_first(&self) -> bool {
        // SAFETY: zeros are a valid action, and the handler stays loaded.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            if real_sigaction(self.signal, ptr::null(), &mut action) != 0 || action.sa_sigaction == SIG_IGN {
                return false;
            }
            if action.sa_sigaction == entry_address() {
                return true;
            }
            self.own_handler.store(action.sa_sigaction, Relaxed);
            self.own_flags.store(action.sa_flags, Relaxed);
            // Go demands the alternate stack of every handler that may run on its threads.
            let stack = if action.sa_sigaction == SIG_DFL { SA_ONSTACK } else { 0 };
            (action.sa_sigaction, action.sa_flags) =
                (entry_address(), action.sa_flags & !SA_RESETHAND | SA_SIGINFO | stack);
            real_sigaction(self.signal, &action, ptr::null_mut()) == 0
        }
    }
}

unsafe extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(handler) = Handler::installed_for(signal) else { return };
    // SAFETY: the kernel passes the signal's description. Another handler that calls this one may pass none.
    let (code, address) = unsafe { info.as_ref().map_or((0, 0), |info| (info.si_code, info.si_addr() as usize)) };
    if handler.resolve.get().is_some_and(|resolve| resolve(Fault { code, address })) {
        return;
    }
    let (own, flags) = (handler.own_handler.load(Relaxed), handler.own_flags.load(Relaxed));
    if flags & SA_RESETHAND != 0 {
        handler.own_handler.store(SIG_DFL, Relaxed);
    }
    // SAFETY: zeros are the default action, and the program gave the handler for this signal. One without
    // `SA_SIGINFO` ignores the further arguments.
    unsafe {
        if own != SIG_DFL {
            return transmute::<usize, unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void)>(own)(
                signal, info, context,
            );
        }
        real_sigaction(signal, &zeroed(), ptr::null_mut());
        // An instruction that has faulted runs again, and faults again. Both signals give such faults these codes.
        if !(libc::BUS_ADRALN..=libc::BUS_MCEERR_AR).contains(&code) {
            libc::raise(signal);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the program's own arguments.
    let result = unsafe { real_sigaction(signal, new, old) };
    if let Some(handler) = Handler::installed_for(signal).filter(|_| result == 0) {
        // SAFETY: the C library has just filled it.
        if let Some(old) = unsafe { old.as_mut() }.filter(|old| old.sa_sigaction == entry_address()) {
            (old.sa_sigaction, old.sa_flags) = (handler.own_handler.load(Relaxed), handler.own_flags.load(Relaxed));
        }
        if !new.is_null() {
            handler.go_first();
        }
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, new: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own arguments, and the C library defines the function with this signature.
    let old = unsafe {
        transmute::<usize, unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t>(SIGNAL.address())(signal, new)
    };
    let Some(handler) = Handler::installed_for(signal) else { return old };
    let old = if old == entry_address() { handler.own_handler.load(Relaxed) } else { old };
    handler.go_first();
    old
}
