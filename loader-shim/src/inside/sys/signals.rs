//! Hides the tracer's slow paths from signal handlers and from `errno`.

use std::mem::MaybeUninit;

/// Puts `errno` back when it is dropped. Drivers set it even on success, and the program sees theirs.
pub struct KeepErrno(i32);

impl KeepErrno {
    #[inline]
    pub fn new() -> KeepErrno {
        // SAFETY: the location is this thread's `errno`.
        KeepErrno(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeepErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the location is this thread's `errno`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

unsafe extern "C" {
    fn pthread_setcancelstate(state: i32, old: *mut i32) -> i32;
}

/// While this lives the thread takes no signal and no cancellation, so it may hold a lock: a handler
/// that calls `exit` often goes on to release OpenCL objects. It costs two system calls.
pub struct SignalsBlocked {
    signals: libc::sigset_t,
    cancel_state: i32,
    _errno: KeepErrno,
}

impl SignalsBlocked {
    pub fn new() -> SignalsBlocked {
        const PTHREAD_CANCEL_DISABLE: i32 = 1;
        let _errno = KeepErrno::new();
        let (mut all, mut signals, mut cancel_state) = (MaybeUninit::uninit(), MaybeUninit::zeroed(), 0);
        // SAFETY: each set is filled before it is read.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            // The kernel would end the process for a fault with this one blocked, and `truncation` handles that.
            libc::sigdelset(all.as_mut_ptr(), libc::SIGBUS);
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), signals.as_mut_ptr());
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
            SignalsBlocked { signals: signals.assume_init(), cancel_state, _errno }
        }
    }

    /// Whether the thread had a signal blocked already, as it has in a signal handler.
    pub fn may_be_in_handler(&self) -> bool {
        // SAFETY: the set is filled.
        (1..libc::SIGRTMAX()).any(|signal| unsafe { libc::sigismember(&self.signals, signal) } == 1)
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: both values are those that `new` saved.
        unsafe {
            pthread_setcancelstate(self.cancel_state, std::ptr::null_mut());
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.signals, std::ptr::null_mut());
        }
    }
}
