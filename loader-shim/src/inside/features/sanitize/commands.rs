//! What the commands other than launches mean for the checks of the device's memory.

use std::sync::Arc;

use cltrace_schema::cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;

use super::allocation::Allocation;
use super::device::{self, Queue};
use super::order::Enqueued;
use super::skipped::Skipped;
use super::{Forward, arguments, host, objects, svm};
use crate::inside::api::{Call, slot};
use crate::inside::sys::memory::Memory;
use crate::inside::write::guarded;

/// The memory that a command writes, maps or unmaps, and how many more mappings it has afterwards.
fn destination(call: &Call) -> Option<(Arc<Allocation>, i64)> {
    let of_object = |object| objects::view(object).map(|view| view.region.allocation);
    let of_address = |address| objects::with(|objects| objects.svm_at(address)).map(|region| region.allocation);
    match (call.plan.slot?, call.args) {
        (
            slot::clEnqueueWriteBuffer
            | slot::clEnqueueWriteBufferRect
            | slot::clEnqueueFillBuffer
            | slot::clEnqueueWriteImage
            | slot::clEnqueueFillImage,
            &[_, object, ..],
        )
        | (
            slot::clEnqueueCopyBuffer
            | slot::clEnqueueCopyBufferRect
            | slot::clEnqueueCopyImage
            | slot::clEnqueueCopyImageToBuffer
            | slot::clEnqueueCopyBufferToImage,
            &[_, _, object, ..],
        ) => Some((of_object(object)?, 0)),
        (slot::clEnqueueMapBuffer | slot::clEnqueueMapImage, &[_, object, ..]) => Some((of_object(object)?, 1)),
        (slot::clEnqueueUnmapMemObject, &[_, object, ..]) => Some((of_object(object)?, -1)),
        (slot::clEnqueueSVMMemcpy, &[_, _, address, _, size, ..])
        | (slot::clEnqueueSVMMemFill, &[_, address, _, _, size, ..])
        | (slot::clEnqueueReadBuffer, &[_, _, _, _, size, address, ..]) => {
            svm::check_destination(address..address.saturating_add(size));
            Some((of_address(address)?, 0))
        }
        (slot::clEnqueueSVMMap, &[_, _, _, address, ..]) => Some((of_address(address)?, 1)),
        (slot::clEnqueueSVMUnmap, &[_, address, ..]) => Some((of_address(address)?, -1)),
        _ => None,
    }
}

/// Any function that enqueues on `queue`, except a launch.
pub fn enqueue(forward: &mut Forward, queue: &Arc<Queue>) -> u64 {
    let call = forward.call;
    let abandon_listed = |count, list| {
        Memory::unproven(call.args).words(list, count as usize).into_iter().flatten().for_each(abandon_object)
    };
    let written = guarded(|| {
        match (call.plan.slot, call.args) {
            (Some(slot::clEnqueueNativeKernel), &[_, _, _, _, count, list, ..]) => {
                host::stop();
                abandon_listed(count, list);
            }
            (Some(slot::clEnqueueMigrateMemObjects), &[_, count, list, flags, ..])
                if flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED != 0 =>
            {
                abandon_listed(count, list)
            }
            _ => {}
        }
        let (allocation, mappings) = destination(call)?;
        device::end_scans_of(&allocation);
        allocation.with(|state| {
            state.writes.begin(&queue.progress);
            state.has_been_mapped |= mappings > 0;
        });
        Some((allocation, mappings))
    });
    let result = host::enqueue(forward, queue);
    if let Some((allocation, mappings)) = written {
        let has_succeeded = forward.has_succeeded(result);
        let unfinished = (has_succeeded && !call.blocks()).then(|| Enqueued::just_now(&queue.progress));
        guarded(|| allocation.with(|state| state.writes.end(unfinished, if has_succeeded { mappings } else { 0 })));
    }
    result
}

fn abandon_object(object: u64) {
    objects::view(object).into_iter().for_each(|view| abandon(&view.region.allocation));
}

/// What changes the memory from now on would be blamed on an innocent launch.
fn abandon(allocation: &Allocation) {
    device::check_now(allocation);
    allocation.with(|state| state.abandoned = Some(Skipped::UnseenCommand));
    Skipped::UnseenCommand.note();
}

/// A function that adds a command to a command buffer. It may run at any time.
pub fn record_command(call: &Call) {
    match call.plan.kernel {
        Some(at) => arguments::uses_of(call.args[at]).iter().for_each(|used| abandon(&used.region.allocation)),
        None => call.args.iter().copied().for_each(abandon_object),
    }
}
