//! Keeps the reads and writes of unfinished commands, and finds those that a new one is not ordered after.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::order::{Mark, Order, Point};
use crate::model::access::{self, Certainty, Mode, Storage};
use crate::model::region::{Overlap, Region};

/// A new use is compared with at most this many that are still needed afterwards.
const MAX_COMPARED: usize = 64;
/// Of the conflicts that a user event may yet resolve, this many are kept.
const MAX_UNDECIDED: usize = 1024;
/// The uses of commands further back than this are given up.
const MAX_AGE: u64 = 1 << 17;
const MIN_SWEPT: usize = 1 << 10;

/// `T` is whatever the caller needs to describe it.
#[derive(Clone)]
pub struct Use<T> {
    pub point: Point,
    pub region: Region,
    pub mode: Mode,
    pub certainty: Certainty,
    pub about: T,
}

/// Two uses that nothing orders, of which one at least is a write.
pub struct Race<T> {
    pub earlier: Use<T>,
    pub later: Use<T>,
    /// The first bytes that both use, if they certainly share any.
    pub shared: Option<Range<u64>>,
}

/// Regions of like length lie together, by their start. So those that meet a range are in one short stretch for each
/// length. Of the uses with equal keys, only the latest is kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct UseKey {
    is_write: bool,
    /// The region spans fewer bytes than 2 to this power.
    length: u32,
    start: u64,
    /// `None` only in the bounds of a search.
    rest: Option<(Region, Certainty, bool, usize)>,
}

struct Uses<T> {
    all: BTreeMap<UseKey, Use<T>>,
    /// For reads and for writes, a bit for each [`UseKey::length`] that has occurred.
    lengths: [u128; 2],
}

pub struct Races<T> {
    storages: FxHashMap<Storage, Uses<T>>,
    /// At least one of the two commands waits for a user event.
    undecided: Vec<Race<T>>,
    /// How many more uses can be added before the finished ones are swept out.
    until_sweep: usize,
}

impl<T> Default for Races<T> {
    fn default() -> Races<T> {
        Races { storages: FxHashMap::default(), undecided: Vec::new(), until_sweep: MIN_SWEPT }
    }
}

impl<T> Use<T> {
    fn key(&self) -> UseKey {
        let Use { region, mode, .. } = self;
        let length = u64::BITS - (region.end() - region.start()).leading_zeros();
        let rest = Some((*region, self.certainty, mode.is_atomic, self.point.mark.chain));
        UseKey { is_write: mode.is_write, length, start: region.start(), rest }
    }

    /// Whether each race with an earlier use, which this one follows, is as certain a race with this one.
    fn replaces(&self, earlier: &Use<T>) -> bool {
        let is_as_wide = match self.certainty {
            Certainty::Exact => self.region.covers(&earlier.region),
            certainty => self.region == earlier.region && certainty >= earlier.certainty,
        };
        self.mode.is_write && !self.mode.is_atomic && is_as_wide
    }
}

impl<T> Uses<T> {
    /// The writes that may lie in the range, and the reads too if `with_reads`.
    fn near(&self, range: Range<u64>, with_reads: bool) -> impl Iterator<Item = (&UseKey, &Use<T>)> {
        let lengths = move |is_write: bool| {
            let bits = std::iter::successors(Some(self.lengths[usize::from(is_write)]), |bits| {
                Some(bits & bits.wrapping_sub(1))
            });
            bits.take_while(|bits| *bits != 0).map(move |bits| (is_write, bits.trailing_zeros()))
        };
        let kinds = lengths(true).chain(with_reads.then(|| lengths(false)).into_iter().flatten());
        let stretches = kinds.flat_map(move |(is_write, length)| {
            let first = range.start.saturating_sub(u64::MAX >> (u64::BITS - length));
            let key = |start| UseKey { is_write, length, start, rest: None };
            self.all.range((Bound::Included(key(first)), Bound::Excluded(key(range.end))))
        });
        stretches.filter(move |(_, used)| used.region.end() > range.start)
    }
}

