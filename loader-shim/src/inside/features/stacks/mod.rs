//! Takes the stack of a call: of each failure and build, and of what `--backtrace` names. Symbols are the reader's job.

mod frames;
mod python;
mod table;
mod unwind;

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Plan};
use crate::inside::options::OPTIONS;
use crate::inside::write::guarded;
use crate::inside::write::recording::Recording;

#[derive(Default)]
pub struct Stacks;

impl OptionalHook for Stacks {
    /// A build with a callback can fail after its call has succeeded.
    fn watches(&self, plan: &Plan) -> bool {
        plan.options.is_some() || OPTIONS.backtrace.matches(plan.name())
    }
}

impl Hook for Stacks {
    unsafe fn before(&mut self, _call: &Call, _passed: &mut [u64], overrides: &mut CallOverrides) {
        overrides.wants_stack = true;
    }
}

/// Stores the stack from `site` outwards unless the trace has it, and returns its id, or else 0.
///
/// Reading Python's frames can lead to calls of the program's, so the thread's writer must not be in use.
pub fn take(site: usize) -> u32 {
    guarded(|| {
        let Some(recording) = Recording::current() else { return 0 };
        let script = python::frames();
        let id = unwind::stack(recording, site).and_then(|native| match script {
            Some(frames) => table::script_stack(recording, native, frames),
            None => Ok(native),
        });
        id.unwrap_or(0)
    })
}
