//! Evidence about contexts, kernels, images and queries.
//!
//! # Safety
//! Each public function takes a call of a row that names its hook, and what that call has returned.

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;

use super::answers;
use crate::inside::api::{Call, Returned, slot};
use crate::inside::driver::Driver;
use crate::inside::sys::memory::read_word;
use crate::opencl::{LoaderFunction, OpenCl, Query};

const DEVICE: [u32; 35] = [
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
    CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL,
    CL_DEVICE_IMAGE_SUPPORT,
    CL_DEVICE_IMAGE2D_MAX_WIDTH,
    CL_DEVICE_IMAGE2D_MAX_HEIGHT,
    CL_DEVICE_IMAGE3D_MAX_WIDTH,
    CL_DEVICE_IMAGE3D_MAX_HEIGHT,
    CL_DEVICE_IMAGE3D_MAX_DEPTH,
    CL_DEVICE_IMAGE_MAX_BUFFER_SIZE,
    CL_DEVICE_IMAGE_MAX_ARRAY_SIZE,
];
const KERNEL: [u32; 2] = [CL_KERNEL_FUNCTION_NAME, CL_KERNEL_NUM_ARGS];
const ARGUMENT: [u32; 5] = [
    CL_KERNEL_ARG_NAME,
    CL_KERNEL_ARG_TYPE_NAME,
    CL_KERNEL_ARG_ADDRESS_QUALIFIER,
    CL_KERNEL_ARG_ACCESS_QUALIFIER,
    CL_KERNEL_ARG_TYPE_QUALIFIER,
];
const KERNEL_ON_DEVICE: [u32; 5] = [
    CL_KERNEL_WORK_GROUP_SIZE,
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
    CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
    CL_KERNEL_LOCAL_MEM_SIZE,
    CL_KERNEL_PRIVATE_MEM_SIZE,
];

pub unsafe fn context(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    // SAFETY: the context has just been made, and the devices are its own.
    unsafe {
        if returned.status != CL_SUCCESS {
            return super::machine::platforms(driver, call, returned);
        }
        let describe = |handle| Evidence::Device {
            handle,
            answers: answers(&DEVICE, |query| driver.get_device_info(handle, query)),
        };
        let devices = driver.get_context_info(returned.result, CL_CONTEXT_DEVICES).array().unwrap_or_default();
        Some(devices.into_iter().map(describe).collect())
    }
}

pub unsafe fn kernels(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    if returned.status != CL_SUCCESS {
        return None;
    }
    // SAFETY: the call has just made the kernels.
    unsafe { call.new_kernels(returned).into_iter().map(|handle| kernel(driver, handle)).collect() }
}

/// # Safety
/// `handle` is a live kernel.
unsafe fn kernel(driver: Driver, handle: u64) -> Option<Evidence> {
    // SAFETY: the caller's promise, and the program and devices are the kernel's own.
    unsafe {
        let own = answers(&KERNEL, |query| driver.get_kernel_info(handle, query));
        let describe = |index| answers(&ARGUMENT, |query| driver.get_kernel_arg_info(handle, index as u32, query));
        let arguments =
            (0..own.number(CL_KERNEL_NUM_ARGS)?).map(describe).take_while(|answers| !answers.0.is_empty()).collect();
        let program = driver.get_kernel_info(handle, CL_KERNEL_PROGRAM).value().ok()?;
        let devices = driver.get_program_info(program, CL_PROGRAM_DEVICES).array().unwrap_or_default();
        let on = |device| {
            (device, answers(&KERNEL_ON_DEVICE, |query| driver.get_kernel_work_group_info(handle, device, query)))
        };
        Some(Evidence::Kernel { answers: own, arguments, on_devices: devices.into_iter().map(on).collect() })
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
    if !(CL_MEM_OBJECT_IMAGE2D..=CL_MEM_OBJECT_IMAGE1D_BUFFER).contains(&kind) {
        return None;
    }
    let access = match flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY) {
        0 => CL_MEM_READ_WRITE,
        given => given,
    };
    // SAFETY: the driver has not refused the context.
    let formats = unsafe { driver.get_supported_image_formats(context, access, kind) }.ok()?;
    Some(vec![Evidence::ImageFormats(formats.into_iter().map(Into::into).collect())])
}

/// `CL_INVALID_VALUE` from a query means that the driver lacks it, or that the answer does not fit.
pub unsafe fn answer_size(driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    let ([leading @ .., _, _, _], CL_INVALID_VALUE) = (call.args, returned.status) else { return None };
    // SAFETY: the driver has just been given the same leading arguments.
    let query = unsafe { Query::new(driver, LoaderFunction { slot: call.plan.slot?, name: call.plan.name }, leading) };
    Some(vec![Evidence::AnswerSize(query.size().ok())])
}
