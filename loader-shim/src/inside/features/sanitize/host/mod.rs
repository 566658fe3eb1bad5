//! Watches the host memory of non-blocking transfers, which the program must leave alone until they have ended.

mod ending;
mod owners;
mod transfer;
mod watch;

use std::ops::Range;
use std::sync::Arc;

use cltrace_schema::cl::{CL_MEM_SIZE, CL_MEM_USE_HOST_PTR};
pub use ending::{observe_event, release_finished};
use owners::Owners;
use transfer::{Transfer, overlap};
use watch::{Watch, hash_around};

use super::device::Queue;
use super::order::{Enqueued, next_number};
use super::skipped::Skipped;
use super::{Forward, argument, budget};
use crate::inside::api::{Call, note, slot};
use crate::inside::driver::{Driver, Owned};
use crate::inside::features::waits;
use crate::inside::options::OPTIONS;
use crate::inside::sys::memory::zeros;
use crate::inside::sys::protection::{self, Forbidden, ProtectedPages};
use crate::inside::write::{guarded, notes};
use crate::opencl::OpenCl;

/// Each wait asks for the status of each watch.
const MAX_WATCHES: usize = 256;
/// What a watch costs besides its bytes: an event, and some system calls.
const WATCH_NANOS: u64 = 20_000;

/// A watch whose transfer is not enqueued yet.
struct Planned {
    number: u64,
    transfer: Transfer,
    /// It is empty if nothing is to be protected.
    pages: Range<u64>,
    hash: u64,
    staging: Option<Vec<u8>>,
}

impl Planned {
    fn new(transfer: &Transfer) -> Result<Planned, Skipped> {
        let owners = Owners::lock().ok_or(Skipped::MayWaitForProgram)?;
        let obstacles = [
            (owners.is_stopped, Skipped::UnseenOrder),
            (transfer.pointer_at.is_none(), Skipped::Strided),
            (transfer.is_read && (OPTIONS.reads_buffers() || OPTIONS.is_replayable), Skipped::ReadWhileStoring),
            // The program may use the memory until it lets the transfer begin.
            (!waits::can_wait(), Skipped::MayWaitForProgram),
            (owners.watches.len() >= MAX_WATCHES || !budget::HOST.has_some(), Skipped::TransfersOverBudget),
        ];
        if let Some((_, skipped)) = obstacles.into_iter().find(|(holds, _)| *holds) {
            return Err(skipped);
        }
        if owners.is_shared(transfer) {
            return Err(Skipped::SharedWithDevice);
        }
        let (bytes, has_other_owner) = (&transfer.bytes, owners.has_other_owner(&transfer.bytes));
        drop(owners);
        let pages = (!has_other_owner).then(|| protection::protectable(bytes, ending::on_fault)).flatten();
        let size = bytes.end - bytes.start;
        let (staging, nanos) = match (transfer.is_read, &pages) {
            (true, Some(_)) => (Some(zeros(size as usize).ok_or(Skipped::TransfersOverBudget)?), size / 2),
            (true, None) => return Err(Skipped::Unprotected),
            (false, Some(_)) => (None, size / 64),
            (false, None) => (None, size / 2),
        };
        budget::HOST.spend(WATCH_NANOS + nanos);
        let pages = pages.unwrap_or(bytes.end..bytes.end);
        let hash = hash_around(bytes, &pages).ok_or(Skipped::Unreadable)?;
        let number = next_number();
        notes::write_plain(note::SANITIZE_TRANSFER, &[[number, size, transfer.is_read.into()]]);
        Ok(Planned { number, transfer: transfer.clone(), pages, hash, staging })
    }

    /// Enqueues the transfer, and begins to watch.
    fn run(mut self, forward: &mut Forward, queue: &Queue) -> u64 {
        let (Some(event_at), Some(pointer_at)) = (forward.call.plan.event, self.transfer.pointer_at) else {
            return forward.run();
        };
        if let Some(staging) = &mut self.staging {
            let origin = self.transfer.bytes.start - forward.passed[pointer_at];
            forward.passed[pointer_at] = (staging.as_mut_ptr() as u64).wrapping_sub(origin);
        }
        // When one of its SVM commands fails, PoCL 6 writes to the event that it has not made.
        let mut decoy = [0u64; 128];
        let (mut own_event, is_shared) = (decoy.as_mut_ptr() as u64, forward.passed[event_at] != 0);
        if !is_shared {
            forward.passed[event_at] = &raw mut own_event as u64;
        }
        let status = forward.run();
        guarded(|| {
            if !forward.has_succeeded(status) {
                return notes::write_plain(note::SANITIZE_TRANSFER_ENDED, &[[self.number, 0]]);
            }
            // SAFETY: the driver has just written the event there.
            let event = unsafe {
                let event = (forward.passed[event_at] as *const u64).read_unaligned();
                if is_shared {
                    let _ = forward.driver.retain_event(event);
                }
                Arc::new(Owned::new(event, Driver::release_event))
            };
            let Planned { number, transfer, pages, hash, staging } = self;
            let forbidden = if transfer.is_read { Forbidden::Everything } else { Forbidden::Writing };
            let Some(mut owners) = Owners::lock() else { return std::mem::forget(staging) };
            let protected = (!pages.is_empty()).then(|| ProtectedPages::new(pages.clone(), forbidden));
            let (enqueued, hash) = (Enqueued::just_now(&queue.progress), Some(hash));
            owners.watches.push(Watch {
                number,
                transfer,
                enqueued,
                event,
                called_back: None,
                protected,
                pages,
                hash,
                staging,
            });
        });
        status
    }
}

