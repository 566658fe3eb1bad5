//! Follows the memory that kernels are given, which a driver cannot be asked for.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::cl::{CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM, CL_KERNEL_EXEC_INFO_SVM_PTRS};

use super::allocation::Region;
use super::host;
use super::objects::{self, Argument, ViewKind};
use super::skipped::Skipped;
use crate::inside::api::{Call, Returned, slot};
use crate::inside::sys::memory::Memory;
use crate::opencl::Handle;

/// Stands for the parameter of a pointer from `clSetKernelExecInfo`.
const INDIRECT: u64 = u64::MAX;

static VERSION: AtomicU64 = AtomicU64::new(0);

/// While it stays the same, each kernel's arguments lead to the same memory.
pub fn version() -> u64 {
    VERSION.load(Relaxed)
}

pub fn change_version() {
    VERSION.fetch_add(1, Relaxed);
}

/// Memory that a launch is given.
pub struct Use {
    pub parameter: u64,
    pub region: Region,
    pub is_image: bool,
}

/// For a function that makes a kernel or sets something of one.
///
/// # Safety
/// The call has succeeded, and returned `returned`.
pub unsafe fn observe(call: &Call, returned: &Returned) {
    // SAFETY: only what the driver has just read is asked for.
    let memory = unsafe { Memory::proven(call.args) };
    let set = |kernel, index, argument: Option<Argument>| {
        objects::with(|objects| {
            let is_known =
                |it: &Argument| !matches!(it, Argument::Object(handle) if !objects.views.contains_key(handle));
            let (argument, Some(arguments)) = (argument.filter(is_known), objects.kernels.get_mut(&kernel)) else {
                return;
            };
            let before = match argument {
                Some(argument) => arguments.by_index.insert(index, argument),
                None => arguments.by_index.remove(&index),
            };
            if before != argument {
                change_version();
            }
        })
    };
    if !matches!(call.plan.slot, Some(slot::clSetKernelArg | slot::clSetKernelArgSVMPointer)) {
        change_version();
    }
    match (call.plan.slot, call.args) {
        (Some(slot::clCreateKernel | slot::clCreateKernelsInProgram | slot::clCloneKernel), &[source, ..]) => {
            // SAFETY: the caller's promise.
            let kernels = unsafe { call.new_kernels(returned) };
            objects::with(|objects| {
                let copied = objects.kernels.get(&source).filter(|_| call.plan.slot == Some(slot::clCloneKernel));
                let arguments = copied.cloned().unwrap_or_default();
                objects.kernels.extend(kernels.into_iter().map(|kernel| (kernel, arguments.clone())));
            });
        }
        (Some(slot::clSetKernelArg), &[kernel, index, 8, value @ (1..)]) => {
            let handle = memory.bytes(value, 8).map(|bytes| cltrace_schema::format::bytes::word(&bytes));
            set(kernel, index, handle.map(Argument::Object));
        }
        (Some(slot::clSetKernelArg), &[kernel, index, ..]) => set(kernel, index, None),
        (Some(slot::clSetKernelExecInfo), &[kernel, query, size, value]) => match query as u32 {
            CL_KERNEL_EXEC_INFO_SVM_PTRS => {
                let indirect = memory.words(value, size as usize / 8).unwrap_or_default();
                objects::with(|objects| {
                    _ = objects.kernels.entry(kernel).and_modify(|known| known.indirect = indirect)
                });
            }
            CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM => host::stop(),
            _ => {}
        },
        (_, &[kernel, index, address]) => {
            host::observe_pointer_argument(address);
            set(kernel, index, (address != 0).then_some(Argument::Pointer(address)));
        }
        _ => {}
    }
}

/// The buffers and allocations that a launch of `kernel` would have now.
pub fn uses_of(kernel: Handle) -> Vec<Use> {
    let mut has_foreign_pointer = false;
    let uses = objects::with(|objects| {
        let Some(arguments) = objects.kernels.get(&kernel) else { return Vec::new() };
        let indirect = arguments.indirect.iter().map(|address| (INDIRECT, Argument::Pointer(*address)));
        let all = arguments.by_index.iter().map(|(index, argument)| (*index, *argument)).chain(indirect);
        let to_use = |(parameter, argument)| match argument {
            Argument::Object(handle) => {
                let view = objects.views.get(&handle)?;
                Some(Use { parameter, region: view.region.clone(), is_image: view.kind == ViewKind::Image })
            }
            Argument::Pointer(address) => {
                let region = objects.svm_at(address);
                has_foreign_pointer |= region.is_none();
                Some(Use { parameter, region: region?, is_image: false })
            }
        };
        all.filter_map(to_use).collect()
    });
    if has_foreign_pointer {
        Skipped::ForeignPointer.note();
    }
    uses
}
