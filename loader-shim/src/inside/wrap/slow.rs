//! The entries and exits that are not ordinary: the first from a site, failures, long or terminated
//! pointees, and calls that had others inside them.

use cltrace_schema::api::MAX_POINTEES;
use cltrace_schema::api::layout::Reading;
use cltrace_schema::format::Ticks;
use cltrace_schema::format::calls::Outcome;

use super::pointees::{PointeeCopy, PointeeReader};
use crate::inside::api::{Call, Returned};
use crate::inside::sys::memory::Memory;
use crate::inside::write::thread::with_writer;
use crate::inside::write::writer::{Entered, inline_bytes};

/// What was recorded before the driver ran, and is recorded again with the exit.
#[derive(Default)]
pub struct EarlyInputs {
    copies: [PointeeCopy<'static>; MAX_POINTEES],
    pub stack: u32,
}

/// A returned value would share its memory with the fast path's result, which could then not stay in registers.
#[cold]
#[inline(never)]
pub fn entry(call: &Call, entered: &mut Option<Entered>) {
    *entered = with_writer(|writer| writer.enter(call, 0, None));
}

/// For a call that may never return. Its stack then says where the program was.
#[inline(never)]
pub fn entry_with_inputs(call: &Call, stack: u32) -> Option<(Entered, Box<EarlyInputs>)> {
    with_writer(|writer| {
        let mut early = Box::new(EarlyInputs { stack, ..EarlyInputs::default() });
        let mut reader = PointeeReader { call, writer, filled: 0 };
        for (copy, pointee) in early.copies.iter_mut().zip(call.plan.pointees).filter(|(_, pointee)| !pointee.out) {
            *copy = reader.read(pointee, Memory::unproven(call.args))?.into_owned();
        }
        let cells = early.copies.each_ref().map(PointeeCopy::cell);
        let entered = writer.enter(call, call.plan.call_bound() + inline_bytes(&cells), None)?;
        writer.inputs(call.plan, &entered, stack, &cells);
        Ok((entered, early))
    })
}

/// # Safety
/// The call has returned `returned`.
#[inline(never)]
pub unsafe fn exit(call: &Call, entered: &Entered, returned: &Returned, early: Option<Box<EarlyInputs>>, stack: u32) {
    let (plan, failed) = (call.plan, returned.failed(call.plan));
    with_writer(|writer| {
        let mut copies: [PointeeCopy; MAX_POINTEES] = early.map(|early| early.copies).unwrap_or_default();
        let mut reader = PointeeReader { call, writer, filled: returned.filled };
        for (copy, pointee) in copies.iter_mut().zip(plan.pointees) {
            let is_proven = !failed && pointee.reading != Reading::Careful;
            let is_wanted = match copy {
                PointeeCopy::Absent => !pointee.out || !failed || pointee.reading == Reading::Always,
                PointeeCopy::Unreadable | PointeeCopy::Part(_) => is_proven,
                PointeeCopy::Whole(_) | PointeeCopy::Blob { .. } => false,
            };
            if is_wanted {
                // SAFETY: a driver that succeeds has read or written its pointees.
                let memory = if is_proven { unsafe { Memory::proven(call.args) } } else { Memory::unproven(call.args) };
                *copy = reader.read(pointee, memory)?;
            }
        }
        let cells = copies.each_ref().map(PointeeCopy::cell);
        let tail = inline_bytes(&cells);
        let site = if entered.is_latest() && writer.has_room_for_exit(plan, tail) {
            entered.site
        } else {
            writer.enter(call, tail, Some(entered.start))?.site
        };
        let outcome =
            Outcome { status: returned.status, result: returned.result, stack, attachment: returned.attachment };
        writer.exit(plan, site, returned.end, outcome, &cells, tail);
        Ok(())
    });
}

/// Records a failure whose entry was skipped.
///
/// # Safety
/// The call has returned `returned`.
pub unsafe fn entry_and_exit(call: &Call, start: Ticks, returned: Returned, stack: u32) {
    if let Some(entered) = with_writer(|writer| writer.enter(call, 0, Some(start))) {
        // SAFETY: the caller's promise.
        unsafe { exit(call, &entered, &Returned { end: entered.clock.now(), ..returned }, None, stack) };
    }
}
