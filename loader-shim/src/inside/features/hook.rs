//! The steps of a call at which a feature can act.

use crate::inside::api::{Call, CallOverrides, Plan, Returned};

/// A value of the type lives on the wrapper's stack for one call. The trace holds the arguments that the program
/// passed, and the outputs as `after` leaves them.
///
/// Several hooks of one call run in order, except that `after` runs in reverse order. Once one has asked for a fault,
/// the `before` of the later ones is skipped.
///
/// # Safety
/// Each method is given a call of a row that the hook is meant for, and what that call has really returned.
pub trait Hook {
    /// Runs before the entry is recorded. It may change `passed`, the arguments that the driver gets.
    #[inline(always)]
    unsafe fn before(&mut self, _call: &Call, _passed: &mut [u64], _: &mut CallOverrides) {}

    /// Gives the result in place of the driver's, or else `None`. Only this step counts as the call's time.
    /// It may make the real call, so an optional hook must guard its own slow paths here.
    #[inline(always)]
    unsafe fn instead(&mut self, _call: &Call, _passed: &mut [u64]) -> Option<u64> {
        None
    }

    /// Runs before the exit is recorded. It may change the outputs.
    #[inline(always)]
    unsafe fn after(&mut self, _call: &Call, _returned: &mut Returned) {}

    /// Runs once the call is in the trace, and so may write notes about it.
    #[inline(always)]
    unsafe fn finally(&mut self, _call: &Call, _returned: &Returned) {}
}

/// A hook that runs only on the rows for which the settings ask for it.
pub trait OptionalHook: Hook {
    /// The answer is remembered until [`crate::inside::api::watchers::forget`].
    fn watches(&self, plan: &Plan) -> bool;

    /// Whether it still runs once the recording has stopped.
    fn outlasts_recording(&self) -> bool {
        false
    }
}

impl Hook for () {}

/// The hooks of a row that names two.
// SAFETY, for each block: the caller's promise holds for both hooks.
#[allow(clippy::undocumented_unsafe_blocks)]
impl<A: Hook, B: Hook> Hook for (A, B) {
    #[inline(always)]
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], overrides: &mut CallOverrides) {
        unsafe { self.0.before(call, passed, overrides) };
        if overrides.fault.is_none() {
            unsafe { self.1.before(call, passed, overrides) };
        }
    }

    #[inline(always)]
    unsafe fn instead(&mut self, call: &Call, passed: &mut [u64]) -> Option<u64> {
        match unsafe { self.0.instead(call, passed) } {
            None => unsafe { self.1.instead(call, passed) },
            result => result,
        }
    }

    #[inline(always)]
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        unsafe { self.1.after(call, returned) };
        unsafe { self.0.after(call, returned) };
    }

    #[inline(always)]
    unsafe fn finally(&mut self, call: &Call, returned: &Returned) {
        unsafe { self.0.finally(call, returned) };
        unsafe { self.1.finally(call, returned) };
    }
}
