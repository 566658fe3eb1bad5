//! Keeps device timing from showing. A queue's added profiling is hidden, and since a held event
//! keeps its queue, context and buffers alive, finished ones go before any release or count.

use cltrace_schema::cl::*;

use super::Hook;
use crate::inside::attach::driver::Driver;
use crate::inside::device::{Queues, Sweep};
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
            && Queues::holding().is_some_and(|queues| queues.holds(event))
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
        let is_hidden = |queues: &Queues| {
            // SAFETY: the program is giving the same event to the same driver.
            let queue = unsafe { Driver::known()?.value(slot::clGetEventInfo, call.args[0], CL_EVENT_COMMAND_QUEUE) }?;
            queues.with(queue, |queue| queue.hides_profiling())
        };
        match Queues::hiding().and_then(|queues| contained(|| is_hidden(queues))) {
            Some(true) => CL_PROFILING_INFO_NOT_AVAILABLE as u64,
            _ => driver(passed),
        }
    }
}
