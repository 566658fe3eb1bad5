//! A baseline: the limits that a run must keep, as a TOML file that people commit and edit.

mod keys;
mod measure;
mod read;
mod write;

use std::collections::BTreeMap;

pub use measure::{BUDGETS, budgeted_calls, budgets};
pub use read::Mistake;
pub use write::update;

use super::Ignored;
use super::callers::Callers;
use crate::units::Nanos;

/// Rises when an older cltrace would misread or refuse a baseline.
const FORMAT: i64 = 2;

/// `None` is written "any".
pub type Limit = Option<u64>;

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Baseline {
    pub exit_status: Option<i32>,
    pub ignore: Vec<String>,
    /// The device that the time budgets are for.
    pub device: Option<String>,
    /// What is not listed here has no limit.
    pub budgets: BTreeMap<String, Limit>,
    /// What is not listed in these has the limit 0. Without the table, there is none.
    pub calls: Option<BTreeMap<String, Limit>>,
    pub kernels: Option<BTreeMap<String, KernelLimits>>,
    /// How many places may fail in each way, and how many objects of each kind may leak.
    pub failures: BTreeMap<String, Limit>,
    pub leaks: BTreeMap<String, Limit>,
    /// It limits nothing, and only explains a failed check. A baseline of format 1 has none.
    pub callers: Option<Callers>,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct KernelLimits {
    pub min_launches: Limit,
    pub max_launches: Limit,
    pub work_sizes: Option<Vec<String>>,
    pub max_median_time: Option<Nanos>,
}

impl Baseline {
    /// Drops the limits on what `ignore` names, since nothing is counted for them.
    fn drop_ignored(&mut self) {
        let ignored = Ignored::new(&self.ignore);
        // Links count under the key of builds.
        let is_ignored = |key: &str| ignored.has(key) && (key != "clBuildProgram" || ignored.has("clLinkProgram"));
        let group = |budget: &str| if budget.starts_with("bytes_") { "bytes" } else { "peak_memory" };
        self.budgets.retain(|key, _| key == BUDGETS[0] || !ignored.has(group(key)) && !ignored.has("size"));
        self.calls.iter_mut().for_each(|calls| calls.retain(|key, _| !is_ignored(key)));
        self.kernels.iter_mut().for_each(|kernels| kernels.retain(|name, _| !ignored.has(name)));
        self.failures.retain(|key, _| {
            let (function, subject) = keys::parts_of_failure(key);
            !ignored.has(function) && !subject.is_some_and(|subject| ignored.has(subject))
        });
        self.leaks.retain(|key, _| !key.rsplit(' ').next().is_some_and(is_ignored));
    }
}
