//! Chooses the commands to time.
//!
//! Commands are counted by kind: a kernel's name, or else the function. Under `auto`, each order of size is a kind too,
//! so that one large command among many small ones is timed. Each kind's commands are divided into runs, and one of each
//! run is timed. Its position in the run varies, so that a program with the same period is sampled fairly.

use cltrace_schema::cl::{CL_KERNEL_FUNCTION_NAME, CL_SUCCESS};
use cltrace_schema::settings::DeviceTiming;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::inside::api::{Call, Returned, slot};
use crate::inside::driver::Driver;
use crate::inside::features::Hook;
use crate::inside::options::OPTIONS;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::sys::thread::Thread;
use crate::inside::write::guarded;
use crate::machine::monotonic_nanos;
use crate::opencl::OpenCl;

/// What a timed command costs a program on NVIDIA's GPUs. On a CPU it costs a twentieth of that.
const COST_NANOS: u64 = 10_000;
/// Under `auto`, timing takes this share of the wall time: one part in so many.
const BUDGET_DIVISOR: u64 = 100;
/// Under `auto`, so many commands of a process, and of each kind, are timed whatever they cost.
const FIRST_OF_PROCESS: u64 = 128;
const FIRST_OF_KIND: u64 = 8;
/// Each order of size is this many times the one before.
const SIZE_STEP: u64 = 16;

static SAMPLER: PerProcess<Lock<Sampler>> = PerProcess::new();

#[derive(Default)]
struct Sampler {
    /// A hash of each kernel's name, since some programs make a new kernel object for each launch.
    names: FxHashMap<u64, u64>,
    kinds: FxHashMap<(u64, u32), Runs>,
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
    let size = if one_in.is_none() { size_of(call).checked_ilog2().unwrap_or(0) / SIZE_STEP.ilog2() } else { 0 };
    let Some(mut sampler) = SAMPLER.get().lock() else { return false };
    let Sampler { names, kinds, commands } = &mut *sampler;
    let name = |kernel| names.get(&kernel).copied().unwrap_or(kernel);
    let kind = (call.plan.kernel.map_or(call.plan.id.into(), |at| name(call.args[at])), size);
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

/// The bytes of a transfer, the items of a launch, or 0. The driver has not checked the pointer to the items yet, so
/// only the thread's stack is read.
fn size_of(call: &Call) -> u64 {
    if let Some(size) = call.plan.size {
        return call.args[size];
    }
    let (Some(slot::clEnqueueNDRangeKernel), &[_, _, dimensions @ 1..=3, _, sizes, ..]) = (call.plan.slot, call.args)
    else {
        return 0;
    };
    let (stack, first) = (Thread::current().live_stack(), sizes as usize);
    if !stack.contains(&first) || stack.end - first < 8 * dimensions as usize {
        return 0;
    }
    // SAFETY: the array lies in the live part of this thread's stack.
    let size = |axis| unsafe { (sizes as *const u64).add(axis).read_unaligned() };
    (0..dimensions as usize).map(size).fold(1, u64::saturating_mul)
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
