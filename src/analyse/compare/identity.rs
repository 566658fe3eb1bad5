//! Tells which object is which, in a way that holds from one run to the next.
//!
//! An address changes between runs, and a number such as `buffer#3` shifts with each object that another thread or an ignored
//! call makes. So an object is known by its class, and by how many of that class its thread had made before it.

use cltrace_schema::api::{Effect, Kind, Returns};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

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

/// The hashes of a kernel's present arguments.
#[derive(Default)]
pub struct ArgumentHashes {
    each: SmallVec<[u64; 4]>,
    pub sum: u64,
}

impl ArgumentHashes {
    #[inline]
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
    /// By the object's kind, and then by its number.
    objects: [Vec<Identity>; Kind::ALL.len()],
    /// Of the latest allocation or mapping that began at each address.
    memory: FxHashMap<u64, Identity>,
    /// How many objects of each class each thread has made.
    counts: FxHashMap<(u32, u32), u32>,
    /// By the kernel's address.
    arguments: FxHashMap<u64, ArgumentHashes>,
    /// A hash that is equal for two runs that make the same number of objects of each class.
    pub objects_hash: u64,
}

impl Identities {
    #[inline]
    pub fn of_object(&self, id: ObjectId) -> Identity {
        let known = self.objects[id.kind as usize].get(id.number as usize).copied();
        known.unwrap_or(Identity::foreign(id.kind as u32, id.number as u32))
    }

    pub fn of_memory_at(&self, address: u64) -> Identity {
        self.memory.get(&address).copied().unwrap_or_default()
    }

    #[inline]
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
        let Some(id) = id else {
            self.memory.insert(address, identity);
            return;
        };
        let (of_kind, index) = (&mut self.objects[id.kind as usize], id.number as usize);
        // The numbers in between are those of objects that no call of this process has made.
        of_kind.extend((of_kind.len()..=index).map(|number| Identity::foreign(id.kind as u32, number as u32)));
        of_kind[index] = identity;
        if id.kind == Kind::Kernel {
            self.arguments.insert(address, ArgumentHashes::default());
        }
    }
}
