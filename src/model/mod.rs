//! A process's OpenCL state as it was at each call: its objects, its memory and its commands.

pub mod access;
pub mod arguments;
mod backlog;
mod clock_fit;
pub mod command;
mod creation;
mod deferred_frees;
pub mod detail;
mod effects;
pub mod graph;
pub mod kernel;
pub mod memory;
pub mod numbers;
pub mod objects;
pub mod polls;
pub mod program;
pub mod region;
pub mod role;
pub mod source;
pub mod value;

use std::collections::BTreeMap;

use backlog::Backlog;
pub use clock_fit::Stamps;
use cltrace_schema::api::{Element, Kind, Returns};
use command::{Command, CommandId};
pub use creation::queue_properties;
use deferred_frees::DeferredFrees;
use detail::Detail;
use kernel::Kernel;
use memory::Allocation;
use objects::{Object, Objects};
use polls::Poll;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use source::Sources;

use crate::read::Call;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Model {
    pub objects: Objects,
    /// By address.
    pub allocations: BTreeMap<u64, Allocation>,
    /// The bytes in the buffers, images and allocations that the program holds.
    pub bytes: u64,
    deferred_frees: DeferredFrees,
    pub backlog: Backlog,
    /// By the address of the event.
    pub polls: FxHashMap<u64, Poll>,
    /// A call has begun that never returns.
    pub has_call_in_flight: bool,
    /// It is a copy of the parent's model from some time after the fork.
    is_inexact: bool,
    /// How many commands have been enqueued.
    pub commands: u64,
    /// How many of them were launches, by the hash of the kernel's name.
    launches: FxHashMap<u64, u64>,
    /// The recording has been paused at some time, and is so now.
    pub has_gaps: bool,
    pub is_paused: bool,
    /// The command of the current call.
    #[serde(skip)]
    enqueued: Option<CommandId>,
    /// The site and name of the latest query, and what its answer is made of.
    #[serde(skip)]
    last_query: (Option<(usize, u64)>, Option<Element>),
    #[serde(skip)]
    sources: Sources,
}

impl Model {
    /// A forked child has its parent's objects, but none of its commands.
    pub fn forked(&self) -> Model {
        Model {
            objects: self.objects.clone(),
            allocations: self.allocations.clone(),
            bytes: self.bytes,
            deferred_frees: self.deferred_frees.forked(),
            commands: self.commands,
            has_gaps: self.has_gaps,
            is_inexact: self.is_inexact,
            sources: self.sources.clone(),
            ..Model::default()
        }
    }

    pub(super) fn inexact(self) -> Model {
        Model { is_inexact: true, ..self }
    }

    /// Whether it has followed every call that changed its objects.
    pub fn is_exact(&self) -> bool {
        !self.has_gaps && !self.is_inexact
    }

    /// Whether the driver keeps an object alive for the sake of another that the program holds.
    pub fn keeps(&self, object: &Object) -> bool {
        match object.detail {
            Detail::Memory(_) => self.deferred_frees.has_children(object.id),
            Detail::Event(_) | Detail::Kernel(_) => false,
            _ => self.objects.all().any(|other| other.holds(object.id)),
        }
    }

    /// The memory in use, with what the driver still keeps of that which the program has released.
    pub fn device_bytes(&self) -> u64 {
        self.bytes.saturating_add(self.deferred_frees.bytes)
    }

    pub fn with_sources(self, sources: Sources) -> Model {
        Model { sources, ..self }
    }

    /// The allocation that an address lies in, and where that starts.
    pub fn allocation_at(&self, address: u64) -> Option<(u64, &Allocation)> {
        let (start, allocation) = self.allocations.range(..=address).next_back()?;
        (address - start < allocation.size).then_some((*start, allocation))
    }

    /// The command that the current call has enqueued.
    #[inline]
    pub fn enqueued(&self) -> Option<&Command> {
        self.backlog.get(self.enqueued?)
    }

    /// The filter has left out the current call, so no analysis is given its command.
    pub(super) fn leave_out_enqueued(&mut self) {
        if let Some(command) = self.enqueued.and_then(|id| self.backlog.get_mut(id)) {
            command.is_admitted = false;
        }
    }

    /// The kernel that a call is given, or has made.
    #[inline]
    pub fn kernel_of(&self, call: &Call) -> Option<&Kernel> {
        match call.site.kernel {
            Some(index) => self.objects.get(call.args[index])?.kernel(),
            None if call.function().returns == Returns::New(Kind::Kernel) => {
                self.objects.created(call.outcome().result)?.kernel()
            }
            None => None,
        }
    }
}
