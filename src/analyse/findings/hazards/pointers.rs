//! Pointers to shared memory that was freed, or was never allocated.

use std::ops::Range;

use cltrace_schema::cl::*;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::races::CommandAccess;
use super::reports::{Claim, Reports, Source};
use crate::analyse::findings::rules::{Cause, cause};
use crate::model::access::{Access, Certainty, Mode, Target, TargetKind};
use crate::model::detail::Device;
use crate::model::graph::races::Use;
use crate::model::kernel::Argument;
use crate::model::region::Region;
use crate::read::Origin;
use crate::walk::Step;

/// Past this many freed allocations, they are forgotten.
const MAX_FREED: usize = 1 << 14;

#[derive(Default)]
pub struct Pointers {
    /// By their start.
    live: FxHashMap<u64, KnownAllocation>,
    freed: RangeMap<u64, (KnownAllocation, Origin)>,
    /// The calls that gave a kernel a pointer into no allocation, by the kernel's address and the argument's index.
    bad_arguments: FxHashMap<(u64, usize), Source>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KnownAllocation {
    pub start: u64,
    pub end: u64,
    pub made: Origin,
    /// The host can use it without a map.
    pub is_on_host: bool,
}

impl Pointers {
    pub fn allocate(&mut self, allocation: KnownAllocation) {
        self.freed.remove(allocation.start..allocation.end);
        self.live.insert(allocation.start, allocation);
    }

    pub fn is_on_host(&self, start: u64) -> bool {
        self.live.get(&start).is_none_or(|allocation| allocation.is_on_host)
    }

    /// Returns the addresses that have been freed.
    pub fn free(&mut self, address: u64, source: &Source, reports: &mut Reports) -> Option<Range<u64>> {
        let Some(allocation) = self.live.remove(&address) else {
            let earlier = self.freed.get(&address).filter(|(allocation, _)| allocation.start == address)?;
            reports.add(Claim { other: Some(earlier.1), ..source.claim("dangling_pointer", true) }, || {
                let cause = cause!(0, "{address:#x} has been freed already").help("free each allocation once");
                (format!("{source} frees shared memory twice"), with_history(cause, earlier))
            });
            return None;
        };
        if self.freed.len() >= MAX_FREED {
            self.freed.clear();
        }
        self.freed.insert(address..allocation.end, (allocation, source.origin));
        Some(address..allocation.end)
    }

    pub fn set_argument(&mut self, step: &Step, source: impl FnOnce() -> Source) {
        let key = (step.at(0), step.at(1) as usize);
        match step.model.allocation_at(step.at(2)) {
            Some(_) => self.bad_arguments.remove(&key),
            None => self.bad_arguments.insert(key, source()),
        };
    }

    /// A driver may crash in a launch that has a freed pointer. What the kernel would have used is not known then.
    pub fn check_unreturned(&self, step: &Step, source: &Source, reports: &mut Reports) {
        let arguments = step.model.kernel_of(step).into_iter().flat_map(|kernel| kernel.arguments.iter().enumerate());
        let to_access = |(index, argument): (usize, &Argument)| {
            let &Argument::Pointer(address) = argument else { return None };
            let (target, byte) =
                (Target::of_pointer(address, step.model), Region::of(address..address.checked_add(1)?)?);
            Some(Access { parameter: Some(index), ..Access::new(target, byte, Mode::READ, Certainty::Somewhere)? })
        };
        self.check(step, source, &Vec::from_iter(arguments.filter_map(to_access)), reports);
    }

