//! Keeps device timing from showing. A queue's added profiling is hidden, and since a held event
//! keeps its queue, context and buffers alive, finished ones go before any release or count.

use std::sync::Arc;
use std::time::Duration;

use cltrace_schema::cl::*;

use super::Hook;
use crate::inside::attach::driver::Driver;
use crate::inside::device::{Queue, Queues, Sweep};
use crate::inside::sys::answer;
use crate::inside::sys::guard::contained;
use crate::inside::wrap::{Call, Returned, slot};

/// # Safety
/// A `T` lies at `address`.
pub(super) unsafe fn change<T>(address: u64, change: impl FnOnce(T) -> T) {
    // SAFETY: the caller's promise.
    unsafe { (address as *mut T).write_unaligned(change((address as *const T).read_unaligned())) };
}

#[derive(Default)]
pub struct LetGo;

impl Hook for LetGo {
    #[inline(always)]
    unsafe fn before(&mut self, _call: &Call, _passed: &mut [u64]) {
        Queues::holding().inspect(|queues| queues.collect(Sweep::Quick));
    }
}

#[derive(Default)]
pub struct CountQuery;

impl Hook for CountQuery {
    #[inline(always)]
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64]) {
        if let CL_CONTEXT_REFERENCE_COUNT
        | CL_QUEUE_REFERENCE_COUNT
        | CL_MEM_REFERENCE_COUNT
        | CL_KERNEL_REFERENCE_COUNT
        | CL_EVENT_REFERENCE_COUNT = call.args[1] as u32
        {
            Queues::holding().inspect(|queues| queues.collect(Sweep::All));
        }
    }
}

#[derive(Default)]
pub struct QueueInfo;

impl Hook for QueueInfo {
    #[inline(always)]
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64]) {
        // SAFETY: this too is a query about one object.
        unsafe { CountQuery.before(call, passed) };
    }

    #[inline(always)]
    unsafe fn around<const N: usize>(
        &mut self,
        call: &Call,
        passed: [u64; N],
        driver: impl Fn([u64; N]) -> u64,
    ) -> u64 {
        let queue =
            (call.args[1] == CL_QUEUE_PROPERTIES_ARRAY.into()).then(|| Queues::hiding()?.get(call.args[0])).flatten();
        let Some((queue, asked)) = queue.as_ref().and_then(|queue| Some((queue, queue.asked.as_ref()?))) else {
            return driver(passed);
        };
        // The driver still says whether it knows the query.
        let (mut size, mut probe) = (0usize, passed);
        probe[2..].copy_from_slice(&[0, 0, &raw mut size as u64]);
        match driver(probe) as i32 {
            // SAFETY: the driver has accepted the queue, and these are the program's outputs for the query.
            CL_SUCCESS => unsafe {
                let own = (asked.len() == 8).then(|| contained(|| queue.answer_for_empty_list(call.args[0]))).flatten();
                let asked = own.as_ref().unwrap_or(asked);
                answer(asked, passed[2] as usize, passed[3] as *mut u8, passed[4] as *mut usize) as u64
            },
            refused => refused as u64,
        }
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
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64]) {
        // SAFETY: this too is a query about one object.
        unsafe { CountQuery.before(call, passed) };
    }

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
            Queues::holding().inspect(|queues| queues.collect(sweep));
        }
    }
}

#[derive(Default)]
pub struct ProfilingInfo;

impl Hook for ProfilingInfo {
    #[inline(always)]
    unsafe fn around<const N: usize>(
        &mut self,
        call: &Call,
        passed: [u64; N],
        driver: impl Fn([u64; N]) -> u64,
    ) -> u64 {
        // SAFETY: the program is giving the same event to the same driver.
        let is_hidden = |queues| unsafe {
            let queue = queue_of(queues, call.args[0]).filter(|queue| queue.hides_profiling())?;
            if queue.answers_unasked.get().is_none() {
                let _ = queue.answers_unasked.set(answers_unasked(call.args[0], queue.device).unwrap_or(false));
            }
            Some(queue.answers_unasked.get() == Some(&false))
        };
        match Queues::hiding().and_then(|queues| contained(|| is_hidden(queues))) {
            Some(true) => CL_PROFILING_INFO_NOT_AVAILABLE as u64,
            _ => driver(passed),
        }
    }
}

/// # Safety
/// The driver may be given `event`.
unsafe fn queue_of(queues: &Queues, event: u64) -> Option<Arc<Queue>> {
    // SAFETY: the caller's promise.
    queues.get(unsafe { Driver::known()?.value(slot::clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE) }?)
}

/// The specification has a driver refuse the times of a command whose queue has no profiling, but rusticl and
/// Oclgrind give them. This finds out with a marker in a queue of the tracer's own.
///
/// # Safety
/// `event` is live, and `device` is that of its queue.
unsafe fn answers_unasked(event: u64, device: u64) -> Option<bool> {
    const POLLS: usize = 1000;
    let (driver, mut marker) = (Driver::known()?, 0u64);
    // SAFETY: the caller's promise, and the queue and the marker are each released once, after their last use.
    unsafe {
        let context = driver.value(slot::clGetEventInfo, event, CL_EVENT_CONTEXT)?;
        let queue = driver.create(slot::clCreateCommandQueue, &[context, device])?;
        driver.call(slot::clEnqueueMarker, &[queue, &raw mut marker as u64]);
        // A wait could deadlock in a callback.
        driver.call(slot::clFlush, &[queue]);
        let is_over = || {
            driver.value::<i32>(slot::clGetEventInfo, marker, CL_EVENT_COMMAND_EXECUTION_STATUS) <= Some(CL_COMPLETE)
        };
        let answers = (marker != 0).then(|| {
            (0..POLLS).take_while(|_| !is_over()).for_each(|_| std::thread::sleep(Duration::from_micros(100)));
            let end = driver.value::<u64>(slot::clGetEventProfilingInfo, marker, CL_PROFILING_COMMAND_END);
            driver.call(slot::clReleaseEvent, &[marker]);
            end.is_some()
        });
        driver.call(slot::clReleaseCommandQueue, &[queue]);
        answers
    }
}
