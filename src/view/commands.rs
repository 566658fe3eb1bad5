//! Joins each command with the call that enqueued it, and with the commands in its wait list.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::index::SpanId;
use crate::read::Call;

/// The most arrows that lead to one command, and that lead from it.
const MAX_ARROWS: usize = 500;

/// A call's start and the number of its thread. A command comes too late to look up its call's lane in a snapshot.
pub type CallKey = (u64, u32);

pub fn call_key(call: &Call) -> CallKey {
    (call.start.0, call.thread.number as u32)
}

/// There can be millions, so its fields are flat.
#[derive(Clone, Copy)]
pub struct IndexedCommand {
    pub enqueued: u64,
    pub thread: u32,
    pub tag: u32,
    /// A command that was not timed has its queue's lane of such commands, and neither start nor duration.
    pub is_timed: bool,
    pub lane: u32,
    pub start: u64,
    pub duration: u64,
}

impl IndexedCommand {
    pub fn call(&self) -> CallKey {
        (self.enqueued, self.thread)
    }

    pub fn span_id(&self) -> SpanId {
        SpanId { lane: self.lane, time: self.start }
    }

    pub fn duration(&self) -> Option<u64> {
        self.is_timed.then_some(self.duration)
    }

    pub fn placed(&self) -> PlacedCommand {
        let time = if self.is_timed { self.start } else { self.enqueued };
        PlacedCommand { span_id: SpanId { lane: self.lane, time }, duration_ns: self.duration() }
    }
}

/// Where the page draws a command. One that was not timed is placed at its enqueue, and has no duration.
#[derive(Serialize)]
pub struct PlacedCommand {
    pub span_id: SpanId,
    pub duration_ns: Option<u64>,
}

/// An arrow from a command to one that waited for it.
#[derive(Clone, Copy, Serialize)]
pub struct Wait {
    pub from: SpanId,
    pub to: SpanId,
}

/// The first lookup sorts them, so nothing may be added after it.
#[derive(Default)]
pub struct Commands {
    pub all: Vec<IndexedCommand>,
    pub waits: Vec<Wait>,
    by_call: SortedIndices,
    by_span: SortedIndices,
    waits_by_start: SortedIndices,
    waits_by_end: SortedIndices,
}

impl Commands {
    pub fn of_call(&self, call: CallKey) -> Option<&IndexedCommand> {
        self.by_call.find(&self.all, IndexedCommand::call, call).next()
    }

    pub fn at(&self, span_id: SpanId) -> Option<&IndexedCommand> {
        self.by_span.find(&self.all, IndexedCommand::span_id, span_id).find(|command| command.is_timed)
    }

    /// The arrows that lead to and from a command.
    pub fn waits_of(&self, command: SpanId) -> Vec<Wait> {
        let to = self.waits_by_end.find(&self.waits, |wait| wait.to, command).take(MAX_ARROWS);
        let from = self.waits_by_start.find(&self.waits, |wait| wait.from, command).take(MAX_ARROWS);
        to.chain(from).copied().collect()
    }

    /// Keeps only the commands of some calls, with their arrows.
    pub fn retain(&mut self, is_kept: impl Fn(CallKey) -> bool) {
        self.all.retain(|command| is_kept(command.call()));
        let mut arrows: FxHashMap<_, _> = self.all.iter().map(|command| (command.span_id(), 0)).collect();
        let mut has_room = |span_id| {
            arrows.get_mut(&span_id).is_some_and(|count| {
                *count += 1;
                *count <= 2 * MAX_ARROWS
            })
        };
        self.waits.retain(|wait| has_room(wait.from) | has_room(wait.to));
    }
}

/// Indices into a list, in the order of one key.
#[derive(Default)]
struct SortedIndices(OnceCell<Vec<u32>>);

impl SortedIndices {
    fn find<'a, T, K: Ord>(&'a self, items: &'a [T], key: impl Fn(&T) -> K, wanted: K) -> impl Iterator<Item = &'a T> {
        let key_at = |index: &u32| key(&items[*index as usize]);
        let sorted = self.0.get_or_init(|| {
            let mut indices: Vec<_> = (0..items.len() as u32).collect();
            indices.sort_by_key(key_at);
            indices
        });
        let first = sorted.partition_point(|index| key_at(index) < wanted);
        let end = sorted.partition_point(|index| key_at(index) <= wanted);
        sorted[first..end].iter().map(|index| &items[*index as usize])
    }
}
