//! Evidence about contexts, builds, kernels, images and queries.

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::evidence::Evidence;

use super::includes;
use crate::inside::attach::driver::Driver;
use crate::inside::device::Queues;
use crate::inside::options::OPTIONS;
use crate::inside::sys::zeros;
use crate::inside::wrap::memory::{Memory, read_word};
use crate::inside::wrap::{Call, Returned, slot};

const DEVICE: [u32; 34] = [
    CL_DEVICE_NAME,
    CL_DEVICE_VENDOR,
    CL_DEVICE_VERSION,
    CL_DRIVER_VERSION,
    CL_DEVICE_TYPE,
    CL_DEVICE_PLATFORM,
    CL_DEVICE_EXTENSIONS,
    CL_DEVICE_EXTENSIONS_WITH_VERSION,
    CL_DEVICE_COMPILER_AVAILABLE,
    CL_DEVICE_EXECUTION_CAPABILITIES,
    CL_DEVICE_QUEUE_ON_HOST_PROPERTIES,
    CL_DEVICE_BUILT_IN_KERNELS,
    CL_DEVICE_IL_VERSION,
    CL_DEVICE_MAX_COMPUTE_UNITS,
    CL_DEVICE_ADDRESS_BITS,
    CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS,
    CL_DEVICE_MAX_WORK_ITEM_SIZES,
    CL_DEVICE_MAX_WORK_GROUP_SIZE,
    CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT,
    CL_DEVICE_GLOBAL_MEM_SIZE,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE,
    CL_DEVICE_LOCAL_MEM_SIZE,
    CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE,
    CL_DEVICE_MAX_CONSTANT_ARGS,
    CL_DEVICE_MEM_BASE_ADDR_ALIGN,
    CL_DEVICE_SVM_CAPABILITIES,
    CL_DEVICE_IMAGE_SUPPORT,
    CL_DEVICE_IMAGE2D_MAX_WIDTH,
    CL_DEVICE_IMAGE2D_MAX_HEIGHT,
    CL_DEVICE_IMAGE3D_MAX_WIDTH,
    CL_DEVICE_IMAGE3D_MAX_HEIGHT,
    CL_DEVICE_IMAGE3D_MAX_DEPTH,
    CL_DEVICE_IMAGE_MAX_BUFFER_SIZE,
    CL_DEVICE_IMAGE_MAX_ARRAY_SIZE,
];
const BUILD: [u32; 3] = [CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_BUILD_LOG, CL_PROGRAM_BINARY_TYPE];
const KERNEL: [u32; 2] = [CL_KERNEL_FUNCTION_NAME, CL_KERNEL_NUM_ARGS];
const ARGUMENT: [u32; 4] =
    [CL_KERNEL_ARG_NAME, CL_KERNEL_ARG_TYPE_NAME, CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_ACCESS_QUALIFIER];
const KERNEL_ON_DEVICE: [u32; 5] = [
    CL_KERNEL_WORK_GROUP_SIZE,
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
    CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
    CL_KERNEL_LOCAL_MEM_SIZE,
    CL_KERNEL_PRIVATE_MEM_SIZE,
];

/// # Safety
/// `object` is live, and the query in `slot` takes it.
unsafe fn handles(driver: Driver, slot: usize, object: u64, query: u32) -> Vec<u64> {
    // SAFETY: the caller's promise.
    unsafe { driver.query(slot, &[object, query.into()]) }.unwrap_or_default().chunks_exact(8).map(word).collect()
}

pub unsafe fn context(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    // SAFETY: the context has just been made, and the devices are its own.
    unsafe {
        if returned.status != CL_SUCCESS {
            return super::machine(driver, call, returned);
        }
        let describe =
            |handle| Evidence::Device { handle, answers: driver.answers(slot::clGetDeviceInfo, &[handle], &DEVICE) };
        Some(
            handles(driver, slot::clGetContextInfo, returned.result, CL_CONTEXT_DEVICES)
                .into_iter()
                .map(describe)
                .collect(),
        )
    }
}

