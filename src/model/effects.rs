//! What each call and note does to the model. [`super::creation`] has those that make objects or build programs.

use std::rc::Rc;

use cltrace_schema::api::Kind;
use cltrace_schema::cl::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};
use cltrace_schema::format::calls::Cell;

use super::command::{Command, CommandId, Dependency, Work};
use super::detail::{Detail, Event, Queue};
use super::kernel::Argument;
use super::memory::Allocation;
use super::objects::Object;
use super::polls::Poll;
use super::role::{Enqueue, Note, Role, Task};
use super::{Model, Stamps};
use crate::read::{Call, Origin};
use crate::units::Nanos;

impl Model {
    #[inline]
    pub(crate) fn observe(&mut self, call: &Call, role: Role) {
        self.objects.advance(call.start);
        self.enqueued = None;
        self.has_call_in_flight |= call.end.is_none();
        match role {
            Role::None => {}
            Role::SetsArgument => self.set_passed_argument(call),
            Role::Releases if call.succeeded() => self.release(call),
            Role::Enqueues(enqueue) if call.succeeded() => self.enqueue(call, enqueue),
            _ => self.apply(call, role),
        }
    }

    /// For all but the commonest calls.
    fn apply(&mut self, call: &Call, role: Role) {
        // A wait flushes too, even if it fails or never returns.
        match role {
            Role::Flushes | Role::Finishes => self.flush_queue_of(call.at(0)),
            Role::WaitsForEvents => call.handles(1).for_each(|event| self.flush_queue_of(event)),
            _ => {}
        }
        let Some(end) = call.end else { return };
        match role {
            Role::Builds => self.build(call),
            // PoCL returns an empty context beside CL_DEVICE_NOT_FOUND, and programs release it.
            Role::Makes if call.outcome().result != 0 => {
                self.make(call);
                if let Some(memory) = self.objects.created(call.outcome().result).and_then(Object::memory) {
                    self.deferred_frees.create(memory);
                }
            }
            _ if call.failed() => {}
            Role::Makes => self.make(call),
            Role::Retains => self.retain(call.at(0), call.origin()),
            Role::SetsPointerArgument => self.set_argument(call, Argument::Pointer(call.at(2))),
            Role::Finishes => self.finish_queue(call, end),
            Role::WaitsForEvents => call.handles(1).for_each(|event| self.wait_for(event, end)),
            Role::QueriesEvent if call.at(1) == u64::from(CL_EVENT_COMMAND_EXECUTION_STATUS) => self.poll(call, end),
            Role::QueriesEvent => self.make(call),
            Role::SetsUserEvent | Role::SetsEventCallback | Role::SetsQueueProperty => self.change(call, role),
            Role::Allocates => self.allocate(call),
            Role::Frees => self.free(call.args.last().copied().unwrap_or(0), call.start),
            Role::Note(note) => self.apply_note(call, note),
            Role::None | Role::Flushes | Role::SetsArgument | Role::Releases | Role::Enqueues(_) => {}
        }
        self.deferred_frees.update(&self.backlog);
    }

    fn apply_note(&mut self, call: &Call, note: Note) {
        match note {
            Note::CommandEnded => {
                if let &[number, status, queued, submitted, start, end, ..] = call.args {
                    self.backlog.end(number, status as i32, Stamps { queued, submitted, start, end }, call.start);
                }
            }
            Note::EventEnded => {
                if let Some(event) = Dependency::on(call.at(0), self) {
                    self.learn_status(event, call.at(1) as i32, call.end.unwrap_or(call.start));
                }
            }
            Note::BuildEnded => self.end_build(call),
            Note::ProgramReplaced => self.replace_program(call),
            Note::Paused | Note::Resumed => {
                self.polls.clear();
                (self.has_gaps, self.is_paused) = (true, note == Note::Paused);
                self.objects.forget_transient();
            }
            _ => {}
        }
    }

    /// `address` is that of a queue, or of an event of one of its commands.
    fn flush_queue_of(&mut self, address: u64) {
        let detail = self.objects.get(address).map(|object| &object.detail);
        if let Some(Detail::Queue(queue) | Detail::Event(Event::Command { queue, .. })) = detail {
            self.backlog.flush(queue.id.number, self.commands);
        }
    }

    fn finish_queue(&mut self, call: &Call, end: Nanos) {
        let Some(queue) = self.objects.get(call.at(0)).map(|queue| queue.id.number) else { return };
        self.backlog.finish(queue, call.start, end);
        self.backlog.confirm(CommandId { queue, serial: self.commands });
    }

    /// A wait for the event has succeeded at `end`.
    fn wait_for(&mut self, event: u64, end: Nanos) {
        let Some(Event::Command { id, queue, .. }) = self.objects.get(event).and_then(Object::event) else { return };
        self.backlog.mark_over(*id, end);
        if queue.is_in_order() {
            self.backlog.confirm(*id);
        }
    }

    /// The call has asked for an event's status.
    fn poll(&mut self, call: &Call, end: Nanos) {
        let (Some(event), Cell::Bytes(answer)) = (Dependency::on(call.at(0), self), call.cell(3)) else { return };
        let Some(status) = answer.first_chunk().copied().map(i32::from_le_bytes) else { return };
        let earlier = self.polls.remove(&event.address);
        if status != CL_COMPLETE {
            self.polls.insert(event.address, Poll::after(earlier, event, status, call));
        }
        self.learn_status(event, status, end);
    }

