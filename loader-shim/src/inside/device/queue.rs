//! The events that the tracer holds for one queue, and when they are read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use cltrace_schema::cl::*;

use super::Queues;
use super::events::{Ending, Held, note_endings};
use crate::inside::attach::driver::Driver;
use crate::inside::sys::lock::Lock;
use crate::inside::wrap::slot;

/// A program that never synchronises has its events read whenever this many more have gathered.
const BATCH: usize = 512;
/// Past this many unfinished commands in one queue, new ones go untimed.
const MAX_HELD: usize = 1 << 18;
/// An out-of-order queue is searched past this many unfinished commands only now and then.
const LOOKAHEAD: usize = 16;
/// A sweep takes this many events out of the queue at first, and then this many at a time.
const FIRST_HANDFUL: usize = 4;
const HANDFUL: usize = 16;
/// A queue takes this many of its process's numbers for commands at a time.
const NUMBERS: u64 = 1024;

/// How hard to look for finished commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sweep {
    /// By their times alone. Asking for an event's status makes some drivers flush.
    Quick,
    /// The same, on a CPU only. There a kernel can crash the process during the wait, and the trace should
    /// know which had finished. NVIDIA charges seven times as much once a later command is enqueued.
    BeforeWait,
    /// By their status too, which finds those that failed. For after a wait.
    AfterWait,
    /// The same, through the whole queue.
    All,
    /// By their times alone, and nothing is released, since the driver is about to go.
    AtExit,
}

#[derive(Default)]
struct Holdings {
    events: VecDeque<Held>,
    numbers: Range<u64>,
}

pub struct Queue {
    /// It is 0 until the driver has made the queue, and again once another has its address.
    pub(super) handle: AtomicU64,
    driver: Driver,
    is_in_order: bool,
    pub device: u64,
    is_on_cpu: bool,
    /// Whether its driver gives the times of a command whose queue has no profiling.
    pub answers_unasked: OnceLock<bool>,
    /// It has profiling that the program did not ask for.
    pub(super) is_hidden: AtomicBool,
    /// The property list as the program gave it, where the driver got another.
    pub asked: Option<Vec<u8>>,
    /// The references that the program holds.
    pub references: AtomicI64,
    held: Lock<Holdings>,
    /// It is among the busy ones of [`Queues`].
    pub(super) is_listed: AtomicBool,
    /// The number of those events, for a look without the lock.
    len: AtomicUsize,
    /// The length at which to look for finished commands unprompted.
    next_batch: AtomicUsize,
}

impl Queue {
    pub fn new(driver: Driver, properties: u64, asked: Option<Vec<u8>>) -> Queue {
        Queue {
            handle: 0.into(),
            driver,
            is_in_order: properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            device: 0,
            is_on_cpu: false,
            answers_unasked: OnceLock::new(),
            is_hidden: (properties & CL_QUEUE_PROFILING_ENABLE == 0).into(),
            asked,
            references: 1.into(),
            held: Lock::default(),
            is_listed: false.into(),
            len: 0.into(),
            next_batch: BATCH.into(),
        }
    }

    /// # Safety
    /// The driver has just made the queue for `device`.
    pub unsafe fn on(self, device: u64) -> Queue {
        // SAFETY: the caller's promise.
        let kind = unsafe { self.driver.value::<u64>(slot::clGetDeviceInfo, device, CL_DEVICE_TYPE) };
        Queue { device, is_on_cpu: kind.is_some_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0), ..self }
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

