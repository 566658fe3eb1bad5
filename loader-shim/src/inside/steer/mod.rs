//! All that the tracer does only when asked: leaving calls out, injecting failures, replacing sources,
//! waiting for commands, and reading buffers. A row that none of it concerns pays one load for it.

mod buffers;
mod capture;
mod inventory;
pub mod markers;
mod programs;
mod waits;
pub mod window;

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cltrace_schema::cl::{CL_DEVICE_NOT_FOUND, CL_INVALID_VALUE, CL_SUCCESS};
use cltrace_schema::format::Ticks;
use cltrace_schema::format::calls::INJECTED;
use rustc_hash::FxHashMap;

use super::attach::driver::Driver;
use super::options::OPTIONS;
use super::sys::errand::Errand;
use super::sys::guard::{Quiet, contained};
use super::sys::lock::Lock;
use super::sys::message;
use super::wrap::{Call, Plan, ROWS, Returned, note, notes, slow};
use super::write::process::Process;

/// For each row, whether its calls must come here. Each does once, and then finds out.
static IS_WATCHED: [AtomicBool; ROWS] = [const { AtomicBool::new(true) }; ROWS];

/// What a wrapper must do differently for one call.
#[derive(Clone, Copy)]
pub struct Orders {
    /// The status to fail with, or 0.
    pub fault: i32,
    pub is_recorded: bool,
    /// Its inputs are recorded before the driver runs.
    pub is_early: bool,
}

impl Orders {
    pub const NONE: Orders = Orders { fault: 0, is_recorded: true, is_early: false };
}

/// What is kept for the length of one call.
pub struct Steered {
    pub orders: Orders,
    process: &'static Process,
    start: Ticks,
    /// Text that the driver gets in place of the program's, and a pointer to it.
    replacement: Option<Box<(CString, u64)>>,
    source: Option<programs::Source>,
    launch: Option<capture::Launch>,
    /// How the tracer's own wait went, if it waited.
    waited: Option<i32>,
}

/// What one process keeps. No lock here is held during a call to the driver.
#[derive(Default)]
pub struct State {
    window: window::Window,
    /// How many calls each function that has a fault has had.
    calls: Lock<FxHashMap<u16, u64>>,
    /// User events and semaphores that only the program can complete.
    obstacles: AtomicU64,
    sources: Lock<FxHashMap<u64, programs::Source>>,
    inventory: Lock<inventory::Inventory>,
}

#[inline(always)]
pub fn is_watched(plan: &Plan) -> bool {
    IS_WATCHED[plan.id as usize].load(Relaxed)
}

fn watch_all() {
    IS_WATCHED.iter().for_each(|row| row.store(true, std::sync::atomic::Ordering::SeqCst));
}

fn name(plan: &Plan) -> &'static str {
    plan.name.to_str().unwrap_or_default()
}

fn concerns(plan: &Plan, process: &Process) -> bool {
    let builds = OPTIONS.overrides.is_some() || OPTIONS.build_options.is_some();
    OPTIONS.breaks_on_error
        || OPTIONS.waits()
        || builds && plan.names_objects
        || window::concerns(plan, process)
        || OPTIONS.faults.iter().any(|fault| fault.function == name(plan))
}

/// May change the arguments that the driver gets.
#[cold]
#[inline(never)]
pub fn before(call: &Call, passed: &mut [u64]) -> Option<Box<Steered>> {
    contained(|| {
        let (plan, process) = (call.plan, Process::current()?);
        if !concerns(plan, process) {
            // A pause may come at the same moment, so the question is asked again afterwards.
            IS_WATCHED[plan.id as usize].store(false, std::sync::atomic::Ordering::SeqCst);
            concerns(plan, process).then(watch_all)?;
        }
        let orders = Orders {
            fault: fault(plan, process).unwrap_or(0),
            is_recorded: window::admits(call, process),
            is_early: OPTIONS.syncs && plan.event.is_some(),
        };
        let mut steered = Box::new(Steered {
            orders,
            process,
            start: 0,
            replacement: None,
            source: None,
            launch: None,
            waited: None,
        });
        if orders.fault == 0 {
            programs::before(call, passed, &mut steered);
            waits::before(call, passed);
            steered.launch = OPTIONS.reads_buffers().then(|| capture::before(call, process)).flatten();
        }
        steered.start = process.clock.now();
        Some(steered)
    })
}

