//! Which commands are ordered before which, by vector clocks.
//!
//! The commands are split into chains, in each of which every command follows the one before. A clock has the latest
//! command of each chain that a command follows. Chains are not tied to queues: a command extends any chain whose end
//! it follows, so clocks are only as wide as the work that can run at once. Finished chains are used again.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::units::Nanos;

/// In an out-of-order queue, a command counts as following the one that was enqueued so many before it. That bounds the
/// clocks. An order that is assumed can hide a race, but cannot make one up.
const MAX_OPEN: usize = 256;

/// A command or a user event, and all that come before it in its chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark {
    pub chain: usize,
    /// It grows with each command, over all chains.
    pub serial: u64,
}

/// A command or a user event, with what it follows.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub mark: Mark,
    /// Sorted by chain. It may have the point itself too.
    clock: Rc<[Mark]>,
}

/// How a command relates to the others of its queue. In an in-order queue, both hold.
#[derive(Debug, Clone, Copy)]
pub struct Fence {
    pub follows_earlier: bool,
    pub precedes_later: bool,
}

#[derive(Default)]
pub struct Order {
    chains: Chains,
    /// By the number of the queue.
    queues: FxHashMap<u64, QueueOrder>,
    /// What waits that have not returned yet will show to be finished, and when.
    awaited: BinaryHeap<Reverse<(Nanos, Point)>>,
}

#[derive(Default)]
struct QueueOrder {
    /// Oldest first. Each of the queue's unfinished commands is one of these, or comes before one.
    open: VecDeque<Point>,
    barrier: Option<Point>,
}

#[derive(Default)]
struct Chains {
    all: Vec<Chain>,
    finished: Vec<usize>,
    serial: u64,
}

/// Its fields are serial numbers.
#[derive(Default, Clone, Copy)]
struct Chain {
    last: u64,
    finished: u64,
    is_user_event: bool,
}

impl Point {
    /// A point counts as following itself.
    pub fn follows(&self, other: Mark) -> bool {
        let own = || self.clock.binary_search_by_key(&other.chain, |mark| mark.chain).ok().map(|at| self.clock[at]);
        let latest = if other.chain == self.mark.chain { Some(self.mark) } else { own() };
        latest.is_some_and(|latest| latest.serial >= other.serial)
    }

    fn marks(&self) -> impl Iterator<Item = Mark> {
        self.clock.iter().copied().chain([self.mark])
    }
}

impl Order {
    pub fn enqueue(&mut self, queue: u64, fence: Fence, waits: &[Point]) -> Point {
        let own = self.queues.entry(queue).or_default();
        let oldest = if own.open.len() >= MAX_OPEN { own.open.pop_front() } else { None };
        let earlier = own.open.iter().take(if fence.follows_earlier { MAX_OPEN } else { 0 });
        let before = earlier.chain(&own.barrier).chain(&oldest).chain(waits);
        let point = self.chains.after(before, own.open.back().map(|point| point.mark));
        if fence.follows_earlier {
            own.open.clear();
        }
        own.open.push_back(point.clone());
        if fence.precedes_later {
            own.barrier = Some(point.clone());
        }
        point
    }

    /// The program has released the queue.
    pub fn forget_queue(&mut self, queue: u64) {
        self.queues.remove(&queue);
    }

    /// A user event that has not been set yet.
    pub fn user_event(&mut self) -> Point {
        let mark = self.chains.extend(None);
        self.chains.all[mark.chain].is_user_event = true;
        Point { mark, clock: Rc::default() }
    }

    pub fn set_user_event(&mut self, event: &Point) {
        self.chains.all[event.mark.chain].is_user_event = false;
        self.chains.finish(event.mark);
    }

    /// From `time` on, the program knows that the command has finished.
    pub fn learn(&mut self, point: &Point, time: Nanos) {
        if !self.is_finished(point.mark) {
            self.awaited.push(Reverse((time, point.clone())));
        }
    }

    /// The same for all that the queue has been given so far.
    pub fn learn_queue(&mut self, queue: u64, time: Nanos) {
        let open = self.queues.get(&queue).into_iter().flat_map(|queue| &queue.open);
        let unfinished = open.filter(|point| !self.chains.is_finished(point.mark));
        self.awaited.extend(unfinished.map(|point| Reverse((time, point.clone()))));
    }

    /// The program knows that the command has started, so all that it follows has finished.
    pub fn learn_start(&mut self, point: &Point) {
        let previous = Mark { serial: point.mark.serial - 1, ..point.mark };
        point
            .clock
            .iter()
            .copied()
            .filter(|mark| *mark != point.mark)
            .chain([previous])
            .for_each(|mark| self.chains.finish(mark));
    }

