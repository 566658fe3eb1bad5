//! The entries and exits that are not ordinary: the first from a site, failures, long or terminated
//! pointees, and calls that had others inside them.

use cltrace_schema::api::MAX_POINTEES;
use cltrace_schema::api::layout::Reading;
use cltrace_schema::format::Ticks;
use cltrace_schema::format::calls::{Cell, Outcome};

use super::capture::{Capture, Held, Inputs};
use super::memory::Memory;
use super::{Call, Returned};
use crate::inside::evidence;
use crate::inside::options::OPTIONS;
use crate::inside::stacks::python;
use crate::inside::sys::guard::contained;
use crate::inside::write::writer::{Backtrace, Entered, Writer};

#[cold]
#[inline(never)]
pub fn enter(call: &Call, entered: &mut Option<Entered>) {
    *entered = Writer::with(call.thread, |writer| writer.enter(call, 0, None));
}

/// Enters, and stores the inputs at once. They are left in `kept` for the exit.
#[inline(never)]
pub fn enter_with_inputs(call: &Call, kept: &mut Option<Box<Inputs>>) -> Option<Entered> {
    // These may never return, and the stack then says where the program was.
    let wants_stack = call.plan.options.is_some() || call.plan.event.is_some() && OPTIONS.syncs;
    let script = wants_stack.then(python::frames).flatten();
    Writer::with(call.thread, |writer| {
        let stack = if wants_stack { writer.stack(call, script)? } else { 0 };
        let mut inputs = Box::<Inputs>::default();
        let mut capture = Capture { call, writer, filled: 0 };
        for (input, pointee) in inputs.iter_mut().zip(call.plan.pointees).filter(|(_, pointee)| !pointee.out) {
            *input = capture.read(pointee, Memory::unproven(call))?.into_owned();
        }
        let cells = cells(&inputs);
        let mut entered = writer.enter(call, call.plan.room() + tail_bound(&cells), None)?;
        if wants_stack {
            entered.site.backtrace = Backtrace::Always;
        }
        writer.inputs(call.plan, &entered, stack, &cells);
        *kept = Some(inputs);
        Some(entered)
    })
}

/// # Safety
/// The call has returned `returned`.
#[inline(never)]
pub unsafe fn leave(call: &Call, entered: &Entered, returned: Returned, inputs: Option<Box<Inputs>>) {
    let (plan, failed) = (call.plan, returned.failed(call.plan));
    let mut held: [Held; MAX_POINTEES] = contained(|| inputs.map(|inputs| *inputs)).unwrap_or_default();
    // Both can lead to calls of the program's, which need the writer.
    // SAFETY: the caller's promise.
    let attachment =
        (returned.command == 0).then(|| unsafe { evidence::of(call, &returned) }).flatten().unwrap_or(returned.command);
    let wants_stack = failed || entered.site.backtrace == Backtrace::Always;
    let script = wants_stack.then(python::frames).flatten();
    Writer::with(call.thread, |writer| {
        let mut capture = Capture { call, writer, filled: returned.filled };
        for (held, pointee) in held.iter_mut().zip(plan.pointees) {
            let is_proven = !failed && pointee.reading != Reading::Careful;
            let is_wanted = match held {
                Held::Absent => !pointee.out || !failed || pointee.reading == Reading::Always,
                Held::Unreadable | Held::Part(_) => is_proven,
                Held::Whole(_) | Held::Blob { .. } => false,
            };
            if is_wanted {
                // SAFETY: a driver that succeeds has read or written its pointees.
                let memory = if is_proven { unsafe { Memory::proven(call) } } else { Memory::unproven(call) };
                *held = capture.read(pointee, memory)?;
            }
        }
        let stack = if wants_stack { writer.stack(call, script)? } else { 0 };
        let cells = cells(&held);
        let tail = tail_bound(&cells);
        let site = if entered.is_latest(call.thread) && writer.has_room_for_exit(plan, tail) {
            entered.site
        } else {
            writer.enter(call, tail, Some(entered.start))?.site
        };
        let outcome = Outcome { status: returned.status, result: returned.result, stack, attachment };
        writer.exit(plan, site, returned.end, outcome, &cells, tail);
        Some(())
    });
}

/// Records a failure whose entry was left out.
///
/// # Safety
/// The call has returned `returned`.
pub unsafe fn record_late(call: &Call, start: Ticks, returned: Returned) {
    if let Some(entered) = Writer::with(call.thread, |writer| writer.enter(call, 0, Some(start))) {
        // SAFETY: the caller's promise.
        unsafe { leave(call, &entered, Returned { end: entered.clock.now(), ..returned }, None) };
    }
}

fn cells<'a>(held: &'a [Held<'a>; MAX_POINTEES]) -> [Cell<'a>; MAX_POINTEES] {
    held.each_ref().map(Held::cell)
}

#[inline(always)]
pub(super) fn tail_bound(cells: &[Cell]) -> usize {
    cells.iter().map(|cell| if let Cell::Bytes(bytes) = cell { bytes.len() } else { 0 }).sum()
}
