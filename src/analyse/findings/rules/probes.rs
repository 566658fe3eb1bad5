//! Failures that are a program's way of asking what a driver can do.

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;

use super::extensions::FIRST_OF_EXTENSIONS;
use super::queries::owner_of;
use crate::read::Call;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProbeKind {
    Always,
    /// Harmless if the process gets a device from another call.
    IfAnotherDeviceIsUsed,
}

pub fn classify(call: &Call) -> Option<ProbeKind> {
    let name = call.function().name;
    let is_unanswered = || {
        let query = call.arg("param_name").filter(|_| call.function().param("param_value_size_ret").is_some())?;
        let is_of_extension = (FIRST_OF_EXTENSIONS..0x8000_0000).contains(&query) && owner_of(query).is_none();
        let has_answer = matches!(*call.evidence(), [Evidence::AnswerSize(Some(_))]);
        Some(!has_answer && (call.query().is_some() || is_of_extension))
    };
    match call.status()? {
        CL_DEVICE_NOT_FOUND => Some(ProbeKind::IfAnotherDeviceIsUsed),
        // Each loader decides whether NULL stands for a default platform.
        CL_INVALID_PLATFORM if call.arg("platform") == Some(0) => Some(ProbeKind::IfAnotherDeviceIsUsed),
        CL_KERNEL_ARG_INFO_NOT_AVAILABLE => Some(ProbeKind::Always),
        CL_INVALID_OPERATION if name.ends_with("HostTimer") => Some(ProbeKind::Always),
        CL_INVALID_VALUE | CL_INVALID_OPERATION if is_unanswered()? => Some(ProbeKind::Always),
        _ => None,
    }
}
