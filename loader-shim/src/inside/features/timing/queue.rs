//! The events that the tracer holds for one queue, and when they are read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use cltrace_schema::cl::*;

use super::events::{CommandEnd, HeldEvent, note_endings};
use super::queues::{QUEUES, Queues};
use crate::inside::driver::Driver;
use crate::inside::sys::lock::Lock;
use crate::opencl::OpenCl;

/// A program that never synchronises has its events read whenever this many more have gathered.
const BATCH: usize = 512;
/// Past this many unfinished commands in one queue, new ones go untimed.
const MAX_HELD: usize = 1 << 18;
/// An out-of-order queue is searched past this many unfinished commands only now and then.
const LOOKAHEAD: usize = 16;
/// A sweep takes this many events out of the queue at first, and then this many at a time.
const FIRST_CHUNK: usize = 4;
const CHUNK: usize = 16;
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
struct HeldEvents {
    events: VecDeque<HeldEvent>,
    numbers: Range<u64>,
}

pub struct Queue {
    pub queues: &'static Queues,
    /// It is 0 until the driver has made the queue, and again once another has its address.
    pub handle: AtomicU64,
    driver: Driver,
    is_in_order: bool,
    pub device: u64,
    pub is_on_cpu: bool,
    /// Whether its driver gives the times of a command whose queue has no profiling.
    pub times_without_profiling: OnceLock<bool>,
    /// It has profiling that the program did not ask for.
    pub is_hidden: AtomicBool,
    /// The property list as the program gave it, where the driver got another.
    pub asked: Option<Vec<u8>>,
    /// The references that the program holds.
    pub references: AtomicI64,
    held: Lock<HeldEvents>,
    /// It is among the busy ones of [`Queues`].
    pub is_marked_busy: AtomicBool,
    /// The number of those events, for reading without the lock.
    len: AtomicUsize,
    /// The length at which to look for finished commands without a wait.
    next_batch: AtomicUsize,
}

impl Queue {
    pub fn new(driver: Driver, properties: u64, asked: Option<Vec<u8>>) -> Queue {
        Queue {
            queues: QUEUES.get(),
            handle: 0.into(),
            driver,
            is_in_order: properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            device: 0,
            is_on_cpu: false,
            times_without_profiling: OnceLock::new(),
            is_hidden: (properties & CL_QUEUE_PROFILING_ENABLE == 0).into(),
            asked,
            references: 1.into(),
            held: Lock::default(),
            is_marked_busy: false.into(),
            len: 0.into(),
            next_batch: BATCH.into(),
        }
    }