pub unsafe fn build(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    let program = if call.plan.slot == Some(slot::clLinkProgram) { returned.result } else { call.args[0] };
    let has_begun = matches!(
        returned.status,
        CL_SUCCESS
            | CL_BUILD_PROGRAM_FAILURE
            | CL_COMPILE_PROGRAM_FAILURE
            | CL_LINK_PROGRAM_FAILURE
            | CL_INVALID_BUILD_OPTIONS
            | CL_INVALID_COMPILER_OPTIONS
            | CL_INVALID_LINKER_OPTIONS
            | CL_INVALID_BINARY
    );
    (has_begun && program != 0).then_some(())?;
    let options = Memory::unproven(call).string(call.args[call.plan.options?], 1 << 20).unwrap_or_default();
    // SAFETY: the driver has accepted the program.
    unsafe {
        // A build with a callback may still be running, and a query could wait for it. The callback
        // may also have released the program.
        if call.args[call.plan.notify?] != 0 && returned.status == CL_SUCCESS {
            return None;
        }
        Some(outcome_of_build(driver, program, Some(&options)))
    }
}

/// Without `options`, the driver is asked for them.
///
/// # Safety
/// `program` is live.
pub unsafe fn outcome_of_build(driver: Driver, program: u64, options: Option<&[u8]>) -> Vec<Evidence> {
    // SAFETY: the caller's promise, and the devices are the program's own.
    unsafe {
        let describe = |device| Evidence::Build {
            device,
            answers: driver.answers(slot::clGetProgramBuildInfo, &[program, device], &BUILD),
        };
        let devices = handles(driver, slot::clGetProgramInfo, program, CL_PROGRAM_DEVICES);
        let mut evidence: Vec<_> = devices.iter().copied().map(describe).collect();
        let is_executable = |build: &Evidence| {
            matches!(build, Evidence::Build { answers, .. } if answers.number(CL_PROGRAM_BUILD_STATUS) == Some(0)
                && answers.number(CL_PROGRAM_BINARY_TYPE).is_none_or(|kind| kind == CL_PROGRAM_BINARY_TYPE_EXECUTABLE.into()))
        };
        if evidence.iter().any(is_executable) {
            let names = driver.answers(slot::clGetProgramInfo, &[program], &[CL_PROGRAM_KERNEL_NAMES]);
            evidence.extend(names.text(CL_PROGRAM_KERNEL_NAMES).map(|names| Evidence::KernelNames(names.into())));
        }
        if OPTIONS.keeps_binaries && evidence.iter().any(is_executable) {
            evidence.extend(binaries(driver, program, &devices).unwrap_or_default());
        }
        let told = || {
            driver.query(slot::clGetProgramBuildInfo, &[program, *devices.first()?, CL_PROGRAM_BUILD_OPTIONS.into()])
        };
        let options = options.map(<[u8]>::to_vec).or_else(told).unwrap_or_default();
        let source = driver.query(slot::clGetProgramInfo, &[program, CL_PROGRAM_SOURCE.into()]).unwrap_or_default();
        evidence.extend(includes::find(source, options.strip_suffix(b"\0").unwrap_or(&options)));
        evidence
    }
}

