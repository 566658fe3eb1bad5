//! Chooses the commands to time under `--device-timing 1/N`.

use cltrace_schema::cl::{CL_KERNEL_FUNCTION_NAME, CL_SUCCESS};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::inside::api::{Call, Returned};
use crate::inside::driver::Driver;
use crate::inside::features::Hook;
use crate::inside::options::OPTIONS;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::guarded;
use crate::opencl::OpenCl;

static SAMPLER: PerProcess<Lock<Sampler>> = PerProcess::new();

#[derive(Default)]
struct Sampler {
    /// A hash of each kernel's name, since some programs make a new kernel object for each launch.
    names: FxHashMap<u64, u64>,
    counts: FxHashMap<u64, u64>,
}

/// Takes the first command of each kernel or other function, then one in each run of `one_in`. Its position in the run
/// varies, so that a program with the same period is sampled fairly.
pub fn takes(call: &Call, one_in: u32) -> bool {
    let Some(mut sampler) = SAMPLER.get().lock() else { return false };
    let name = |kernel| sampler.names.get(&kernel).copied().unwrap_or(kernel);
    let kind = call.plan.kernel.map_or(call.plan.id.into(), |at| name(call.args[at]));
    let count = sampler.counts.entry(kind).or_insert(0);
    *count += 1;
    let (one_in, Some(later)) = (u64::from(one_in), count.checked_sub(2)) else { return true };
    later % one_in == xxh3_64(&(later / one_in).to_le_bytes()) % one_in
}

/// Learns the name of each new kernel.
#[derive(Default)]
pub struct KernelNames;

impl Hook for KernelNames {
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let (2.., CL_SUCCESS, Some(driver)) = (OPTIONS.device_timing, returned.status, Driver::known()) else { return };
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
