//! The objects that a program never released, by kind and by the call site that made them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use cltrace_schema::api::Kind;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::FxIndexMap;
use crate::model::Model;
use crate::model::objects::Object;
use crate::read::Origin;
use crate::read::symbols::Location;
use crate::units::{Bytes, Nanos};
use crate::walk::coverage::GapKind;
use crate::walk::filter::Filter;
use crate::walk::{Walk, Walked};

/// This many objects from one call site count as growth if commands ran between them.
const GROWTH_AMONG_COMMANDS: u64 = 8;
/// This many always do.
const GROWTH: u64 = 100;

#[derive(Serialize)]
pub struct Leak {
    pub kind: &'static str,
    /// The function that made them.
    pub name: &'static str,
    pub count: u64,
    pub bytes: Bytes,
    /// They piled up as the program ran, and were not just left at its end.
    pub is_growth: bool,
    /// Their process has ended as it meant to, and the trace has all of it. If not, they were only still held
    /// where the trace ends, and their releases may have been yet to come.
    #[serde(skip)]
    pub is_proven: bool,
    /// The first of them, and when the first and the last were made.
    pub first: String,
    pub start_ns: Nanos,
    pub end_ns: Nanos,
    pub backtrace: Vec<Location>,
    /// The references that they still have, and the call sites that added to them.
    pub references: u64,
    pub retains: Vec<Retain>,
}

#[derive(Serialize)]
pub struct Retain {
    pub name: &'static str,
    pub count: u64,
    pub site: Location,
}

struct FirstObject {
    made: Origin,
    /// It tells apart the objects that one call has made.
    number: u64,
    name: String,
}

/// The leaked objects from one origin.
struct LeakGroup {
    first: FirstObject,
    last: Nanos,
    count: u64,
    bytes: u64,
    references: u64,
    /// The least and the most commands that came before one.
    commands: (u64, u64),
    retains: Vec<(Origin, u64)>,
}

impl LeakGroup {
    fn of_one(first: FirstObject, bytes: u64, commands_before: u64) -> LeakGroup {
        let commands = (commands_before, commands_before);
        LeakGroup { last: first.made.time, first, count: 1, bytes, references: 1, commands, retains: Vec::new() }
    }

    fn merge(&mut self, other: LeakGroup) {
        if (other.first.made.time, other.first.number) < (self.first.made.time, self.first.number) {
            self.first = other.first;
        }
        self.last = self.last.max(other.last);
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.references = self.references.saturating_add(other.references);
        self.commands = (self.commands.0.min(other.commands.0), self.commands.1.max(other.commands.1));
        for (origin, count) in other.retains {
            match self.retains.iter_mut().find(|(known, _)| known.path() == origin.path()) {
                Some((first, known)) => {
                    *first = std::cmp::min_by_key(*first, origin, |origin| origin.time);
                    *known = known.saturating_add(count);
                }
                None => self.retains.push((origin, count)),
            }
        }
    }

    fn is_growth(&self) -> bool {
        self.count >= if self.commands.0 < self.commands.1 { GROWTH_AMONG_COMMANDS } else { GROWTH }
    }
}

/// A group for each object and allocation that the program still holds, with the name of its kind.
fn held_by(model: &Model) -> impl Iterator<Item = (&'static str, LeakGroup)> {
    let of_object = |object: &Object| {
        let first = FirstObject { made: object.made?, number: object.id.number, name: object.id.to_string() };
        let group =
            LeakGroup::of_one(first, object.memory().map_or(0, |memory| memory.footprint()), object.commands_before);
        Some((
            object.id.kind.name(),
            LeakGroup { references: object.references as u64, retains: object.retains.clone(), ..group },
        ))
    };
    let objects = model.objects.all().filter(|object| object.references > 0 && object.id.kind != Kind::MutableCommand);
    let allocations = model.allocations.iter().map(|(address, held)| {
        let first = FirstObject { made: held.made, number: *address, name: format!("{address:#x}") };
        ("allocation", LeakGroup::of_one(first, held.size, held.commands_before))
    });
    objects.filter_map(of_object).chain(allocations)
}

/// The leaks for any walk, which may have stopped early. A preview has none.
pub fn find_after(walked: &Walked) -> Result<Vec<Leak>> {
    let Walked { trace, filter, .. } = walked;
    Ok(match filter.to {
        _ if walked.coverage.has(GapKind::Preview) => Vec::new(),
        // The releases may lie past the filter's end, where the walk has stopped.
        Some(_) => find(&Walk::to_end(trace).all(trace, &mut ())?, filter),
        None => find(walked, filter),
    })
}

/// The leaks for a walk that has reached the end of the trace. Growth comes first, then the most bytes. The filter
/// applies to the call that made an object.
pub fn find(walked: &Walked, filter: &Filter) -> Vec<Leak> {
    let mut by_stack: FxHashMap<_, LeakGroup> = FxHashMap::default();
    for (index, (process, model)) in walked.trace.processes.iter().zip(&walked.models).enumerate() {
        let is_proven = process.end.is_intended() && !walked.trace.has_loss_in(process.file);
        for (kind, group) in held_by(model) {
            let (made, site) = (group.first.made, walked.catalog.site(group.first.made));
            // What a forked child has inherited is its parent's to release.
            if site.process == index && filter.admits_site(walked.trace, site) && filter.admits_time(made.time) {
                match by_stack.entry((kind, is_proven, made.path())) {
                    std::collections::hash_map::Entry::Occupied(known) => known.into_mut().merge(group),
                    vacant => _ = vacant.or_insert(group),
                }
            }
        }
    }

    let mut by_lines: BTreeMap<_, (LeakGroup, bool)> = BTreeMap::new();
    for ((kind, is_proven, ..), group) in by_stack {
        let name = walked.catalog.site(group.first.made).function.name;
        let lines: Vec<_> = walked.backtrace(group.first.made).iter().map(Location::source_line).collect();
        // It is judged before merging, since one object from each of many processes is no growth.
        let is_growth = group.is_growth();
        match by_lines.entry((kind, name, is_proven, lines)) {
            std::collections::btree_map::Entry::Occupied(mut known) => {
                known.get_mut().0.merge(group);
                known.get_mut().1 |= is_growth;
            }
            vacant => _ = vacant.or_insert((group, is_growth)),
        }
    }
    let leaks = by_lines.into_iter().map(|((kind, name, is_proven, _), (group, is_growth))| Leak {
        kind,
        name,
        count: group.count,
        bytes: Bytes(group.bytes),
        is_growth,
        is_proven,
        first: group.first.name,
        start_ns: group.first.made.time,
        end_ns: group.last,
        backtrace: walked.backtrace(group.first.made),
        references: group.references,
        retains: retains_by_line(group.retains, walked),
    });
    let mut leaks: Vec<_> = leaks.collect();
    leaks.sort_by_key(|leak| (Reverse((leak.is_growth, leak.bytes, leak.count)), leak.start_ns));
    leaks
}

/// Joins the retains that differ only in their process or in copies of one line.
fn retains_by_line(mut retains: Vec<(Origin, u64)>, walked: &Walked) -> Vec<Retain> {
    retains.sort_by_key(|(origin, _)| origin.time);
    let mut joined = FxIndexMap::default();
    for (origin, count) in retains {
        let (name, site) = (walked.catalog.site(origin).function.name, walked.caller(origin));
        let retain = joined.entry((name, site.source_line())).or_insert(Retain { name, count: 0, site });
        retain.count = retain.count.saturating_add(count);
    }
    joined.into_values().collect()
}
