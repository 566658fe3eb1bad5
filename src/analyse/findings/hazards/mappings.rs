//! Commands on memory that is mapped against them, and maps that are never unmapped or never waited for.

use std::rc::Rc;

use cltrace_schema::cl::*;
use rustc_hash::FxHashMap;

use super::reports::{Claim, Enqueued, Reports, bytes_in, verb};
use crate::analyse::findings::rules::cause;
use crate::model::access::{self, Access, Certainty, Owner, Target, TargetKind};
use crate::model::graph::Order;
use crate::model::region::Overlap;
use crate::read::Origin;

/// The most open mappings that are followed for one buffer.
const MAX_MAPPINGS: usize = 64;

#[derive(Default)]
pub struct Mappings {
    open: FxHashMap<Owner, Vec<Mapping>>,
    /// The serial number of the latest transfer to or from the host, which may have been given a mapped pointer.
    latest_host_transfer: u64,
}

struct Mapping {
    command: Rc<Enqueued>,
    /// It is a write if the flags allow writing.
    access: Access,
    pointer: u64,
    /// How often the same line has mapped the same bytes at the same pointer.
    count: u64,
}

impl Mappings {
    pub fn map(&mut self, command: &Rc<Enqueued>, access: &Access, pointer: u64) {
        let Some(open) = access.target.owner().map(|owner| self.open.entry(owner).or_default()) else { return };
        let new = Mapping { command: command.clone(), access: access.clone(), pointer, count: 1 };
        match open.iter().position(|old| old.pointer == pointer && old.is_like(&new)) {
            Some(index) => open[index] = Mapping { count: open[index].count + 1, ..new },
            None if open.len() < MAX_MAPPINGS => open.push(new),
            None => {}
        }
    }

    /// Returns what the unmapping does to the memory.
    pub fn unmap(
        &mut self,
        target: &Target,
        pointer: u64,
        unmap: Origin,
        checks: Option<(&Order, &mut Reports)>,
    ) -> Option<Access> {
        let owner = target.owner()?;
        let open = self.open.get_mut(&owner)?;
        // Of two mappings at one pointer, that which forbids more is taken to end.
        let same =
            (0..open.len()).filter(|index| open[*index].pointer == pointer && open[*index].access.target == *target);
        let index = same.max_by_key(|index| (open[*index].access.is_write(), open[*index].access.region.end()))?;
        let Mapping { command, access, count, .. } = &mut open[index];
        if let Some((order, reports)) =
            checks.filter(|(order, _)| !order.is_finished(command.point.mark) && *count == 1)
        {
            let is_plain =
                !target.has_flags(CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) && !order.is_held(&command.point);
            never_awaited(command, unmap, is_plain && self.latest_host_transfer < command.point.mark.serial, reports);
        }
        let certainty = if access.is_write() { access.certainty } else { Certainty::Possible };
        let access = Access { certainty, ..access.clone() };
        *count -= 1;
        open.retain(|mapping| mapping.count > 0);
        if open.is_empty() {
            self.open.remove(&owner);
        }
        Some(access)
    }

    pub fn check(&mut self, command: &Enqueued, accesses: &[Access], order: &Order, reports: &mut Reports) {
        if self.open.is_empty() {
            return;
        } else if accesses.iter().any(|access| access.target.kind == TargetKind::Host) {
            self.latest_host_transfer = command.point.mark.serial;
        }
        let is_map = command.source.function.name.contains("Map");
        let pairs = accesses.iter().flat_map(|access| {
            let open = access.target.owner().and_then(|owner| self.open.get(&owner));
            open.into_iter().flatten().map(move |mapping| (access, mapping))
        });
        let conflicts = pairs.filter(|(access, mapping)| access.is_write() || mapping.access.is_write()).filter_map(
            |(access, mapping)| {
                let mapped = &mapping.access;
                let overlap = access::overlap((&access.region, access.certainty), (&mapped.region, mapped.certainty));
                // The specification forbids two maps of the same bytes only if both are for writing.
                let is_certain =
                    matches!(overlap, Overlap::At(_)) && (!is_map || access.is_write() && mapped.is_write());
                (overlap != Overlap::None).then_some((is_certain, access, mapping))
            },
        );
        let Some((is_certain, access, mapping)) = conflicts.max_by_key(|(is_certain, ..)| *is_certain) else { return };
        let (source, map) = (&command.source, &mapping.command.source);
        let is_certain = is_certain && !order.is_held(&command.point) && !order.is_held(&mapping.command.point);
        reports.add(
            Claim { other: Some(map.origin), parameter: access.parameter, ..source.claim("mapped", is_certain) },
            || {
                let name = access.parameter.map_or_else(|| "memory".to_owned(), |index| source.parameter_name(index));
                let (verb, purpose) =
                    (verb(access.is_write()), if mapping.access.is_write() { "writing" } else { "reading" });
                let does = if is_map {
                    "maps".to_owned()
                } else if is_certain {
                    format!("{verb}s")
                } else {
                    format!("may {verb}")
                };
                let cause = cause!(0, "it {}, and {} are still mapped", source.action(access), mapping.describe())
                    .help(format!("call {} first: until then the bytes belong to the host", mapping.unmap_function()))
                    .note("they were mapped", Some(map.origin));
                (format!("{source} {does} {name} while it is mapped for {purpose}"), cause)
            },
        );
    }

