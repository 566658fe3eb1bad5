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
    /// It makes a kernel, or sets something of one.
    ChangesKernel,
    /// It allocates or frees the shared memory of an extension.
    Allocates,
    Frees,
    RecordsCommand,
}

impl Role {
    #[allow(non_upper_case_globals, reason = "the slots have the names of their functions")]
    #[inline]
    fn of(plan: &Plan) -> Option<Role> {
        use slot::*;
        Some(match plan.slot {
            Some(clSetKernelArg | clSetKernelExecInfo | clCreateKernel | clCreateKernelsInProgram | clCloneKernel) => {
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
            _ if plan.event.is_some() => Role::Enqueues,
            _ => match (plan.name(), plan.signature.rsplit_once("-> ")?.1) {
                (_, "new context") => Role::MakesContext,
                (_, "new queue") => Role::MakesQueue,
                (_, "new buffer") => Role::MakesBuffer,
                (_, "new image") => Role::MakesImage,
                (_, "allocation") => Role::Allocates,
                (name, _) if name.starts_with("clSetKernelArg") => Role::ChangesKernel,
                (name, _) if name.starts_with("clCommand") => Role::RecordsCommand,
                (name, _) if name.contains("Free") => Role::Frees,
                _ => return None,
            },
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

impl Hook for Sanitizer {
    #[inline]
    unsafe fn instead(&mut self, call: &Call, passed: &mut [u64]) -> Option<u64> {
        let role = Role::of(call.plan)?;
        let forward = &mut Forward { call, passed, driver: Driver::known().or_else(|| guarded(|| Driver::of(call)))? };
        Some(match role {
            Role::Wrapped => wrap(forward),
            Role::Enqueues => enqueue(forward),
            Role::MakesBuffer => buffers::create(forward),
            Role::MakesImage => views::create_image(forward),
            _ => return None,
        })
    }

    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let (Some(role), Some(driver), false) = (Role::of(call.plan), Driver::known(), returned.failed(call.plan))
        else {
            return;
        };
        // SAFETY: the call has succeeded, so it has written any event, and its role says what it has made.
        guarded(|| unsafe {
            if let Some(output @ 1..) = call.plan.event.map(|at| call.args[at]) {
                host::observe_event((output as *const u64).read_unaligned());
            }
            match (role, call.args) {
                (Role::MakesContext, _) => device::Context::follow(driver, returned.result),
                (Role::MakesQueue, _) => Queue::follow(driver, returned.result),
                (Role::ChangesKernel, _) => arguments::observe(call, returned),
                (Role::Allocates, _) => host::share_allocation(returned.result, argument(call, "size").unwrap_or(0)),
                (Role::Frees, &[_, .., address]) => host::forget_object(address),
                (Role::RecordsCommand, _) => commands::record_command(call),
                _ => {}
            }
        })
    }

    unsafe fn finally(&mut self, _call: &Call, returned: &Returned) {
        if returned.waited.is_some() {
            device::collect();
        }
    }
}

fn is_launch(call: &Call) -> bool {
    call.plan.event.is_some() && call.plan.kernel.is_some() && call.plan.begins_with_queue()
}

fn enqueue(forward: &mut Forward) -> u64 {
    let call = forward.call;
    match (objects::queue(call.args[0]), call.blocks()) {
        (Some(queue), _) if is_launch(call) => device::launch(forward, &queue),
        (Some(queue), true) => {
            // A blocking write may return as soon as the driver has copied its data.
            let finishes = queue.progress.is_in_order() && !call.plan.name().contains("Write");
            wait(forward, Some(&queue), finishes, |forward| commands::enqueue(forward, &queue))
        }
        (Some(queue), false) => commands::enqueue(forward, &queue),
        (None, _) => {
            if is_launch(call) {
                guarded(|| skipped::Skipped::Launch.note());
            }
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
