//! Memory that the driver keeps after the program's last release, for a sub-buffer or for a command in a queue.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::command::CommandId;
use super::memory::Memory;
use super::objects::ObjectId;

/// One call looks at no more queues than this, and the next goes on with others.
const QUEUES_AT_ONCE: usize = 16;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct DeferredFrees {
    /// The memory that the program has released and the driver has not freed yet.
    pub bytes: u64,
    /// By the object that owns the storage.
    holds: BTreeMap<ObjectId, Hold>,
    /// How many sub-buffers and images the program holds of each object.
    children: BTreeMap<ObjectId, u64>,
    /// The queue whose turn it is to be looked at.
    next_queue: u64,
    /// By queue, each command that keeps an owner's memory alive, with that owner.
    commands: BTreeMap<u64, VecDeque<(CommandId, ObjectId)>>,
}

/// How many sub-buffers and commands keep an owner's memory alive.
#[derive(Default, Clone, Serialize, Deserialize)]
struct Hold {
    holders: u64,
    /// 0 while the program has the owner itself.
    bytes: u64,
}

fn owner(memory: &Memory) -> ObjectId {
    memory.parent.as_deref().map_or(memory.id, owner)
}

impl DeferredFrees {
    pub(super) fn create(&mut self, memory: &Memory) {
        if memory.parent.is_some() {
            self.hold(owner(memory));
        }
        for ancestor in memory.ancestors() {
            let count = self.children.entry(ancestor.id).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// A forked child has its parent's sub-buffers, but none of its commands.
    pub(super) fn forked(&self) -> DeferredFrees {
        DeferredFrees { children: self.children.clone(), ..DeferredFrees::default() }
    }

    pub(super) fn has_children(&self, memory: ObjectId) -> bool {
        self.children.contains_key(&memory)
    }

    /// The program has given up its last reference, and `users` are commands that still need the memory.
    pub(super) fn release(&mut self, memory: &Memory, users: impl Iterator<Item = CommandId>) {
        for command in users {
            self.hold(owner(memory));
            self.commands.entry(command.queue).or_default().push_back((command, owner(memory)));
        }
        for ancestor in memory.ancestors() {
            if let Some(count @ 2..) = self.children.remove(&ancestor.id) {
                self.children.insert(ancestor.id, count - 1);
            }
        }
        if memory.parent.is_some() {
            self.drop_hold(owner(memory));
        } else if let Some(hold) = self.holds.get_mut(&memory.id) {
            self.bytes = self.bytes.saturating_sub(hold.bytes).saturating_add(memory.size);
            hold.bytes = memory.size;
        }
    }

    /// Frees what was kept for commands that are now known to be over.
    pub(super) fn update(&mut self, backlog: &Backlog) {
        for _ in 0..self.commands.len().min(QUEUES_AT_ONCE) {
            let Some((&number, _)) = self.commands.range(self.next_queue..).chain(&self.commands).next() else {
                return;
            };
            self.next_queue = number.wrapping_add(1);
            let is_over = |(command, _): &mut (CommandId, ObjectId)| backlog.unfinished_one(*command).is_none();
            while let Some((_, owner)) = self.commands.get_mut(&number).and_then(|queue| queue.pop_front_if(is_over)) {
                self.drop_hold(owner);
            }
            if self.commands[&number].is_empty() {
                self.commands.remove(&number);
            }
        }
    }

    fn hold(&mut self, owner: ObjectId) {
        let hold = self.holds.entry(owner).or_default();
        hold.holders = hold.holders.saturating_add(1);
    }

    fn drop_hold(&mut self, owner: ObjectId) {
        match self.holds.get_mut(&owner) {
            Some(Hold { holders: holders @ 2.., .. }) => *holders -= 1,
            _ => self.bytes = self.bytes.saturating_sub(self.holds.remove(&owner).map_or(0, |hold| hold.bytes)),
        }
    }
}
