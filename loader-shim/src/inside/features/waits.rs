//! The tracer's own waits for commands, for `--sync` and for reading buffers. It skips a wait that might never end.

use std::cell::Cell;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::cl::CL_SUCCESS;

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Callback, Plan, Returned, note, slot};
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
    fn watches(&self, _plan: &Plan) -> bool {
        OPTIONS.syncs || OPTIONS.reads_buffers()
    }
}

impl Hook for Waits {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], overrides: &mut CallOverrides) {
        if OPTIONS.syncs && call.plan.event.is_some() {
            // The wait may crash or hang, and the trace should then show the launch and its caller.
            (overrides.waits, overrides.is_early, overrides.wants_stack) = (true, true, true);
        }
        self.is_wanted = overrides.waits;
        if let (Some(slot::clSetEventCallback), [_, _, function @ (1..), user_data, ..]) = (call.plan.slot, passed) {
            let own = Box::into_raw(Box::new(Callback { function: *function, user_data: *user_data }));
            (*function, *user_data) = (on_event as *const () as u64, own as u64);
        }
    }

    /// The exit is not recorded yet, so a crash during the wait lands on the call.
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let (Some(driver), Some(recording), false) =
            (Driver::of(call), Recording::attached(), returned.failed(call.plan))
        else {
            return;
        };
        match call.plan.name() {
            "clCreateUserEvent" | "clEnqueueWaitSemaphoresKHR" => _ = UNSIGNALLED.get().fetch_add(1, Relaxed),
            "clSetUserEventStatus" | "clEnqueueSignalSemaphoresKHR" => _ = UNSIGNALLED.get().fetch_sub(1, Relaxed),
            _ => {}
        }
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

unsafe extern "C-unwind" fn on_event(event: u64, status: i32, own: *mut Callback) {
    let outer = IS_IN_CALLBACK.replace(true);
    // SAFETY: a driver calls each event callback once, with the box that was made for it.
    unsafe {
        let Callback { function, user_data } = *Box::from_raw(own);
        std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, i32, u64)>(function)(event, status, user_data);
    }
    IS_IN_CALLBACK.set(outer);
}

/// Waits for the queue of a call that enqueues, and returns the status. It does not wait, and returns `None`, unless
/// every command can end without the program doing anything more.
///
/// # Safety
/// The call's queue is live.
pub unsafe fn finish(call: &Call, driver: Driver) -> Option<i32> {
    let is_safe = UNSIGNALLED.get().load(Relaxed) <= 0 && !IS_IN_CALLBACK.get() && call.plan.begins_with_queue();
    // SAFETY: the caller's promise.
    is_safe.then(|| unsafe { driver.finish(call.args[0]) }.map_or_else(|error| error.status(), |()| CL_SUCCESS))
}
