//! Gathers all that went wrong in a run, groups it, and has the rules explain each group.

mod endings;
mod finding;
mod fingerprint;
mod groups;
mod hazards;
mod inspector;
pub mod rules;
mod sanitizer;
mod suspects;
mod waits;

pub use finding::{Finding, FindingKind, FindingNote, HAZARD_NAMES, Hazard, ProcessOutcome};
pub use inspector::Inspector;
use serde::Serialize;

use crate::units::Text;

#[derive(Serialize, Default)]
pub struct Findings {
    /// In order of first occurrence.
    pub errors: Vec<Finding>,
    /// Failures that only ask what the driver can do.
    pub probes: Vec<Finding>,
    /// What the processes that still run are doing, where nothing is known to be wrong with it.
    pub running: Vec<Finding>,
    /// Hazards that the trace neither proves nor rules out.
    pub possible_hazards: Vec<Finding>,
    pub unread_kernels: Vec<UnreadKernel>,
}

/// A kernel that was launched, and whose body is unknown. Few of its hazards can be found.
#[derive(Serialize)]
pub struct UnreadKernel {
    pub name: Text,
    pub is_binary: bool,
}
