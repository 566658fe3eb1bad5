//! Memory that the driver keeps after the program's last release, for a sub-buffer or for a command in a queue.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::command::CommandId;
use super::memory::Memory;
use super::objects::ObjectId;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Lingering {
    pub bytes: u64,
    /// By the object that owns the storage.
    holds: BTreeMap<ObjectId, Hold>,
    /// By queue, the commands that each hold one.
    commands: BTreeMap<u64, VecDeque<(CommandId, ObjectId)>>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
struct Hold {
    holders: u64,
    /// 0 while the program has the owner itself.
    bytes: u64,
}

fn owner(memory: &Memory) -> ObjectId {
    memory.parent.as_deref().map_or(memory.id, owner)
}

impl Lingering {
    pub(super) fn create(&mut self, memory: &Memory) {
        if memory.parent.is_some() {
            self.hold(owner(memory));
        }
    }

    /// The program has given up its last reference, and `users` are commands that still need the memory.
    pub(super) fn release(&mut self, memory: &Memory, users: impl Iterator<Item = CommandId>) {
        for command in users {
            self.hold(owner(memory));
            self.commands.entry(command.queue).or_default().push_back((command, owner(memory)));
        }
        if memory.parent.is_some() {
            self.let_go(owner(memory));
        } else if let Some(hold) = self.holds.get_mut(&memory.id) {
            self.bytes = self.bytes.saturating_sub(hold.bytes).saturating_add(memory.size);
            hold.bytes = memory.size;
        }
    }

    /// Frees what was kept for commands that are now known to be over.
    #[inline]
    pub(super) fn update(&mut self, backlog: &Backlog) {
        if !self.commands.is_empty() {
            let mut commands = std::mem::take(&mut self.commands);
            commands.retain(|_, queue| {
                while let Some((_, owner)) =
                    queue.pop_front_if(|(command, _)| backlog.unfinished_one(*command).is_none())
                {
                    self.let_go(owner);
                }
                !queue.is_empty()
            });
            self.commands = commands;
        }
    }

    fn hold(&mut self, owner: ObjectId) {
        let hold = self.holds.entry(owner).or_default();
        hold.holders = hold.holders.saturating_add(1);
    }

    fn let_go(&mut self, owner: ObjectId) {
        match self.holds.get_mut(&owner) {
            Some(Hold { holders: holders @ 2.., .. }) => *holders -= 1,
            _ => self.bytes = self.bytes.saturating_sub(self.holds.remove(&owner).map_or(0, |hold| hold.bytes)),
        }
    }
}