fn fault(plan: &Plan, process: &Process) -> Option<i32> {
    let mut faults = OPTIONS.faults.iter().filter(|fault| fault.function == name(plan)).peekable();
    faults.peek()?;
    let mut calls = process.steering.calls.lock()?;
    let count = calls.entry(plan.id).and_modify(|count| *count += 1).or_insert(1);
    faults.find(|fault| fault.nth.is_none_or(|nth| nth == *count)).map(|fault| fault.status)
}

/// Runs before the call's exit is recorded, so a crash in the tracer's wait lands on the call.
///
/// # Safety
/// The call has returned `returned`.
#[cold]
#[inline(never)]
pub unsafe fn after(call: &Call, steered: &mut Steered, mut returned: Returned) -> Returned {
    if steered.orders.fault != 0 {
        returned.command = INJECTED;
    } else if !returned.failed(call.plan) {
        contained(|| {
            programs::after(steered, &returned);
            let driver = Driver::beside(call).filter(|_| OPTIONS.waits())?;
            waits::count_obstacles(call, steered.process);
            // SAFETY: the call has succeeded.
            unsafe {
                if OPTIONS.reads_buffers() {
                    inventory::observe(call, &returned, driver, steered.process);
                }
                if call.plan.event.is_some() && (OPTIONS.syncs || steered.launch.is_some()) {
                    steered.waited = waits::finish(call, driver, steered.process);
                    returned.end = steered.process.clock.now();
                }
            }
            Some(())
        });
    }
    returned
}

/// Runs once the call is in the trace, and so may write notes.
///
/// # Safety
/// The call has returned `returned`.
#[cold]
#[inline(never)]
#[allow(clippy::boxed_local)]
pub unsafe fn finally(call: &Call, steered: Box<Steered>, returned: Returned) {
    let (failed, Steered { orders, start, launch, waited, .. }) = (returned.failed(call.plan), *steered);
    if failed && !orders.is_recorded {
        // SAFETY: the caller's promise.
        unsafe { slow::record_late(call, start, returned) };
    }
    contained(|| {
        match (waited, launch) {
            // SAFETY: the launch has ended, and the program still holds its arguments.
            (Some(CL_SUCCESS), Some(launch)) => unsafe { capture::after(call, launch) }?,
            (Some(CL_SUCCESS), None) => {}
            (Some(status), _) => notes::write(note::WAIT_FAILED, &[u64::from(status as u32)], &[], 0),
            (None, _) if OPTIONS.syncs && call.plan.event.is_some() && !failed => {
                notes::write(note::WAIT_SKIPPED, &[], &[], 0)
            }
            (None, _) => {}
        }
        Some(())
    });
    let is_probe = returned.status == CL_DEVICE_NOT_FOUND
        || returned.status == CL_INVALID_VALUE && name(call.plan).ends_with("Info");
    if OPTIONS.breaks_on_error && (failed && !is_probe || waited.is_some_and(|status| status != CL_SUCCESS)) {
        stop_in_debugger(call.plan);
    }
}

/// Without a debugger the signal would end the program.
#[inline(never)]
fn stop_in_debugger(plan: &Plan) {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    let quiet = Quiet::new();
    let status = Errand::run(&quiet, || std::fs::read_to_string("/proc/self/status").unwrap_or_default());
    if status.contains("TracerPid:\t") && !status.contains("TracerPid:\t0\n") {
        drop(quiet);
        // SAFETY: a debugger takes the signal.
        unsafe { libc::raise(libc::SIGTRAP) };
    } else if !HAS_SAID.swap(true, Relaxed) {
        message::say(
            &quiet,
            &format!("{} failed, and no debugger is attached: put `gdb --args` in front of the program", name(plan)),
        );
    }
}
