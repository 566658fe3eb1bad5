//! Follows the memory that kernels are given, which a driver cannot be asked for.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash, Hasher};

use cltrace_schema::cl::{CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM, CL_KERNEL_EXEC_INFO_SVM_PTRS};
use rustc_hash::{FxBuildHasher, FxHasher};

use super::allocation::Region;
use super::host;
use super::objects::{self, Argument, Arguments, Objects, ViewKind};
use super::order::next_number;
use super::skipped::Skipped;
use crate::inside::api::{Call, Returned, slot};
use crate::inside::sys::memory::Memory;
use crate::inside::write::guarded;
use crate::opencl::Handle;

/// Stands for the parameter of a pointer from `clSetKernelExecInfo`.
const INDIRECT: u64 = u64::MAX;
/// How many answers a thread remembers.
const REMEMBERED: usize = 128;

/// Memory that a launch is given.
pub struct Use {
    pub parameter: u64,
    pub region: Region,
    pub is_image: bool,
}

/// Loops set the same arguments and launch the same kernels. While the version stays, `find` would change nothing and
/// give the same answer, so its lock is spared.
#[inline(always)]
fn remembered(question: impl Hash, find: impl FnOnce(&mut Objects) -> u64) -> u64 {
    thread_local! {
        /// The hash of each question plus the version, and its answer.
        static RECENT: [Cell<(u64, u64)>; REMEMBERED] = const { [const { Cell::new((0, 0)) }; REMEMBERED] };
    }
    let hash = FxBuildHasher.hash_one(question);
    RECENT.with(|recent| {
        let slot = &recent[hash as usize % REMEMBERED];
        if slot.get().0 != hash.wrapping_add(objects::version()) {
            let (answer, version) = guarded(|| objects::with(|objects| (find(objects), objects::version())));
            slot.set((hash.wrapping_add(version), answer));
        }
        slot.get().1
    })
}

#[inline(always)]
fn set(kernel: Handle, index: u64, argument: Option<Argument>) {
    remembered((kernel, index, argument), |objects| {
        let is_known = |it: &Argument| !matches!(it, Argument::Object(handle) if !objects.views.contains_key(handle));
        let (argument, Some(arguments)) = (argument.filter(is_known), objects.kernels.get_mut(&kernel)) else {
            return 0;
        };
        let before = match argument {
            Some(argument) => arguments.by_index.insert(index, argument),
            None => arguments.by_index.remove(&index),
        };
        if before != argument {
            objects.change_version();
        }
        0
    });
}

/// A hash that is the same for two launches if they have the same kernel and the same memory in each parameter.
#[inline(always)]
pub fn signature(kernel: Handle) -> u64 {
    remembered(kernel, |objects| {
        let mut hasher = FxHasher::default();
        objects.kernels.get(&kernel).map(|arguments| arguments.number).hash(&mut hasher);
        for (parameter, argument) in arguments_of(objects, kernel) {
            (parameter, argument, objects.number_of(argument)).hash(&mut hasher);
        }
        hasher.finish()
    })
}

fn arguments_of(objects: &Objects, kernel: Handle) -> impl Iterator<Item = (u64, Argument)> {
    objects.kernels.get(&kernel).into_iter().flat_map(|arguments| {
        let indirect = arguments.indirect.iter().map(|address| (INDIRECT, Argument::Pointer(*address)));
        arguments.by_index.iter().map(|(index, argument)| (*index, *argument)).chain(indirect)
    })
}

/// For `clSetKernelArg`. Only a value of a handle's size can be memory.
///
/// # Safety
/// The call has succeeded.
#[inline(always)]
pub unsafe fn observe_value(call: &Call) {
    let &[kernel, index, size, value] = call.args else { return };
    // SAFETY: the driver has just read the value.
    let handle = (size == 8 && value != 0).then(|| unsafe { (value as *const u64).read_unaligned() });
    set(kernel, index, handle.map(Argument::Object));
}

/// For any other function that makes a kernel or sets something of one.
///
/// # Safety
/// The call has succeeded, and returned `returned`.
pub unsafe fn observe(call: &Call, returned: &Returned) {
    match (call.plan.slot, call.args) {
        (Some(slot::clCreateKernel | slot::clCreateKernelsInProgram | slot::clCloneKernel), &[source, ..]) => {
            // SAFETY: the caller's promise.
            let kernels = unsafe { call.new_kernels(returned) };
            objects::with(|objects| {
                let copied = objects.kernels.get(&source).filter(|_| call.plan.slot == Some(slot::clCloneKernel));
                let arguments = copied.cloned().unwrap_or_default();
                let new = |kernel| (kernel, Arguments { number: next_number(), ..arguments.clone() });
                objects.kernels.extend(kernels.into_iter().map(new));
                objects.change_version();
            });
        }
        (Some(slot::clSetKernelExecInfo), &[kernel, query, size, value]) => match query as u32 {
            CL_KERNEL_EXEC_INFO_SVM_PTRS => {
                // SAFETY: the driver has just read the list.
                let indirect = unsafe { Memory::proven(call.args) }.words(value, size as usize / 8).unwrap_or_default();
                objects::with(|objects| {
                    objects.kernels.entry(kernel).and_modify(|known| known.indirect = indirect);
                    objects.change_version();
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
        arguments_of(objects, kernel).filter_map(to_use).collect()
    });
    if has_foreign_pointer {
        Skipped::ForeignPointer.note();
    }
    uses
}
