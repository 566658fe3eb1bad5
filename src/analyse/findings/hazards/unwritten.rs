//! Reads of memory that nothing has written.
//!
//! A benchmark or a warm-up may compute on such memory and ignore the result. So what is made from it is followed, and
//! the read is certain to be a mistake only once some of that reaches the host.

use std::ops::Range;

use cltrace_schema::cl::*;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::reports::{Claim, Enqueued, Reports, Source, bytes_in};
use crate::analyse::findings::rules::{Cause, cause};
use crate::model::access::{Access, Certainty, Owner, Target, TargetKind};
use crate::model::graph::Order;
use crate::model::region::{Overlap, Region};
use crate::read::Origin;
use crate::units::counted;

/// Memory that is written in more separate pieces counts as wholly written.
const MAX_PIECES: usize = 4096;
/// The most gaps that one read is compared with, and the most hazards that one object's contents are traced to.
const MAX_GAPS: usize = 16;
const MAX_CAUSES: usize = 8;

#[derive(Default)]
pub struct Unwritten {
    /// The memory that is not wholly written yet.
    fresh: FxHashMap<Owner, Fresh>,
    /// The bytes that were made from unwritten ones, and the indices of the hazards that read those.
    derived: FxHashMap<Owner, (Range<u64>, Vec<usize>)>,
    /// For each hazard, whether what was made from its read has reached the host.
    has_effect: FxHashMap<usize, bool>,
}

struct Fresh {
    bounds: Range<u64>,
    made: Origin,
    /// The bytes that may have been written.
    written: RangeSet<u64>,
    latest_write: Option<Origin>,
}

impl Unwritten {
    pub fn add(&mut self, target: &Target, made: Origin) {
        if let Some(owner) = target.owner().filter(|_| target.size().is_some()) {
            self.fresh.insert(
                owner,
                Fresh { bounds: target.bounds.clone(), made, written: RangeSet::new(), latest_write: None },
            );
        }
    }

    pub fn remove(&mut self, owner: Owner) {
        self.fresh.remove(&owner);
        self.derived.remove(&owner);
    }

    /// Anything may have been written by calls whose uses are unknown.
    pub fn forget(&mut self, is_affected: impl Fn(&Owner) -> bool) {
        self.fresh.retain(|owner, _| !is_affected(owner));
    }

    /// `is_on_host` says whether the program can see a target's bytes without another command.
    pub fn check(
        &mut self,
        command: &Enqueued,
        accesses: &[Access],
        (order, reports): (&Order, &mut Reports),
        is_on_host: impl Fn(&Target) -> bool,
    ) {
        if self.fresh.is_empty() && self.derived.is_empty() {
            return;
        }
        let is_map = command.source.function.name.contains("Map");
        let (mut causes, mut undefined, mut reported) = (Vec::new(), None, Vec::new());
        for read in accesses.iter().filter(|access| !access.is_write()) {
            let Some(owner) = read.target.owner() else { continue };
            if let Some((bytes, known)) =
                self.derived.get(&owner).filter(|(bytes, _)| meets(bytes, &read.region.hull()))
            {
                causes.extend(known);
                undefined = Some(bytes.clone());
            }
            if let Some(fresh) = self.fresh.get(&owner).filter(|_| !reported.contains(&read.parameter))
                && let Some((gap, is_certain)) = fresh.unwritten_input(read, accesses, is_map)
            {
                let is_certain = is_certain && !order.is_held(&command.point);
                let claim = Claim { parameter: read.parameter, ..command.source.claim("unwritten", is_certain) };
                let index = reports.add(claim, || fresh.explain(&command.source, read, &gap, is_certain));
                if is_certain {
                    causes.extend(index);
                    reported.push(read.parameter);
                    undefined = Some(gap);
                }
            }
        }
        let writes = || accesses.iter().filter(|access| access.is_write());
        let has_effect = is_map || writes().any(|write| is_on_host(&write.target));
        causes.iter().for_each(|cause| *self.has_effect.entry(*cause).or_default() |= has_effect);
        causes.sort_unstable();
        causes.dedup();
        causes.truncate(MAX_CAUSES);
        for (write, owner) in writes().filter_map(|write| Some((write, write.target.owner()?))) {
            let bytes = write.region.hull();
            if !causes.is_empty() && !has_effect {
                self.derived.insert(owner, (copied(accesses, undefined.clone()).unwrap_or(bytes), causes.clone()));
            } else if self.derived.get(&owner).is_some_and(|(old, _)| bytes.start <= old.start && old.end <= bytes.end)
            {
                self.derived.remove(&owner);
            }
        }
        // The host may write through a pointer that was mapped only for reading, as pinned staging memory often is.
        accesses
            .iter()
            .filter(|access| access.is_write() || is_map || may_write_against_flags(access))
            .for_each(|write| self.write(&command.source, write));
    }