    pub fn learn_everything(&mut self) {
        for chain in 0..self.chains.all.len() {
            self.chains.finish(Mark { chain, serial: self.chains.all[chain].last });
        }
    }

    /// Takes in the waits that have returned by `now`.
    #[inline]
    pub fn advance(&mut self, now: Nanos) {
        while self.awaited.peek().is_some_and(|Reverse((time, _))| *time <= now)
            && let Some(Reverse((_, point))) = self.awaited.pop()
        {
            point.marks().for_each(|mark| self.chains.finish(mark));
        }
    }

    /// Whether the program knows that it has finished.
    pub fn is_finished(&self, mark: Mark) -> bool {
        self.chains.is_finished(mark)
    }

    /// Whether it waits for a user event that has not been set. It may then run after commands that are enqueued later.
    pub fn is_held(&self, point: &Point) -> bool {
        point.clock.iter().any(|mark| self.chains.all[mark.chain].is_user_event && !self.is_finished(*mark))
    }

    /// Whether all unfinished commands are in one line, as they are in most programs.
    pub fn is_linear(&self) -> bool {
        self.chains.all.len() - self.chains.finished.len() <= 1
    }
}

impl Chains {
    fn is_finished(&self, mark: Mark) -> bool {
        mark.serial <= self.all[mark.chain].finished
    }

    /// Whether it is an unfinished command that can be followed in its own chain.
    fn is_end(&self, mark: Mark) -> bool {
        self.all[mark.chain].last == mark.serial && !self.all[mark.chain].is_user_event && !self.is_finished(mark)
    }

    fn finish(&mut self, mark: Mark) {
        let chain = &mut self.all[mark.chain];
        if mark.serial > chain.finished && !chain.is_user_event {
            chain.finished = mark.serial;
            self.finished.extend((chain.finished == chain.last).then_some(mark.chain));
        }
    }

    /// Adds a mark to a chain, or else begins one.
    fn extend(&mut self, chain: Option<usize>) -> Mark {
        let chain = chain.or_else(|| self.finished.pop()).unwrap_or_else(|| {
            self.all.push(Chain::default());
            self.all.len() - 1
        });
        self.serial += 1;
        self.all[chain].last = self.serial;
        Mark { chain, serial: self.serial }
    }

    /// A new point that follows the others. It keeps to the chain of `neighbour` where it can, so that queues do not
    /// keep taking each other's chains.
    fn after<'a>(&mut self, others: impl Iterator<Item = &'a Point>, neighbour: Option<Mark>) -> Point {
        let mut others: SmallVec<[&Point; 4]> = others.filter(|point| !self.is_finished(point.mark)).collect();
        let Some(&latest) = others.iter().max_by_key(|point| point.mark.serial) else {
            return Point { mark: self.extend(None), clock: Rc::default() };
        };
        others.retain(|point| !latest.follows(point.mark));
        if others.is_empty() && self.is_end(latest.mark) {
            return Point { mark: self.extend(Some(latest.mark.chain)), clock: latest.clock.clone() };
        }
        // All that follow only one barrier share its clock.
        let is_shared = others.is_empty() && latest.clock.binary_search(&latest.mark).is_ok();
        others.push(latest);
        let mut clock = if is_shared { latest.clock.clone() } else { self.join(&others) };
        let neighbour = neighbour.filter(|mark| clock.binary_search(mark).is_ok());
        let end = neighbour.iter().chain(&*clock).find(|mark| self.is_end(**mark)).map(|mark| mark.chain);
        let mark = self.extend(end);
        if let Some(own) = Rc::get_mut(&mut clock).and_then(|clock| clock.iter_mut().find(|it| it.chain == mark.chain))
        {
            *own = mark;
        }
        Point { mark, clock }
    }

    fn join(&self, points: &[&Point]) -> Rc<[Mark]> {
        let clocks = points.chunk_by(|a, b| Rc::ptr_eq(&a.clock, &b.clock)).flat_map(|alike| &*alike[0].clock);
        let marks = clocks.chain(points.iter().map(|point| &point.mark)).copied();
        let mut clock: Vec<_> = marks.filter(|mark| !self.is_finished(*mark)).collect();
        // It is made of sorted runs, which a stable sort merges.
        clock.sort_by_key(|mark| (mark.chain, Reverse(mark.serial)));
        clock.dedup_by_key(|mark| mark.chain);
        clock.into()
    }
}
