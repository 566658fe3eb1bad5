//! The events that the tracer holds for one queue, and how they are read.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use cltrace_schema::cl::*;

use super::Queues;
use crate::inside::attach::driver::Driver;
use crate::inside::sys::guard::contained;
use crate::inside::wrap::{note, slot, slow};

/// A program that never synchronises has its events read whenever this many more have gathered.
const BATCH: usize = 512;
/// Past this many unfinished commands in one queue, new ones go untimed.
const MAX_HELD: usize = 1 << 18;
/// An out-of-order queue is searched past this many unfinished commands only now and then.
const LOOKAHEAD: usize = 16;

/// How hard to look for finished commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sweep {
    /// By their times alone. Asking for an event's status makes some drivers flush.
    Quick,
    /// The same, on a CPU only. There a kernel can crash the process during the wait, and the trace should
    /// know which had finished. NVIDIA charges seven times as much for times that no wait has covered yet.
    BeforeWait,
    /// By their status too, which finds those that failed. For after a wait.
    AfterWait,
    /// The same, through the whole queue.
    All,
    /// By their times alone, and nothing is released, since the driver is about to go.
    AtExit,
}

#[derive(Clone, Copy)]
struct Held {
    event: u64,
    number: u64,
}

pub struct Queue {
    driver: Driver,
    is_in_order: bool,
    is_on_cpu: bool,
    /// It has profiling that the program did not ask for.
    pub(super) is_hidden: AtomicBool,
    /// The property list as the program gave it, where the driver got another.
    pub asked: Option<Vec<u8>>,
    /// The references that the program holds.
    pub references: AtomicI64,
    held: Mutex<VecDeque<Held>>,
    len: AtomicUsize,
    /// The length at which to look for finished commands unprompted.
    next_batch: AtomicUsize,
}

impl Queue {
    pub fn new(driver: Driver, properties: u64, asked: Option<Vec<u8>>) -> Queue {
        Queue {
            driver,
            is_in_order: properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            is_on_cpu: false,
            is_hidden: (properties & CL_QUEUE_PROFILING_ENABLE == 0).into(),
            asked,
            references: 1.into(),
            held: Mutex::default(),
            len: 0.into(),
            next_batch: BATCH.into(),
        }
    }

