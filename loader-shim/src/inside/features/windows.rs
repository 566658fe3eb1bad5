//! Narrows a recording by time, by function, by size, or when the program asks for a pause. Failures are always kept,
//! and so are the calls that give objects their names.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Plan, note, slot, watchers};
use crate::inside::options::OPTIONS;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::notes;
use crate::inside::write::recording::Recording;
use crate::machine;

static WINDOW: PerProcess<Window> = PerProcess::new();

#[derive(Default)]
struct Window {
    is_paused: AtomicBool,
    /// What the latest note in the trace says.
    is_noted_as_closed: AtomicBool,
}

impl Window {
    fn is_paused_or_full(&self) -> bool {
        self.is_paused.load(SeqCst) || Recording::attached().is_some_and(Recording::is_nearly_full)
    }
}

fn has_time_limits() -> bool {
    OPTIONS.delay.or(OPTIONS.duration).is_some()
}

fn is_within_time_limits() -> bool {
    let elapsed = Duration::from_nanos(machine::clock_nanos(libc::CLOCK_REALTIME).saturating_sub(OPTIONS.run.began));
    let since_delay = elapsed.checked_sub(OPTIONS.delay.unwrap_or_default());
    since_delay.is_some_and(|since_delay| OPTIONS.duration.is_none_or(|duration| since_delay < duration))
}

pub fn set_paused(is_paused: bool) {
    WINDOW.get().is_paused.store(is_paused, SeqCst);
    is_open();
    watchers::forget();
}

/// Whether ordinary calls are being recorded. It notes each change in the trace.
pub fn is_open() -> bool {
    let window = WINDOW.get();
    let is_closed = window.is_paused_or_full() || !is_within_time_limits();
    let noted = &window.is_noted_as_closed;
    if noted.load(Relaxed) != is_closed && noted.swap(is_closed, Relaxed) != is_closed {
        notes::write(if is_closed { note::RECORDING_PAUSED } else { note::RECORDING_RESUMED }, &[], &[], 0);
    }
    !is_closed
}

#[derive(Default)]
pub struct Windows;

impl OptionalHook for Windows {
    fn watches(&self, plan: &Plan) -> bool {
        let window = WINDOW.get();
        has_time_limits()
            || window.is_paused_or_full()
            || window.is_noted_as_closed.load(SeqCst)
            || OPTIONS.excluded.matches(plan.name())
    }
}

impl Hook for Windows {
    /// Events come and go with commands, so they keep their names only while the window is open.
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64], overrides: &mut CallOverrides) {
        let plan = call.plan;
        let names_event = plan.event.is_some_and(|at| call.args[at] != 0)
            || matches!(plan.slot, Some(slot::clCreateUserEvent | slot::clRetainEvent | slot::clReleaseEvent));
        let is_wanted = is_open() && (names_event || !OPTIONS.excluded.matches(plan.name()));
        overrides.is_skipped = !is_wanted && !plan.names_objects;
    }
}
