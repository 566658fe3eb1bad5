//! Turns profiling on for each queue, and follows the program's references to it.

use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::properties;
use cltrace_schema::settings::DeviceTiming;

use super::queue::Queue;
use super::queues::QUEUES;
use crate::inside::api::{Call, CallOverrides, Returned, slot};
use crate::inside::driver::Driver;
use crate::inside::features::Hook;
use crate::inside::options::OPTIONS;
use crate::inside::sys::memory::Memory;
use crate::inside::write::guarded;
use crate::inside::write::recording::Recording;

const PROPERTIES: usize = 2;
/// The host runs no commands in such a queue.
const UNTIMED: u64 = CL_QUEUE_ON_DEVICE | CL_QUEUE_RECORDABLE_QCOM;

#[derive(Default)]
pub struct CreateQueue {
    /// The queue's state, if it comes to have profiling.
    queue: Option<Queue>,
    /// The property list that the driver gets.
    list: Vec<u64>,
}

impl CreateQueue {
    /// Returns the properties to pass, or `None` for the program's own.
    fn add_profiling(&mut self, call: &Call) -> Option<u64> {
        let driver = Recording::current()
            .filter(|_| OPTIONS.device_timing != DeviceTiming::Off)
            .and_then(|_| Driver::of(call))?;
        let given = call.args[PROPERTIES];
        if call.plan.slot == Some(slot::clCreateCommandQueue) {
            if given & UNTIMED != 0 {
                return None;
            }
            self.queue = Some(Queue::new(driver, given, None));
            return Some(given | CL_QUEUE_PROFILING_ENABLE);
        }
        let asked = if given == 0 { Vec::new() } else { Memory::unproven(call.args).properties(given)? };
        let mut entries = properties::entries(&asked.chunks(8).map(word).collect::<Vec<_>>());
        let key = CL_QUEUE_PROPERTIES.into();
        if entries.iter().all(|(other, _)| *other != key) {
            entries.push((key, vec![0]));
        }
        let bits = entries.iter_mut().find(|(other, _)| *other == key)?.1.first_mut()?;
        if *bits & UNTIMED != 0 {
            return None;
        }
        let lacks_profiling = *bits & CL_QUEUE_PROFILING_ENABLE == 0;
        self.queue = Some(Queue::new(driver, *bits, lacks_profiling.then_some(asked)));
        *bits |= CL_QUEUE_PROFILING_ENABLE;
        self.list = entries.into_iter().flat_map(|(key, values)| [key].into_iter().chain(values)).chain([0]).collect();
        lacks_profiling.then_some(self.list.as_ptr() as u64)
    }
}

impl Hook for CreateQueue {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], _: &mut CallOverrides) {
        passed[PROPERTIES] = guarded(|| self.add_profiling(call)).unwrap_or(passed[PROPERTIES]);
    }

    /// If the driver refuses the queue with profiling, the call is made again as the program made it.
    unsafe fn instead(&mut self, call: &Call, passed: &mut [u64]) -> Option<u64> {
        if passed[PROPERTIES] != call.args[PROPERTIES] {
            // SAFETY: these are the program's arguments, with valid properties.
            match unsafe { call.target.call(passed) } {
                0 => (passed[PROPERTIES], self.queue) = (call.args[PROPERTIES], None),
                handle => return Some(handle),
            }
        }
        None
    }

    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        if let (Some(queues), handle @ 1..) = (QUEUES.existing(), returned.result) {
            // SAFETY: the driver has accepted the device.
            guarded(|| queues.add(handle, self.queue.take().map(|queue| unsafe { queue.on_device(call.args[1]) })));
        }
    }
}

#[derive(Default)]
pub struct RetainQueue;

impl Hook for RetainQueue {
    #[inline(always)]
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        if let (Some(queues), CL_SUCCESS) = (QUEUES.existing(), returned.status) {
            queues.with(call.args[0], |queue| queue.references.fetch_add(1, Relaxed));
        }
    }
}

#[derive(Default)]
pub struct ReleaseQueue;

impl Hook for ReleaseQueue {
    #[inline(always)]
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64], _: &mut CallOverrides) {
        let Some(queues) = QUEUES.existing() else { return };
        let last =
            queues.with(call.args[0], |queue| (queue.references.fetch_sub(1, Relaxed) == 1).then(|| queue.clone()));
        if let Some(queue) = last.flatten() {
            guarded(|| queue.retire());
        }
    }
}

/// OpenCL 1.0 lets a program turn profiling on and off. It stays on, and is hidden or not.
#[derive(Default)]
pub struct SetQueueProperty;

impl Hook for SetQueueProperty {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], _: &mut CallOverrides) {
        if let ([queue, _, 0, _], Some(queues)) = (call.args, QUEUES.existing())
            && queues.get(*queue).is_some()
        {
            passed[1] &= !CL_QUEUE_PROFILING_ENABLE;
        }
    }

    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let (&[queue, bits, enable, old], Some(queues), CL_SUCCESS) = (call.args, QUEUES.existing(), returned.status)
        else {
            return;
        };
        let Some(queue) = queues.get(queue) else { return };
        if old != 0 && queue.hides_profiling() {
            // SAFETY: the driver has just written there.
            unsafe { super::hiding::change::<u64>(old, |bits| bits & !CL_QUEUE_PROFILING_ENABLE) };
        }
        if bits & CL_QUEUE_PROFILING_ENABLE != 0 {
            queues.set_hidden(&queue, enable == 0);
        }
    }
}
