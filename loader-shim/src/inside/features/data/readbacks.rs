//! Stores what a read or a map that does not block has given the program. That must happen once the command is over,
//! and before the program learns so, since it may then change or free the memory.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cltrace_schema::cl::*;

use super::host::HostRegion;
use crate::inside::api::{Call, Callback, note};
use crate::inside::driver::Driver;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::guarded;
use crate::opencl::OpenCl;

/// What to do with the region once its command is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    Read,
    Mapped,
    /// A mapping for writing only, whose contents the program does not read.
    Ignored,
}

struct Readback {
    driver: Driver,
    /// A reference to the command's event, or to that of a marker just after it.
    event: u64,
    is_in_order: bool,
    region: HostRegion,
    /// `None` once it is stored or given up. It is locked while it is stored, so that another thread that learns of the
    /// command's end does not return to the program meanwhile.
    arrival: Lock<Option<Arrival>>,
}

#[derive(Default)]
struct Unfinished {
    /// Oldest first.
    by_queue: BTreeMap<u64, VecDeque<Arc<Readback>>>,
    /// No two of these overlap.
    by_address: BTreeMap<u64, Arc<Readback>>,
}

#[derive(Default)]
pub struct Readbacks {
    /// While it is false, a wait takes no lock.
    has_any: AtomicBool,
    /// It is never locked during a call to the driver or a copy.
    unfinished: Lock<Unfinished>,
}

thread_local! {
    /// The event whose callback this thread is in, and its status. The driver may hold that event's lock.
    static IN_CALLBACK: Cell<Option<(u64, i32)>> = const { Cell::new(None) };
}

pub fn is_in_callback() -> bool {
    IN_CALLBACK.get().is_some()
}

impl Readbacks {
    pub fn get() -> &'static Readbacks {
        static READBACKS: PerProcess<Readbacks> = PerProcess::new();
        READBACKS.get()
    }

    /// # Safety
    /// The call has just enqueued a command that fills `region`.
    pub unsafe fn add(&self, driver: Driver, call: &Call, region: HostRegion, arrival: Arrival) {
        let (queue, mut event) = (call.args[0], 0);
        // SAFETY: the driver has accepted the queue, and has written the event.
        let properties = unsafe {
            let held = match call.plan.event.map_or(0, |at| call.args[at]) {
                0 => driver.enqueue_marker(queue, Some(&mut event)),
                output => {
                    event = (output as *const u64).read_unaligned();
                    driver.retain_event(event)
                }
            };
            if held.is_err() {
                return;
            }
            driver.get_command_queue_info(queue, CL_QUEUE_PROPERTIES).value::<u64>()
        };
        let is_in_order = properties.is_ok_and(|bits| bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0);
        let readback = Arc::new(Readback { driver, event, is_in_order, region, arrival: Lock::new(Some(arrival)) });
        // The last reference to a readback calls the driver, so it is dropped after the lock.
        let _replaced = self.unfinished.lock().map(|mut unfinished| {
            unfinished.by_queue.entry(queue).or_default().push_back(readback.clone());
            self.has_any.store(true, SeqCst);
            unfinished.by_address.insert(region.address, readback.clone())
        });
    }

    /// Gives up those that overlap a region which is about to be overwritten or unmapped. Returns whether there were any.
    pub fn give_up(&self, region: HostRegion) -> bool {
        let Some(mut unfinished) = self.has_any.load(SeqCst).then(|| self.unfinished.lock()).flatten() else {
            return false;
        };
        let before_end = unfinished.by_address.range(..region.end()).rev().map(|(_, readback)| readback);
        let overlapping: Vec<_> = before_end.take_while(|other| other.region.end() > region.address).cloned().collect();
        overlapping.iter().for_each(|readback| _ = unfinished.by_address.remove(&readback.region.address));
        drop(unfinished);
        let take = |readback: &Arc<Readback>| readback.arrival.lock()?.take();
        overlapping.iter().filter_map(take).count() > 0
    }

    /// Stores those that are over.
    pub fn collect(&self) {
        if !self.has_any.load(SeqCst) {
            return;
        }
        let oldest = |queue: u64| self.unfinished.lock()?.by_queue.get(&queue)?.front().cloned();
        let all = |queue: u64| self.unfinished.lock()?.by_queue.get(&queue).cloned();
        let queues = self.unfinished.lock().map(|unfinished| Vec::from_iter(unfinished.by_queue.keys().copied()));
        for queue in queues.unwrap_or_default() {
            while let Some(readback) = oldest(queue) {
                if !self.store_if_over(queue, &readback) {
                    let others = if readback.is_in_order { None } else { all(queue) };
                    others.iter().flatten().for_each(|other| _ = self.store_if_over(queue, other));
                    break;
                }
            }
        }
    }

    fn store_if_over(&self, queue: u64, readback: &Arc<Readback>) -> bool {
        let status = readback.status();
        if status > CL_COMPLETE {
            return false;
        }
        if let Some(mut arrival) = readback.arrival.lock() {
            // SAFETY: the driver has filled the region, and a mapping is given up before it is unmapped.
            let stored = unsafe {
                match arrival.take().filter(|_| status == CL_COMPLETE) {
                    Some(Arrival::Read) => readback.region.store_if_readable(),
                    Some(Arrival::Mapped) => readback.region.store(),
                    Some(Arrival::Ignored) | None => None,
                }
            };
            stored.inspect(|stored| stored.write_note(note::DATA_RECEIVED));
        }
        let Some(mut unfinished) = self.unfinished.lock() else { return false };
        let is_it = |other: &Arc<Readback>| Arc::ptr_eq(other, readback);
        if unfinished.by_address.get(&readback.region.address).is_some_and(is_it) {
            unfinished.by_address.remove(&readback.region.address);
        }
        if let Some(list) = unfinished.by_queue.get_mut(&queue) {
            list.iter().position(is_it).map(|index| list.remove(index));
        }
        unfinished.by_queue.retain(|_, list| !list.is_empty());
        self.has_any.store(!unfinished.by_queue.is_empty(), SeqCst);
        true
    }
}

impl Readback {
    fn status(&self) -> i32 {
        match IN_CALLBACK.get() {
            Some((event, status)) if event == self.event => status,
            // SAFETY: the readback holds a reference to the event.
            _ => unsafe { self.driver.get_event_info(self.event, CL_EVENT_COMMAND_EXECUTION_STATUS) }
                .value()
                .unwrap_or_else(|error| error.status()),
        }
    }
}

impl Drop for Readback {
    fn drop(&mut self) {
        // SAFETY: the reference is the readback's own.
        let _ = unsafe { self.driver.release_event(self.event) };
    }
}

/// Makes the driver call the tracer before an event callback of the program's. `passed` are the arguments of
/// `clSetEventCallback`.
pub fn intercept_callback(passed: &mut [u64]) {
    if let [_, _, function @ (1..), user_data, ..] = passed {
        let own = Box::into_raw(Box::new(Callback { function: *function, user_data: *user_data }));
        (*function, *user_data) = (on_event as *const () as u64, own as u64);
    }
}

unsafe extern "C-unwind" fn on_event(event: u64, status: i32, own: *mut Callback) {
    let outer = IN_CALLBACK.replace(Some((event, status)));
    guarded(|| Readbacks::get().collect());
    // SAFETY: a driver calls each event callback once, with the box that was made for it.
    unsafe {
        let Callback { function, user_data } = *Box::from_raw(own);
        std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, i32, u64)>(function)(event, status, user_data);
    }
    IN_CALLBACK.set(outer);
}
