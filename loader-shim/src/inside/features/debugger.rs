//! `--break-on-error`: stops in a debugger at a call that has failed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::cl::{CL_DEVICE_NOT_FOUND, CL_INVALID_VALUE, CL_SUCCESS};

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, Plan, Returned};
use crate::inside::options::OPTIONS;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::message;
use crate::inside::sys::signals::SignalsBlocked;

#[derive(Default)]
pub struct BreakOnError;

impl OptionalHook for BreakOnError {
    fn watches(&self, _plan: &Plan) -> bool {
        OPTIONS.breaks_on_error
    }
}

impl Hook for BreakOnError {
    unsafe fn finally(&mut self, call: &Call, returned: &Returned) {
        let is_probe = returned.status == CL_DEVICE_NOT_FOUND
            || returned.status == CL_INVALID_VALUE && call.plan.name().ends_with("Info");
        if returned.failed(call.plan) && !is_probe || returned.waited.is_some_and(|status| status != CL_SUCCESS) {
            stop_in_debugger(call.plan);
        }
    }
}

/// Without a debugger the signal would end the program.
#[inline(never)]
fn stop_in_debugger(plan: &Plan) {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    let blocked = SignalsBlocked::new();
    let status = IsolatedThread::run(&blocked, || std::fs::read_to_string("/proc/self/status").unwrap_or_default());
    if status.contains("TracerPid:\t") && !status.contains("TracerPid:\t0\n") {
        drop(blocked);
        // SAFETY: a debugger takes the signal.
        unsafe { libc::raise(libc::SIGTRAP) };
    } else if !HAS_SAID.swap(true, Relaxed) {
        let help = "put `gdb --args` in front of the program";
        message::say(&blocked, &format!("{} failed, and no debugger is attached: {help}", plan.name()));
    }
}
