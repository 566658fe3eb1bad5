//! What a row of the API table can ask for with `hook=`: work around the driver's function.

mod callbacks;
mod commands;
mod extension_address;
mod hiding;
mod queues;

pub use callbacks::{BuildCallback, ContextCallback, EventCallback};
pub use commands::{Command, Finish, WaitForEvents};
pub use extension_address::ExtensionAddress;
pub use hiding::{CountQuery, EventInfo, LetGo, ProfilingInfo, QueueInfo};
pub use queues::{CreateQueue, ReleaseQueue, RetainQueue, SetQueueProperty};

use crate::inside::wrap::{Call, Returned};

/// A value of the type lives on the wrapper's stack for one call. Only `around` is timed. The trace
/// holds the arguments that the program passed, and the outputs as `after` leaves them.
///
/// # Safety
/// Each method is given a call of a row that names the hook.
pub trait Hook: Default {
    /// May change the arguments that the driver gets.
    #[inline(always)]
    unsafe fn before(&mut self, _call: &Call, _passed: &mut [u64]) {}

    #[inline(always)]
    unsafe fn around<const N: usize>(
        &mut self,
        _call: &Call,
        passed: [u64; N],
        driver: impl Fn([u64; N]) -> u64,
    ) -> u64 {
        driver(passed)
    }

    #[inline(always)]
    unsafe fn after(&mut self, _call: &Call, _returned: &mut Returned) {}

    /// Runs once the call is in the trace, and so may write notes.
    #[inline(always)]
    unsafe fn finally(&mut self, _call: &Call, _returned: &Returned) {}
}

#[derive(Default)]
pub struct NoHook;

impl Hook for NoHook {}
