//! One call from entry to return. A call with no hook stays in this file, and takes no lock,
//! allocation, system call or formatting.

use cltrace_schema::api::layout::Extent;
use cltrace_schema::api::{MAX_POINTEES, Returns};
use cltrace_schema::cl::{CL_INVALID_OPERATION, CL_PLATFORM_NOT_FOUND_KHR};
use cltrace_schema::for_each_pointee;
use cltrace_schema::format::Ticks;
use cltrace_schema::format::calls::{Cell, Outcome};

use super::capture::{self, Inputs};
use super::{Plan, Row, SHORT, slow};
use crate::inside::attach::Target;
use crate::inside::attach::exports::{self, Destination};
use crate::inside::hooks::Hook;
use crate::inside::steer::{self, Orders};
use crate::inside::sys::clock::Clock;
use crate::inside::thread::{Thread, Token};
use crate::inside::write::writer::{Backtrace, Entered};

/// A call as the program made it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub plan: &'static Plan,
    pub args: &'a [u64],
    pub site: usize,
    pub target: Target,
    pub thread: &'a Thread,
    /// False for a call that a window leaves out unless it fails.
    pub is_recorded: bool,
}

/// What came of a call.
#[derive(Clone, Copy)]
pub struct Returned {
    pub status: i32,
    /// The handle or pointer, for a function that returns one.
    pub result: u64,
    /// How many elements the driver had for an output array.
    pub filled: u64,
    pub end: Ticks,
    /// The number of the command that it enqueued, if that is being timed, or the mark of an injected failure.
    pub command: u64,
}

impl Returned {
    #[inline(always)]
    pub fn failed(&self, plan: &Plan) -> bool {
        self.status != 0 || plan.returns == Returns::Allocation && self.result == 0
    }
}

/// For the layer: whether an outer wrapper has this call in hand. While its token is out, any other
/// call comes from the loader or a layer above, and is not the program's.
#[inline(always)]
pub fn is_recorded_above(plan: &Plan) -> bool {
    let token = &Thread::current().token;
    let above = token.get();
    if Some(above) == plan.slot.map(Token::of_slot) {
        token.set(Token::NONE);
    }
    above != Token::NONE
}

/// Records a call around `forward`. A target of 0 means that the call came through an export.
///
/// # Safety
/// `passed` are the program's arguments to the row's function, and `forward` calls that function.
#[inline(always)]
pub unsafe fn traced<R: Row, const N: usize>(
    passed: [u64; N],
    site: usize,
    mut target: Target,
    forward: impl Fn(usize, [u64; N]) -> u64,
) -> u64 {
    if target.address() == 0 {
        match exports::destination(R::PLAN, site, passed.first().copied().unwrap_or(0)) {
            Destination::Traced(found) => target = found,
            Destination::Driver(own) => return forward(own, passed),
            Destination::Nowhere => {}
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        if target.address() == 0 || steer::is_watched(R::PLAN) || reads_early::<R>(&narrowed(R::PLAN, passed)) {
            record_unusual::<R, N>(passed, site, target, forward)
        } else {
            record::<R, N, false>(passed, site, target, forward)
        }
    }
}

#[inline(always)]
fn narrowed<const N: usize>(plan: &Plan, passed: [u64; N]) -> [u64; N] {
    std::array::from_fn(|at| if plan.narrow >> at & 1 != 0 { passed[at] as u32 as u64 } else { passed[at] })
}

/// What only some calls need would cost the others their registers, so it has a function of its own.
///
/// # Safety
/// As for [`traced`].
#[cold]
#[inline(never)]
unsafe fn record_unusual<R: Row, const N: usize>(
    passed: [u64; N],
    site: usize,
    target: Target,
    forward: impl Fn(usize, [u64; N]) -> u64,
) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { record::<R, N, true>(passed, site, target, forward) }
}