impl<T: Clone> Races<T> {
    /// Adds a use by the latest command. Returns its surest race, or else its latest.
    #[inline]
    pub fn add(&mut self, order: &Order, storage: Storage, later: Use<T>) -> Option<Box<Race<T>>> {
        if self.until_sweep == 0 {
            self.sweep(order, later.point.mark);
        }
        let uses = self.storages.entry(storage).or_insert_with(|| Uses { all: BTreeMap::new(), lengths: [0; 2] });
        let (key, mut race) = (later.key(), None);
        if !order.is_linear() {
            race = compare(uses, order, &later, &mut self.undecided);
        }
        uses.lengths[usize::from(key.is_write)] |= 1 << key.length;
        if uses.all.insert(key, later).is_none() {
            self.until_sweep = self.until_sweep.saturating_sub(1);
        }
        race
    }

    /// Forgets the uses in a range that has been freed, and returns the unfinished ones.
    pub fn remove(&mut self, order: &Order, storage: Storage, range: Range<u64>) -> Vec<Use<T>> {
        let Some(uses) = self.storages.get_mut(&storage).filter(|_| !range.is_empty()) else { return Vec::new() };
        let keys: Vec<_> = uses.near(range, true).map(|(key, _)| *key).collect();
        keys.iter().filter_map(|key| uses.all.remove(key)).filter(|used| !order.is_finished(used.point.mark)).collect()
    }

    /// A command that waited for the user event follows all that the program knew to be finished when it set that.
    /// Returns the races that are now decided.
    pub fn after_user_event(&mut self, order: &Order, event: Mark, has_failed: bool) -> Vec<Race<T>> {
        // The commands that wait for a failed event never run.
        let is_ordered = |first: &Use<T>, second: &Use<T>| {
            second.point.follows(event) && (has_failed || order.is_finished(first.point.mark))
        };
        self.undecided
            .retain(|race| !is_ordered(&race.earlier, &race.later) && !is_ordered(&race.later, &race.earlier));
        let is_decided = |race: &mut Race<T>| !order.is_held(&race.earlier.point) && !order.is_held(&race.later.point);
        self.undecided.extract_if(.., is_decided).collect()
    }

    #[cold]
    fn sweep(&mut self, order: &Order, now: Mark) {
        let is_needed = |mark: Mark| !order.is_finished(mark) && now.serial - mark.serial < MAX_AGE;
        self.storages.retain(|_, uses| {
            uses.all.retain(|_, used| is_needed(used.point.mark));
            !uses.all.is_empty()
        });
        self.until_sweep = self.storages.values().map(|uses| uses.all.len()).sum::<usize>().max(MIN_SWEPT);
        self.storages.shrink_to(2 * self.until_sweep);
    }
}

/// Also removes the uses that are no longer needed.
fn compare<T: Clone>(
    uses: &mut Uses<T>,
    order: &Order,
    later: &Use<T>,
    undecided: &mut Vec<Race<T>>,
) -> Option<Box<Race<T>>> {
    let (mut obsolete, mut compared, mut surest) = (SmallVec::<[UseKey; 4]>::new(), 0, None);
    for (key, earlier) in uses.near(later.region.hull(), later.mode.is_write) {
        let is_ordered = later.point.follows(earlier.point.mark);
        if order.is_finished(earlier.point.mark) || is_ordered && later.replaces(earlier) {
            obsolete.push(*key);
            continue;
        }
        compared += 1;
        if compared > MAX_COMPARED {
            break;
        } else if is_ordered || earlier.mode.is_atomic && later.mode.is_atomic {
            continue;
        }
        let shared = match access::overlap((&earlier.region, earlier.certainty), (&later.region, later.certainty)) {
            Overlap::None => continue,
            Overlap::At(shared) => Some(shared),
            Overlap::Unknown => None,
        };
        let rank =
            |(used, shared): &(&Use<T>, Option<_>)| (shared.is_some(), used.point.mark.serial, used.mode.is_write);
        if !order.is_held(&earlier.point) && !order.is_held(&later.point) {
            surest = surest.into_iter().chain([(earlier, shared)]).max_by_key(rank);
        } else if undecided.len() < MAX_UNDECIDED {
            undecided.push(Race { earlier: earlier.clone(), later: later.clone(), shared });
        }
    }
    let race =
        surest.map(|(earlier, shared)| Box::new(Race { earlier: earlier.clone(), later: later.clone(), shared }));
    // The one with the new use's key is about to be replaced, which is quicker.
    obsolete.iter().filter(|key| **key != later.key()).for_each(|key| _ = uses.all.remove(key));
    race
}
