//! Runs one job on a short-lived thread that has a descriptor table of its own.
//!
//! A program may close any descriptor and reuse its number, so the shim opens no file on the
//! program's threads. The thread is a bare pthread: `std::thread` and channels register
//! thread-local destructors, which takes the dynamic linker's lock, and a constructor that calls
//! OpenCL holds that lock while it waits here.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Result;

use super::guard::Quiet;

static MAIN_HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// After `main` has called `pthread_exit`, whichever thread ends last runs `exit`. That must not be
/// an errand, which lacks the program's descriptors, so from now on jobs run on the calling thread.
pub fn main_has_ended() {
    MAIN_HAS_ENDED.store(true, Relaxed);
}

/// It must be finished before the thread that started it ends, for the same reason.
pub enum Errand<T> {
    Running(libc::pthread_t),
    Done(T),
}

impl<T: Send> Errand<T> {
    /// The new thread inherits the blocked signals of `_quiet`.
    pub fn start<F: FnOnce() -> T + Send + 'static>(_quiet: &Quiet, job: F) -> Errand<T> {
        extern "C" fn main<T, F: FnOnce() -> T>(job: *mut c_void) -> *mut c_void {
            // SAFETY: closing descriptors in a private copy of the table affects no other thread.
            // Where the kernel lacks the call, the job briefly uses the shared table.
            unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
            // SAFETY: `start` passes a boxed `F`, and gives it up.
            let job = unsafe { Box::from_raw(job.cast::<F>()) };
            Box::into_raw(Box::new(catch_unwind(AssertUnwindSafe(job)))).cast()
        }
        let (job, mut thread) = (Box::into_raw(Box::new(job)), 0);
        // SAFETY: the job is `Send`, and exactly one of the two branches takes it back.
        unsafe {
            if !MAIN_HAS_ENDED.load(Relaxed)
                && libc::pthread_create(&mut thread, std::ptr::null(), main::<T, F>, job.cast()) == 0
            {
                Errand::Running(thread)
            } else {
                Errand::Done(Box::from_raw(job)())
            }
        }
    }

    pub fn finish(self, _quiet: &Quiet) -> T {
        match self {
            Errand::Done(result) => result,
            Errand::Running(thread) => {
                let mut result = std::ptr::null_mut();
                // SAFETY: the thread is joined once, and `main` returns a boxed result.
                let result = unsafe {
                    libc::pthread_join(thread, &mut result);
                    Box::from_raw(result.cast::<Result<T>>())
                };
                result.unwrap_or_else(|panic| resume_unwind(panic))
            }
        }
    }

    pub fn run(quiet: &Quiet, job: impl FnOnce() -> T + Send + 'static) -> T {
        Errand::start(quiet, job).finish(quiet)
    }
}
