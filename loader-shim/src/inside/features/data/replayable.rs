//! `--replayable`: stores the data that the program gives the driver, and the data that it gets back.

use cltrace_schema::cl::*;
use cltrace_schema::format::blob_key;
use rustc_hash::FxHashMap;

use super::buffers::BufferReader;
use super::host::{HostRegion, Stored};
use super::readbacks::{self, Arrival, Readbacks};
use super::transfers::{ALLOCATIONS, Accepted};
use crate::inside::api::{Call, CallOverrides, Plan, Returned, note, slot};
use crate::inside::driver::Driver;
use crate::inside::features::Hook;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::memory::Memory;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::notes;
use crate::opencl::OpenCl;

/// The regions that are mapped at each address, latest last, with their `cl_map_flags`.
type Mappings = FxHashMap<u64, Vec<(HostRegion, u64)>>;

static MAPPINGS: PerProcess<Lock<Mappings>> = PerProcess::new();

#[derive(Default)]
pub struct Replayable {
    is_recorded: bool,
    /// What the program has left in the mapping that the call ends.
    unmapped: Option<Stored>,
}

pub fn watches(plan: &Plan) -> bool {
    let starts = ["clCreateBuffer", "clCreateImage", "clSVM", "clEnqueueSVM", "clEnqueueUnmap"];
    starts.iter().any(|start| plan.name().starts_with(start))
        || plan.blocking.is_some()
        || may_report_ends(plan)
        || matches!(
            plan.slot,
            Some(
                slot::clEnqueueNDRangeKernel
                    | slot::clSetEventCallback
                    | slot::clCreateProgramWithBinary
                    | slot::clGetProgramInfo
            )
        )
}

/// Whether the program can learn from the function that a command is over, besides by blocking.
fn may_report_ends(plan: &Plan) -> bool {
    matches!(
        plan.slot,
        Some(slot::clFinish | slot::clWaitForEvents | slot::clGetEventInfo | slot::clGetEventProfilingInfo)
    )
}

fn unmapped_address(call: &Call) -> Option<u64> {
    match (call.plan.slot?, call.args) {
        (slot::clEnqueueUnmapMemObject, &[_, _, address, ..]) | (slot::clEnqueueSVMUnmap, &[_, address, ..]) => {
            Some(address)
        }
        _ => None,
    }
}

impl Hook for Replayable {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], overrides: &mut CallOverrides) {
        self.is_recorded = !overrides.is_skipped;
        match call.plan.slot {
            // On a CPU, the kernel can crash the process before this call returns.
            Some(slot::clEnqueueNDRangeKernel) => overrides.is_early = true,
            Some(slot::clSetEventCallback) => readbacks::intercept_callback(passed),
            // Another thread could store an earlier read into the same memory while this one overwrites it.
            Some(slot::clEnqueueReadBuffer | slot::clEnqueueReadImage) => {
                Readbacks::get().give_up(HostRegion::contiguous(call.args[call.args.len() - 4], 1));
            }
            _ => forget_freed(call),
        }
        let mapping = unmapped_address(call).and_then(|address| MAPPINGS.get().lock()?.get(&address)?.last().copied());
        if let Some((region, flags)) = mapping {
            Readbacks::get().collect();
            // The program cannot have written to a mapping that is not ready yet.
            let is_ready = !Readbacks::get().give_up(region);
            // SAFETY: the region is mapped.
            self.unmapped =
                (is_ready && self.is_recorded && flags != CL_MAP_READ).then(|| unsafe { region.store() }).flatten();
        }
    }

    unsafe fn finally(&mut self, call: &Call, returned: &Returned) {
        let Some(driver) = Driver::of(call) else { return };
        // SAFETY: the call has returned `returned`.
        unsafe {
            if !returned.failed(call.plan) {
                self.follow(driver, call, returned.result);
            }
            if let (Some(slot::clCreateProgramWithBinary), CL_SUCCESS | CL_INVALID_BINARY) =
                (call.plan.slot, returned.status)
            {
                first_binary(call).and_then(|binary| binary.store_if_readable()).inspect(sent);
            }
        }
        if call.blocks() || may_report_ends(call.plan) {
            Readbacks::get().collect();
        }
    }
}

