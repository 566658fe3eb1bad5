//! Narrows a recording by time, by function, by size, or at the program's word. Failures are always
//! kept, and so are the calls that give objects their names.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use crate::inside::options::OPTIONS;
use crate::inside::wrap::{Call, Plan, note, notes, slot};
use crate::inside::write::process::Process;
use crate::machine;

#[derive(Default)]
pub struct Window {
    is_paused: AtomicBool,
    is_full: AtomicBool,
    /// What the trace was last told.
    is_known_shut: AtomicBool,
}

pub(super) fn concerns(plan: &Plan, process: &Process) -> bool {
    let Window { is_paused, is_full, is_known_shut } = &process.steering.window;
    OPTIONS.delay.or(OPTIONS.duration).is_some()
        || [is_paused, is_full, is_known_shut].iter().any(|flag| flag.load(SeqCst))
        || OPTIONS.excluded.matches(super::name(plan))
}

pub(super) fn pause(process: &Process, is_paused: bool) {
    process.steering.window.is_paused.store(is_paused, SeqCst);
    super::watch_all();
    is_open(process);
}

/// Notes each change in the trace.
pub(super) fn is_open(process: &Process) -> bool {
    let window = &process.steering.window;
    let is_in_time = || {
        let elapsed =
            Duration::from_nanos(machine::clock_nanos(libc::CLOCK_REALTIME).saturating_sub(OPTIONS.run.began));
        elapsed
            .checked_sub(OPTIONS.delay.unwrap_or_default())
            .is_some_and(|inside| OPTIONS.duration.is_none_or(|duration| inside < duration))
    };
    let is_shut = window.is_paused.load(Relaxed) || window.is_full.load(Relaxed) || !is_in_time();
    if window.is_known_shut.load(Relaxed) != is_shut && window.is_known_shut.swap(is_shut, Relaxed) != is_shut {
        notes::write(if is_shut { note::RECORDING_PAUSED } else { note::RECORDING_RESUMED }, &[], &[], 0);
    }
    !is_shut
}

/// Events come and go with commands, so they keep their names only while the window is open.
pub(super) fn admits(call: &Call, process: &Process) -> bool {
    let plan = call.plan;
    let names_event = || {
        plan.event.is_some_and(|at| call.args[at] != 0)
            || matches!(plan.slot, Some(slot::clCreateUserEvent | slot::clRetainEvent | slot::clReleaseEvent))
    };
    is_open(process) && (!OPTIONS.excluded.matches(super::name(plan)) || names_event()) || plan.names_objects
}

/// Ordinary calls get three quarters of `--max-size`, and what is always kept gets the rest.
pub fn admit_extent(process: &Process, size: usize) -> io::Result<()> {
    let Some(limit) = OPTIONS.max_size else { return Ok(()) };
    let wanted = process.file.claimed() + size as u64;
    if wanted > limit / 4 * 3 && !process.steering.window.is_full.swap(true, SeqCst) {
        super::watch_all();
    }
    // Other writers may be claiming an extent at this moment, and `record` adds the symbols.
    if wanted > limit - limit / 16 { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}
