//! Chooses the commands to time under `--device-timing 1/N`.

use rustc_hash::FxHashMap;

use crate::inside::sys::lock::Lock;

#[derive(Default)]
pub struct Sampler(Lock<State>);

#[derive(Default)]
struct State {
    /// A hash of each kernel's name, since some programs make a new kernel object for each launch.
    names: FxHashMap<u64, u64>,
    counts: FxHashMap<u64, u64>,
}

impl Sampler {
    pub fn name_kernel(&self, kernel: u64, name: &[u8]) {
        if let Some(mut state) = self.0.lock() {
            state.names.insert(kernel, xxhash_rust::xxh3::xxh3_64(name));
        }
    }

    /// Takes the first of each kernel or other `function`, then one in each run of `one_in`. Its place
    /// in the run varies, so that a program with the same period is sampled fairly.
    pub fn takes(&self, one_in: u32, function: u16, kernel: Option<u64>) -> bool {
        let Some(mut state) = self.0.lock() else { return false };
        let kind = kernel.map_or(function.into(), |kernel| state.names.get(&kernel).copied().unwrap_or(kernel));
        let count = state.counts.entry(kind).or_insert(0);
        *count += 1;
        let (one_in, Some(later)) = (u64::from(one_in), count.checked_sub(2)) else { return true };
        later % one_in == xxhash_rust::xxh3::xxh3_64(&(later / one_in).to_le_bytes()) % one_in
    }
}
