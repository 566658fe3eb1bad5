//! Gets an event for each command, and collects the finished ones around the calls that wait.

use std::sync::atomic::AtomicU64;

use cltrace_schema::cl::{CL_EVENT_COMMAND_QUEUE, CL_SUCCESS};

use super::queue::{Queue, Sweep};
use super::queues::Queues;
use super::sampling;
use crate::inside::api::{Call, CallOverrides, Returned, slot};
use crate::inside::driver::Driver;
use crate::inside::features::Hook;
use crate::inside::sys::cached::Cached;
use crate::inside::write::guarded;
use crate::inside::write::recording::Recording;
use crate::opencl::OpenCl;

#[derive(Default)]
pub struct Command {
    queue: Option<Cached<Queue>>,
    is_timed: bool,
    /// The output for a program that wants no event.
    own_event: u64,
}

/// What the tracer's own output holds until the driver fills it. When one of its SVM commands fails, PoCL 6
/// writes to the event that it has not made. A program that asks for no event must not crash for that.
fn decoy() -> u64 {
    static ROOM: [AtomicU64; 128] = [const { AtomicU64::new(0) }; 128];
    ROOM.as_ptr() as u64
}

impl Command {
    /// Returns whether to time the command.
    #[inline(never)]
    fn prepare(&mut self, call: &Call, is_recorded: bool) -> bool {
        let Some(recording) = Recording::attached() else { return false };
        if call.plan.begins_with_queue() {
            self.queue = Cached::of(call.args[0]);
            let Some(queue) = &self.queue else { return false };
            if call.blocks() && queue.is_holding() {
                queue.collect(Sweep::BeforeWait);
            }
            if !queue.has_room() {
                return false;
            }
        }
        // `clEnqueueMarker` must fail without an event.
        let lacks_event = call.plan.slot == Some(slot::clEnqueueMarker) && call.args[1] == 0;
        let is_on_cpu = self.queue.as_ref().is_none_or(|queue| queue.is_on_cpu);
        is_recorded && !lacks_event && !recording.is_stopped() && sampling::takes(call, is_on_cpu)
    }

    /// Returns the command's number.
    ///
    /// # Safety
    /// The call has succeeded.
    #[inline(never)]
    unsafe fn hold(&mut self, call: &Call) -> Option<u64> {
        let (driver, output) = (Driver::known()?, call.args[call.plan.event?]);
        // SAFETY: the driver has written an event to the one output or the other.
        unsafe {
            let event = if output == 0 { self.own_event } else { (output as *const u64).read_unaligned() };
            if event == 0 || event == decoy() {
                return None;
            }
            if self.queue.is_none() {
                self.queue = driver.get_event_info(event, CL_EVENT_COMMAND_QUEUE).value().ok().and_then(Cached::of);
            }
            if self.queue.is_none() && output == 0 {
                let _ = driver.release_event(event);
            }
            self.queue.as_ref()?.hold(event, output != 0)
        }
    }
}

impl Hook for Command {
    #[inline(always)]
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], overrides: &mut CallOverrides) {
        let is_recorded = !overrides.is_skipped;
        self.is_timed = guarded(|| self.prepare(call, is_recorded));
        if let Some(output) = call.plan.event.map(|at| &mut passed[at]).filter(|output| self.is_timed && **output == 0)
        {
            self.own_event = decoy();
            *output = &raw mut self.own_event as u64;
        }
    }

    #[inline(always)]
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        if self.is_timed && returned.status == CL_SUCCESS {
            // SAFETY: the call has succeeded.
            returned.attachment = guarded(|| unsafe { self.hold(call) }).unwrap_or(0);
        }
    }

    #[inline(always)]
    unsafe fn finally(&mut self, call: &Call, _returned: &Returned) {
        if let Some(queue) = self.queue.as_ref().filter(|queue| queue.is_holding()) {
            guarded(|| if call.blocks() { queue.collect(Sweep::AfterWait) } else { queue.collect_if_due() });
        }
    }
}

#[derive(Default)]
pub struct Finish;

impl Finish {
    #[inline]
    fn collect(call: &Call, sweep: Sweep) {
        if Queues::holding().is_some() {
            guarded(|| Cached::<Queue>::of(call.args[0]).into_iter().for_each(|queue| queue.collect(sweep)));
        }
    }
}

impl Hook for Finish {
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64], _: &mut CallOverrides) {
        Finish::collect(call, Sweep::BeforeWait);
    }

    unsafe fn finally(&mut self, call: &Call, _returned: &Returned) {
        Finish::collect(call, Sweep::All);
    }
}

#[derive(Default)]
pub struct WaitForEvents;

impl Hook for WaitForEvents {
    unsafe fn before(&mut self, _call: &Call, _passed: &mut [u64], _: &mut CallOverrides) {
        Queues::collect(Sweep::BeforeWait);
    }

    /// Other queues may hold commands that the program has not flushed, so statuses are asked for
    /// only when one has failed.
    unsafe fn finally(&mut self, _call: &Call, returned: &Returned) {
        let sweep = if returned.status == CL_SUCCESS { Sweep::Quick } else { Sweep::All };
        Queues::collect(sweep);
    }
}