/// # Safety
/// As for [`traced`]. Unless the call is `UNUSUAL`, it has a target.
#[inline(always)]
unsafe fn record<R: Row, const N: usize, const UNUSUAL: bool>(
    mut passed: [u64; N],
    site: usize,
    target: Target,
    forward: impl Fn(usize, [u64; N]) -> u64,
) -> u64 {
    let (plan, args) = (R::PLAN, narrowed(R::PLAN, passed));
    let thread = Thread::current();
    let call = Call { plan, args: &args[..plan.params], site, target, thread, is_recorded: true };
    // The slow paths get copies, which leaves the arguments and the entry of a fast call in registers.
    macro_rules! slowly {
        ($path:path $(, $more:expr)*) => {{
            let copy = args;
            $path(&Call { args: &copy[..plan.params], ..call } $(, $more)*)
        }};
    }

    let (mut spare_status, mut spare_count) = (0i32, 0u64);
    let (status_at, count_at) = supply_outputs(plan, &mut passed, &raw mut spare_status, &raw mut spare_count);
    let mut steered = None;
    if UNUSUAL && steer::is_watched(plan) {
        let mut changed = passed;
        steered = slowly!(steer::before, &mut changed);
        passed = changed;
    }
    let Orders { fault, is_recorded, is_early } = steered.as_ref().map_or(Orders::NONE, |steered| steered.orders);
    let call = Call { is_recorded, ..call };
    let mut hook = R::Hook::default();
    if fault == 0 {
        // SAFETY: the row names this hook.
        unsafe { hook.before(&call, &mut passed) };
    }

    // The quick code is large, and only a cheap call gains enough from a second copy of it.
    let is_quick = !UNUSUAL || R::IS_PLAIN && plan.event.is_none();
    let mut inputs: Option<Box<Inputs>> = None;
    let entered = if !is_recorded {
        None
    } else if UNUSUAL && (is_early || reads_early::<R>(&args)) {
        slowly!(slow::enter_with_inputs, &mut inputs)
    } else if is_quick && let Some(entered) = enter::<R>(&call) {
        Some(entered)
    } else {
        let mut entered = None;
        slowly!(slow::enter, &mut entered);
        entered
    };

    let outer = thread.token.get();
    if let (Some(slot), false) = (plan.slot, target.is_layer()) {
        thread.token.set(Token::of_slot(slot));
    }
    let raw = if UNUSUAL && (target.address() == 0 || fault != 0) {
        // SAFETY: `status_at` is where the driver would have written.
        unsafe { refuse(plan, status_at, fault) }
    } else {
        // SAFETY: the row names this hook.
        unsafe { hook.around(&call, passed, |passed| forward(target.address(), passed)) }
    };
    let end = entered.map_or(0, |entered| entered.clock.now());
    thread.token.set(outer);

    // SAFETY: the driver has written the status, and the count too if it succeeded.
    let mut returned = unsafe { returned(plan, raw, status_at, count_at, end) };
    // SAFETY: the row names this hook.
    unsafe { hook.after(&call, &mut returned) };
    if let Some(steered) = &mut steered {
        // SAFETY: the call has returned this.
        returned = unsafe { slowly!(steer::after, steered, returned) };
    }
    if let Some(entered) = entered
        // SAFETY: the call has returned this.
        && (!is_quick || inputs.is_some() || unsafe { leave::<R>(&call, entered, returned) }.is_none())
    {
        let entered_copy = entered;
        // SAFETY: as above.
        unsafe { slowly!(slow::leave, &entered_copy, returned, inputs) };
    }
    if let Some(steered) = steered {
        // SAFETY: as above.
        unsafe { slowly!(steer::finally, steered, returned) };
    }
    // SAFETY: the row names this hook.
    unsafe { hook.finally(&call, &returned) };
    match plan.returns {
        Returns::Status => returned.status as u32 as u64,
        _ => returned.result,
    }
}

/// Points the status and the element count at the spares where the program passed NULL, and returns
/// where the driver will write them. Without the count, an answer's end would be unknown.
#[inline(always)]
fn supply_outputs(plan: &Plan, passed: &mut [u64], status: *mut i32, count: *mut u64) -> (*mut i32, Count) {
    let mut supply = |at: usize, spare: u64| {
        if passed[at] == 0 {
            passed[at] = spare;
        }
        passed[at]
    };
    let status_at = plan.error_code.map_or(status, |at| supply(at, status as u64) as *mut i32);
    let mut count_at = None;
    for_each_pointee!(index in plan.pointees.len() => {
        let pointee = &plan.pointees[index];
        if let Extent::Filled { count: at, count_size, .. } = pointee.extent && passed[pointee.param as usize] != 0 {
            if passed[at as usize] == 0 {
                passed[at as usize] = count as u64;
            }
            count_at = Some((passed[at as usize], count_size));
        }
    });
    (status_at, count_at)
}

