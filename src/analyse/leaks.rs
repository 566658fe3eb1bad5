//! The objects that a program never released, by kind and by the place that made them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cltrace_schema::api::Kind;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::read::Origin;
use crate::read::symbols::Location;
use crate::units::{Bytes, Nanos};
use crate::walk::Walked;
use crate::walk::filter::Filter;

/// This many objects from one place are growth if commands ran between them, and this many always are.
const GROWTH_AMONG_COMMANDS: u64 = 8;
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
    /// The references that they still have, and the places that added to them.
    pub references: u64,
    pub retains: Vec<Retain>,
}

#[derive(Serialize)]
pub struct Retain {
    pub name: &'static str,
    pub count: u64,
    pub site: Location,
}

struct First {
    made: Origin,
    /// It tells apart the objects that one call has made.
    number: u64,
    name: String,
}

/// The leaked objects from one origin.
struct Pile {
    first: First,
    last: Nanos,
    count: u64,
    bytes: u64,
    references: u64,
    /// The least and the most commands that came before one.
    commands: (u64, u64),
    retains: Vec<(Origin, u64)>,
}

impl Pile {
    fn merge(&mut self, other: Pile) {
        if (other.first.made.time, other.first.number) < (self.first.made.time, self.first.number) {
            self.first = other.first;
        }
        self.last = self.last.max(other.last);
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.references = self.references.saturating_add(other.references);
        self.commands = (self.commands.0.min(other.commands.0), self.commands.1.max(other.commands.1));
        for (origin, count) in other.retains {
            match self.retains.iter_mut().find(|(known, _)| known.site == origin.site) {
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

/// Growth comes first, then the most bytes. The filter chooses by the call that made an object.
pub fn find(walked: &Walked, filter: &Filter) -> Vec<Leak> {
    let mut piles: FxHashMap<_, Pile> = FxHashMap::default();
    for (process, model) in walked.models.iter().enumerate() {
        let own = &walked.trace.processes[process];
        let is_proven = own.end.is_intended() && !walked.trace.has_loss_in(own.file);
        let pile = |first: First, bytes, references, commands, retains| Pile {
            last: first.made.time,
            first,
            count: 1,
            bytes,
            references,
            commands: (commands, commands),
            retains,
        };
        let objects = model
            .objects
            .all()
            .filter(|object| object.references > 0 && object.id.kind != Kind::MutableCommand)
            .filter_map(|object| {
                let bytes = object.memory().map_or(0, |memory| memory.footprint());
                Some((
                    object.id.kind.name(),
                    pile(
                        First { made: object.made?, number: object.id.number, name: object.id.to_string() },
                        bytes,
                        object.references as u64,
                        object.commands_before,
                        object.retains.clone(),
                    ),
                ))
            });
        let allocations = (model.allocations.iter()).map(|(address, held)| {
            let first = First { made: held.made, number: *address, name: format!("{address:#x}") };
            ("allocation", pile(first, held.size, 1, held.commands_before, Vec::new()))
        });
        for (kind, pile) in objects.chain(allocations) {
            let (made, site) = (pile.first.made, walked.catalog.site(pile.first.made));
            // What a forked child has inherited is its parent's to release.
            if site.process == process && filter.admits_site(walked.trace, site) && filter.admits_time(made.time) {
                match piles.entry((kind, is_proven, made.site, made.stack)) {
                    std::collections::hash_map::Entry::Occupied(known) => known.into_mut().merge(pile),
                    vacant => _ = vacant.or_insert(pile),
                }
            }
        }
    }

    let mut merged = BTreeMap::new();
    for ((kind, is_proven, ..), pile) in piles {
        let (name, backtrace) = (walked.catalog.site(pile.first.made).function.name, walked.backtrace(pile.first.made));
        let lines: Vec<_> = backtrace.iter().map(Location::source_line).collect();
        // One object from each of many processes is no growth.
        let is_growth = pile.is_growth();
        match merged.get_mut(&(kind, name, is_proven, lines.clone())) {
            None => _ = merged.insert((kind, name, is_proven, lines), (pile, backtrace, is_growth)),
            Some((known, _, grows)) => {
                *grows |= is_growth;
                Pile::merge(known, pile);
            }
        }
    }
    let retain = |(origin, count): (Origin, u64)| Retain {
        name: walked.catalog.site(origin).function.name,
        count,
        site: walked.backtrace(origin).swap_remove(0),
    };
    let leak = |((kind, name, is_proven, _), (pile, backtrace, is_growth)): (_, (Pile, _, _))| {
        let Pile {
            first: First { made: origin, name: first, .. }, last, count, bytes, references, mut retains, ..
        } = pile;
        retains.sort_by_key(|(origin, _)| origin.time);
        let retains = by_line(retains.into_iter().map(retain));
        Leak {
            kind,
            name,
            count,
            bytes: Bytes(bytes),
            is_growth,
            is_proven,
            first,
            start_ns: origin.time,
            end_ns: last,
            backtrace,
            references,
            retains,
        }
    };
    let mut leaks: Vec<_> = merged.into_iter().map(leak).collect();
    leaks.sort_by_key(|leak| (Reverse((leak.is_growth, leak.bytes, leak.count)), leak.start_ns));
    leaks
}

/// Joins the retains that differ only in their process or in copies of one line.
fn by_line(retains: impl Iterator<Item = Retain>) -> Vec<Retain> {
    let (mut joined, mut places) = (Vec::<Retain>::new(), FxHashMap::default());
    for retain in retains {
        let place = *places.entry((retain.name, retain.site.source_line())).or_insert(joined.len());
        match joined.get_mut(place) {
            Some(earlier) => earlier.count = earlier.count.saturating_add(retain.count),
            None => joined.push(retain),
        }
    }
    joined
}
