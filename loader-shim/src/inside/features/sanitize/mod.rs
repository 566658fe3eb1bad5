//! `--sanitize`: puts guards around the program's buffers and allocations and checks them on the device, and watches
//! the host memory of non-blocking transfers.
//!
//! Most of it runs in place of the driver, around the real call. So the other features, and the trace, see what the
//! program passes and gets.

mod allocation;
mod arguments;
mod budget;
mod buffers;
mod commands;
mod device;
mod forward;
mod host;
mod objects;
mod order;
mod skipped;
mod svm;
mod views;
mod waiting;

use device::Queue;
use forward::{Forward, argument};
pub use views::parent_of;
pub use waiting::before_callback;
use waiting::{poll, wait};

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, Plan, Returned, slot};
use crate::inside::driver::Driver;
use crate::inside::options::OPTIONS;
use crate::inside::sys::cached::Cached;
use crate::inside::write::guarded;

/// What a function means to the sanitizer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It is handled in place of the driver.
    Wrapped,
    Enqueues,
    MakesContext,
    MakesQueue,
    MakesBuffer,
    MakesImage,
    Launches,
    SetsValue,
    /// It makes a kernel, or sets something else of one.
    ChangesKernel,
    /// It allocates or frees the shared memory of an extension.
    Allocates,
    Frees,
    RecordsCommand,
}

impl Role {
    #[allow(non_upper_case_globals, reason = "the slots have the names of their functions")]
    #[inline(always)]
    fn of(plan: &Plan) -> Option<Role> {
        use slot::*;
        Some(match plan.slot {
            Some(clSetKernelArg) => Role::SetsValue,
            Some(clSetKernelExecInfo | clCreateKernel | clCreateKernelsInProgram | clCloneKernel) => {
                Role::ChangesKernel
            }
            Some(
                clCreateSubBuffer
                | clRetainMemObject
                | clReleaseMemObject
                | clGetMemObjectInfo
                | clSVMAlloc
                | clSVMFree
                | clEnqueueSVMFree
                | clRetainContext
                | clReleaseContext
                | clGetContextInfo
                | clRetainCommandQueue
                | clReleaseCommandQueue
                | clGetCommandQueueInfo
                | clSetCommandQueueProperty
                | clFlush
                | clFinish
                | clWaitForEvents
                | clGetEventInfo
                | clGetEventProfilingInfo
                | clSetMemObjectDestructorCallback,
            ) => Role::Wrapped,
            _ if plan.event.is_some() && plan.kernel.is_some() && plan.begins_with_queue() => Role::Launches,
            _ if plan.event.is_some() => Role::Enqueues,
            _ => return Role::by_name(plan),
        })
    }