    /// # Safety
    /// The driver has just made the queue for `device`.
    pub unsafe fn on(self, device: u64) -> Queue {
        // SAFETY: the caller's promise.
        let kind = unsafe { self.driver.value::<u64>(slot::clGetDeviceInfo, device, CL_DEVICE_TYPE) };
        Queue { is_on_cpu: kind.is_some_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0), ..self }
    }

    /// What the driver says of a queue that was made with an empty property list: drivers differ on that.
    ///
    /// # Safety
    /// `handle` is this queue, and is live.
    pub unsafe fn answer_for_empty_list(&self, handle: u64) -> Option<Vec<u8>> {
        // SAFETY: the caller's promise, and the twin is released once, after its last use.
        unsafe {
            let part = |query| self.driver.value::<u64>(slot::clGetCommandQueueInfo, handle, query);
            let empty = [0u64];
            let args = [part(CL_QUEUE_CONTEXT)?, part(CL_QUEUE_DEVICE)?, empty.as_ptr() as u64];
            let twin = self.driver.create(slot::clCreateCommandQueueWithProperties, &args)?;
            let answer = self.driver.query(slot::clGetCommandQueueInfo, &[twin, CL_QUEUE_PROPERTIES_ARRAY.into()]);
            self.driver.call(slot::clReleaseCommandQueue, &[twin]);
            answer
        }
    }

    pub fn hides_profiling(&self) -> bool {
        self.is_hidden.load(Relaxed)
    }

    pub fn is_holding(&self) -> bool {
        self.len.load(Relaxed) > 0
    }

    pub fn has_room(&self) -> bool {
        self.len.load(Relaxed) < MAX_HELD
    }

    pub(super) fn holds(&self, event: u64) -> bool {
        self.held.lock().is_ok_and(|held| held.iter().any(|held| held.event == event))
    }

    /// Takes over a reference to a command's event, or adds one if the program keeps its own.
    /// Returns the command's number.
    ///
    /// # Safety
    /// The driver has just made `event`.
    pub unsafe fn hold(&self, queues: &Queues, event: u64, is_shared: bool) -> Option<u64> {
        // SAFETY: the caller's promise.
        if is_shared && unsafe { self.driver.call(slot::clRetainEvent, &[event]) } != CL_SUCCESS {
            return None;
        }
        let number = queues.numbers.fetch_add(1, Relaxed) + 1;
        self.len.fetch_add(1, Relaxed);
        queues.held.fetch_add(1, Relaxed);
        self.held.lock().ok()?.push_back(Held { event, number });
        Some(number)
    }

    /// Collects once enough has gathered. The batch grows with the backlog, to keep the cost linear.
    pub fn collect_if_due(&self, queues: &Queues) -> Option<()> {
        if self.len.load(Relaxed) >= self.next_batch.load(Relaxed) {
            self.collect(queues, Sweep::Quick)?;
            // Only its status reveals a failed command, and so what is stuck behind it.
            if self.len.load(Relaxed) >= 8 * BATCH {
                self.collect(queues, Sweep::All)?;
            }
            let left = self.len.load(Relaxed);
            self.next_batch.store(left + BATCH.max(left / 4), Relaxed);
        }
        Some(())
    }

    /// Writes a note for each finished command that the sweep finds, and releases its event.
    pub fn collect(&self, queues: &Queues, sweep: Sweep) -> Option<()> {
        let patience = match sweep {
            Sweep::BeforeWait if !self.is_on_cpu => return Some(()),
            _ if self.is_in_order => 1,
            Sweep::Quick | Sweep::BeforeWait | Sweep::AfterWait => LOOKAHEAD,
            Sweep::All | Sweep::AtExit => usize::MAX,
        };
        let mut unfinished = Vec::new();
        // `exit` may come from a signal handler that has interrupted a holder of the lock.
        let next =
            || if sweep == Sweep::AtExit { self.held.try_lock().ok() } else { self.held.lock().ok() }?.pop_front();
        while unfinished.len() < patience
            && let Some(held) = next()
        {
            // SAFETY: the tracer holds a reference to the event.
            if unsafe { finish(self.driver, held, sweep) } {
                self.len.fetch_sub(1, Relaxed);
                queues.held.fetch_sub(1, Relaxed);
            } else {
                unfinished.push(held);
            }
        }
        if unfinished.is_empty() {
            self.next_batch.store(BATCH, Relaxed);
        } else {
            let mut held = self.held.lock().ok()?;
            unfinished.into_iter().rev().for_each(|again| held.push_front(again));
        }
        Some(())
    }

    /// Leaves the unfinished commands to callbacks. No later call will name this queue, and its events
    /// would keep it and its context alive.
    pub(super) fn hand_over(&self, queues: &Queues) -> Option<()> {
        extern "C" fn on_end(event: u64, _status: i32, number: *mut c_void) {
            // SAFETY: the tracer still holds its reference to the event.
            contained(|| Some(unsafe { finish(Driver::known()?, Held { event, number: number as u64 }, Sweep::All) }));
        }
        let rest = std::mem::take(&mut *self.held.lock().ok()?);
        self.len.fetch_sub(rest.len(), Relaxed);
        queues.held.fetch_sub(rest.len(), Relaxed);
        for Held { event, number } in rest {
            // SAFETY: the tracer holds a reference to the event, and the callback has the right type.
            unsafe {
                if self
                    .driver
                    .call(slot::clSetEventCallback, &[event, CL_COMPLETE as u64, on_end as *const () as u64, number])
                    != CL_SUCCESS
                {
                    self.driver.call(slot::clReleaseEvent, &[event]);
                }
            }
        }
        Some(())
    }
}

/// Notes the command's end and gives its event up, unless it is still to finish.
///
/// # Safety
/// The tracer holds a reference to the event.
unsafe fn finish(driver: Driver, Held { event, number }: Held, sweep: Sweep) -> bool {
    // SAFETY: the caller's promise.
    let stamp = |query| unsafe { driver.value::<u64>(slot::clGetEventProfilingInfo, event, query) }.unwrap_or(0);
    // SAFETY: the caller's promise.
    let status = || unsafe { driver.value::<i32>(slot::clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) };
    let times = |end| {
        [stamp(CL_PROFILING_COMMAND_QUEUED), stamp(CL_PROFILING_COMMAND_SUBMIT), stamp(CL_PROFILING_COMMAND_START), end]
    };
    // Times are there only once a command is complete.
    let (status, [queued, submit, start, end]) = match (stamp(CL_PROFILING_COMMAND_END), sweep) {
        (end @ 1.., _) => (CL_COMPLETE, times(end)),
        (_, Sweep::Quick | Sweep::BeforeWait | Sweep::AtExit) => return false,
        _ => match status() {
            Some(CL_COMPLETE) => (CL_COMPLETE, times(stamp(CL_PROFILING_COMMAND_END))),
            Some(failed @ ..0) => (failed, [0; 4]),
            Some(_) => return false,
            // After a fault, NVIDIA's driver refuses to say.
            None => (CL_QUEUED, [0; 4]),
        },
    };
    slow::note(note::COMMAND_ENDED, &[number, u64::from(status as u32), queued, submit, start, end], &[], 0);
    if sweep != Sweep::AtExit {
        // SAFETY: this is the tracer's own reference.
        unsafe { driver.call(slot::clReleaseEvent, &[event]) };
    }
    true
}
