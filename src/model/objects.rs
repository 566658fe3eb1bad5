//! Gives objects stable names such as `buffer#3`, also when the driver reuses an address.
//!
//! A release takes effect when its call begins, and a creation when its call returns: in between,
//! another thread may still be using an older object at the same address.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::rc::Rc;

use cltrace_schema::api::Kind;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::detail::{Context, Detail};
use super::kernel::Argument;
use crate::read::Origin;
use crate::read::stored::Shared;
use crate::units::Nanos;

/// Of the released objects whose addresses have not been reused, at least this many are remembered.
const REMEMBERED: usize = 1 << 16;

/// Numbers count from 1 for each kind, in each process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct ObjectId {
    pub kind: Kind,
    pub number: u64,
}

impl ObjectId {
    pub fn write(self, out: &mut impl fmt::Write) -> fmt::Result {
        out.write_str(self.kind.name())?;
        out.write_char('#')?;
        out.write_str(itoa::Buffer::new().format(self.number))
    }
}

impl Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f)
    }
}

impl Serialize for ObjectId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => (self.kind, self.number).serialize(serializer),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    pub id: ObjectId,
    /// The references that the program holds.
    pub references: i64,
    /// `None` for an object that a query handed out, such as a device.
    pub made: Option<Origin>,
    /// The number of the thread that made it.
    pub thread: u32,
    /// The release of the program's last reference.
    pub released: Option<Origin>,
    /// Each call site that retained it, and how often.
    pub retains: Vec<(Origin, u64)>,
    /// How many commands the process had enqueued before it.
    pub commands_before: u64,
    #[serde(with = "As::<Option<Shared>>")]
    pub context: Option<Rc<Context>>,
    pub detail: Detail,
}

impl Object {
    pub fn new(id: ObjectId, made: Option<Origin>) -> Object {
        let (references, retains, detail) = (made.is_some().into(), Vec::new(), Detail::None);
        Object { id, references, made, thread: 0, released: None, retains, commands_before: 0, context: None, detail }
    }
}

/// The objects of one process, by address. A clone shares them until they change.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Objects {
    known: FxHashMap<u64, Rc<Object>>,
    /// Those whose creating calls have not returned yet, with the time when they do, earliest first.
    being_created: VecDeque<(Nanos, u64, Rc<Object>)>,
    /// How many objects of each kind have been named.
    counts: [u64; Kind::ALL.len()],
    /// The size at which the oldest released objects are forgotten.
    next_pruning: usize,
}

impl Objects {
    /// The object that an argument refers to.
    #[inline(always)]
    pub fn get(&self, address: u64) -> Option<&Object> {
        match self.known.get(&address) {
            Some(live) if live.references > 0 => Some(live),
            released if self.being_created.is_empty() => released.map(Rc::as_ref),
            // A callback can be given an object before its creation has returned.
            _ => self.created(address),
        }
    }

    /// The object whose handle is the value of a kernel argument. Without the kernel's signature, only that can be
    /// told from plain bytes.
    #[inline]
    pub fn passed_as(&self, value: &[u8]) -> Option<&Object> {
        let object = self.get(u64::from_le_bytes(value.try_into().ok()?))?;
        matches!(object.id.kind.family(), Kind::Mem | Kind::Sampler | Kind::Queue).then_some(object)
    }

    /// The object that the current call's output refers to.
    pub fn created(&self, address: u64) -> Option<&Object> {
        let being_created = self.being_created.iter().rfind(|(_, at, _)| *at == address);
        being_created.map(|(_, _, object)| object).or_else(|| self.known.get(&address)).map(Rc::as_ref)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, address: u64) -> Option<&mut Object> {
        match self.known.get_mut(&address) {
            Some(live) if live.references > 0 => Some(Rc::make_mut(live)),
            released => {
                let being_created = self.being_created.iter_mut().rfind(|(_, at, _)| *at == address);
                being_created.map(|(_, _, object)| object).or(released).map(Rc::make_mut)
            }
        }
    }

    /// Drops the program's references to an object, so that it is no leak.
    pub fn disown(&mut self, address: u64) {
        if let Some(object) = self.get_mut(address) {
            object.references = 0;
        }
    }

    /// Every object that is remembered, in no order.
    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.with_addresses().map(|(_, object)| object)
    }

    pub fn with_addresses(&self) -> impl Iterator<Item = (u64, &Object)> {
        let being_created = self.being_created.iter().map(|(_, address, object)| (address, object));
        self.known.iter().chain(being_created).map(|(address, object)| (*address, &**object))
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// The memory that a clone takes.
    pub fn bytes(&self) -> usize {
        self.known.capacity() * size_of::<(u64, Rc<Object>)>()
    }

    /// Moves on to the time `now`.
    #[inline]
    pub(super) fn advance(&mut self, now: Nanos) {
        while let Some((_, address, object)) = self.being_created.pop_front_if(|(end, ..)| *end <= now) {
            self.insert(address, object);
        }
    }

    pub(super) fn insert(&mut self, address: u64, object: Rc<Object>) {
        self.known.insert(address, object);
        if self.known.len() > self.next_pruning {
            self.prune();
        }
    }

    fn prune(&mut self) {
        let mut times: Vec<_> = self.known.values().filter_map(|object| Some(object.released?.time)).collect();
        if let Some(excess) = times.len().checked_sub(REMEMBERED) {
            let oldest_kept = *times.select_nth_unstable(excess).1;
            self.known.retain(|_, object| object.released.is_none_or(|release| release.time >= oldest_kept));
        }
        self.next_pruning = 2 * self.known.len().max(REMEMBERED);
    }

    /// Forgets what a pause in the recording may change unseen: events, and kernels' arguments.
    pub(super) fn forget_transient(&mut self) {
        self.known.retain(|_, object| object.id.kind != Kind::Event);
        for object in self.known.values_mut().filter(|object| object.kernel().is_some()) {
            if let Detail::Kernel(kernel) = &mut Rc::make_mut(object).detail {
                kernel.arguments = vec![Argument::Unset; kernel.arguments.len()].into();
            }
        }
    }

    pub(super) fn next_id(&mut self, kind: Kind) -> ObjectId {
        let count = &mut self.counts[kind as usize];
        *count = count.wrapping_add(1);
        ObjectId { kind, number: *count }
    }

    /// Adds an object whose creating call returns at `end`.
    #[inline]
    pub(super) fn create(&mut self, end: Nanos, address: u64, object: Object) {
        let entry = (end, address, Rc::new(object));
        if self.being_created.is_empty() {
            return self.being_created.push_back(entry);
        }
        self.being_created.insert(self.being_created.partition_point(|(other, ..)| *other <= end), entry);
    }

    /// Names an object that a query has handed out, unless it has a name. The driver has shown that it
    /// is alive, even if the program has released it.
    pub(super) fn find(&mut self, address: u64, kind: Kind) -> ObjectId {
        if let Some(object) = self.get_mut(address).filter(|object| object.id.kind.family() == kind) {
            object.released = None;
            return object.id;
        }
        let id = self.next_id(kind);
        self.known.insert(address, Rc::new(Object::new(id, None)));
        id
    }
}