    fn by_name(plan: &Plan) -> Option<Role> {
        Some(match (plan.name(), plan.signature.rsplit_once("-> ")?.1) {
            (_, "new context") => Role::MakesContext,
            (_, "new queue") => Role::MakesQueue,
            (_, "new buffer") => Role::MakesBuffer,
            (_, "new image") => Role::MakesImage,
            (_, "allocation") => Role::Allocates,
            (name, _) if name.starts_with("clSetKernelArg") => Role::ChangesKernel,
            (name, _) if name.starts_with("clCommand") => Role::RecordsCommand,
            (name, _) if name.contains("Free") => Role::Frees,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Sanitizer;

impl OptionalHook for Sanitizer {
    fn watches(&self, plan: &Plan) -> bool {
        OPTIONS.sanitize.is_some() && Role::of(plan).is_some()
    }

    /// The program has padded memory, and must not come to see that.
    fn outlasts_recording(&self) -> bool {
        true
    }
}

/// The steps are inlined, so that a row whose plan is a constant keeps only its own role's code.
impl Hook for Sanitizer {
    #[inline(always)]
    unsafe fn instead(&mut self, call: &Call, passed: &mut [u64]) -> Option<u64> {
        let handler = match Role::of(call.plan)? {
            Role::Wrapped => wrap,
            Role::Launches => launch,
            Role::Enqueues => enqueue,
            Role::MakesBuffer => buffers::create,
            Role::MakesImage => views::create_image,
            _ => return None,
        };
        let driver = Driver::known().or_else(|| guarded(|| Driver::of(call)))?;
        Some(handler(&mut Forward { call, passed, driver }))
    }

    #[inline(always)]
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        // SAFETY: the call has succeeded, so it has read any value and written any event.
        unsafe {
            match (Role::of(call.plan), call.plan.event.map(|at| call.args[at])) {
                _ if returned.failed(call.plan) => {}
                (_, Some(output @ 1..)) => guarded(|| host::observe_event((output as *const u64).read_unaligned())),
                (Some(Role::SetsValue), _) => arguments::observe_value(call),
                (Some(role), None) => guarded(|| observe(role, call, returned)),
                _ => {}
            }
        }
    }

    #[inline(always)]
    unsafe fn finally(&mut self, _call: &Call, returned: &Returned) {
        if returned.waited.is_some() {
            device::collect();
        }
    }
}

/// # Safety
/// The call has this role, and has succeeded.
unsafe fn observe(role: Role, call: &Call, returned: &Returned) {
    let Some(driver) = Driver::known() else { return };
    // SAFETY: the caller's promise, and the role says what the call has made.
    unsafe {
        match (role, call.args) {
            (Role::MakesContext, _) => device::Context::follow(driver, returned.result),
            (Role::MakesQueue, _) => Queue::follow(driver, returned.result),
            (Role::ChangesKernel, _) => arguments::observe(call, returned),
            (Role::Allocates, _) => host::share_allocation(returned.result, argument(call, "size").unwrap_or(0)),
            (Role::Frees, &[_, .., address]) => host::forget_object(address),
            (Role::RecordsCommand, _) => commands::record_command(call),
            _ => {}
        }
    }
}

#[inline(always)]
fn launch(forward: &mut Forward) -> u64 {
    match Cached::<Queue>::of(forward.call.args[0]) {
        Some(queue) => device::launch(forward, &queue),
        None => {
            guarded(|| skipped::Skipped::Launch.note());
            enqueue(forward)
        }
    }
}

fn enqueue(forward: &mut Forward) -> u64 {
    let call = forward.call;
    match (Cached::<Queue>::of(call.args[0]), call.blocks()) {
        (Some(queue), true) => {
            // A blocking write may return as soon as the driver has copied its data.
            let finishes = queue.progress.is_in_order() && !call.plan.name().contains("Write");
            wait(forward, Some(&queue), finishes, |forward| commands::enqueue(forward, &queue))
        }
        (Some(queue), false) => commands::enqueue(forward, &queue),
        (None, _) => {
            // It may be a transfer, or a wait.
            guarded(host::finish_all);
            forward.run()
        }
    }
}

fn wrap(forward: &mut Forward) -> u64 {
    let (call, queue) = (forward.call, || objects::queue(forward.call.args[0]));
    match call.plan.slot.unwrap_or_default() {
        slot::clCreateSubBuffer => buffers::create_sub_buffer(forward),
        slot::clRetainMemObject => views::change_references(forward, 1),
        slot::clReleaseMemObject => views::change_references(forward, -1),
        slot::clGetMemObjectInfo => views::answer_query(forward),
        slot::clSVMAlloc => svm::allocate(forward),
        slot::clSVMFree => svm::free(forward),
        slot::clEnqueueSVMFree => svm::enqueue_free(forward),
        slot::clRetainContext => device::change_context_references(forward, 1),
        slot::clReleaseContext => device::change_context_references(forward, -1),
        slot::clGetContextInfo => device::answer_context_query(forward),
        slot::clRetainCommandQueue => device::change_queue_references(forward, 1),
        slot::clReleaseCommandQueue => device::change_queue_references(forward, -1),
        slot::clFinish => {
            let queue = queue();
            wait(forward, queue.as_ref(), true, |forward| forward.run())
        }
        slot::clWaitForEvents => wait(forward, None, false, |forward| forward.run()),
        slot::clGetEventInfo | slot::clGetEventProfilingInfo => poll(forward),
        other => {
            guarded(|| match other {
                slot::clFlush => queue().into_iter().for_each(|queue| queue.before_flush()),
                slot::clSetCommandQueueProperty => queue().into_iter().for_each(|queue| queue.progress.forget_order()),
                slot::clSetMemObjectDestructorCallback => host::stop(),
                // A check in progress holds its queue.
                _ => device::collect(),
            });
            forward.run()
        }
    }
}
