//! Follows the calls of one process, and hands each to the checks that it bears on.

use std::rc::Rc;

use cltrace_schema::api::Kind;
use cltrace_schema::cl::*;

use super::host_pointers::HostPointers;
use super::launches;
use super::mappings::Mappings;
use super::pointers::{self, KnownAllocation, Pointers};
use super::races::{self, CommandAccess};
use super::reports::{Enqueued, Reports, Source};
use super::shared_kernels::SharedKernels;
use super::transfers::Transfers;
use super::unwritten::Unwritten;
use crate::model::access::{self, Access, Accesses, Certainty, Mode, Owner, Storage, Target, TargetKind};
use crate::model::graph::races::Races;
use crate::model::graph::{Graph, OrderChange, Point};
use crate::model::memory::Memory;
use crate::model::region::Region;
use crate::model::role::{Enqueue, Note, Role, Task};
use crate::units::Nanos;
use crate::walk::Step;

/// Only the objects that are made while it follows the process are judged by their history.
#[derive(Default)]
pub struct ProcessChecks {
    graph: Graph,
    races: Races<CommandAccess>,
    unwritten: Unwritten,
    mappings: Mappings,
    host_pointers: HostPointers,
    transfers: Transfers,
    pointers: Pointers,
    shared_kernels: SharedKernels,
    /// Commands may use any buffer unseen, as those in a command buffer do.
    has_hidden_uses: bool,
    /// Kernels may reach any allocation, through pointers in memory.
    has_indirect_pointers: bool,
}

impl ProcessChecks {
    #[inline]
    pub fn follow(&mut self, step: &Step, is_admitted: bool, reports: &mut Reports) {
        let source = || Source::of(step, is_admitted);
        if matches!(step.role, Role::SetsArgument | Role::SetsPointerArgument) && step.succeeded() {
            self.shared_kernels.set_argument(step);
            if step.role == Role::SetsArgument {
                return;
            }
        }
        self.graph.order.advance(step.start);
        self.transfers.check_frames(step, &self.graph.order, reports);
        match (self.graph.follow(step, step.role, step.model), step.role) {
            (OrderChange::Enqueued(point), Role::Enqueues(enqueue)) => {
                self.enqueue(step, enqueue, (source(), point), reports)
            }
            (OrderChange::Released(event), _) => {
                races::report(self.races.after_user_event(&self.graph.order, event, (step.at(1) as i32) < 0), reports)
            }
            (_, Role::Enqueues(_)) if step.end.is_none() && step.model.kernel_of(step).is_some() => {
                self.pointers.check_unreturned(step, &source(), reports);
                self.fail_to_enqueue(step, &source())
            }
            (_, Role::Enqueues(_)) => self.fail_to_enqueue(step, &source()),
            _ if !step.succeeded() => {}
            (_, Role::Note(Note::StackMemoryUsed)) => self.transfers.add_stack_memory(step),
            (_, Role::SetsPointerArgument) if step.function().name.contains("DevicePointer") => self.hide_uses(),
            (_, Role::SetsPointerArgument) => self.pointers.set_argument(step, source),
            (_, Role::Allocates) => self.allocate(step),
            (_, Role::Frees) => self.free(step, step.args.last().copied().unwrap_or(0), &source(), reports),
            (_, Role::Releases) => self.release(step, reports),
            (_, Role::Makes | Role::None) => self.make(step),
            _ => {}
        }
    }