    /// # Safety
    /// The driver has just made the queue for `device`.
    pub unsafe fn on_device(self, device: u64) -> Queue {
        // SAFETY: the caller's promise.
        let kind = unsafe { self.driver.get_device_info(device, CL_DEVICE_TYPE) }.value::<u64>();
        Queue { device, is_on_cpu: kind.is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0), ..self }
    }

    /// What the driver says of a queue that was made with an empty property list: drivers differ on that.
    ///
    /// # Safety
    /// `handle` is this queue, and is live.
    pub unsafe fn answer_for_empty_list(&self, handle: u64) -> Option<Vec<u8>> {
        // SAFETY: the caller's promise, and the probe is released once, after its last use.
        unsafe {
            let of_queue = |query| self.driver.get_command_queue_info(handle, query).value().ok();
            let (context, device) = (of_queue(CL_QUEUE_CONTEXT)?, of_queue(CL_QUEUE_DEVICE)?);
            let probe = self.driver.create_command_queue_with_properties(context, device, &[0]).ok()?;
            let answer = self.driver.get_command_queue_info(probe, CL_QUEUE_PROPERTIES_ARRAY).array();
            let _ = self.driver.release_command_queue(probe);
            answer.ok()
        }
    }

    pub fn handle(&self) -> u64 {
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
    pub unsafe fn hold(self: &Arc<Queue>, event: u64, is_shared: bool) -> Option<u64> {
        // SAFETY: the caller's promise.
        if is_shared && unsafe { self.driver.retain_event(event) }.is_err() {
            return None;
        }
        let mut held = self.held.lock()?;
        if held.numbers.is_empty() {
            let first = self.queues.numbers.fetch_add(NUMBERS, Relaxed) + 1;
            held.numbers = first..first + NUMBERS;
        }
        let number = held.numbers.next()?;
        held.events.push_back(HeldEvent { event, number });
        self.recount(&held);
        drop(held);
        self.queues.mark_busy(self);
        Some(number)
    }

    #[inline]
    fn recount(&self, held: &HeldEvents) {
        let (before, after) = (self.len.load(Relaxed), held.events.len());
        self.len.store(after, Relaxed);
        match (before, after) {
            (0, 1..) => _ = self.queues.holders.fetch_add(1, Relaxed),
            (1.., 0) => _ = self.queues.holders.fetch_sub(1, Relaxed),
            _ => {}
        }
    }

    /// Collects once enough has gathered. The batch grows with the backlog, to keep the cost linear.
    pub fn collect_if_due(self: &Arc<Queue>) {
        if self.len.load(Relaxed) >= self.next_batch.load(Relaxed) {
            self.collect(Sweep::Quick);
            // Only its status reveals a failed command, and so what is stuck behind it.
            if self.len.load(Relaxed) >= 8 * BATCH {
                self.collect(Sweep::All);
            }
            let left = self.len.load(Relaxed);
            self.next_batch.store(left + BATCH.max(left / 4), Relaxed);
        }
    }

    /// Writes a note for each finished command that the sweep finds, and releases its event.
    pub fn collect(self: &Arc<Queue>, sweep: Sweep) {
        let lookahead = match sweep {
            Sweep::BeforeWait if !self.is_on_cpu => return,
            _ if self.is_in_order => 1,
            Sweep::Quick | Sweep::BeforeWait | Sweep::AfterWait => LOOKAHEAD,
            Sweep::All | Sweep::AtExit => usize::MAX,
        };
        let (mut unfinished, mut most) = (Vec::new(), FIRST_CHUNK);
        while self.is_holding() && unfinished.len() < lookahead {
            let Some(mut held) = self.held.lock() else { return };
            let (mut chunk, count) = ([HeldEvent::default(); CHUNK], held.events.len().min(most));
            chunk.iter_mut().zip(held.events.drain(..count)).for_each(|(entry, taken)| *entry = taken);
            self.recount(&held);
            drop(held);
            // SAFETY: the references came out of the queue, and only those in `unfinished` go back.
            unsafe { self.finish(&mut chunk[..count], sweep, lookahead, &mut unfinished) };
            most = CHUNK;
        }
        if unfinished.is_empty() {
            self.next_batch.store(BATCH, Relaxed);
        } else {
            let Some(mut held) = self.held.lock() else { return };
            unfinished.into_iter().rev().for_each(|again| held.events.push_front(again));
            self.recount(&held);
            drop(held);
            self.queues.mark_busy(self);
        }
    }

    /// Notes the ends of the finished commands, and gives their events up.
    ///
    /// # Safety
    /// The references have not been released.
    unsafe fn finish(&self, chunk: &mut [HeldEvent], sweep: Sweep, lookahead: usize, unfinished: &mut Vec<HeldEvent>) {
        let (mut endings, mut count) = ([CommandEnd::default(); CHUNK], 0);
        for index in 0..chunk.len() {
            let held = chunk[index];
            // SAFETY: the caller's promise.
            match (unfinished.len() < lookahead).then(|| unsafe { held.ending(self.driver, sweep) }).flatten() {
                Some(ending) => (chunk[count], endings[count], count) = (held, ending, count + 1),
                None => unfinished.push(held),
            }
        }
        if count > 0 {
            note_endings(&endings[..count]);
        }
        if sweep != Sweep::AtExit {
            // SAFETY: the caller's promise, and these do not go back to the queue.
            chunk[..count].iter().for_each(|held| unsafe { held.release(self.driver) });
        }
    }

    /// The program has released the queue for good. No later call will name it, and its events would keep it and its
    /// context alive, so the unfinished commands are left to callbacks.
    pub fn retire(self: &Arc<Queue>) {
        self.collect(Sweep::All);
        let Some(mut held) = self.held.lock() else { return };
        let rest = std::mem::take(&mut held.events);
        self.recount(&held);
        drop(held);
        // SAFETY: the references have left the queue for good.
        rest.into_iter().for_each(|held| unsafe { held.leave_to_callback(self.driver) });
    }
}
