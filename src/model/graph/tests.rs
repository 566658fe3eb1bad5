//! Random programs run through [`Order`] and [`Races`], and through a graph that keeps every edge and searches it.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::order::{Fence, Order, Point};
use super::races::{Race, Races, Use};
use crate::model::access::{Certainty, Mode, Storage};
use crate::model::region::Region;
use crate::units::Nanos;

/// The later ones are out of order.
const IN_ORDER_QUEUES: u64 = 3;

/// A `usize` picks an earlier command or user event. A wait returns so many steps later, as one in another thread does.
#[derive(Debug, Clone)]
enum Action {
    Enqueue { queue: u64, fence: Fence, waits: Vec<usize>, bytes: (u64, u64), is_write: bool },
    Wait(usize, u64),
    Finish(u64, u64),
    NewUserEvent,
    SetUserEvent(usize),
}

struct Node {
    point: Point,
    /// `None` for a user event.
    command: Option<(u64, Fence, (u64, u64), bool)>,
    edges: Vec<usize>,
    is_set: bool,
}

#[derive(Default)]
struct Run {
    order: Order,
    races: Races<usize>,
    nodes: Vec<Node>,
    /// What each wait is for, and when it returns.
    waits: Vec<(usize, u64)>,
    /// The earlier and the later command of each race.
    found: BTreeSet<(usize, usize)>,
}

impl Run {
    fn of(actions: &[Action]) -> Run {
        let mut run = Run::default();
        actions.iter().zip(0..).for_each(|(action, now)| run.step(action, now));
        // A program whose user events are never set hangs.
        (0..run.nodes.len()).for_each(|event| run.set(event, actions.len() as u64));
        run
    }

    fn step(&mut self, action: &Action, now: u64) {
        self.order.advance(Nanos(now));
        let count = self.nodes.len();
        match *action {
            Action::Enqueue { queue, fence, ref waits, bytes, is_write } => {
                let in_order = Fence { follows_earlier: true, precedes_later: true };
                let fence = if queue < IN_ORDER_QUEUES { in_order } else { fence };
                let mut edges: Vec<_> = waits.iter().filter_map(|pick| pick.checked_rem(count)).collect();
                let points: Vec<_> = edges.iter().map(|node| self.nodes[*node].point.clone()).collect();
                let point = self.order.enqueue(queue, fence, &points);
                let is_fenced = |(own, other, ..): (u64, Fence, _, _)| {
                    own == queue && (fence.follows_earlier || other.precedes_later)
                };
                edges.extend((0..count).filter(|node| self.nodes[*node].command.is_some_and(is_fenced)));
                edges.extend(self.known_at(now));
                let (region, mode) =
                    (Region::of(bytes.0..bytes.1).unwrap(), if is_write { Mode::WRITE } else { Mode::READ });
                let used = Use { point: point.clone(), region, mode, certainty: Certainty::Exact, about: count };
                let race = self.races.add(&self.order, Storage::Addresses, used);
                self.note(race.map(|race| *race));
                self.nodes.push(Node { point, command: Some((queue, fence, bytes, is_write)), edges, is_set: true });
            }
            Action::Wait(pick, delay) if count > 0 && self.can_end(pick % count) => {
                self.order.learn(&self.nodes[pick % count].point, Nanos(now + delay));
                self.waits.push((pick % count, now + delay));
            }
            Action::Finish(queue, delay) => {
                let own: Vec<_> =
                    (0..count).filter(|node| self.nodes[*node].command.is_some_and(|it| it.0 == queue)).collect();
                if own.iter().all(|node| self.can_end(*node)) {
                    self.order.learn_queue(queue, Nanos(now + delay));
                    self.waits.extend(own.into_iter().map(|node| (node, now + delay)));
                }
            }
            Action::NewUserEvent => self.nodes.push(Node {
                point: self.order.user_event(),
                command: None,
                edges: Vec::new(),
                is_set: false,
            }),
            Action::SetUserEvent(pick) => {
                let unset: Vec<_> = (0..count).filter(|node| !self.nodes[*node].is_set).collect();
                pick.checked_rem(unset.len()).into_iter().for_each(|pick| self.set(unset[pick], now));
            }
            Action::Wait(..) => {}
        }
    }

    fn set(&mut self, event: usize, now: u64) {
        if !std::mem::replace(&mut self.nodes[event].is_set, true) {
            self.order.advance(Nanos(now));
            self.nodes[event].edges = self.known_at(now).collect();
            self.order.set_user_event(&self.nodes[event].point);
            let races = self.races.after_user_event(&self.order, self.nodes[event].point.mark, false);
            self.note(races);
        }
    }

    fn note(&mut self, races: impl IntoIterator<Item = Race<usize>>) {
        self.found.extend(races.into_iter().map(|race| (race.earlier.about, race.later.about)));
    }