/// Any function that enqueues on `queue`, except a launch.
pub fn enqueue(forward: &mut Forward, queue: &Queue) -> u64 {
    let call = forward.call;
    let (transfers, planned) = guarded(|| {
        if let (Some(slot::clEnqueueUnmapMemObject), &[_, _, address, ..]) = (call.plan.slot, call.args) {
            forget_mapping(address);
        }
        let mut transfers = Transfer::all_of(call, forward.driver);
        transfers
            .retain(|transfer| Owners::lock().is_some_and(|owners| !owners.is_in_allocation(transfer.bytes.start)));
        // This command may rightly follow another transfer on the device, and use the same memory.
        ending::finish(|watch| transfers.iter().any(|transfer| transfer.conflicts_with(&watch.transfer)));
        let planned = match &transfers[..] {
            [transfer] if !call.blocks() && !transfer.bytes.is_empty() => Some(Planned::new(transfer)),
            [_, _] if !call.blocks() => Some(Err(Skipped::SharedWithDevice)),
            _ => None,
        };
        (transfers, planned)
    });
    let result = match planned {
        Some(Ok(planned)) => return planned.run(forward, queue),
        _ => forward.run(),
    };
    if forward.has_succeeded(result) {
        guarded(|| {
            planned.and_then(Result::err).into_iter().for_each(Skipped::note);
            let mapping = mapped_by(call, forward.driver, result);
            let Some(mut owners) = Owners::lock() else { return };
            owners.mappings.extend(mapping.clone());
            let mapping = mapping.map(|bytes| Transfer { bytes, is_read: true, pointer_at: None });
            for transfer in transfers.into_iter().chain(mapping).filter(|_| !call.blocks()) {
                owners.add_unwatched(transfer, Enqueued::just_now(&queue.progress));
            }
        });
    }
    result
}

/// The bytes of the mapping that a successful call has made at `address`.
fn mapped_by(call: &Call, driver: Driver, address: u64) -> Option<Range<u64>> {
    let size = match (call.plan.slot?, call.args) {
        (slot::clEnqueueMapBuffer, &[_, _, _, _, _, size, ..]) => size,
        (slot::clEnqueueMapImage, &[_, image, ..]) => {
            // SAFETY: the driver has just accepted the image.
            unsafe { driver.get_mem_object_info(image, CL_MEM_SIZE) }.value().ok()?
        }
        _ => return None,
    };
    Some(address..address.saturating_add(size))
}

/// The driver may take the memory away once the commands before the unmap have ended.
fn forget_mapping(address: u64) {
    let Some(mut owners) = Owners::lock() else { return };
    let Some(at) = owners.mappings.iter().position(|bytes| bytes.start == address) else { return };
    let bytes = owners.mappings.swap_remove(at);
    drop(owners);
    ending::end_writes(|watch| overlap(&watch.transfer.bytes, &bytes));
}

/// Any function that makes a buffer or an image, which may use the program's memory from now on.
pub fn create_object(forward: &mut Forward) -> u64 {
    let call = forward.call;
    let uses_host = argument(call, "flags").is_some_and(|flags| flags & CL_MEM_USE_HOST_PTR != 0);
    let Some(start) = argument(call, "host_ptr").filter(|_| uses_host) else { return forward.run() };
    let most = start..argument(call, "size").map_or(u64::MAX, |size| start.saturating_add(size));
    guarded(|| ending::finish(|watch| overlap(&watch.transfer.bytes, &most)));
    let object = forward.run();
    if object != 0 {
        guarded(|| {
            // SAFETY: the driver has just made the object.
            let size = unsafe { forward.driver.get_mem_object_info(object, CL_MEM_SIZE) }.value::<u64>();
            let bytes = size.map_or(most, |size| start..start.saturating_add(size));
            Owners::lock().map(|mut owners| owners.objects.insert(object, bytes));
        });
    }
    object
}

/// An allocation that the device can reach has been made, unless `address` is NULL.
pub fn share_allocation(address: u64, size: u64) {
    if let Some(mut owners) = Owners::lock().filter(|_| address != 0) {
        owners.allocations.insert(address, address..address.saturating_add(size));
    }
}

/// The object with this handle, or the allocation at this address, is gone.
pub fn forget_object(key: u64) {
    if let Some(mut owners) = Owners::lock() {
        owners.allocations.remove(&key);
        owners.objects.remove(&key);
    }
}

/// A kernel that is given a pointer to ordinary memory can reach all of it.
pub fn observe_pointer_argument(address: u64) {
    if address != 0 && Owners::lock().is_some_and(|owners| !owners.is_stopped && !owners.is_in_allocation(address)) {
        stop();
    }
}

pub fn finish_all() {
    ending::finish(|_| true);
}

/// Watches nothing from now on.
pub fn stop() {
    Owners::lock().into_iter().for_each(|mut owners| owners.is_stopped = true);
    finish_all();
}
