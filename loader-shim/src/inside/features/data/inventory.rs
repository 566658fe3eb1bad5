//! What capturing and hashing must know and cannot ask the driver: each kernel's arguments, and which
//! numbers are live objects.

use std::collections::BTreeMap;

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use rustc_hash::FxHashMap;

use crate::inside::api::{Call, Returned, slot};
use crate::inside::sys::lock::{Guard, Lock};
use crate::inside::sys::memory::Memory;
use crate::inside::sys::per_process::PerProcess;

#[derive(Clone)]
pub enum Argument {
    Bytes(Vec<u8>),
    Size(u64),
    Memory(u64),
    Sampler(u64),
    Pointer(u64),
    Queue,
}

#[derive(Clone, Default)]
pub struct Kernel {
    pub arguments: BTreeMap<u64, Argument>,
    /// It was told of shared memory that it reaches through pointers.
    pub is_indirect: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    Memory,
    Sampler,
    Queue,
    Kernel,
    Other,
}

#[derive(Default)]
pub struct Inventory {
    /// With the references that the program holds.
    pub objects: FxHashMap<u64, (ObjectKind, u64)>,
    pub kernels: FxHashMap<u64, Kernel>,
    /// The size of each shared allocation, by address.
    pub allocations: BTreeMap<u64, u64>,
    /// How often each kernel has been launched, by name.
    pub launches: FxHashMap<String, u64>,
}

impl Inventory {
    /// The lock is never held during a call to the driver.
    pub fn lock() -> Option<Guard<'static, Inventory>> {
        static INVENTORY: PerProcess<Lock<Inventory>> = PerProcess::new();
        INVENTORY.get().lock()
    }

    /// The start and the size of the allocation that an address lies in.
    pub fn allocation_at(&self, address: u64) -> Option<(u64, u64)> {
        self.allocations
            .range(..=address)
            .next_back()
            .map(|(start, size)| (*start, *size))
            .filter(|(start, size)| address - start < *size)
    }

    pub fn is_live(&self, handle: u64, kind: ObjectKind) -> bool {
        self.objects.get(&handle).is_some_and(|(own, _)| *own == kind)
    }

    fn set(&mut self, kernel: u64, index: u64, argument: Argument) {
        self.kernels.entry(kernel).and_modify(|kernel| _ = kernel.arguments.insert(index, argument));
    }

    fn argument(&self, bytes: &[u8]) -> Argument {
        match self.objects.get(&word(bytes)).filter(|_| bytes.len() == 8) {
            Some((ObjectKind::Memory, _)) => Argument::Memory(word(bytes)),
            Some((ObjectKind::Sampler, _)) => Argument::Sampler(word(bytes)),
            Some((ObjectKind::Queue, _)) => Argument::Queue,
            _ => Argument::Bytes(bytes.to_vec()),
        }
    }
}

/// Brings the inventory up to date with a call.
///
/// # Safety
/// The call has succeeded, and returned `returned`.
pub unsafe fn observe(call: &Call, returned: &Returned) {
    let (name, made) = (call.plan.name(), returned.result);
    let kind = match call.plan.signature.rsplit_once("-> new ").map(|(_, kind)| kind) {
        Some("buffer" | "image" | "pipe") => Some(ObjectKind::Memory),
        Some("sampler") => Some(ObjectKind::Sampler),
        Some("queue") => Some(ObjectKind::Queue),
        other => other.map(|_| ObjectKind::Other),
    };
    let Some(mut inventory) = Inventory::lock() else { return };
    let inventory = &mut *inventory;
    match (kind, call.plan.slot, call.args) {
        (_, Some(slot::clCreateKernel | slot::clCreateKernelsInProgram | slot::clCloneKernel), _) => {
            let original = inventory.kernels.get(&call.args[0]).filter(|_| name == "clCloneKernel").cloned();
            // SAFETY: the caller's promise.
            for kernel in unsafe { call.new_kernels(returned) } {
                inventory.objects.insert(kernel, (ObjectKind::Kernel, 1));
                inventory.kernels.insert(kernel, original.clone().unwrap_or_default());
            }
        }
        (Some(ObjectKind::Other), ..) => _ = inventory.objects.remove(&made),
        (Some(kind), ..) => _ = inventory.objects.insert(made, (kind, 1)),
        (_, Some(slot::clSetKernelArg), &[kernel, index, size, 0]) => {
            inventory.set(kernel, index, Argument::Size(size))
        }
        (_, Some(slot::clSetKernelArg), &[kernel, index, size, value]) => {
            // SAFETY: the driver has just read the value.
            if let Some(bytes) = unsafe { Memory::proven(call.args) }.bytes(value, size as usize) {
                inventory.set(kernel, index, inventory.argument(&bytes));
            }
        }
        (_, Some(slot::clSetKernelExecInfo), &[kernel, query, ..]) if query == CL_KERNEL_EXEC_INFO_SVM_PTRS.into() => {
            inventory.kernels.entry(kernel).and_modify(|kernel| kernel.is_indirect = true);
        }
        (_, Some(slot::clSVMAlloc), &[_, _, size, _]) => _ = inventory.allocations.insert(made, size),
        (_, Some(slot::clSVMFree), &[_, address]) => _ = inventory.allocations.remove(&address),
        (.., &[kernel, index, address]) if name.starts_with("clSetKernelArg") => {
            inventory.set(kernel, index, Argument::Pointer(address))
        }
        (.., &[handle]) if name.starts_with("clRetain") => {
            inventory.objects.entry(handle).and_modify(|(_, references)| *references += 1);
        }
        (.., &[handle]) if name.starts_with("clRelease") => match inventory.objects.get_mut(&handle) {
            Some((_, references @ 2..)) => *references -= 1,
            _ => {
                inventory.objects.remove(&handle);
                inventory.kernels.remove(&handle);
            }
        },
        _ => {}
    }
}