impl Replayable {
    /// # Safety
    /// The call has succeeded, and returned `result`.
    unsafe fn follow(&mut self, driver: Driver, call: &Call, result: u64) {
        // SAFETY: the caller's promise. The driver has read the source or will, and a call that blocks has filled its
        // region.
        unsafe {
            let accepted = Accepted::new(driver, call, result);
            let source = accepted.source().filter(|_| self.is_recorded);
            source.and_then(|source| source.store()).or(self.unmapped.take()).inspect(sent);

            let mapping = accepted.mapping();
            let of_mapping = |(region, flags): (HostRegion, u64)| {
                (region, if flags == 0 || flags & CL_MAP_READ != 0 { Arrival::Mapped } else { Arrival::Ignored })
            };
            let filled = mapping.map(of_mapping).or_else(|| Some((accepted.destination()?, Arrival::Read)));
            if let Some((region, arrival)) = filled.filter(|_| self.is_recorded) {
                Readbacks::get().give_up(region);
                if !call.blocks() {
                    Readbacks::get().add(driver, call, region, arrival);
                } else if arrival != Arrival::Ignored {
                    region.store().inspect(|stored| stored.write_note(note::DATA_RECEIVED));
                }
            }
            update_mappings(call, mapping);

            match (call.plan.slot, call.args) {
                (Some(slot::clSVMAlloc), &[context, _, size, _]) => {
                    ALLOCATIONS.get().lock().map(|mut allocations| allocations.insert(result, size));
                    let reader = (!readbacks::is_in_callback()).then(|| BufferReader::on_first_device(driver, context));
                    reader.flatten().map(|reader| reader.clear_shared(result, size));
                }
                (Some(slot::clGetProgramInfo), &[program, query, _, pointers @ (1..), _])
                    if query == CL_PROGRAM_BINARIES.into() =>
                {
                    if let Some(hash) = hash_of_binary(driver, call, program, pointers) {
                        notes::write(note::BINARY_RECEIVED, &[program, hash], &[], 0);
                    }
                }
                _ => {}
            }
        }
    }
}

/// Runs before the driver frees shared memory, since another thread may be given the same address at once.
fn forget_freed(call: &Call) {
    let freed = match (call.plan.slot, call.args) {
        (Some(slot::clSVMFree), &[_, address]) => vec![address],
        (Some(slot::clEnqueueSVMFree), &[_, count, addresses, 0, ..]) => {
            Memory::unproven(call.args).words(addresses, count as usize).unwrap_or_default()
        }
        _ => return,
    };
    if let Some(mut allocations) = ALLOCATIONS.get().lock() {
        freed.iter().for_each(|address| _ = allocations.remove(address));
    }
}

fn sent(stored: &Stored) {
    stored.write_note(note::DATA_SENT);
}

fn update_mappings(call: &Call, made: Option<(HostRegion, u64)>) {
    let Some(address) = unmapped_address(call).or(made.map(|(region, _)| region.address)) else { return };
    let Some(mut mappings) = MAPPINGS.get().lock() else { return };
    let at_address = mappings.entry(address).or_default();
    match made {
        Some(mapping) => at_address.push(mapping),
        None => _ = at_address.pop(),
    }
    if at_address.is_empty() {
        mappings.remove(&address);
    }
}

/// A replay gives each context one device, so it needs one binary.
fn first_binary(call: &Call) -> Option<HostRegion> {
    let first = |at: usize| Memory::unproven(call.args).words(call.args[at], 1)?.pop();
    Some(HostRegion::contiguous(first(4)?, first(3)?))
}

/// # Safety
/// The driver has just written the program's binaries to where `pointers` lead.
unsafe fn hash_of_binary(driver: Driver, call: &Call, program: u64, pointers: u64) -> Option<u64> {
    // SAFETY: the caller's promise.
    let sizes: Vec<usize> = unsafe { driver.get_program_info(program, CL_PROGRAM_BINARY_SIZES) }.array().ok()?;
    let memory = Memory::unproven(call.args);
    Some(blob_key(&memory.bytes(memory.words(pointers, 1)?.pop()?, *sizes.first()?)?))
}
