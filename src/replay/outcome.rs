//! What a replay has found, as plain data.

use serde::Serialize;

pub use super::oclgrind::OclgrindReport;
use crate::analyse::histogram::Spread;
use crate::model::numbers::Comparison;
use crate::read::symbols::Location;
use crate::units::Text;
use crate::walk::coverage::Coverage;

/// Of a whole run.
#[derive(Serialize, Default)]
pub struct RunOutcome {
    pub passed: bool,
    pub coverage: Coverage,
    pub devices: Vec<Text>,
    /// The other devices, under `--against`.
    pub against: Vec<Text>,
    /// Those that the trace has to replay, and those that are left out because they failed.
    pub calls: u64,
    pub failed_calls: u64,
    /// What was compared: the program's reads and maps or, under `--against`, its launches.
    pub results: ComparisonCounts,
    /// Reads in order of time, or launches with the worst first.
    pub differences: Vec<Mismatch>,
    pub kernels: Vec<KernelTime>,
    /// The call that ended the replay early.
    pub failure: Option<Failure>,
    /// Oclgrind's.
    pub reports: Vec<OclgrindReport>,
}

#[derive(Serialize, Default)]
pub struct ComparisonCounts {
    pub equal: u64,
    pub within_tolerance: u64,
    pub different: u64,
    pub not_compared: u64,
}

#[derive(Serialize)]
pub struct Mismatch {
    pub function: &'static str,
    pub caller: Location,
    pub memory: Text,
    /// The launch that differs or, for a read, the latest that may have written the memory.
    pub kernel: Option<Text>,
    pub launch: Option<u64>,
    pub parameter: Option<Text>,
    /// How many reads from this caller differ. The comparison is of the first.
    pub count: u64,
    pub comparison: Comparison,
}

#[derive(Serialize)]
pub struct KernelTime {
    pub name: Text,
    pub launches: u64,
    /// Each is `None` where a driver gives no real times.
    pub recorded: Option<Spread>,
    pub replayed: Option<Spread>,
    pub against: Option<Spread>,
}

#[derive(Serialize)]
pub struct Failure {
    pub message: Text,
    pub function: &'static str,
    pub status: i32,
    pub caller: Option<Location>,
    pub build_log: Option<Text>,
}

/// Of one launch.
#[derive(Serialize)]
pub struct LaunchOutcome {
    pub passed: bool,
    pub kernel: Text,
    pub launch: u64,
    pub device: Text,
    pub repeats: u32,
    /// On the device. `None` where the driver gives no real times.
    pub time: Option<Spread>,
    /// From each enqueue until the wait for it returned.
    pub host_time: Spread,
    /// `None` when there are no results to compare with.
    pub outputs: Option<Vec<(Text, Comparison)>>,
    /// The device on which the recorded kernel gave those results. `None` if they are in the trace.
    pub reference: Option<Text>,
    /// `None` unless the device is Oclgrind.
    pub reports: Option<Vec<OclgrindReport>>,
}

impl ComparisonCounts {
    pub fn compared(&self) -> u64 {
        self.equal + self.within_tolerance + self.different
    }

    pub fn add(&mut self, is_equal: bool, differs: bool) {
        match (is_equal, differs) {
            (true, _) => self.equal += 1,
            (_, false) => self.within_tolerance += 1,
            (_, true) => self.different += 1,
        }
    }
}
