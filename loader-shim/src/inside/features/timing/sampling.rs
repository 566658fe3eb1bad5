//! Chooses the commands to time.
//!
//! Commands are counted by kind: a kernel's name, or else the function. Each kind's commands are divided into runs, and
//! one of each run is timed. Its position in the run varies, so that a program with the same period is sampled fairly.

use cltrace_schema::cl::{CL_KERNEL_FUNCTION_NAME, CL_SUCCESS};
use cltrace_schema::settings::DeviceTiming;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::inside::api::{Call, Returned};
use crate::inside::driver::Driver;
use crate::inside::features::Hook;
use crate::inside::options::OPTIONS;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::guarded;
use crate::machine::monotonic_nanos;
use crate::opencl::OpenCl;

/// What a timed command costs a program on NVIDIA's GPUs. On a CPU it costs a twentieth of that.
const COST_NANOS: u64 = 10_000;
/// Under `auto`, timing takes this share of the wall time: one part in so many.
const BUDGET_DIVISOR: u64 = 100;
/// Under `auto`, so many commands of a process, and of each kind, are timed whatever they cost.
const FIRST_OF_PROCESS: u64 = 256;
const FIRST_OF_KIND: u64 = 8;

static SAMPLER: PerProcess<Lock<Sampler>> = PerProcess::new();

#[derive(Default)]
struct Sampler {
    /// A hash of each kernel's name, since some programs make a new kernel object for each launch.
    names: FxHashMap<u64, u64>,
    kinds: FxHashMap<u64, Runs>,
    commands: u64,
}

/// The commands of one kind, which are numbered from 0.
struct Runs {
    first_nanos: u64,
    count: u64,
    /// The current run's chosen command, and the first command of the next run.
    chosen: u64,
    next_run: u64,
}

impl Runs {
    /// Counts a command, and returns whether to time it. If it begins a run, `length` gives the run's length.
    fn take(&mut self, length: impl FnOnce(&Runs) -> u64) -> bool {
        let number = self.count;
        if number == self.next_run {
            let length = length(self);
            (self.chosen, self.next_run) = (number + xxh3_64(&number.to_le_bytes()) % length, number + length);
        }
        self.count += 1;
        number == self.chosen
    }

    /// The shortest run with which this kind, at its pace so far, keeps to its part of the budget. A run is never longer
    /// than all the kind's commands so far, since that pace may only have been one burst.
    fn affordable_length(&self, kinds: u64) -> u64 {
        let budget = (monotonic_nanos() - self.first_nanos) / BUDGET_DIVISOR / kinds;
        (self.count * COST_NANOS).div_ceil(budget.max(1)).clamp(1, self.count)
    }
}

/// Whether to time the call's command.
#[inline]
pub fn takes(call: &Call, is_on_cpu: bool) -> bool {
    let one_in = match OPTIONS.device_timing {
        DeviceTiming::Off => return false,
        DeviceTiming::OneIn(1) => return true,
        DeviceTiming::Auto if is_on_cpu => return true,
        DeviceTiming::Auto => None,
        DeviceTiming::OneIn(one_in) => Some(one_in),
    };
    let Some(mut sampler) = SAMPLER.get().lock() else { return false };
    let Sampler { names, kinds, commands } = &mut *sampler;
    let name = |kernel| names.get(&kernel).copied().unwrap_or(kernel);
    let kind = call.plan.kernel.map_or(call.plan.id.into(), |at| name(call.args[at]));
    let kind_count = kinds.len().max(1) as u64;
    *commands += 1;
    let runs =
        kinds.entry(kind).or_insert_with(|| Runs { first_nanos: monotonic_nanos(), count: 0, chosen: 0, next_run: 0 });
    runs.take(|runs| match one_in {
        _ if runs.count == 0 => 1,
        Some(one_in) => one_in.into(),
        None if runs.count < FIRST_OF_KIND || *commands <= FIRST_OF_PROCESS => 1,
        None => runs.affordable_length(kind_count),
    })
}

/// Learns the name of each new kernel.
#[derive(Default)]
pub struct KernelNames;

impl Hook for KernelNames {
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let (CL_SUCCESS, Some(driver)) = (returned.status, Driver::known()) else { return };
        // SAFETY: the call has just made the kernels.
        guarded(|| unsafe {
            for kernel in call.new_kernels(returned) {
                let name = driver.get_kernel_info(kernel, CL_KERNEL_FUNCTION_NAME).array();
                if let (Ok(name), Some(mut sampler)) = (name, SAMPLER.get().lock()) {
                    sampler.names.insert(kernel, xxh3_64(&name));
                }
            }
        });
    }
}
