//! What capturing and hashing must know and cannot ask the driver: each kernel's arguments, and which
//! numbers are live objects.

use std::collections::BTreeMap;

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use rustc_hash::FxHashMap;

use super::buffers::Reader;
use crate::inside::attach::driver::Driver;
use crate::inside::options::OPTIONS;
use crate::inside::wrap::memory::Memory;
use crate::inside::wrap::{Call, Returned, slot};
use crate::inside::write::process::Process;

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
pub enum Kind {
    Memory,
    Sampler,
    Queue,
    Kernel,
    Other,
}

#[derive(Default)]
pub struct Inventory {
    /// With the references that the program holds.
    pub objects: FxHashMap<u64, (Kind, u64)>,
    pub kernels: FxHashMap<u64, Kernel>,
    /// The size of each shared allocation, by address.
    pub allocations: BTreeMap<u64, u64>,
    /// How often each kernel has been launched, by name.
    pub launches: FxHashMap<String, u64>,
}

impl Inventory {
    /// The start and the size of the allocation that an address lies in.
    pub fn allocation_at(&self, address: u64) -> Option<(u64, u64)> {
        self.allocations
            .range(..=address)
            .next_back()
            .map(|(start, size)| (*start, *size))
            .filter(|(start, size)| address - start < *size)
    }

    pub fn is_live(&self, handle: u64, kind: Kind) -> bool {
        self.objects.get(&handle).is_some_and(|(own, _)| *own == kind)
    }

    fn argument(&self, bytes: &[u8]) -> Argument {
        match self.objects.get(&word(bytes)).filter(|_| bytes.len() == 8) {
            Some((Kind::Memory, _)) => Argument::Memory(word(bytes)),
            Some((Kind::Sampler, _)) => Argument::Sampler(word(bytes)),
            Some((Kind::Queue, _)) => Argument::Queue,
            _ => Argument::Bytes(bytes.to_vec()),
        }
    }
}

/// # Safety
/// The call has succeeded, and returned `returned`.
pub unsafe fn observe(call: &Call, returned: &Returned, driver: Driver, process: &Process) -> Option<()> {
    let (name, made) = (super::name(call.plan), returned.result);
    let kind = match call.plan.signature.rsplit_once("-> new ").map(|(_, kind)| kind) {
        Some("buffer" | "image" | "pipe") => Some(Kind::Memory),
        Some("sampler") => Some(Kind::Sampler),
        Some("queue") => Some(Kind::Queue),
        Some("kernel") => Some(Kind::Kernel),
        other => other.map(|_| Kind::Other),
    };
    if OPTIONS.hashes_buffers && (name.starts_with("clCreateBuffer") || name.starts_with("clCreateImage")) {
        // SAFETY: the object has just been made in that context.
        unsafe { clear(driver, call.args[0], made) };
    }
    // SAFETY: the driver has just read or written what is asked of this.
    let memory = unsafe { Memory::proven(call) };
    let inventory = &mut *process.steering.inventory.lock()?;
    match (kind, call.plan.slot, call.args) {
        (Some(Kind::Other), ..) => _ = inventory.objects.remove(&made),
        (Some(kind), ..) => {
            inventory.objects.insert(made, (kind, 1));
            let cloned = inventory.kernels.get(&call.args[0]).filter(|_| name == "clCloneKernel").cloned();
            inventory.kernels.extend((kind == Kind::Kernel).then(|| (made, cloned.unwrap_or_default())));
        }
        (_, Some(slot::clCreateKernelsInProgram), &[_, room, array @ (1..), _]) => {
            for kernel in memory.bytes(array, 8 * room.min(returned.filled) as usize)?.chunks(8).map(word) {
                inventory.objects.insert(kernel, (Kind::Kernel, 1));
                inventory.kernels.insert(kernel, Kernel::default());
            }
        }
        (_, Some(slot::clSetKernelArg), &[kernel, index, size, value]) => {
            let argument = if value == 0 {
                Argument::Size(size)
            } else {
                inventory.argument(&memory.bytes(value, size as usize)?)
            };
            inventory.kernels.get_mut(&kernel)?.arguments.insert(index, argument);
        }
        (_, Some(slot::clSetKernelExecInfo), &[kernel, query, ..]) => {
            inventory.kernels.get_mut(&kernel)?.is_indirect |= query == u64::from(CL_KERNEL_EXEC_INFO_SVM_PTRS)
        }
        (_, Some(slot::clSVMAlloc), &[_, _, size, _]) => _ = inventory.allocations.insert(made, size),
        (_, Some(slot::clSVMFree), &[_, address]) => _ = inventory.allocations.remove(&address),
        (.., &[kernel, index, address]) if name.starts_with("clSetKernelArg") => {
            _ = inventory.kernels.get_mut(&kernel)?.arguments.insert(index, Argument::Pointer(address))
        }
        (.., &[handle]) if name.starts_with("clRetain") => inventory.objects.get_mut(&handle)?.1 += 1,
        (.., &[handle]) if name.starts_with("clRelease") => {
            let (_, references) = inventory.objects.get_mut(&handle)?;
            *references -= 1;
            if *references == 0 {
                inventory.objects.remove(&handle);
                inventory.kernels.remove(&handle);
            }
        }
        _ => {}
    }
    Some(())
}

/// What a new object holds is left to chance, and would make equal runs hash differently.
///
/// # Safety
/// `object` is a new memory object of `context`.
unsafe fn clear(driver: Driver, context: u64, object: u64) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let flags: u64 = driver.value(slot::clGetMemObjectInfo, object, CL_MEM_FLAGS)?;
        let parent: u64 = driver.value(slot::clGetMemObjectInfo, object, CL_MEM_ASSOCIATED_MEMOBJECT).unwrap_or(0);
        (flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) == 0 && parent == 0).then_some(())?;
        let device = word(&driver.query(slot::clGetContextInfo, &[context, CL_CONTEXT_DEVICES.into()])?);
        Reader::new(driver, context, device)?.clear(object)
    }
}