    /// A poll or a callback has told the program of an event's status.
    fn learn_status(&mut self, event: Dependency, status: i32, now: Nanos) {
        match (event.command, status) {
            (Some(command), CL_COMPLETE) => self.backlog.mark_over(command, now),
            (Some(command), ..0) => self.backlog.fail(command, status, now),
            _ => {}
        }
    }

    fn set_passed_argument(&mut self, call: &Call) {
        if call.succeeded()
            && let Some(argument) = Argument::passed_by(call, &self.objects)
        {
            self.set_argument(call, argument);
        }
    }

    #[inline(always)]
    fn set_argument(&mut self, call: &Call, argument: Argument) {
        if let Some(Object { detail: Detail::Kernel(kernel), .. }) = self.objects.get_mut(call.at(0)) {
            kernel.set(call.at(1), argument);
        }
    }

    pub(super) fn retain(&mut self, address: u64, origin: Origin) {
        let Some(object) = self.objects.get_mut(address) else { return };
        if object.released.take().is_some() {
            self.bytes = self.bytes.saturating_add(object.memory().map_or(0, |memory| memory.footprint()));
        }
        object.references = object.references.saturating_add(1);
        match object.retains.iter_mut().find(|(other, _)| (other.site, other.stack) == (origin.site, origin.stack)) {
            Some((_, count)) => *count = count.saturating_add(1),
            None => object.retains.push((origin, 1)),
        }
    }

    fn release(&mut self, call: &Call) {
        let address = call.at(0);
        let Some(object) = self.objects.get_mut(address).filter(|object| object.references > 0) else { return };
        object.references -= 1;
        let is_last = object.references == 0 && object.made.is_some();
        if is_last {
            object.released = Some(call.origin());
        }
        match &object.detail {
            Detail::Memory(memory) if is_last => {
                self.bytes = self.bytes.saturating_sub(memory.footprint());
                self.deferred_frees.release(memory, self.backlog.users_of(address, object.commands_before));
            }
            Detail::Event(_) if is_last => _ = self.polls.remove(&address),
            Detail::Queue(_) => self.flush_queue_of(address),
            _ => {}
        }
    }

    fn allocate(&mut self, call: &Call) {
        let Some(size) = call.arg("size") else { return };
        let allocation = Allocation {
            size,
            made: call.origin(),
            returned: call.end.unwrap_or(call.start),
            commands_before: self.commands,
            context: self.objects.get(call.at(0)).map(|context| context.id),
            is_on_host: call.function().name == "clHostMemAllocINTEL",
        };
        self.free(call.outcome().result, Nanos::MAX);
        self.bytes = self.bytes.saturating_add(allocation.footprint());
        self.allocations.insert(call.outcome().result, allocation);
    }

    fn free(&mut self, address: u64, now: Nanos) {
        if self.allocations.get(&address).is_some_and(|allocation| allocation.returned > now) {
            return;
        }
        let freed = self.allocations.remove(&address).map_or(0, |allocation| allocation.footprint());
        self.bytes = self.bytes.saturating_sub(freed);
    }

    fn enqueue(&mut self, call: &Call, enqueue: Enqueue) {
        // `clEnqueueCommandBufferKHR` has a list of queues, or else the command buffer's own.
        let queue_at = |address| self.objects.get(address).and_then(|object| Some((object.queue()?, &object.context)));
        let found = queue_at(call.at(0)).or_else(|| queue_at(call.handles(1).next().unwrap_or(call.at(2))));
        let queue = found.map_or_else(|| Rc::new(Queue::unknown()), |(queue, _)| queue.clone());
        let context = found.filter(|_| call.at(enqueue.event.into()) != 0).and_then(|(_, context)| context.clone());
        self.commands = self.commands.wrapping_add(1);
        let mut command = Box::new(Command::enqueued_by(call, enqueue, queue, self));
        if let Work::Launch(launch) = &mut command.work {
            let count = self.launches.entry(launch.kernel.entry.hash).or_default();
            *count = count.wrapping_add(1);
            launch.kernel.launch_number = *count;
        }
        let (id, is_blocking, end) = (command.id, command.is_blocking, command.returned);
        let is_in_order = command.queue.is_in_order();
        if command.has_event
            && let Some(address) = call.handles(enqueue.event.into()).next()
        {
            let detail = Detail::Event(Event::Command { id, queue: command.queue.clone(), has_callback: false });
            let event = Object { context, detail, ..self.new_object(call, Kind::Event) };
            self.objects.create(end, address, event);
        }
        if enqueue.task == Task::FreesPointers && call.arg("pfn_free_func") == Some(0) {
            call.handles(2).for_each(|address| self.free(address, call.start));
        }
        self.backlog.add(command, call.outcome().attachment);
        self.enqueued = Some(id);
        if is_blocking {
            self.backlog.mark_over(id, end);
            self.backlog.flush(id.queue, id.serial);
            if is_in_order {
                self.backlog.confirm(id);
            }
            self.deferred_frees.update(&self.backlog);
        }
    }

    fn change(&mut self, call: &Call, role: Role) {
        let Some(object) = self.objects.get_mut(call.at(0)) else { return };
        match (&mut object.detail, role) {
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
    }
}
