//! The tracer's own waits for commands, for `--sync` and for reading buffers. It skips a wait that might never end.

use std::cell::Cell;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::cl::CL_SUCCESS;

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Plan, Returned, note};
use crate::inside::driver::Driver;
use crate::inside::options::OPTIONS;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::notes;
use crate::inside::write::recording::Recording;
use crate::opencl::OpenCl;

/// The user events and semaphores that commands may wait for, and that only the program can complete.
static UNSIGNALLED: PerProcess<AtomicI64> = PerProcess::new();

thread_local! {
    /// A driver's thread that waits inside a callback waits for itself.
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub struct Waits {
    is_wanted: bool,
}

impl OptionalHook for Waits {
    fn watches(&self, plan: &Plan) -> bool {
        OPTIONS.syncs || OPTIONS.reads_buffers() || OPTIONS.sanitize.is_some() && unsignalled_by(plan) != 0
    }
}

impl Hook for Waits {
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64], overrides: &mut CallOverrides) {
        if OPTIONS.syncs && call.plan.event.is_some() {
            // The wait may crash or hang, and the trace should then show the launch and its caller.
            (overrides.waits, overrides.is_early, overrides.wants_stack) = (true, true, true);
        }
        self.is_wanted = overrides.waits;
    }

    /// The exit is not recorded yet, so a crash during the wait lands on the call.
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let (Some(driver), Some(recording), false) =
            (Driver::of(call), Recording::attached(), returned.failed(call.plan))
        else {
            return;
        };
        UNSIGNALLED.get().fetch_add(unsignalled_by(call.plan), Relaxed);
        if self.is_wanted {
            // SAFETY: the driver has accepted the call's queue.
            returned.waited = unsafe { finish(call, driver) };
            returned.end = recording.clock.now();
        }
    }

    unsafe fn finally(&mut self, call: &Call, returned: &Returned) {
        match returned.waited {
            Some(CL_SUCCESS) => {}
            Some(status) => notes::write(note::WAIT_FAILED, &[u64::from(status as u32)], &[], 0),
            None if self.is_wanted && OPTIONS.syncs && !returned.failed(call.plan) => {
                notes::write(note::WAIT_SKIPPED, &[], &[], 0)
            }
            None => {}
        }
    }
}

/// How a successful call changes [`UNSIGNALLED`].
fn unsignalled_by(plan: &Plan) -> i64 {
    match plan.name() {
        "clCreateUserEvent" | "clEnqueueWaitSemaphoresKHR" => 1,
        "clSetUserEventStatus" | "clEnqueueSignalSemaphoresKHR" => -1,
        _ => 0,
    }
}

/// Runs the program's callback for an event.
pub fn in_callback(callback: impl FnOnce()) {
    let outer = IS_IN_CALLBACK.replace(true);
    callback();
    IS_IN_CALLBACK.set(outer);
}

pub fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}

/// Whether every command so far can end without the program doing anything more.
pub fn can_wait() -> bool {
    UNSIGNALLED.get().load(Relaxed) <= 0 && !is_in_callback()
}

/// Waits for the queue of a call that enqueues, and returns the status. It does not wait, and returns `None`, unless
/// it [`can_wait`].
///
/// # Safety
/// The call's queue is live.
pub unsafe fn finish(call: &Call, driver: Driver) -> Option<i32> {
    let is_safe = can_wait() && call.plan.begins_with_queue();
    // SAFETY: the caller's promise.
    is_safe.then(|| unsafe { driver.finish(call.args[0]) }.map_or_else(|error| error.status(), |()| CL_SUCCESS))
}