    fn enqueue(&mut self, step: &Step, enqueue: Enqueue, (source, point): (Source, Point), reports: &mut Reports) {
        let Some(enqueued) = step.model.enqueued() else { return };
        let event = step.handles(enqueue.event.into()).next().and_then(|event| step.model.objects.created(event));
        let (queue, is_in_order, is_blocking) = (enqueued.queue.id, enqueued.queue.is_in_order(), enqueued.is_blocking);
        let command =
            &Rc::new(Enqueued { source, point, queue, is_in_order, is_blocking, event: event.map(|it| it.id) });
        let (source, order) = (&command.source, &self.graph.order);
        let mut accesses = access::of(step, step.role, step.model);
        if enqueue.task == Task::Kernel {
            reports.add_if_unread(source);
            self.shared_kernels.launch(step, source, reports);
            launches::check(step, source, &accesses, reports);
        }
        if !self.has_hidden_uses {
            self.pointers.check(step, source, &accesses, reports);
        }
        // Of a kernel's pointer into no allocation, the bytes are not known.
        accesses.retain(|access| access.parameter.is_none() || access.target.kind != TargetKind::Host);
        let is_on_host = |target: &Target| match target.kind {
            TargetKind::Object(..) => self.host_pointers.address_of(target).is_some(),
            TargetKind::Allocation => self.pointers.is_on_host(target.bounds.start),
            TargetKind::Host => true,
        };
        self.unwritten.check(command, &accesses, (order, reports), is_on_host);
        self.mappings.check(command, &accesses, order, reports);
        self.host_pointers.follow(command, &accesses);
        if enqueue.task != Task::Kernel {
            self.transfers.add(command, &accesses);
            self.map_or_unmap(step, command, &mut accesses, reports);
        }
        if enqueue.task == Task::FreesPointers && step.arg("pfn_free_func") == Some(0) {
            return step.handles(2).for_each(|address| self.enqueue_free(command, address, reports));
        }
        self.find_races(command, accesses, reports);
    }

    fn find_races(
        &mut self,
        command: &Rc<Enqueued>,
        accesses: impl IntoIterator<Item = Access>,
        reports: &mut Reports,
    ) {
        let add = |access: Access| {
            let address = self.host_pointers.address_of(&access.target);
            races::add(&mut self.races, &self.graph.order, (command.clone(), access), address)
        };
        races::report(accesses.into_iter().filter_map(add).map(|race| *race).collect(), reports);
    }

    fn map_or_unmap(&mut self, step: &Step, command: &Rc<Enqueued>, accesses: &mut Accesses, reports: &mut Reports) {
        if let Some((target, pointer)) = unmapped_by(step) {
            accesses.extend(self.mappings.unmap(&target, pointer, step.origin(), Some((&self.graph.order, reports))));
        } else if let Some(access) = accesses.last().filter(|_| step.function().name.contains("Map")) {
            match access.target.kind {
                TargetKind::Object(..) => self.mappings.map(command, access, step.outcome().result),
                _ if self.pointers.is_on_host(access.target.bounds.start) => {}
                _ => self.mappings.map(command, access, access.region.start()),
            }
        }
    }

    /// The failure is reported, so what follows from it is not.
    fn fail_to_enqueue(&mut self, step: &Step, source: &Source) {
        let operands = step.args.iter().take(3).filter_map(|address| step.model.objects.get(*address)?.memory());
        let accesses = access::of(step, step.role, step.model).into_iter().map(|access| access.target);
        for target in operands.map(Target::of_memory).chain(accesses) {
            target.owner().into_iter().for_each(|owner| self.unwritten.remove(owner));
            if let Storage::Object(id) = target.storage {
                self.host_pointers.release(id, None);
            }
        }
        if let Some((target, pointer)) = unmapped_by(step) {
            self.mappings.unmap(&target, pointer, source.origin, None);
        }
    }

    fn make(&mut self, step: &Step) {
        let name = step.function().name;
        if name.starts_with("clCommand") || name.starts_with("clCreateBufferFromImage") {
            return self.hide_uses();
        } else if name.starts_with("clSetKernelExecInfo") && !std::mem::replace(&mut self.has_indirect_pointers, true) {
            return self.unwritten.forget(|owner| matches!(owner, Owner::Allocation(_)));
        } else if !name.starts_with("clCreateBuffer") && !name.starts_with("clCreateImage") || self.has_hidden_uses {
            return;
        }
        let memory = step.model.objects.created(step.outcome().result).and_then(|object| object.memory());
        let Some(Memory { id, flags, parent: None, .. }) = memory else { return };
        // Properties and vendors' flags can give it memory from elsewhere.
        let is_plain =
            flags >> 10 == 0 && step.words("properties").is_none_or(|words| words.first().is_none_or(|key| *key == 0));
        match step.arg("host_ptr").unwrap_or(0) {
            0 if is_plain => {
                memory.into_iter().for_each(|memory| self.unwritten.add(&Target::of_memory(memory), step.origin()))
            }
            address if is_plain && flags & CL_MEM_USE_HOST_PTR != 0 => {
                self.host_pointers.add(*id, address, step.model.allocation_at(address).is_some(), step.origin());
                step.model
                    .allocation_at(address)
                    .into_iter()
                    .for_each(|(start, _)| self.unwritten.remove(Owner::Allocation(start)));
            }
            _ => {}
        }
    }