/// The address and the size of an element count.
type Count = Option<(u64, u8)>;

/// Whether the inputs must be copied before the driver runs: because it may never return, or
/// because it will overwrite one, as in `clEnqueueMarkerWithWaitList(queue, 1, &event, &event)`.
#[inline(always)]
fn reads_early<R: Row>(args: &[u64]) -> bool {
    let may_block = R::PLAN.early || R::PLAN.blocking.is_some_and(|at| args[at] != 0);
    let mut early = false;
    for_each_pointee!(index in R::PLAN.pointees.len() => {
        let pointee = &R::PLAN.pointees[index];
        let address = args[pointee.param as usize];
        if !pointee.out && address != 0 {
            let is_inside = |output: u8| args[output as usize].wrapping_sub(address) < capture::stated_len(pointee, args, 0);
            early |= may_block || pointee.alias.is_some_and(is_inside);
        }
    });
    early
}

#[inline(always)]
fn enter<R: Row>(call: &Call) -> Option<Entered> {
    let writer = call.thread.take_writer()?;
    let entered = writer.try_enter(call, R::ROOM, Clock::now);
    call.thread.put_writer(writer);
    entered
}

/// # Safety
/// The call has returned `returned`.
#[inline(always)]
unsafe fn leave<R: Row>(call: &Call, entered: Entered, returned: Returned) -> Option<()> {
    let plan = R::PLAN;
    if !R::IS_PLAIN || returned.failed(plan) || entered.site.backtrace == Backtrace::Always {
        return None;
    }
    let mut cells = [Cell::Absent; MAX_POINTEES];
    for_each_pointee!(index in plan.pointees.len() => {
        let pointee = &plan.pointees[index];
        let address = call.args[pointee.param as usize];
        if address != 0 {
            let len = capture::stated_len(pointee, call.args, returned.filled) as usize;
            if len > SHORT {
                return None;
            }
            // SAFETY: the driver has just read or written these bytes.
            cells[index] = Cell::Bytes(unsafe { std::slice::from_raw_parts(address as *const u8, len) });
        }
    });
    let writer = call.thread.take_writer()?;
    if !entered.is_latest(call.thread) {
        call.thread.put_writer(writer);
        return None;
    }
    let outcome = Outcome { status: 0, result: returned.result, stack: 0, attachment: returned.command };
    writer.exit(plan, entered.site, returned.end, outcome, &cells, SHORT * plan.pointees.len());
    call.thread.put_writer(writer);
    Some(())
}

/// # Safety
/// The driver has returned `raw`, and was given these places.
#[inline(always)]
unsafe fn returned(plan: &Plan, raw: u64, status_at: *const i32, count_at: Count, end: Ticks) -> Returned {
    let (status, result) = match plan.returns {
        Returns::Status => (raw as i32, 0),
        Returns::Void => (0, 0),
        // SAFETY: a driver writes `errcode_ret` whenever it is not NULL.
        _ => (unsafe { status_at.read_unaligned() }, raw),
    };
    // SAFETY: a driver that succeeds has written the count.
    let filled = count_at.filter(|_| status == 0).map_or(0, |(address, size)| unsafe {
        if size == 4 {
            (address as *const u32).read_unaligned().into()
        } else {
            (address as *const u64).read_unaligned()
        }
    });
    Returned { status, result, filled, end, command: 0 }
}

/// The answer where no loader has the function, or where `fault` is to be injected.
///
/// # Safety
/// `status_at` is writable.
#[cold]
unsafe fn refuse(plan: &Plan, status_at: *mut i32, fault: i32) -> u64 {
    let status = match (plan.returns, plan.error_code, fault) {
        (Returns::Allocation, None, _) => 0,
        (.., 0) if plan.slot == Some(super::slot::clGetPlatformIDs) => CL_PLATFORM_NOT_FOUND_KHR,
        (.., 0) => CL_INVALID_OPERATION,
        _ => fault,
    };
    // SAFETY: the caller's promise.
    unsafe { status_at.write_unaligned(status) };
    if plan.returns == Returns::Status { status as u32 as u64 } else { 0 }
}