    fn known_at(&self, now: u64) -> impl Iterator<Item = usize> {
        self.waits.iter().filter(move |(_, time)| *time <= now).map(|(node, _)| *node)
    }

    /// The node, and all that it follows.
    fn ancestors(&self, node: usize) -> BTreeSet<usize> {
        let (mut seen, mut next) = (BTreeSet::from([node]), vec![node]);
        while let Some(node) = next.pop() {
            next.extend(self.nodes[node].edges.iter().filter(|earlier| seen.insert(**earlier)));
        }
        seen
    }

    fn can_end(&self, node: usize) -> bool {
        self.ancestors(node).iter().all(|earlier| self.nodes[*earlier].is_set)
    }

    fn all_races(&self) -> BTreeSet<(usize, usize)> {
        let ancestors: Vec<_> = (0..self.nodes.len()).map(|node| self.ancestors(node)).collect();
        let is_race = |&(a, b): &(usize, usize)| {
            let Some(((.., first, writes), (.., second, also_writes))) =
                self.nodes[a].command.zip(self.nodes[b].command)
            else {
                return false;
            };
            let is_ordered = ancestors[a].contains(&b) || ancestors[b].contains(&a);
            first.0 < second.1 && second.0 < first.1 && (writes || also_writes) && !is_ordered
        };
        (0..self.nodes.len())
            .flat_map(|later| (0..later).map(move |earlier| (earlier, later)))
            .filter(is_race)
            .collect()
    }
}

fn programs(has_user_events: bool) -> impl Strategy<Value = Vec<Action>> {
    let (queue, pick, rarely) = (|| 0..IN_ORDER_QUEUES + 2, || 0..1000usize, || prop::bool::weighted(0.15));
    let enqueue = (queue(), rarely(), rarely(), prop::collection::vec(pick(), 0..4), 0..40u64, 1..12u64, any::<bool>());
    let enqueue =
        enqueue.prop_map(|(queue, follows_earlier, precedes_later, waits, start, len, is_write)| Action::Enqueue {
            queue,
            fence: Fence { follows_earlier, precedes_later },
            waits,
            bytes: (start, start + len),
            is_write,
        });
    let action = prop_oneof![
        10 => enqueue,
        3 => (pick(), 1..4u64).prop_map(|(pick, delay)| Action::Wait(pick, delay)),
        2 => (queue(), 1..4u64).prop_map(|(queue, delay)| Action::Finish(queue, delay)),
        1 => Just(if has_user_events { Action::NewUserEvent } else { Action::SetUserEvent(0) }),
        1 => pick().prop_map(Action::SetUserEvent),
    ];
    prop::collection::vec(action, 0..50)
}

proptest! {
    #![proptest_config(Config {
        cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn each_race_that_is_found_is_one(actions in programs(true)) {
        let run = Run::of(&actions);
        prop_assert_eq!(run.found.difference(&run.all_races()).next().copied(), None);
    }

    #[test]
    fn each_command_that_races_with_an_earlier_one_is_found(actions in programs(false)) {
        let run = Run::of(&actions);
        let later = |races: &BTreeSet<(usize, usize)>| races.iter().map(|(_, later)| *later).collect::<BTreeSet<_>>();
        prop_assert!(run.found.is_subset(&run.all_races()));
        prop_assert_eq!(later(&run.found), later(&run.all_races()));
    }
}

#[test]
fn a_user_event_orders_only_what_had_finished_when_it_was_set() {
    let fence = Fence { follows_earlier: true, precedes_later: true };
    let write = |queue, waits| Action::Enqueue { queue, fence, waits, bytes: (0, 4), is_write: true };
    let start = [Action::NewUserEvent, write(0, vec![]), write(1, vec![0])];
    let found = |rest: [Action; 2]| Run::of(&[&start[..], &rest].concat()).found;
    assert_eq!(found([Action::Finish(0, 1), Action::SetUserEvent(0)]), BTreeSet::new());
    assert_eq!(found([Action::SetUserEvent(0), Action::Finish(0, 1)]), BTreeSet::from([(1, 2)]));
}

#[test]
fn chains_do_not_pile_up_in_a_program_that_never_waits() {
    let (mut order, fence) = (Order::default(), Fence { follows_earlier: true, precedes_later: true });
    let mut recent = vec![order.enqueue(0, fence, &[])];
    for index in 0..100_000u64 {
        let hash = index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let waits = recent.get(hash as usize % 24).cloned();
        recent.insert(0, order.enqueue(hash / 24 % 10, fence, waits.as_slice()));
        recent.truncate(16);
        assert!(recent[0].mark.chain < 40, "{index}");
    }
}
