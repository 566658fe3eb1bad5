//! Hides device timing from the program. It does not see the profiling that was added to a queue. A held event keeps
//! its queue, context and buffers alive, so finished ones are released before any release or query of a reference count.

use std::sync::Arc;
use std::time::Duration;

use cltrace_schema::cl::*;

use super::queue::{Queue, Sweep};
use super::queues::Queues;
use crate::inside::api::{Call, CallOverrides, Returned};
use crate::inside::driver::Driver;
use crate::inside::features::Hook;
use crate::inside::sys::memory::answer;
use crate::inside::write::guarded;
use crate::opencl::OpenCl;

/// # Safety
/// A `T` lies at `address`.
pub(super) unsafe fn change<T>(address: u64, change: impl FnOnce(T) -> T) {
    // SAFETY: the caller's promise.
    unsafe { (address as *mut T).write_unaligned(change((address as *const T).read_unaligned())) };
}

#[derive(Default)]
pub struct CollectBeforeRelease;

impl Hook for CollectBeforeRelease {
    #[inline(always)]
    unsafe fn before(&mut self, _call: &Call, _passed: &mut [u64], _: &mut CallOverrides) {
        Queues::collect(Sweep::Quick);
    }
}

#[derive(Default)]
pub struct CountQuery;

impl Hook for CountQuery {
    #[inline(always)]
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64], _: &mut CallOverrides) {
        if let CL_CONTEXT_REFERENCE_COUNT
        | CL_QUEUE_REFERENCE_COUNT
        | CL_MEM_REFERENCE_COUNT
        | CL_KERNEL_REFERENCE_COUNT
        | CL_EVENT_REFERENCE_COUNT = call.args[1] as u32
        {
            Queues::collect(Sweep::All);
        }
    }
}

#[derive(Default)]
pub struct QueueInfo;

impl Hook for QueueInfo {
    #[inline(always)]
    unsafe fn instead(&mut self, call: &Call, passed: &mut [u64]) -> Option<u64> {
        let (&[handle, name, ..], &mut [_, _, size, value, size_ret, ..]) = (call.args, passed) else { return None };
        let queue = Queues::hiding().filter(|_| name == CL_QUEUE_PROPERTIES_ARRAY.into())?.get(handle)?;
        let (asked, mut own_size) = (queue.asked.as_ref()?, 0u64);
        // The driver still says whether it knows the query.
        // SAFETY: these are the program's arguments, with another output.
        Some(match unsafe { call.target.call(&[handle, name, 0, 0, &raw mut own_size as u64]) } as i32 {
            // SAFETY: the driver has accepted the queue, and these are the program's outputs for the query.
            CL_SUCCESS => unsafe {
                let for_empty = (asked.len() == 8).then(|| guarded(|| queue.answer_for_empty_list(handle))).flatten();
                answer(for_empty.as_ref().unwrap_or(asked), size as usize, value as *mut u8, size_ret as *mut usize)
                    as u64
            },
            refused => refused as u64,
        })
    }

    #[inline(always)]
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        if let (&[queue, name, (8..), value @ (1..), _], CL_SUCCESS) = (call.args, returned.status)
            && name == CL_QUEUE_PROPERTIES.into()
            && Queues::hiding().and_then(|queues| queues.with(queue, |queue| queue.hides_profiling())) == Some(true)
        {
            // SAFETY: the driver has just written the bitfield there.
            unsafe { change::<u64>(value, |bits| bits & !CL_QUEUE_PROFILING_ENABLE) };
        }
    }
}

#[derive(Default)]
pub struct EventInfo;

impl Hook for EventInfo {
    #[inline(always)]
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        if let (&[event, name, (4..), value @ (1..), _], CL_SUCCESS) = (call.args, returned.status)
            && name == CL_EVENT_REFERENCE_COUNT.into()
            // SAFETY: the driver has just accepted the event.
            && Queues::holding().and_then(|queues| unsafe { queue_of(queues, event) }).is_some_and(|queue| queue.holds(event))
        {
            // SAFETY: the driver has just written the count there.
            unsafe { change::<u32>(value, |count| count.saturating_sub(1)) };
        }
    }

    /// A poll that finds a command over is the program's way to wait.
    #[inline(always)]
    unsafe fn finally(&mut self, call: &Call, returned: &Returned) {
        if let (&[_, name, (4..), value @ (1..), _], CL_SUCCESS) = (call.args, returned.status)
            && name == CL_EVENT_COMMAND_EXECUTION_STATUS.into()
            // SAFETY: the driver has just written the status there.
            && let status @ ..=CL_COMPLETE = unsafe { (value as *const i32).read_unaligned() }
        {
            let sweep = if status == CL_COMPLETE { Sweep::Quick } else { Sweep::All };
            Queues::collect(sweep);
        }
    }
}

#[derive(Default)]
pub struct ProfilingInfo;

impl Hook for ProfilingInfo {
    #[inline(always)]
    unsafe fn instead(&mut self, call: &Call, _passed: &mut [u64]) -> Option<u64> {
        let (queues, event) = (Queues::hiding()?, call.args[0]);
        // SAFETY: the program is giving the same event to the same driver.
        let must_refuse = guarded(|| unsafe {
            let Some(queue) = queue_of(queues, event).filter(|queue| queue.hides_profiling()) else { return false };
            let known = &queue.times_without_profiling;
            if known.get().is_none() {
                let _ = known.set(gives_times_without_profiling(event, queue.device).unwrap_or(false));
            }
            known.get() == Some(&false)
        });
        must_refuse.then_some(CL_PROFILING_INFO_NOT_AVAILABLE as u64)
    }
}

/// # Safety
/// The driver may be given `event`.
unsafe fn queue_of(queues: &Queues, event: u64) -> Option<Arc<Queue>> {
    // SAFETY: the caller's promise.
    queues.get(unsafe { Driver::known()?.get_event_info(event, CL_EVENT_COMMAND_QUEUE) }.value().ok()?)
}

/// The specification has a driver refuse the times of a command whose queue has no profiling, but rusticl and
/// Oclgrind give them. This finds out with a marker in a queue of the tracer's own.
///
/// # Safety
/// `event` is live, and `device` is that of its queue.
unsafe fn gives_times_without_profiling(event: u64, device: u64) -> Option<bool> {
    const POLLS: usize = 1000;
    let (driver, mut marker) = (Driver::known()?, 0u64);
    // SAFETY: the caller's promise, and the queue and the marker are each released once, after their last use.
    unsafe {
        let context = driver.get_event_info(event, CL_EVENT_CONTEXT).value().ok()?;
        let queue = driver.create_command_queue(context, device, 0).ok()?;
        let answers = driver.enqueue_marker(queue, Some(&mut marker)).map(|()| {
            // A wait could deadlock in a callback.
            let _ = driver.flush(queue);
            let status = driver.get_event_info(marker, CL_EVENT_COMMAND_EXECUTION_STATUS);
            let is_running = || status.value::<i32>().is_ok_and(|status| status > CL_COMPLETE);
            (0..POLLS).take_while(|_| is_running()).for_each(|_| std::thread::sleep(Duration::from_micros(100)));
            let end = driver.get_event_profiling_info(marker, CL_PROFILING_COMMAND_END).value::<u64>();
            let _ = driver.release_event(marker);
            end.is_ok()
        });
        let _ = driver.release_command_queue(queue);
        answers.ok()
    }
}
