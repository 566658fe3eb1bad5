//! The tracer's own waits, and when one might never end.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use crate::inside::attach::driver::Driver;
use crate::inside::options::OPTIONS;
use crate::inside::wrap::{Call, slot};
use crate::inside::write::process::Process;

thread_local! {
    /// A driver's thread that waits inside a callback waits for itself.
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

pub fn before(call: &Call, passed: &mut [u64]) {
    unsafe extern "C-unwind" fn on_event(event: u64, status: i32, own: *mut [u64; 2]) {
        let outer = IS_IN_CALLBACK.replace(true);
        // SAFETY: a driver calls each event callback once, with the box that was made for it.
        unsafe {
            let [function, user_data] = *Box::from_raw(own);
            std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, i32, u64)>(function)(event, status, user_data);
        }
        IS_IN_CALLBACK.set(outer);
    }
    if let (Some(slot::clSetEventCallback), [_, _, function, user_data], true) =
        (call.plan.slot, passed, OPTIONS.waits())
        && *function != 0
    {
        (*function, *user_data) =
            (on_event as *const () as u64, Box::into_raw(Box::new([*function, *user_data])) as u64);
    }
}

/// Takes note of a call that has succeeded.
pub fn count_obstacles(call: &Call, process: &Process) {
    let step = match super::name(call.plan) {
        "clCreateUserEvent" | "clEnqueueWaitSemaphoresKHR" => 1,
        "clSetUserEventStatus" | "clEnqueueSignalSemaphoresKHR" => u64::MAX,
        _ => return,
    };
    process.steering.obstacles.fetch_add(step, Relaxed);
}

/// Whether every command can end without the program doing anything more.
pub fn is_safe(process: &Process) -> bool {
    process.steering.obstacles.load(Relaxed) as i64 <= 0 && !IS_IN_CALLBACK.get()
}

/// Waits for the call's queue, where that is safe, and returns the status.
///
/// # Safety
/// The call's first argument is a live queue, if it is a handle at all.
pub unsafe fn finish(call: &Call, driver: Driver, process: &Process) -> Option<i32> {
    // `clEnqueueCommandBufferKHR` begins with a count.
    (is_safe(process) && call.plan.narrow & 1 == 0).then_some(())?;
    // SAFETY: the caller's promise.
    Some(unsafe { driver.call(slot::clFinish, &call.args[..1]) })
}
