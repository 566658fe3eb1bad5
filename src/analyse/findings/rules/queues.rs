//! Rules for making queues and samplers, and for features that a device may lack.

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;

use super::case::{constant, flags};
use super::extensions::lowest_version;
use super::{Case, Cause, Rule, cause, require};
use crate::model::queue_properties;

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.name {
        name if name.starts_with("clCreateCommandQueue") => &[unsupported_property, device_queue_in_order],
        "clCreateSampler" => &[repeat_without_normalising],
        "clEnqueueNativeKernel" => &[no_native_kernels],
        _ => &[],
    }
}

fn unsupported_property(case: &Case) -> Option<Cause> {
    require!(case.failed());
    let (asked, device) = (queue_properties(case)?, case.device()?);
    let supported = device.answers.number(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES)?;
    let lacking = asked & (CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE) & !supported;
    require!(lacking != 0 && asked & CL_QUEUE_ON_DEVICE == 0);
    let [lacking, supported] = [lacking, supported].map(|bits| flags("command_queue_properties", bits));
    let cause = cause!(
        CL_INVALID_QUEUE_PROPERTIES,
        "{} lacks {lacking}: its CL_DEVICE_QUEUE_ON_HOST_PROPERTIES is {supported}",
        device.name
    );
    Some(cause.help("ask only for the properties that the device has"))
}

fn device_queue_in_order(case: &Case) -> Option<Cause> {
    // Before OpenCL 2.0, these bits had no meaning in the core.
    let asked = queue_properties(case).filter(|_| lowest_version(case).is_some_and(|version| version >= (2, 0)))?;
    let needs = [
        (CL_QUEUE_ON_DEVICE_DEFAULT, CL_QUEUE_ON_DEVICE),
        (CL_QUEUE_ON_DEVICE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
    ];
    let (flag, needed) = needs.into_iter().find(|(flag, needed)| asked & flag != 0 && asked & needed == 0)?;
    Some(cause!(
        CL_INVALID_VALUE,
        "{} needs {} too",
        flags("command_queue_properties", flag),
        flags("command_queue_properties", needed)
    ))
}

fn repeat_without_normalising(case: &Case) -> Option<Cause> {
    let mode = case.arg("addressing_mode")? as u32;
    require!(
        case.status() == Some(CL_INVALID_VALUE)
            && case.arg("normalized_coords")? == 0
            && [CL_ADDRESS_REPEAT, CL_ADDRESS_MIRRORED_REPEAT].contains(&mode),
    );
    Some(cause!(CL_INVALID_VALUE, "{} needs normalized_coords to be CL_TRUE", constant("addressing_mode", mode)))
}

fn no_native_kernels(case: &Case) -> Option<Cause> {
    let (capabilities, device) = case.limit(CL_DEVICE_EXECUTION_CAPABILITIES)?;
    require!(capabilities & CL_EXEC_NATIVE_KERNEL == 0);
    Some(
        cause!(CL_INVALID_OPERATION, "{} lacks CL_EXEC_NATIVE_KERNEL in CL_DEVICE_EXECUTION_CAPABILITIES", device.name)
            .help("run the function on the host, from an event's callback"),
    )
}