    pub(super) fn handle(&self) -> u64 {
        self.handle.load(Relaxed)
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

    /// Whether the tracer holds a reference to `event`.
    pub fn holds(&self, event: u64) -> bool {
        self.held.lock().is_some_and(|held| held.events.iter().rev().any(|held| held.event == event))
    }

    /// Takes over a reference to a command's event, or adds one if the program keeps its own.
    /// Returns the command's number.
    ///
    /// # Safety
    /// The driver has just made `event`.
    pub unsafe fn hold(self: &Arc<Queue>, queues: &Queues, event: u64, is_shared: bool) -> Option<u64> {
        // SAFETY: the caller's promise.
        if is_shared && unsafe { self.driver.call(slot::clRetainEvent, &[event]) } != CL_SUCCESS {
            return None;
        }
        let mut held = self.held.lock()?;
        if held.numbers.is_empty() {
            let first = queues.numbers.fetch_add(NUMBERS, Relaxed) + 1;
            held.numbers = first..first + NUMBERS;
        }
        let number = held.numbers.next()?;
        held.events.push_back(Held { event, number });
        self.recount(queues, &held);
        drop(held);
        queues.list(self);
        Some(number)
    }

    #[inline]
    fn recount(&self, queues: &Queues, held: &Holdings) {
        let (before, after) = (self.len.load(Relaxed), held.events.len());
        self.len.store(after, Relaxed);
        match (before, after) {
            (0, 1..) => _ = queues.holders.fetch_add(1, Relaxed),
            (1.., 0) => _ = queues.holders.fetch_sub(1, Relaxed),
            _ => {}
        }
    }

    /// Collects once enough has gathered. The batch grows with the backlog, to keep the cost linear.
    pub fn collect_if_due(self: &Arc<Queue>, queues: &Queues) -> Option<()> {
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
    pub fn collect(self: &Arc<Queue>, queues: &Queues, sweep: Sweep) -> Option<()> {
        let patience = match sweep {
            Sweep::BeforeWait if !self.is_on_cpu => return Some(()),
            _ if self.is_in_order => 1,
            Sweep::Quick | Sweep::BeforeWait | Sweep::AfterWait => LOOKAHEAD,
            Sweep::All | Sweep::AtExit => usize::MAX,
        };
        let (mut unfinished, mut most) = (Vec::new(), FIRST_HANDFUL);
        while self.is_holding() && unfinished.len() < patience {
            let mut held = self.held.lock()?;
            let (mut handful, count) = ([Held::default(); HANDFUL], held.events.len().min(most));
            handful.iter_mut().zip(held.events.drain(..count)).for_each(|(place, taken)| *place = taken);
            self.recount(queues, &held);
            drop(held);
            // SAFETY: the references came out of the queue, and only those in `unfinished` go back.
            unsafe { self.finish(&mut handful[..count], sweep, patience, &mut unfinished) };
            most = HANDFUL;
        }
        if unfinished.is_empty() {
            self.next_batch.store(BATCH, Relaxed);
        } else {
            let mut held = self.held.lock()?;
            unfinished.into_iter().rev().for_each(|again| held.events.push_front(again));
            self.recount(queues, &held);
            drop(held);
            queues.list(self);
        }
        Some(())
    }

    /// Notes the ends of the finished commands, and gives their events up.
    ///
    /// # Safety
    /// The references have not been released.
    unsafe fn finish(&self, handful: &mut [Held], sweep: Sweep, patience: usize, unfinished: &mut Vec<Held>) {
        let (mut endings, mut count) = ([Ending::default(); HANDFUL], 0);
        for place in 0..handful.len() {
            let held = handful[place];
            // SAFETY: the caller's promise.
            match (unfinished.len() < patience).then(|| unsafe { held.ending(self.driver, sweep) }).flatten() {
                Some(ending) => (handful[count], endings[count], count) = (held, ending, count + 1),
                None => unfinished.push(held),
            }
        }
        if count > 0 {
            note_endings(&endings[..count]);
        }
        if sweep != Sweep::AtExit {
            // SAFETY: the caller's promise, and these do not go back to the queue.
            handful[..count].iter().for_each(|held| unsafe { held.release(self.driver) });
        }
    }

    /// Leaves the unfinished commands to callbacks. No later call will name this queue, and its events
    /// would keep it and its context alive.
    pub(super) fn hand_over(&self, queues: &Queues) -> Option<()> {
        let mut held = self.held.lock()?;
        let rest = std::mem::take(&mut held.events);
        self.recount(queues, &held);
        drop(held);
        // SAFETY: the references have left the queue for good.
        rest.into_iter().for_each(|held| unsafe { held.hand_over(self.driver) });
        Some(())
    }
}
