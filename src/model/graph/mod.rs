//! The dependency graph of one process: which commands come before which, and which the program knows to be finished.
//!
//! Order comes from in-order queues, wait lists, markers, barriers and user events, and from whatever told the program
//! that a command was over. Its own locks are unseen, so what one thread has learned counts as known to all. Device
//! times play no part. The graph is not in the [`Model`], so only an analysis that needs it pays for it.

mod order;
pub mod races;
#[cfg(test)]
mod tests;

use cltrace_schema::cl::*;
use cltrace_schema::format::calls::Cell;
use order::Fence;
pub use order::{Mark, Order, Point};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Model;
use super::detail::{Event, Queue};
use super::objects::Object;
use super::role::{Enqueue, Note, Role, Task};
use crate::read::Call;
use crate::units::Nanos;

const MIN_SWEPT: usize = 1 << 10;

#[derive(Default)]
pub struct Graph {
    pub order: Order,
    /// By the number of the event. A user event is added when a command first waits for it.
    events: FxHashMap<u64, Point>,
    next_sweep: usize,
    /// Stands for each event that the model does not know. It is never set.
    unknown_event: Option<Point>,
    has_destructor_callbacks: bool,
}

/// What a call has done to the graph.
pub enum OrderChange {
    None,
    Enqueued(Point),
    /// It has set a user event that commands wait for.
    Released(Mark),
}

impl Graph {
    /// A wait that fails counts like one that succeeds, since the commands will not run afterwards either.
    pub fn follow(&mut self, call: &Call, role: Role, model: &Model) -> OrderChange {
        self.order.advance(call.start);
        let (end, first) = (call.end.unwrap_or(Nanos::MAX), || model.objects.get(call.at(0)));
        match role {
            Role::Enqueues(enqueue) => {
                return self.enqueue(call, enqueue, model).map_or(OrderChange::None, OrderChange::Enqueued);
            }
            Role::SetsUserEvent if call.succeeded() => {
                if let Some(event) = first().and_then(|event| self.events.remove(&event.id.number)) {
                    self.order.set_user_event(&event);
                    return OrderChange::Released(event.mark);
                }
            }
            Role::Finishes => first().into_iter().for_each(|queue| self.order.learn_queue(queue.id.number, end)),
            Role::WaitsForEvents => {
                call.handles(1).for_each(|event| self.learn(model.objects.get(event), CL_COMPLETE, end))
            }
            Role::QueriesEvent if call.at(1) == u64::from(CL_EVENT_COMMAND_EXECUTION_STATUS) && call.succeeded() => {
                if let Cell::Bytes(&[a, b, c, d, ..]) = call.cell(3) {
                    self.learn(first(), i32::from_le_bytes([a, b, c, d]), end);
                }
            }
            Role::Note(Note::EventEnded) => self.learn(first(), CL_COMPLETE, call.start),
            Role::Releases => self.release(first().filter(|object| object.released.is_some())),
            Role::None | Role::Makes if call.succeeded() => self.follow_by_name(call, model, end),
            _ => {}
        }
        OrderChange::None
    }

    fn follow_by_name(&mut self, call: &Call, model: &Model, end: Nanos) {
        let first = || model.objects.get(call.at(0));
        let (follows_earlier, waits) = match call.function().name {
            "clEnqueueBarrier" => (true, SmallVec::new()),
            "clEnqueueWaitForEvents" => (false, self.waits(call, 2, model)),
            // Only a command that has ended has times.
            "clGetEventProfilingInfo" => return self.learn(first(), CL_COMPLETE, end),
            "clSetMemObjectDestructorCallback" | "clSetMemObjectDestructorAPPLE" => {
                return self.has_destructor_callbacks = true;
            }
            _ => return,
        };
        if let Some(queue) = first().and_then(Object::queue) {
            self.add(queue, Fence { follows_earlier, precedes_later: true }, &waits);
        }
    }

    fn enqueue(&mut self, call: &Call, enqueue: Enqueue, model: &Model) -> Option<Point> {
        let end = call.end.unwrap_or(Nanos::MAX);
        let Some(command) = model.enqueued() else {
            let queue =
                model.objects.get(call.at(0)).filter(|_| enqueue.blocking.is_some_and(|at| call.at(at.into()) != 0));
            self.order.learn_queue(queue?.id.number, end);
            return None;
        };
        let name = if matches!(enqueue.task, Task::Other | Task::FreesPointers) { call.function().name } else { "" };
        let waits = enqueue.wait_list.filter(|at| call.at((*at).into()) != 0);
        let is_barrier = name.starts_with("clEnqueueBarrier");
        let follows_earlier = waits.is_none() && (is_barrier || name.starts_with("clEnqueueMarker"));
        let waits = waits.map_or_else(SmallVec::new, |at| self.waits(call, at.into(), model));
        let point = self.add(&command.queue, Fence { follows_earlier, precedes_later: is_barrier }, &waits);
        // Through these the program can learn of the command's end, unseen.
        let calls_back = matches!(name, "clEnqueueNativeKernel" | "clEnqueueSignalSemaphoresKHR")
            || enqueue.task == Task::FreesPointers && call.arg("pfn_free_func") != Some(0);
        if command.is_blocking || calls_back {
            self.order.learn(&point, if calls_back { call.start } else { end });
        }
        if let Some(event) = call.handles(enqueue.event.into()).next().and_then(|event| model.objects.created(event)) {
            if self.events.len() >= self.next_sweep {
                self.events.retain(|_, point| !self.order.is_finished(point.mark));
                self.next_sweep = MIN_SWEPT.max(2 * self.events.len());
            }
            self.events.insert(event.id.number, point.clone());
        }
        Some(point)
    }

    /// A queue whose creation is not in the trace may be in order.
    fn add(&mut self, queue: &Queue, fence: Fence, waits: &[Point]) -> Point {
        let is_in_order = queue.is_in_order() || queue.made.is_none();
        let fence = if is_in_order { Fence { follows_earlier: true, precedes_later: true } } else { fence };
        self.order.enqueue(queue.id.number, fence, waits)
    }

    /// The events in a list that are not known to be complete.
    fn waits(&mut self, call: &Call, list: usize, model: &Model) -> SmallVec<[Point; 2]> {
        let point =
            |address| match model.objects.get(address).and_then(|object| Some((object.id.number, object.event()?))) {
                Some((number, Event::User(None))) => {
                    Some(self.events.entry(number).or_insert_with(|| self.order.user_event()).clone())
                }
                Some((number, _)) => self.events.get(&number).cloned(),
                None => Some(self.unknown_event.get_or_insert_with(|| self.order.user_event()).clone()),
            };
        call.handles(list).filter_map(point).collect()
    }

    fn learn(&mut self, event: Option<&Object>, status: i32, time: Nanos) {
        match event.filter(|event| event.event().is_some()).and_then(|event| self.events.get(&event.id.number)) {
            Some(point) if status <= CL_COMPLETE => self.order.learn(point, time),
            Some(point) if status == CL_RUNNING => self.order.learn_start(point),
            _ => {}
        }
    }

    /// The program's last reference has gone.
    fn release(&mut self, object: Option<&Object>) {
        let Some(object) = object else { return };
        if let Some(Event::Command { has_callback: false, .. }) = object.event() {
            self.events.remove(&object.id.number);
        } else if object.queue().is_some_and(|queue| queue.id == object.id) {
            self.order.forget_queue(object.id.number);
        } else if self.has_destructor_callbacks && object.memory().is_some() {
            // Its callback may tell the program that the commands which use it have ended, and is not in the trace.
            self.order.learn_everything();
        }
    }
}
