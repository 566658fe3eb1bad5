//! A process's OpenCL state as it was at each call: its objects, its memory and its commands.

pub mod arguments;
mod backlog;
mod clock_fit;
pub mod command;
mod creation;
pub mod detail;
pub mod kernel;
mod lingering;
pub mod memory;
pub mod number_map;
pub mod numbers;
pub mod objects;
pub mod polls;
pub mod program;
pub mod role;
pub mod routine;
pub mod source;
mod spares;
pub mod value;
mod warming;

use std::collections::BTreeMap;
use std::rc::Rc;

use backlog::Backlog;
pub use clock_fit::Stamps;
use cltrace_schema::api::{Element, Kind, Returns};
use cltrace_schema::cl::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use command::{Command, CommandId, Dependency};
pub use creation::queue_properties;
use detail::{Detail, Event, Queue};
use kernel::{Argument, Kernel};
use lingering::Lingering;
use memory::Allocation;
use number_map::NumberMap;
use objects::{Object, Objects};
use polls::Poll;
use role::{Enqueue, Note, Role, Task};
use serde::{Deserialize, Serialize};
use source::Sources;

use crate::read::{Call, Origin};
use crate::units::Nanos;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Model {
    pub objects: Objects,
    /// By address.
    pub allocations: BTreeMap<u64, Allocation>,
    /// The bytes in the buffers, images and allocations that the program holds.
    pub bytes: u64,
    lingering: Lingering,
    pub backlog: Backlog,
    /// By the address of the event.
    pub polls: NumberMap<Poll>,
    /// A call has begun that never returns.
    pub has_call_in_flight: bool,
    /// It is a copy of the parent's model from some time after the fork.
    is_inexact: bool,
    /// How many commands have been enqueued.
    pub commands: u64,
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
            lingering: self.lingering.forked(),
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
            Detail::Memory(_) => self.lingering.has_children(object.id),
            Detail::Event(_) | Detail::Kernel(_) => false,
            _ => self.objects.all().any(|other| other.holds(object.id)),
        }
    }

    /// The memory in use, with what the driver still keeps of that which the program has released.
    #[inline]
    pub fn device_bytes(&self) -> u64 {
        self.bytes.saturating_add(self.lingering.bytes)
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
    #[inline(always)]
    pub fn enqueued(&self) -> Option<&Command> {
        self.backlog.get(self.enqueued?)
    }

    pub(super) fn leave_out_enqueued(&mut self) {
        self.enqueued
            .and_then(|id| self.backlog.get_mut(id))
            .into_iter()
            .for_each(|command| command.is_admitted = false);
    }

    /// The kernel that a call is given, or has made.
    #[inline(always)]
    pub fn kernel_of(&self, call: &Call) -> Option<&Kernel> {
        match call.site.kernel {
            Some(index) => self.objects.get(call.args[index])?.kernel(),
            None if call.function().returns == Returns::New(Kind::Kernel) => {
                self.objects.created(call.outcome().result)?.kernel()
            }
            None => None,
        }
    }

    #[inline(always)]
    pub(super) fn observe(&mut self, call: &Call, role: &Role) {
        self.objects.advance(call.start);
        self.enqueued = None;
        self.has_call_in_flight |= call.end.is_none();
        // The commonest calls are spared the large frame of `apply`.
        match role {
            Role::None => None,
            Role::SetsArgument => self.set_passed_argument(call),
            Role::Note(Note::CommandEnded) => self.end_command(call),
            Role::Releases if call.succeeded() => self.release(call),
            Role::Enqueues(enqueue) => call.succeeded().then(|| self.enqueue(call, *enqueue)),
            _ => self.apply(call, *role),
        };
    }

    #[inline(never)]
    fn set_passed_argument(&mut self, call: &Call) -> Option<()> {
        call.succeeded().then_some(())?;
        self.set_argument(call, Argument::passed_by(call, &self.objects)?)
    }

    #[inline(never)]
    fn end_command(&mut self, note: &Call) -> Option<()> {
        let (&[number, status, queued, submitted, start, end, ..], true) = (note.args, note.succeeded()) else {
            return None;
        };
        self.backlog.end(number, status as i32, Stamps { queued, submitted, start, end }, note.start)?;
        self.lingering.update(&self.backlog);
        Some(())
    }

    #[inline(never)]
    fn apply(&mut self, call: &Call, role: Role) -> Option<()> {
        self.flush_for(call, role);
        let end = call.end?;
        match role {
            Role::Builds => self.build(call)?,
            // PoCL returns an empty context beside CL_DEVICE_NOT_FOUND, and programs release it.
            Role::Makes if call.outcome().result != 0 => {
                self.make(call);
                self.lingering.create(self.objects.created(call.outcome().result)?.memory()?);
            }
            _ if call.failed() => {}
            Role::SetsPointerArgument => self.set_argument(call, Argument::Pointer(call.at(2)))?,
            Role::Makes => self.make(call),
            Role::Retains => self.retain(call.at(0), call.origin())?,
            Role::Finishes => {
                let queue = self.objects.get(call.at(0))?.id.number;
                self.backlog.finish(queue, call.start, end);
                self.backlog.confirm(CommandId { queue, serial: self.commands });
            }
            Role::WaitsForEvents => call.handles(1).for_each(|event| _ = self.wait_for(event, end)),
            Role::QueriesEvent if call.at(1) != u64::from(CL_EVENT_COMMAND_EXECUTION_STATUS) => self.make(call),
            Role::QueriesEvent => {
                let (event, Cell::Bytes(answer)) = (Dependency::on(call.at(0), self)?, call.cell(3)) else {
                    return None;
                };
                let (status, earlier) = (word(answer.get(..4)?) as i32, self.polls.remove(event.address));
                if status != CL_COMPLETE {
                    self.polls.insert(event.address, Poll::after(earlier, event, status, call));
                }
                self.learn_status(event.command?, status, end);
            }
            Role::Note(Note::EventEnded) => {
                self.learn_status(Dependency::on(call.at(0), self)?.command?, call.at(1) as i32, end)
            }
            Role::SetsUserEvent | Role::SetsEventCallback | Role::SetsQueueProperty => self.change(call, role)?,
            Role::Allocates => {
                let allocation = Allocation {
                    size: call.arg("size")?,
                    made: call.origin(),
                    commands_before: self.commands,
                    context: self.objects.get(call.at(0)).map(|context| context.id),
                    is_on_host: call.function().name == "clHostMemAllocINTEL",
                };
                self.free(call.outcome().result);
                self.bytes = self.bytes.saturating_add(allocation.footprint());
                self.allocations.insert(call.outcome().result, allocation);
            }
            Role::Frees => self.free(call.at(call.args.len().checked_sub(1)?)),
            Role::Note(Note::BuildEnded) => self.end_build(call)?,
            Role::Note(Note::ProgramReplaced) => self.replace_program(call)?,
            Role::Note(Note::Paused | Note::Resumed) => {
                self.polls = NumberMap::default();
                (self.has_gaps, self.is_paused) = (true, role == Role::Note(Note::Paused));
                self.objects.forget_transient();
            }
            Role::None | Role::SetsArgument | Role::Releases | Role::Flushes | Role::Enqueues(_) | Role::Note(_) => {}
        }
        self.lingering.update(&self.backlog);
        Some(())
    }

    /// A wait flushes too, and does so before it returns.
    fn flush_for(&mut self, call: &Call, role: Role) {
        let Model { objects, backlog, commands, .. } = self;
        let mut flush = |address| {
            if let Some(Detail::Queue(queue) | Detail::Event(Event::Command { queue, .. })) =
                objects.get(address).map(|object| &object.detail)
            {
                backlog.flush(queue.id.number, *commands)
            }
        };
        match role {
            Role::Flushes | Role::Finishes | Role::Releases => flush(call.at(0)),
            Role::WaitsForEvents => call.handles(1).for_each(flush),
            _ => {}
        }
    }

    /// A wait for the event has succeeded at `end`.
    fn wait_for(&mut self, event: u64, end: Nanos) -> Option<()> {
        let Event::Command { id, queue, .. } = self.objects.get(event)?.event()? else { return None };
        self.backlog.cover(*id, end);
        queue.is_in_order().then(|| self.backlog.confirm(*id))
    }

    /// A poll or a callback has told the program of a command's status.
    fn learn_status(&mut self, command: CommandId, status: i32, now: Nanos) {
        match status {
            CL_COMPLETE => self.backlog.cover(command, now),
            ..0 => self.backlog.fail(command, status, now),
            _ => {}
        }
    }

    #[inline(always)]
    fn set_argument(&mut self, call: &Call, argument: Argument) -> Option<()> {
        if let Detail::Kernel(kernel) = &mut self.objects.get_mut(call.at(0))?.detail {
            kernel.set(call.at(1), argument, &mut self.backlog.spares);
        }
        Some(())
    }

    fn retain(&mut self, address: u64, origin: Origin) -> Option<()> {
        let object = self.objects.get_mut(address)?;
        if object.released.take().is_some() {
            self.bytes = self.bytes.saturating_add(object.memory().map_or(0, |memory| memory.footprint()));
        }
        object.references = object.references.saturating_add(1);
        match object.retains.iter_mut().find(|(other, _)| (other.site, other.stack) == (origin.site, origin.stack)) {
            Some((_, count)) => *count = count.saturating_add(1),
            None => object.retains.push((origin, 1)),
        }
        Some(())
    }

    #[inline(never)]
    fn release(&mut self, call: &Call) -> Option<()> {
        let address = call.at(0);
        let object = self.objects.get_mut(address).filter(|object| object.references > 0)?;
        object.references -= 1;
        let is_last = object.references == 0 && object.made.is_some();
        if is_last {
            object.released = Some(call.origin());
        }
        match &object.detail {
            Detail::Memory(memory) if is_last => {
                self.bytes = self.bytes.saturating_sub(memory.footprint());
                self.lingering.release(memory, self.backlog.users_of(address, object.commands_before));
            }
            Detail::Event(_) if is_last && self.polls.count() > 0 => _ = self.polls.remove(address),
            Detail::Queue(_) => self.flush_for(call, Role::Releases),
            _ => {}
        }
        Some(())
    }

    fn free(&mut self, address: u64) {
        let freed = self.allocations.remove(&address).map_or(0, |allocation| allocation.footprint());
        self.bytes = self.bytes.saturating_sub(freed);
    }

    #[inline(never)]
    fn enqueue(&mut self, call: &Call, enqueue: Enqueue) {
        // `clEnqueueCommandBufferKHR` has a list of queues, or else the command buffer's own.
        let queue_at = |address| self.objects.get(address).and_then(|object| Some((object.queue()?, &object.context)));
        let found = queue_at(call.at(0)).or_else(|| queue_at(call.handles(1).next().unwrap_or(call.at(2))));
        let queue = found.map_or_else(|| Rc::new(Queue::unknown()), |(queue, _)| queue.clone());
        let context = found.filter(|_| call.at(enqueue.event.into()) != 0).and_then(|(_, context)| context.clone());
        self.commands = self.commands.wrapping_add(1);
        let command = Command::enqueued_by(call, enqueue, queue, self);
        let (id, is_blocking, end) = (command.id, command.is_blocking, command.returned);
        let is_in_order = command.queue.is_in_order();
        if let Some(address) = command.has_event.then(|| call.handles(enqueue.event.into()).next()).flatten() {
            let detail = Detail::Event(Event::Command { id, queue: command.queue.clone(), has_callback: false });
            let event = Object { context, detail, ..self.new_object(call, Kind::Event) };
            self.objects.create(end, address, event);
        }
        if enqueue.task == Task::FreesPointers && call.arg("pfn_free_func") == Some(0) {
            call.handles(2).for_each(|address| self.free(address));
        }
        self.backlog.add(command, call.outcome().attachment);
        self.enqueued = Some(id);
        if is_blocking {
            self.backlog.cover(id, end);
            self.backlog.flush(id.queue, id.serial);
            if is_in_order {
                self.backlog.confirm(id);
            }
            self.lingering.update(&self.backlog);
        }
    }

    fn change(&mut self, call: &Call, role: Role) -> Option<()> {
        match (&mut self.objects.get_mut(call.at(0))?.detail, role) {
            (Detail::Event(Event::User(status)), Role::SetsUserEvent) => {
                *status = Some((call.at(1) as i32, call.origin()))
            }
            (Detail::Event(Event::Command { has_callback, .. }), Role::SetsEventCallback) => *has_callback = true,
            (Detail::Queue(queue), Role::SetsQueueProperty) => {
                let properties = &mut Rc::make_mut(queue).properties;
                *properties = if call.at(2) != 0 { *properties | call.at(1) } else { *properties & !call.at(1) };
            }
            _ => {}
        }
        Some(())
    }
}