    fn hide_uses(&mut self) {
        (self.has_hidden_uses, self.host_pointers) = (true, HostPointers::default());
        self.unwritten.forget(|_| true);
    }

    fn release(&mut self, step: &Step, reports: &mut Reports) {
        let object = step.model.objects.get(step.at(0)).filter(|object| object.released == Some(step.origin()));
        match object.map(|object| (object, object.memory())) {
            Some((object, None)) if object.id.kind == Kind::Kernel => self.shared_kernels.release(step.at(0)),
            Some((object, Some(memory))) => {
                self.mappings.release(&Target::of_memory(memory), step.origin(), reports);
                self.unwritten.remove(Owner::Object(memory.id));
                self.host_pointers.release(memory.id, Some(reports).filter(|_| !step.model.keeps(object)));
            }
            _ => {}
        }
    }

    fn allocate(&mut self, step: &Step) {
        let target = Target::of_pointer(step.outcome().result, step.model);
        let is_on_host = match step.function().name {
            "clSVMAlloc" | "clSVMAllocARM" => step.at(1) & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0,
            name => name != "clDeviceMemAllocINTEL",
        };
        self.unwritten.remove(Owner::Allocation(target.bounds.start));
        if target.kind != TargetKind::Allocation || target.bounds.is_empty() {
            return;
        } else if !is_on_host && !self.has_hidden_uses && !self.has_indirect_pointers {
            self.unwritten.add(&target, step.origin());
        }
        self.races.remove(&self.graph.order, Storage::Addresses, target.bounds.clone());
        self.pointers.allocate(KnownAllocation {
            start: target.bounds.start,
            end: target.bounds.end,
            made: step.origin(),
            is_on_host,
        });
    }

    /// Forgets an allocation, and returns it as a target.
    fn deallocate(&mut self, address: u64, source: &Source, reports: &mut Reports) -> Option<Target> {
        let bounds = self.pointers.free(address, source, reports)?;
        let target = Target { kind: TargetKind::Allocation, storage: Storage::Addresses, bounds };
        self.unwritten.remove(Owner::Allocation(address));
        self.mappings.release(&target, source.origin, reports);
        Some(target)
    }

    fn free(&mut self, step: &Step, address: u64, source: &Source, reports: &mut Reports) {
        // Another thread's call has been given the address anew.
        if step.model.allocations.contains_key(&address) {
            return;
        }
        let Some(target) = self.deallocate(address, source, reports) else { return };
        let users = self.races.remove(&self.graph.order, Storage::Addresses, target.bounds);
        match step.function().name {
            "clMemBlockingFreeINTEL" | "clSVMFreeWithPropertiesKHR" => {
                users.iter().for_each(|used| self.graph.order.learn(&used.point, step.end.unwrap_or(step.start)))
            }
            _ => pointers::check_users(source, &users, reports),
        }
    }

    /// Freeing is like a write, after which the addresses can serve anything else.
    fn enqueue_free(&mut self, command: &Rc<Enqueued>, address: u64, reports: &mut Reports) {
        let Some(target) = self.deallocate(address, &command.source, reports) else { return };
        let bounds = target.bounds.clone();
        let write =
            Region::of(bounds.clone()).and_then(|region| Access::new(target, region, Mode::WRITE, Certainty::Exact));
        self.find_races(command, write, reports);
        self.races.remove(&self.graph.order, Storage::Addresses, bounds);
    }

    /// `has_exited` says that it has followed the process up to a successful exit.
    pub fn finish(mut self, has_exited: bool, reports: &mut Reports) {
        self.unwritten.finish(reports);
        if has_exited {
            self.graph.order.advance(Nanos::MAX);
            self.transfers.finish(&self.graph.order, reports);
            self.mappings.finish(reports);
            self.host_pointers.finish(reports);
        }
    }
}

/// The memory that the call unmaps, and the pointer.
fn unmapped_by(step: &Step) -> Option<(Target, u64)> {
    match step.function().name {
        "clEnqueueUnmapMemObject" => {
            Some((Target::of_memory(step.model.objects.get(step.at(1))?.memory()?), step.at(2)))
        }
        "clEnqueueSVMUnmap" | "clEnqueueSVMUnmapARM" => Some((Target::of_pointer(step.at(1), step.model), step.at(1))),
        _ => None,
    }
}
