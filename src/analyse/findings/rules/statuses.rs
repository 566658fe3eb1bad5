//! Which of a driver's statuses a broken rule can explain.
//!
//! Drivers let some misuse pass, so a failing call can break a rule and still have failed for another reason. They
//! also disagree on the status for one mistake, but only among those that refuse a call, and speak of the same thing.

use cltrace_schema::cl::*;

/// These say only that something about the call is wrong.
const VAGUE: [i32; 2] = [CL_INVALID_VALUE, CL_INVALID_OPERATION];

/// Statuses that drivers give in each other's place.
const FAMILIES: [&[i32]; 7] = [
    &[CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE, CL_INVALID_GLOBAL_WORK_SIZE, CL_INVALID_GLOBAL_OFFSET],
    &[
        CL_INVALID_KERNEL_ARGS,
        CL_INVALID_ARG_VALUE,
        CL_INVALID_ARG_SIZE,
        CL_INVALID_MEM_OBJECT,
        CL_INVALID_SAMPLER,
        CL_INVALID_CONTEXT,
    ],
    &[
        CL_IMAGE_FORMAT_NOT_SUPPORTED,
        CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
        CL_INVALID_IMAGE_DESCRIPTOR,
        CL_INVALID_IMAGE_SIZE,
    ],
    &[CL_INVALID_EVENT, CL_INVALID_EVENT_WAIT_LIST, CL_INVALID_CONTEXT],
    &[CL_INVALID_PLATFORM, CL_INVALID_DEVICE, CL_INVALID_CONTEXT],
    &[CL_INVALID_PROPERTY, CL_INVALID_QUEUE_PROPERTIES, CL_INVALID_PLATFORM],
    &[CL_INVALID_PROGRAM, CL_INVALID_PROGRAM_EXECUTABLE, CL_INVALID_KERNEL_NAME],
];

/// Whether the status finds fault with the call itself, and not with memory, a compiler's input or an earlier command.
fn is_refusal(status: i32) -> bool {
    const OTHERS: [i32; 4] =
        [CL_MEM_COPY_OVERLAP, CL_IMAGE_FORMAT_MISMATCH, CL_IMAGE_FORMAT_NOT_SUPPORTED, CL_MISALIGNED_SUB_BUFFER_OFFSET];
    OTHERS.contains(&status)
        || cltrace_schema::names::status_name(status).is_some_and(|name| name.starts_with("CL_INVALID_"))
}

/// Whether a rule for which the specification asks for `specified` can be why a driver has answered with `given`.
pub fn can_explain(specified: i32, given: i32) -> bool {
    specified == given
        || VAGUE.contains(&given) && is_refusal(specified)
        || FAMILIES.iter().any(|family| family.contains(&specified) && family.contains(&given))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mistake_in_a_call_explains_a_lack_of_memory_or_a_late_fault() {
        let others = [
            CL_MEM_OBJECT_ALLOCATION_FAILURE,
            CL_OUT_OF_RESOURCES,
            CL_OUT_OF_HOST_MEMORY,
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
            CL_INVALID_COMMAND_QUEUE,
            NVIDIA_KERNEL_FAULT,
        ];
        for specified in (-72..0).filter(|status| is_refusal(*status)) {
            assert!(others.iter().all(|given| specified == *given || !can_explain(specified, *given)), "{specified}");
        }
    }
}
