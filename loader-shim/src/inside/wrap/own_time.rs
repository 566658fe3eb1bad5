//! Measures the tracer's own time around a call, so that a report can keep it out of the program's.
//!
//! Arguments, queries, retains and releases are not measured, since that would cost as much as recording them.

use std::cell::Cell;

use cltrace_schema::format::Ticks;

use crate::inside::api::{Plan, note};
use crate::inside::write::recording::Recording;
use crate::inside::write::writer::Entered;
use crate::inside::write::{guarded, notes};

/// Work that takes this many ticks gets a note of its own. It is some tens of microseconds.
const LONG_WORK: u64 = 1 << 16;
/// Shorter work is added up, until it comes to this many ticks.
const MAX_BRIEF: u64 = 1 << 20;

thread_local! {
    static BRIEF: Cell<u64> = const { Cell::new(0) };
}

/// Holds the time at which the wrapper was entered, if the call is measured.
pub struct Stopwatch(Option<Ticks>);

impl Stopwatch {
    #[inline(always)]
    pub fn start(plan: &Plan) -> Stopwatch {
        Stopwatch(if plan.has_caller { Recording::attached().map(|recording| recording.clock.now()) } else { None })
    }

    /// `entered` and `end` are the start and the end of the call as it is recorded.
    #[inline(always)]
    pub fn stop(self, entered: Option<Entered>, end: Ticks) {
        if let (Some(began), Some(entered)) = (self.0, entered) {
            add(began, entered.start);
            add(end, entered.clock.now());
        }
    }
}

#[inline(always)]
fn add(began: Ticks, ended: Ticks) {
    let (work, brief) = (ended.0.saturating_sub(began.0), BRIEF.get());
    if work < LONG_WORK && brief < MAX_BRIEF {
        BRIEF.set(brief + work);
    } else {
        write_note(began, ended);
    }
}

#[cold]
#[inline(never)]
fn write_note(began: Ticks, ended: Ticks) {
    guarded(|| notes::write(note::TRACER_WORKED, &[began.0, ended.0, BRIEF.take()], &[], 0));
}