    pub fn check(&self, step: &Step, source: &Source, accesses: &[Access], reports: &mut Reports) {
        let name = source.function.name;
        if source.kernel.is_none() && !name.contains("SVM") && !name.starts_with("clEnqueueMem") {
            return;
        }
        let is_outside = |access: &&Access| access.target.kind == TargetKind::Host;
        let mut outside: Vec<_> = accesses.iter().filter(is_outside).collect();
        outside.sort_by_key(|access| (access.region.start(), std::cmp::Reverse(access.certainty)));
        outside.dedup_by_key(|access| access.region.start());
        for access in outside {
            let address = access.region.start();
            let freed = self.freed.get(&address);
            // Either side of a copy may be the host's, and `malloc` can hand out an address that was freed.
            let is_copy = name.contains("Memcpy");
            let is_whole_of_freed = freed.is_some_and(|(it, _)| it.start == address && access.region.end() <= it.end);
            let device = step.model.objects.get(step.at(0)).and_then(|queue| queue.queue()?.device.as_deref());
            let setter = access.parameter.and_then(|index| self.bad_arguments.get(&(step.at(1), index)));
            // The argument was set while the allocation lived, so it cannot mean memory from `malloc`.
            let is_stale = access.parameter.is_some() && setter.is_none() && freed.is_some();
            let needs_allocation = match is_copy {
                true => is_whole_of_freed && accesses.iter().all(|access| is_outside(&access)),
                // A pointer just past an array is a legal bound.
                false => step.model.allocation_at(address.wrapping_sub(1)).is_none() || freed.is_some(),
            };
            let is_illegal =
                needs_allocation && step.model.is_exact() && (is_stale || device.is_some_and(takes_only_allocations));
            if address == 0 || !is_illegal && (freed.is_none() || is_copy && !is_whole_of_freed) {
                continue;
            }
            let is_used = access.is_certain() || setter.is_some() && access.certainty == Certainty::Assumed;
            let (at, other) =
                setter.map_or((source, freed.map(|(_, free)| *free)), |setter| (setter, Some(source.origin)));
            reports.add(
                Claim { other, parameter: access.parameter, ..at.claim("dangling_pointer", is_illegal && is_used) },
                || {
                    let name =
                        access.parameter.map_or_else(|| "a pointer".to_owned(), |index| source.parameter_name(index));
                    let (what, mut cause) = match freed {
                        Some(freed) => {
                            let offset = address - freed.0.start;
                            let cause = cause!(
                                0,
                                "{address:#x} is {offset} bytes into an allocation of {} bytes that is gone",
                                freed.0.end - freed.0.start
                            );
                            (
                                "shared memory that was freed",
                                with_history(cause.help("free it only after its last use"), freed),
                            )
                        }
                        None => (
                            "no allocation of shared memory",
                            cause!(
                                0,
                                "{address:#x} lies in no live allocation, and the device cannot use other memory"
                            )
                            .help(
                                "allocate it with clSVMAlloc or the like, and pass the pointer itself, not its address",
                            ),
                        ),
                    };
                    cause.notes.extend(setter.map(|_| ("the kernel was launched".to_owned(), Some(source.origin))));
                    (format!("{source} is given {name}, which points to {what}"), cause)
                },
            );
        }
    }
}

/// `users` are the unfinished commands' uses of the memory that `free` has freed.
pub fn check_users(free: &Source, users: &[Use<CommandAccess>], reports: &mut Reports) {
    let Some((command, access)) =
        users.iter().max_by_key(|it| (it.certainty, it.point.mark.serial)).map(|it| &it.about)
    else {
        return;
    };
    let user = &command.source;
    reports.add(Claim { other: Some(user.origin), ..free.claim("dangling_pointer", access.is_certain()) }, || {
        let cause = cause!(0, "on {}, {user} {}, and nothing has waited for it", command.queue, user.action(access))
            .help(format!("wait for it first, as with clFinish on {}: {free} does not wait", command.queue))
            .note("the command was enqueued", Some(user.origin));
        (format!("{free} frees shared memory that {user} may still be using"), cause)
    });
}

fn with_history(cause: Cause, (allocation, free): &(KnownAllocation, Origin)) -> Cause {
    cause.note("it was allocated", Some(allocation.made)).note("it was freed", Some(*free))
}

/// Whether it is known that the device cannot use memory from `malloc`.
fn takes_only_allocations(device: &Device) -> bool {
    let lacks = |extension| device.has_extension(extension) == Some(false);
    let capabilities = device.answers.number(CL_DEVICE_SVM_CAPABILITIES).unwrap_or(0);
    let of_intel = device.answers.number(CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL);
    capabilities & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM == 0
        && lacks("cl_khr_unified_svm")
        && lacks("cl_arm_shared_virtual_memory")
        && (lacks("cl_intel_unified_shared_memory") || of_intel == Some(0))
}
