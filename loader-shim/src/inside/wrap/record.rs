//! Records a call's entry and its exit. An ordinary one is written here, and any other in `slow`.

use cltrace_schema::api::MAX_POINTEES;
use cltrace_schema::for_each_pointee;
use cltrace_schema::format::Ticks;
use cltrace_schema::format::calls::{Cell, Outcome};

use super::pointees::stated_len;
use super::slow::{self, EarlyInputs};
use crate::inside::api::{Call, CallOverrides, MAX_SHORT_POINTEE, Returned};
use crate::inside::features::stacks::{self, Effort};
use crate::inside::sys::clock::Clock;
use crate::inside::write::recording::Recording;
use crate::inside::write::thread::ThreadWriters;
use crate::inside::write::writer::Entered;

/// A call of this many ticks, about a millisecond, gets a stack whatever its function. Drivers compile in queries.
const SLOW_CALL: u64 = 1 << 21;

/// What the exit needs to know of the entry.
#[derive(Default)]
pub struct CallEntry {
    /// `None` if the call is skipped, or the recording has stopped.
    pub entered: Option<Entered>,
    early: Option<Box<EarlyInputs>>,
    /// When a call began that is skipped unless it fails.
    skipped_at: Option<Ticks>,
}

impl CallEntry {
    #[inline(always)]
    pub fn now(&self) -> Ticks {
        self.entered.map_or(Ticks(0), |entered| entered.clock.now())
    }
}

/// Whether the inputs and the stack must be recorded before the driver runs: because it may never return, or
/// because it will overwrite an input, as in `clEnqueueMarkerWithWaitList(queue, 1, &event, &event)`.
#[inline(always)]
pub fn is_early(call: &Call) -> bool {
    let Call { plan, args, .. } = *call;
    let mut is_early = plan.early || call.blocks();
    for_each_pointee!(index in plan.pointees.len() => {
        let pointee = &plan.pointees[index];
        let address = args[pointee.param as usize];
        if !pointee.out && address != 0 {
            let is_inside = |output: u8| args[output as usize].wrapping_sub(address) < stated_len(pointee, args, 0);
            is_early |= pointee.alias.is_some_and(is_inside);
        }
    });
    is_early
}

#[inline(always)]
pub fn entry(call: &Call, overrides: CallOverrides) -> CallEntry {
    if overrides.is_skipped {
        return CallEntry {
            skipped_at: Recording::attached().map(|recording| recording.clock.now()),
            ..CallEntry::default()
        };
    }
    if overrides.is_early {
        let stack = stack_of(call, overrides.wants_stack, false);
        let (entered, early) = call.with_copy(|call| slow::entry_with_inputs(call, stack)).unzip();
        return CallEntry { entered, early, skipped_at: None };
    }
    let entered = match try_entry(call) {
        None => {
            let mut entered = None;
            call.with_copy(|call| slow::entry(call, &mut entered));
            entered
        }
        entered => entered,
    };
    CallEntry { entered, ..CallEntry::default() }
}

/// The id of the call's stack, or 0 if it gets none.
#[inline(always)]
fn stack_of(call: &Call, is_wanted: bool, is_slow: bool) -> u32 {
    match (is_wanted, call.plan.has_caller || is_slow) {
        (true, _) => stacks::take(call.site, Effort::Any),
        (false, true) => stacks::take(call.site, Effort::Cheap),
        (false, false) => 0,
    }
}

#[inline(always)]
fn try_entry(call: &Call) -> Option<Entered> {
    let writers = ThreadWriters::current();
    let writer = writers.take()?;
    let entered = writer.try_enter(call, Clock::now);
    writers.put(writer);
    entered
}

/// # Safety
/// The call has returned `returned`.
#[inline(always)]
pub unsafe fn exit(call: &Call, entry: CallEntry, returned: Returned, overrides: CallOverrides) {
    let failed = returned.failed(call.plan);
    // SAFETY: the caller's promise.
    unsafe {
        match entry {
            CallEntry { entered: Some(entered), early, .. } => {
                let is_slow = returned.end.0.wrapping_sub(entered.start.0) >= SLOW_CALL;
                let stack = match &early {
                    Some(early) if !failed => early.stack,
                    _ => stack_of(call, failed || overrides.wants_stack, is_slow),
                };
                if !(call.plan.is_plain && !failed && early.is_none() && try_exit(call, entered, returned, stack)) {
                    call.with_copy(move |call| slow::exit(call, &entered, &returned, early, stack));
                }
                if !call.plan.host_pointers.is_empty() && !failed && !call.blocks() {
                    call.plan.host_pointers.iter().for_each(|at| stacks::note_stack_memory(call.site, call.args[*at]));
                }
            }
            CallEntry { skipped_at: Some(start), .. } if failed => {
                call.with_copy(|call| slow::entry_and_exit(call, start, returned, stack_of(call, true, false)))
            }
            _ => {}
        }
    }
}

/// False if a pointee is long, or the thread has written something else since the entry.
///
/// # Safety
/// The call has succeeded, and its plan is plain.
#[inline(always)]
unsafe fn try_exit(call: &Call, entered: Entered, returned: Returned, stack: u32) -> bool {
    let (plan, mut cells) = (call.plan, [Cell::Absent; MAX_POINTEES]);
    for_each_pointee!(index in plan.pointees.len() => {
        let pointee = &plan.pointees[index];
        let address = call.args[pointee.param as usize];
        if address != 0 {
            let len = stated_len(pointee, call.args, returned.filled) as usize;
            if len > MAX_SHORT_POINTEE {
                return false;
            }
            // SAFETY: the driver has just read or written these bytes.
            cells[index] = Cell::Bytes(unsafe { std::slice::from_raw_parts(address as *const u8, len) });
        }
    });
    let writers = ThreadWriters::current();
    let Some(writer) = writers.take() else { return false };
    let is_latest = entered.is_latest();
    if is_latest {
        let outcome = Outcome { status: 0, result: returned.result, stack, attachment: returned.attachment };
        writer.exit(plan, entered.site, returned.end, outcome, &cells, MAX_SHORT_POINTEE * plan.pointees.len());
    }
    writers.put(writer);
    is_latest
}