    fn write(&mut self, source: &Source, write: &Access) {
        let Some((owner, fresh)) = write.target.owner().and_then(|owner| Some((owner, self.fresh.get_mut(&owner)?)))
        else {
            return;
        };
        // The padding around the members of a struct, or after a row, is never written and does no harm.
        let element = write.parameter.and_then(|index| source.kernel.as_ref()?.parameter(index)?.layout);
        let (element, base, slack) =
            (element.map_or(1, |it| it.size().max(1)), write.target.bounds.start, write.region.gap());
        let bytes = write.bytes().hull();
        let start = (bytes.start - bytes.start % element).min(bytes.start.saturating_sub(slack));
        let end = bytes.end.next_multiple_of(element).max(bytes.end.saturating_add(slack));
        fresh.written.insert(base + start..base.saturating_add(end));
        fresh.latest_write = Some(source.origin);
        if fresh.written.len() > MAX_PIECES || fresh.written.gaps(&fresh.bounds).next().is_none() {
            self.fresh.remove(&owner);
        }
    }

    pub fn finish(&self, reports: &mut Reports) {
        for (index, _) in self.has_effect.iter().filter(|(_, has_effect)| !**has_effect) {
            reports.weaken(*index, "nothing that was made from it reached the host, so it may do no harm");
        }
    }
}

/// No write is assumed for a `CL_MEM_READ_ONLY` buffer, but programs do clear those with kernels.
fn may_write_against_flags(read: &Access) -> bool {
    read.certainty == Certainty::Assumed && read.target.has_flags(CL_MEM_READ_ONLY)
}

fn meets(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Where a plain copy puts these bytes of its source.
fn copied(accesses: &[Access], bytes: Option<Range<u64>>) -> Option<Range<u64>> {
    let ([from, to], bytes) = (accesses, bytes?) else { return None };
    let moved =
        |byte: u64| to.region.start() + (byte.clamp(from.region.start(), from.region.end()) - from.region.start());
    (from.parameter.is_none() && from.region.moved_to(to.region.start()) == Some(to.region))
        .then(|| moved(bytes.start)..moved(bytes.end))
}

impl Fresh {
    /// The unwritten bytes that a read may use, from the first to the last, and whether it certainly uses one.
    fn unwritten_input(&self, read: &Access, all: &[Access], is_map: bool) -> Option<(Range<u64>, bool)> {
        let hull = read.region.hull();
        let is_used = |gap: &Range<u64>| Region::of(gap.clone()).map_or(Overlap::None, |gap| read.region.overlap(&gap));
        let gaps: Vec<_> =
            self.written.gaps(&hull).take(MAX_GAPS).filter(|gap| is_used(gap) != Overlap::None).collect();
        let bytes = gaps.first()?.start..gaps.last()?.end;
        let is_whole = gaps[0] == hull;
        let mut writes = all.iter().filter(|other| other.is_write() && other.target.owner() == read.target.owner());
        let is_pinned = read.target.has_flags(CL_MEM_ALLOC_HOST_PTR);
        match read.certainty {
            _ if is_map => (is_whole && !is_pinned && writes.next().is_none()).then_some((bytes, true)),
            Certainty::Assumed if may_write_against_flags(read) || writes.clone().next().is_some() => None,
            _ if !read.mode.is_input || writes.any(|write| write.parameter != read.parameter) => None,
            Certainty::Exact => Some((bytes, gaps.iter().any(|gap| matches!(is_used(gap), Overlap::At(_))))),
            certainty => is_whole.then_some((bytes, certainty == Certainty::Somewhere)),
        }
    }

    fn explain(&self, source: &Source, read: &Access, gap: &Range<u64>, is_certain: bool) -> (String, Cause) {
        let name = read.parameter.map_or_else(|| "memory".to_owned(), |index| source.parameter_name(index));
        let (reads, action) = (if is_certain { "reads" } else { "may read" }, source.action(read));
        let (object, size) = (source.operand(&read.target, None), self.bounds.end - self.bounds.start);
        let Some((written, latest)) = self.written.first().zip(self.latest_write) else {
            let help = match read.target.kind {
                TargetKind::Allocation => "write, fill or map it first: new memory holds anything",
                _ => "write or fill it first, or make it with CL_MEM_COPY_HOST_PTR: new memory holds anything",
            };
            let cause = cause!(0, "it {action}, and no command has written any of that").help(help);
            let summary = format!(
                "{source} {reads} {name}{} nothing has written",
                if read.parameter.is_some() { ", which" } else { " that" }
            );
            return (summary, cause.note(format!("{object} was made"), Some(self.made)));
        };
        let [gap, first] = [gap, written]
            .map(|bytes| Region::of(bytes.clone()).map(|it| bytes_in(&read.target, it)).unwrap_or_default());
        let count = written.end - written.start;
        let is_in_elements =
            written.start == self.bounds.start && size % count == 0 && [2, 4, 8, 16].contains(&(size / count));
        let help = match is_in_elements {
            true => format!(
                "{} were written of {size}: check that the size was given in bytes, and not in elements",
                counted(count, "byte")
            ),
            false => "write all that is read, or read only what was written".to_owned(),
        };
        let cause = cause!(0, "it {action}, and commands have written {first} but not {gap}").help(help);
        (
            format!("{source} {reads} a part of {name} that nothing has written"),
            cause.note("the latest write was made", Some(latest)),
        )
    }
}
