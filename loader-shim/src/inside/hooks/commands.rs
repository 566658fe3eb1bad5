//! Gets an event for each command, and collects the finished ones around the calls that wait.

use std::sync::atomic::AtomicU64;

use cltrace_schema::cl::{CL_EVENT_COMMAND_QUEUE, CL_SUCCESS};

use super::Hook;
use crate::inside::attach::driver::Driver;
use crate::inside::device::{Lease, Queues, Sweep};
use crate::inside::options::OPTIONS;
use crate::inside::sys::guard::contained;
use crate::inside::wrap::{Call, Plan, Returned, slot};
use crate::inside::write::process::Process;

#[derive(Default)]
pub struct Command {
    queue: Option<Lease>,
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

fn blocks(call: &Call) -> bool {
    call.plan.blocking.is_some_and(|at| call.args[at] != 0)
}

/// `clEnqueueCommandBufferKHR` begins with a count, and may name no queue at all.
fn names_queue(plan: &Plan) -> bool {
    plan.narrow & 1 == 0
}

impl Command {
    #[inline(never)]
    fn prepare(&mut self, call: &Call) -> Option<()> {
        let (process, one_in) = (Process::attached()?, OPTIONS.device_timing);
        let queues = (one_in > 0).then_some(&process.queues)?;
        if names_queue(call.plan) {
            let queue = self.queue.insert(Lease::of(queues, call.args[0])?);
            if blocks(call) && queue.is_holding() {
                queue.collect(queues, Sweep::BeforeWait);
            }
            queue.has_room().then_some(())?;
        }
        // `clEnqueueMarker` must fail without an event.
        let lacks_event = call.plan.slot == Some(slot::clEnqueueMarker) && call.args[call.plan.event?] == 0;
        let is_sampled =
            || one_in == 1 || queues.sampler.takes(one_in, call.plan.id, call.plan.kernel.map(|at| call.args[at]));
        self.is_timed = call.is_recorded && !lacks_event && !process.is_stopped() && is_sampled();
        Some(())
    }

    /// # Safety
    /// The call has succeeded.
    #[inline(never)]
    unsafe fn hold(&mut self, call: &Call) -> Option<u64> {
        let (queues, driver, output) = (Queues::of_process()?, Driver::known()?, call.args[call.plan.event?]);
        // SAFETY: the driver has written an event to the one output or the other.
        unsafe {
            let event = if output == 0 { self.own_event } else { (output as *const u64).read_unaligned() };
            (event != 0 && event != decoy()).then_some(())?;
            if self.queue.is_none() {
                self.queue = driver
                    .value(slot::clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE)
                    .and_then(|queue| Lease::of(queues, queue));
            }
            if self.queue.is_none() && output == 0 {
                driver.call(slot::clReleaseEvent, &[event]);
            }
            self.queue.as_ref()?.hold(queues, event, output != 0)
        }
    }
}

impl Hook for Command {
    #[inline(always)]
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64]) {
        contained(|| self.prepare(call));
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
            returned.command = contained(|| unsafe { self.hold(call) }).unwrap_or(0);
        }
    }

    #[inline(always)]
    unsafe fn finally(&mut self, call: &Call, _returned: &Returned) {
        if let (Some(queue), Some(queues)) = (&self.queue, Queues::holding()) {
            contained(|| {
                if blocks(call) { queue.collect(queues, Sweep::AfterWait) } else { queue.collect_if_due(queues) }
            });
        }
    }
}

#[derive(Default)]
pub struct Finish;

impl Finish {
    #[inline]
    fn collect(call: &Call, sweep: Sweep) {
        if let Some(queues) = Queues::holding() {
            contained(|| Lease::of(queues, call.args[0])?.collect(queues, sweep));
        }
    }
}

impl Hook for Finish {
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64]) {
        Finish::collect(call, Sweep::BeforeWait);
    }

    unsafe fn finally(&mut self, call: &Call, _returned: &Returned) {
        Finish::collect(call, Sweep::All);
    }
}

#[derive(Default)]
pub struct WaitForEvents;

impl Hook for WaitForEvents {
    unsafe fn before(&mut self, _call: &Call, _passed: &mut [u64]) {
        Queues::holding().inspect(|queues| queues.collect(Sweep::BeforeWait));
    }

    /// Other queues may hold commands that the program has not flushed, so statuses are asked for
    /// only when one has failed.
    unsafe fn finally(&mut self, _call: &Call, returned: &Returned) {
        let sweep = if returned.status == CL_SUCCESS { Sweep::Quick } else { Sweep::All };
        Queues::holding().inspect(|queues| queues.collect(sweep));
    }
}
