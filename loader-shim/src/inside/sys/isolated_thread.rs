//! Runs one job on a short-lived thread that has a descriptor table of its own.
//!
//! A program may close any descriptor and reuse its number, so the shim opens no file on the
//! program's threads. The thread is a bare pthread: `std::thread` and channels register
//! thread-local destructors, which takes the dynamic linker's lock, and a constructor that calls
//! OpenCL holds that lock while it waits here.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Result;

use super::signals::SignalsBlocked;
use super::thread::Thread;

static MAIN_HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// After `main` has called `pthread_exit`, whichever thread ends last runs `exit`. That must not be
/// an isolated thread, which lacks the program's descriptors, so from now on jobs run on the calling thread.
pub fn main_has_ended() {
    MAIN_HAS_ENDED.store(true, Relaxed);
}

/// It must be finished before the thread that started it ends, for the same reason.
pub struct IsolatedThread<T> {
    thread: Option<libc::pthread_t>,
    /// A box, which belongs to the thread while there is one.
    task: NonNull<Task<T>>,
}

struct Task<T> {
    job: Option<Box<dyn FnOnce() -> T + Send>>,
    result: Option<Result<T>>,
}

impl<T> Task<T> {
    fn run(&mut self) {
        self.result = self.job.take().map(|job| catch_unwind(AssertUnwindSafe(job)));
    }
}

impl<T: Send + 'static> IsolatedThread<T> {
    /// The new thread inherits the blocked signals of `_blocked`.
    pub fn start(_blocked: &SignalsBlocked, job: impl FnOnce() -> T + Send + 'static) -> IsolatedThread<T> {
        extern "C" fn main<T>(task: *mut c_void) -> *mut c_void {
            // SAFETY: closing descriptors in a private copy of the table affects no other thread.
            // Where the kernel lacks the call, the job briefly uses the shared table.
            unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
            // SAFETY: `start` passes the task, and nothing else touches it until the join.
            unsafe { &mut *task.cast::<Task<T>>() }.run();
            std::ptr::null_mut()
        }
        let mut task = NonNull::from(Box::leak(Box::new(Task { job: Some(Box::new(job)), result: None })));
        let mut thread = 0;
        // `pthread_create` calls `malloc`, which a signal handler may have interrupted.
        let may_start = !MAIN_HAS_ENDED.load(Relaxed) && !Thread::current().is_in_malloc.get();
        // SAFETY: the job is `Send`, and the task outlives the thread.
        let started = may_start
            && unsafe { libc::pthread_create(&mut thread, std::ptr::null(), main::<T>, task.as_ptr().cast()) } == 0;
        if !started {
            // SAFETY: no thread has the task.
            unsafe { task.as_mut() }.run();
        }
        IsolatedThread { thread: started.then_some(thread), task }
    }

    pub fn wait(&mut self, _blocked: &SignalsBlocked) {
        if let Some(thread) = self.thread.take() {
            // SAFETY: the thread is joined once.
            unsafe { libc::pthread_join(thread, std::ptr::null_mut()) };
        }
    }

    pub fn finish(mut self, blocked: &SignalsBlocked) -> T {
        self.wait(blocked);
        // SAFETY: the pointer was made from a box, and the thread has ended.
        let task = unsafe { Box::from_raw(self.task.as_ptr()) };
        task.result.expect("the task has run").unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub fn run(blocked: &SignalsBlocked, job: impl FnOnce() -> T + Send + 'static) -> T {
        IsolatedThread::start(blocked, job).finish(blocked)
    }
}
