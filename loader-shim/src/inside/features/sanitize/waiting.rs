//! The moments at which the program can learn that commands have ended.

use std::sync::Arc;

use cltrace_schema::cl::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};

use super::device::{self, Queue};
use super::order::next_number;
use super::{Forward, host};
use crate::inside::api::slot;
use crate::inside::features::waits;
use crate::inside::options::OPTIONS;
use crate::inside::sys::memory::Memory;
use crate::inside::write::guarded;
use crate::opencl::Handle;

/// A call that waits for commands of `queue`, or of any. If it `finishes` the queue, it waits for all that are there.
pub fn wait(
    forward: &mut Forward,
    queue: Option<&Arc<Queue>>,
    finishes: bool,
    run: impl FnOnce(&mut Forward) -> u64,
) -> u64 {
    let began = next_number();
    guarded(|| device::before_wait(queue));
    let result = run(forward);
    if let Some(queue) = queue.filter(|_| finishes && forward.has_succeeded(result)) {
        queue.progress.finish_before(began);
    }
    guarded(|| {
        let events = match *forward.call.args {
            [count, list] if forward.has_succeeded(result) => {
                Memory::unproven(forward.call.args).words(list, count as usize)
            }
            _ => None,
        };
        after_wait(&events.unwrap_or_default(), None);
    });
    result
}

/// A query that may tell the program that a command has ended.
pub fn poll(forward: &mut Forward) -> u64 {
    let (status, mut has_ended) = (forward.run(), forward.call.plan.slot == Some(slot::clGetEventProfilingInfo));
    if forward.call.args[1] == CL_EVENT_COMMAND_EXECUTION_STATUS.into() {
        forward.change_answer(status, |answer: i32| {
            has_ended = answer <= CL_COMPLETE;
            answer
        });
    }
    if has_ended && forward.has_succeeded(status) {
        guarded(|| {
            device::before_wait(None);
            after_wait(&forward.call.args[..1], None);
        });
    }
    status
}

/// The program is about to learn that commands have ended: those of `events`, or any if there are none.
pub fn after_wait(events: &[Handle], called_back: Option<i32>) {
    host::release_finished(events, called_back);
    device::after_wait(called_back.is_some() || waits::is_in_callback());
}

/// The driver is about to call the program's callback for this event and status.
pub fn before_callback(event: Handle, status: i32) {
    if OPTIONS.sanitize.is_some() {
        guarded(|| after_wait(&[event], Some(status)));
    }
}
