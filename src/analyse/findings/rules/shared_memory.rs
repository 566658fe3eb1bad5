//! Rules for shared virtual memory.

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;

use super::extensions::all_lack;
use super::{Case, Cause, Rule, cause, require};
use crate::model::detail::Device;

/// It has kinds of shared memory that `CL_DEVICE_SVM_CAPABILITIES` does not list.
const UNIFIED: &str = "cl_khr_unified_svm";

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.name {
        "clSVMAlloc" => &[no_svm, lacking_capability, bad_alignment],
        "clEnqueueSVMMemcpy" => &[no_svm, past_allocation, overlap],
        "clEnqueueSVMMap" | "clEnqueueSVMMemFill" | "clEnqueueSVMUnmap" | "clSetKernelArgSVMPointer" => {
            &[no_svm, not_shared, past_allocation]
        }
        "clEnqueueSVMFree" | "clEnqueueSVMMigrateMem" => &[no_svm],
        _ => &[],
    }
}

fn no_svm(case: &Case) -> Option<Cause> {
    let devices = case.devices().filter(|_| !case.succeeded())?;
    let has_none = |device: &Device| match device.answers.number(CL_DEVICE_SVM_CAPABILITIES) {
        Some(capabilities) => capabilities == 0,
        None => device.version().is_some_and(|version| version < (2, 0)),
    };
    require!(devices.iter().all(|device| has_none(device)) && all_lack(case, UNIFIED));
    Some(
        cause!(
            CL_INVALID_OPERATION,
            "{} has no shared virtual memory: it has no CL_DEVICE_SVM_CAPABILITIES",
            devices[0].name
        )
        .help("use buffers on this device"),
    )
}

/// What any of the call's devices can do, and the first of them.
fn capabilities<'a>(case: &Case<'a>) -> Option<(u64, &'a Device)> {
    let devices = case.devices()?;
    let all = devices.iter().try_fold(0, |all, device| Some(all | device.answers.number(CL_DEVICE_SVM_CAPABILITIES)?));
    Some((all?, &devices[0]))
}

fn lacking_capability(case: &Case) -> Option<Cause> {
    let (given, (capabilities, device)) = (case.arg("flags")?, capabilities(case)?);
    let lacks = |flag, capability| given & flag != 0 && capabilities & capability == 0 && capabilities != 0;
    let (flag, capability) = match () {
        _ if given & (CL_MEM_SVM_ATOMICS | CL_MEM_SVM_FINE_GRAIN_BUFFER) == CL_MEM_SVM_ATOMICS => {
            return Some(cause!(CL_INVALID_VALUE, "flags has CL_MEM_SVM_ATOMICS without CL_MEM_SVM_FINE_GRAIN_BUFFER"));
        }
        _ if lacks(CL_MEM_SVM_FINE_GRAIN_BUFFER, CL_DEVICE_SVM_FINE_GRAIN_BUFFER) => {
            ("CL_MEM_SVM_FINE_GRAIN_BUFFER", "CL_DEVICE_SVM_FINE_GRAIN_BUFFER")
        }
        _ if lacks(CL_MEM_SVM_ATOMICS, CL_DEVICE_SVM_ATOMICS) => ("CL_MEM_SVM_ATOMICS", "CL_DEVICE_SVM_ATOMICS"),
        _ => return None,
    };
    let cause = cause!(
        CL_INVALID_VALUE,
        "flags has {flag}, and {} lacks {capability} in CL_DEVICE_SVM_CAPABILITIES",
        device.name
    );
    Some(cause.help("drop the flag, and map the memory with clEnqueueSVMMap around the host's use of it"))
}

fn bad_alignment(case: &Case) -> Option<Cause> {
    let alignment = case
        .arg("alignment")
        .filter(|alignment| *alignment != 0 && (!alignment.is_power_of_two() || *alignment > 128 && case.failed()))?;
    Some(
        cause!(
            CL_INVALID_VALUE,
            "alignment is {alignment}, and must be a power of two up to the size of the largest type, 128"
        )
        .help("pass 0 for the default"),
    )
}

fn not_shared(case: &Case) -> Option<Cause> {
    let (name, address) = ["svm_ptr", "arg_value"].into_iter().find_map(|name| Some((name, case.arg(name)?)))?;
    let (capabilities, device) =
        capabilities(case).filter(|_| case.is_whole && !case.succeeded() && all_lack(case, UNIFIED))?;
    require!(
        address != 0
            && capabilities & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM == 0
            && case.model.allocation_at(address).is_none(),
    );
    let cause = cause!(
        CL_INVALID_VALUE,
        "{name} is {address:#x}, which lies in no live allocation of clSVMAlloc, and {} cannot use other memory",
        device.name
    );
    Some(cause.help("allocate it with clSVMAlloc, and pass the pointer itself, not its address"))
}

fn past_allocation(case: &Case) -> Option<Cause> {
    let size = case.arg("size").filter(|_| case.is_whole)?;
    ["svm_ptr", "dst_ptr", "src_ptr"].into_iter().find_map(|name| {
        let address = case.arg(name)?;
        let (start, allocation) = case.model.allocation_at(address)?;
        require!((address - start).saturating_add(size) > allocation.size);
        let cause = cause!(
            CL_INVALID_VALUE,
            "{name} is {} bytes into an allocation of {} bytes, and size is {size}",
            address - start,
            allocation.size
        );
        Some(cause.note("it was allocated", Some(allocation.made)))
    })
}

fn overlap(case: &Case) -> Option<Cause> {
    let (distance, size) = (case.arg("dst_ptr")?.abs_diff(case.arg("src_ptr")?), case.arg("size")?);
    require!(distance < size);
    Some(
        cause!(CL_MEM_COPY_OVERLAP, "dst_ptr and src_ptr are {distance} bytes apart, and size is {size}")
            .help("copy through a second allocation"),
    )
}