    /// The program has released or freed the target.
    pub fn release(&mut self, target: &Target, release: Origin, reports: &mut Reports) {
        let Some((owner, open)) = target.owner().and_then(|owner| self.open.remove_entry(&owner)) else { return };
        let (own, others): (Vec<_>, Vec<_>) = open.into_iter().partition(|mapping| mapping.access.target == *target);
        never_unmapped(&own, Some(release), reports);
        self.open.extend((!others.is_empty()).then_some((owner, others)));
    }

    /// The process has exited.
    pub fn finish(&self, reports: &mut Reports) {
        let mut all: Vec<_> = self.open.values().collect();
        all.sort_by_key(|open| open[0].command.point.mark.serial);
        all.into_iter().for_each(|open| never_unmapped(open, None, reports));
    }
}

impl Mapping {
    fn is_like(&self, other: &Mapping) -> bool {
        let key =
            |it: &Mapping| (it.command.source.origin.path(), it.access.region, it.access.mode, it.access.target.kind);
        key(self) == key(other)
    }

    fn describe(&self) -> String {
        let Access { target, region, .. } = &self.access;
        format!("{} of {}", bytes_in(target, *region), self.command.source.operand(target, None))
    }

    fn unmap_function(&self) -> &'static str {
        if self.access.target.kind == TargetKind::Allocation { "clEnqueueSVMUnmap" } else { "clEnqueueUnmapMemObject" }
    }
}

fn never_awaited(map: &Enqueued, unmap: Origin, is_certain: bool, reports: &mut Reports) {
    let source = &map.source;
    reports.add(Claim { other: Some(unmap), ..source.claim("never_awaited", is_certain) }, || {
        let cause = cause!(0, "the call does not block, and no wait for it returned before the memory was unmapped")
            .help("pass CL_TRUE to make it block, or wait for its event before the pointer is used")
            .note("it was unmapped", Some(unmap));
        (format!("nothing waits for a non-blocking {source}"), cause)
    });
}

fn never_unmapped(open: &[Mapping], release: Option<Origin>, reports: &mut Reports) {
    for (index, mapping) in open.iter().enumerate() {
        let count: u64 = open.iter().filter(|other| other.is_like(mapping)).map(|other| other.count).sum();
        // Pinned memory for staging is mapped once and for good, and so is shared memory that only the host uses.
        let is_for_good = mapping.access.target.has_flags(CL_MEM_ALLOC_HOST_PTR)
            || mapping.access.target.kind == TargetKind::Allocation;
        if count == 1 && is_for_good || open[..index].iter().any(|earlier| earlier.is_like(mapping)) {
            continue;
        }
        let source = &mapping.command.source;
        reports.add(source.claim("never_unmapped", count > 1 || release.is_some()), || {
            let times = if count > 1 { format!(" {count} times") } else { String::new() };
            let end = if release.is_some() { "it is released" } else { "the program exits" };
            let mut cause = cause!(0, "{} are still mapped{times} when {end}", mapping.describe())
                .help(format!("call {} for each map: a driver may keep a copy for each", mapping.unmap_function()));
            cause.notes.extend(release.map(|release| ("it was released".to_owned(), Some(release))));
            (format!("what {source} maps is never unmapped"), cause)
        });
    }
}
