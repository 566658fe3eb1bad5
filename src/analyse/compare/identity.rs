//! Tells which object is which, in a way that holds from one run to the next.
//!
//! An address changes between runs, and a number such as `buffer#3` shifts with each object that another thread or an ignored
//! call makes. So an object is known by its class, and by how many of that class its thread had made before it.

use cltrace_schema::api::{Effect, Kind, Returns};
use rustc_hash::FxHashMap;

use super::signature::mix;
use crate::model::detail::Detail;
use crate::model::objects::{Object, ObjectId};
use crate::model::role::Role;
use crate::walk::Step;

#[derive(Default, Clone, Copy)]
pub struct Identity {
    /// The same for buffers of one size, kernels of one name, and events of one function and kernel.
    pub class: u32,
    pub ordinal: u32,
    /// One more than the number of the thread that made it, or 0.
    maker: u32,
}

impl Identity {
    /// For what no thread of the process has made, such as a device, or what it has inherited.
    pub fn foreign(class: u32, ordinal: u32) -> Identity {
        Identity { class, ordinal, maker: 0 }
    }

    pub fn maker(self) -> Option<u32> {
        self.maker.checked_sub(1)
    }
}

/// What lies at one address, with its [`tag`].
#[derive(Default)]
struct Slot {
    latest: (u32, Identity),
    /// Another thread can still use this one while the call that makes the latest is in flight.
    earlier: (u32, Identity),
}

/// Tells an object from the others that lay at its address. An allocation or a mapping has 0.
fn tag(id: ObjectId) -> u32 {
    (id.number as u32) << 5 | (id.kind as u32 + 1)
}

/// The hashes of a kernel's present arguments.
#[derive(Default)]
pub struct ArgumentHashes {
    each: Vec<u64>,
    pub sum: u64,
}

impl ArgumentHashes {
    pub fn set(&mut self, index: usize, hash: u64) {
        if self.each.len() <= index {
            self.each.resize(index + 1, 0);
        }
        self.sum = self.sum.wrapping_add(hash).wrapping_sub(std::mem::replace(&mut self.each[index], hash));
    }
}

/// The identities of one process's objects.
#[derive(Default)]
pub struct Identities {
    slots: FxHashMap<u64, Slot>,
    /// How many objects of each class each thread has made.
    counts: FxHashMap<(u32, u32), u32>,
    /// By the kernel's address.
    arguments: FxHashMap<u64, ArgumentHashes>,
    /// A hash that is equal for two runs that make the same number of objects of each class.
    pub objects_hash: u64,
}

impl Identities {
    pub fn of_object(&self, address: u64, object: &Object) -> Identity {
        match self.slots.get(&address) {
            Some(slot) if slot.latest.0 == tag(object.id) => slot.latest.1,
            Some(slot) if slot.earlier.0 == tag(object.id) => slot.earlier.1,
            _ => Identity::foreign(object.id.kind as u32, object.id.number as u32),
        }
    }

    /// Of the latest allocation or mapping that began at this address.
    pub fn of_memory_at(&self, address: u64) -> Identity {
        self.slots.get(&address).filter(|slot| slot.latest.0 == 0).map(|slot| slot.latest.1).unwrap_or_default()
    }

    pub fn arguments(&mut self, kernel: u64) -> &mut ArgumentHashes {
        self.arguments.entry(kernel).or_default()
    }

    /// Takes in what a call has made. `shape` is `None` for an ignored call, whose objects all look alike.
    pub fn add_results(&mut self, step: &Step, shape: Option<u32>, compares_sizes: bool) {
        if !matches!(step.role, Role::Makes | Role::Builds | Role::Allocates | Role::Enqueues(_)) || step.end.is_none()
        {
            return;
        }
        let (function, result) = (step.function(), step.outcome().result);
        let mut add = |address: u64, object: Option<&Object>| {
            let class = match object.map(|object| &object.detail) {
                Some(Detail::Memory(memory)) => Some(if compares_sizes { memory.size } else { 0 }),
                Some(Detail::Kernel(kernel)) => Some(kernel.entry.hash),
                _ => None,
            };
            let class = shape.map(|shape| class.unwrap_or(shape.into()));
            self.add(address, object.map(|object| object.id), class, step.thread.number as u32);
        };
        match function.returns {
            _ if result == 0 => {}
            Returns::New(_) => add(result, step.model.objects.created(result)),
            Returns::Allocation | Returns::Pointer => add(result, None),
            Returns::Status | Returns::Void => {}
        }
        let outputs = match step.role {
            Role::Enqueues(enqueue) => Some(enqueue.event.into()),
            _ => function.params.iter().position(|param| param.effect == Some(Effect::New)),
        };
        if let Some(index) = outputs.filter(|index| step.at(*index) != 0 && step.succeeded()) {
            step.handles(index).for_each(|address| add(address, step.model.objects.created(address)));
        }
    }

    fn add(&mut self, address: u64, id: Option<ObjectId>, class: Option<u64>, thread: u32) {
        let identity = class.map(mix).map_or_else(Identity::default, |hash| {
            let class = (hash >> 32) as u32;
            let count = self.counts.entry((thread, class)).or_default();
            *count = count.wrapping_add(1);
            self.objects_hash = self.objects_hash.wrapping_add(hash);
            Identity { class, ordinal: *count, maker: thread.wrapping_add(1) }
        });
        let slot = self.slots.entry(address).or_default();
        slot.earlier = std::mem::replace(&mut slot.latest, (id.map_or(0, tag), identity));
        if id.is_some_and(|id| id.kind == Kind::Kernel) {
            self.arguments.insert(address, ArgumentHashes::default());
        }
    }
}