/// # Safety
/// `program` is live, and `devices` are all of its own.
unsafe fn binaries(driver: Driver, program: u64, devices: &[u64]) -> Option<Vec<Evidence>> {
    // SAFETY: the caller's promise, and each buffer is as large as the driver has asked for.
    unsafe {
        let sizes = handles(driver, slot::clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
        let mut binaries: Vec<_> = sizes.iter().map(|size| zeros(*size as usize)).collect::<Option<_>>()?;
        let pointers: Vec<_> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
        let args = [program, CL_PROGRAM_BINARIES.into(), 8 * pointers.len() as u64, pointers.as_ptr() as u64];
        (driver.call(slot::clGetProgramInfo, &args) == CL_SUCCESS).then_some(())?;
        let built = devices.iter().zip(&binaries).filter(|(_, binary)| !binary.is_empty());
        built.map(|(device, binary)| Some(Evidence::Binary { device: *device, key: super::blob(binary)? })).collect()
    }
}

pub unsafe fn kernels(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    let made = match *call.args {
        _ if returned.status != CL_SUCCESS => return None,
        // SAFETY: `clCreateKernelsInProgram` has filled this much of its array.
        [_, capacity, array, _] => unsafe { Memory::proven(call) }
            .bytes(array, 8 * capacity.min(returned.filled) as usize)?
            .chunks(8)
            .map(word)
            .collect(),
        _ => vec![returned.result],
    };
    // SAFETY: the kernels have just been made.
    made.into_iter().map(|handle| unsafe { kernel(driver, handle) }).collect()
}

/// # Safety
/// `handle` is a live kernel.
unsafe fn kernel(driver: Driver, handle: u64) -> Option<Evidence> {
    // SAFETY: the caller's promise, and the program and devices are the kernel's own.
    unsafe {
        let answers = driver.answers(slot::clGetKernelInfo, &[handle], &KERNEL);
        if OPTIONS.device_timing > 1 {
            Queues::of_process()?.sampler.name_kernel(handle, answers.bytes(CL_KERNEL_FUNCTION_NAME)?);
        }
        let describe = |index| driver.answers(slot::clGetKernelArgInfo, &[handle, index], &ARGUMENT);
        let arguments = (0..answers.number(CL_KERNEL_NUM_ARGS)?)
            .map(describe)
            .take_while(|answers| !answers.0.is_empty())
            .collect();
        let program = driver.value(slot::clGetKernelInfo, handle, CL_KERNEL_PROGRAM)?;
        let on =
            |device| (device, driver.answers(slot::clGetKernelWorkGroupInfo, &[handle, device], &KERNEL_ON_DEVICE));
        let on_devices =
            handles(driver, slot::clGetProgramInfo, program, CL_PROGRAM_DEVICES).into_iter().map(on).collect();
        Some(Evidence::Kernel { answers, arguments, on_devices })
    }
}

pub unsafe fn image_formats(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    let (context, flags, kind) = match (call.plan.slot?, call.args) {
        _ if returned.status == CL_INVALID_CONTEXT => return None,
        (slot::clCreateImage2D, &[context, flags, ..]) => (context, flags, CL_MEM_OBJECT_IMAGE2D),
        (slot::clCreateImage3D, &[context, flags, ..]) => (context, flags, CL_MEM_OBJECT_IMAGE3D),
        (_, &[context, .., flags, _, description, _, _]) => (context, flags, read_word(description)? as u32),
        _ => return None,
    };
    (CL_MEM_OBJECT_IMAGE2D..=CL_MEM_OBJECT_IMAGE1D_BUFFER).contains(&kind).then_some(())?;
    let access = flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY);
    // SAFETY: the driver has not refused the context.
    let formats = unsafe {
        driver.list(
            slot::clGetSupportedImageFormats,
            &[context, if access == 0 { CL_MEM_READ_WRITE } else { access }, kind.into()],
        )
    }?;
    // A list that has filled the room may be cut, and then proves nothing.
    if formats.len() == formats.capacity() {
        return None;
    }
    Some(vec![Evidence::ImageFormats(
        formats.into_iter().map(|format| (format as u32, (format >> 32) as u32)).collect(),
    )])
}

/// `CL_INVALID_VALUE` from a query means that the driver lacks it, or that the answer does not fit.
pub unsafe fn answer_size(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    let ([leading @ .., _, _, _], CL_INVALID_VALUE) = (call.args, returned.status) else { return None };
    let mut size = 0u64;
    // SAFETY: the driver has just been given the same leading arguments.
    let status = unsafe { driver.call(call.plan.slot?, &[leading, &[0, 0, &raw mut size as u64]].concat()) };
    Some(vec![Evidence::AnswerSize((status == CL_SUCCESS).then_some(size))])
}
