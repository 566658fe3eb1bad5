//! The features that look at data. `--capture` and `--hash-buffers` read the device memory that kernels use, and
//! `--replayable` stores what passes between the program and the driver.

mod buffers;
mod capture;
mod host;
mod inventory;
mod readbacks;
mod replayable;
mod transfers;

use cltrace_schema::cl::CL_SUCCESS;

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Plan, Returned};
use crate::inside::driver::Driver;
use crate::inside::options::OPTIONS;

#[derive(Default)]
pub struct Data {
    results: Option<Box<capture::PendingResults>>,
    replayable: Option<replayable::Replayable>,
}

impl OptionalHook for Data {
    fn watches(&self, plan: &Plan) -> bool {
        OPTIONS.reads_buffers() || OPTIONS.is_replayable && replayable::watches(plan)
    }
}

impl Hook for Data {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], overrides: &mut CallOverrides) {
        if OPTIONS.reads_buffers() {
            self.results = capture::before_launch(call).map(Box::new);
            overrides.waits |= self.results.is_some();
        }
        if OPTIONS.is_replayable {
            // SAFETY: the caller's promise.
            unsafe { self.replayable.insert(Default::default()).before(call, passed, overrides) };
        }
    }

    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let (Some(driver), false) = (Driver::of(call), returned.failed(call.plan)) else { return };
        // SAFETY: the call has succeeded.
        unsafe {
            // A driver's thread that waits inside a callback may wait for itself.
            if (OPTIONS.hashes_buffers || OPTIONS.is_replayable) && !readbacks::is_in_callback() {
                buffers::clear_new_object(driver, call, returned.result);
            }
            if OPTIONS.reads_buffers() {
                inventory::observe(call, returned);
            }
        }
    }

    unsafe fn finally(&mut self, call: &Call, returned: &Returned) {
        if let Some(replayable) = &mut self.replayable {
            // SAFETY: the caller's promise.
            unsafe { replayable.finally(call, returned) };
        }
        if let (Some(results), Some(CL_SUCCESS)) = (self.results.take(), returned.waited) {
            // SAFETY: the launch has ended, and the program still holds its arguments.
            unsafe { results.store(call.args[1]) };
        }
    }
}
