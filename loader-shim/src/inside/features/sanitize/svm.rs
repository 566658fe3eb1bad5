//! Pads the allocations of `clSVMAlloc`, and gives the program an address inside each.

use std::ops::Range;

use cltrace_schema::cl::{CL_MEM_READ_ONLY, CL_MEM_SVM_ATOMICS};

use super::allocation::{GUARD_BYTES, Region, Storage};
use super::{Forward, device, host, objects};
use crate::inside::api::note;
use crate::inside::driver::Driver;
use crate::inside::sys::memory::Memory;
use crate::inside::write::{guarded, notes};
use crate::opencl::{Handle, OpenCl};

/// `clSVMAlloc`.
pub fn allocate(forward: &mut Forward) -> u64 {
    let (driver, &[context, flags, size, alignment]) = (forward.driver, forward.call.args) else {
        return forward.run();
    };
    if flags & CL_MEM_SVM_ATOMICS != 0 {
        guarded(host::stop);
    }
    let address = guarded(|| {
        let front = GUARD_BYTES.max(alignment);
        objects::context(context).filter(|context| context.can_pad(size))?;
        // SAFETY: these are the program's arguments, with a larger size.
        let base = unsafe { driver.svm_alloc(context, flags, front + size + GUARD_BYTES, alignment as u32) };
        let base = base.ok().filter(|base| *base != 0)?;
        let storage = Storage::Svm { address: base + front - GUARD_BYTES, base };
        let region = Region::allocated(context, storage, size, flags & CL_MEM_READ_ONLY != 0, None);
        objects::with(|objects| {
            objects.change_version();
            objects.svm.insert(base + front, region)
        });
        Some(base + front)
    });
    let address = address.unwrap_or_else(|| forward.run());
    guarded(|| host::share_allocation(address, size));
    address
}

/// Returns whether the memory is guarded. It is then freed once its last check is over.
fn release(address: u64) -> bool {
    host::forget_object(address);
    let region = objects::with(|objects| objects.svm.remove(&address));
    region.inspect(|region| device::check_now(&region.allocation)).is_some()
}

/// `clSVMFree`.
pub fn free(forward: &mut Forward) -> u64 {
    if guarded(|| release(forward.call.args[1])) { 0 } else { forward.run() }
}

/// `clEnqueueSVMFree`. With a callback of its own, the program frees the memory there.
pub fn enqueue_free(forward: &mut Forward) -> u64 {
    let &[queue, count, list, 0, ..] = forward.call.args else { return forward.run() };
    let context = guarded(|| {
        let addresses = Memory::unproven(forward.call.args).words(list, count as usize)?;
        let regions =
            objects::with(|objects| Vec::from_iter(addresses.iter().filter_map(|at| objects.svm.get(at).cloned())));
        // The callback may run on a thread that cannot enqueue.
        regions.iter().for_each(|region| device::check_now(&region.allocation));
        objects::queue(queue).filter(|_| !regions.is_empty()).map(|queue| queue.context.handle)
    });
    if let Some(context) = context {
        (forward.passed[3], forward.passed[4]) = (on_free as *const () as u64, context);
    }
    forward.run()
}

unsafe extern "C" fn on_free(_queue: Handle, count: u32, addresses: *const u64, context: Handle) {
    // SAFETY: the driver passes the program's list, of allocations of the queue's context.
    guarded(|| unsafe {
        for address in std::slice::from_raw_parts(addresses, count as usize) {
            if let (false, Some(driver)) = (release(*address), Driver::known()) {
                let _ = driver.svm_free(context, *address as *const u8);
            }
        }
    });
}

/// A copy or a fill is about to write these bytes. If it runs into a guard, no launch must be blamed for that.
pub fn check_destination(bytes: Range<u64>) {
    let Some(region) = objects::with(|objects| objects.svm_at(bytes.start)) else { return };
    let (size, end) = (region.allocation.size, region.bytes.start.saturating_add(bytes.end - bytes.start));
    if end > size {
        region.allocation.with(|state| state.is_damaged[1] = true);
        notes::write(note::SANITIZE_TRANSFER_OVERRUN, &[size, end - 1], &[], 0);
    }
}
