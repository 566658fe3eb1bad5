//! `--capture` and `--hash-buffers`: reads the device memory that kernels use.

mod buffers;
mod capture;
mod inventory;

use cltrace_schema::cl::CL_SUCCESS;

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Plan, Returned};
use crate::inside::driver::Driver;
use crate::inside::options::OPTIONS;

#[derive(Default)]
pub struct Data {
    results: Option<Box<capture::PendingResults>>,
}

impl OptionalHook for Data {
    fn watches(&self, _plan: &Plan) -> bool {
        OPTIONS.reads_buffers()
    }
}

impl Hook for Data {
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64], overrides: &mut CallOverrides) {
        self.results = capture::before_launch(call).map(Box::new);
        overrides.waits |= self.results.is_some();
    }

    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        if let (Some(driver), false) = (Driver::of(call), returned.failed(call.plan)) {
            // SAFETY: the call has succeeded.
            unsafe { inventory::observe(call, returned, driver) };
        }
    }

    unsafe fn finally(&mut self, call: &Call, returned: &Returned) {
        if let (Some(results), Some(CL_SUCCESS)) = (self.results.take(), returned.waited) {
            // SAFETY: the launch has ended, and the program still holds its arguments.
            unsafe { results.store(call.args[1]) };
        }
    }
}
