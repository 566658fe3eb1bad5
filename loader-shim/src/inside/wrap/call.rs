//! One call from entry to return.
//!
//! # Safety
//! Each function here takes the program's arguments to the function of `plan`, and hooks that are meant for that row.

use cltrace_schema::api::MAX_PARAMS;

use super::exports::{self, Destination};
use super::outputs::Outputs;
use super::own_time::Stopwatch;
use super::record;
use crate::inside::api::{Call, CallOverrides, Plan, Target, slot, watchers};
use crate::inside::driver::token;
use crate::inside::features::Hook;
use crate::inside::features::optional::{AllHooks, has_only_sanitizer};
use crate::inside::features::sanitize::Sanitizer;

/// `passed` holds the arguments that the driver will get.
#[inline(always)]
unsafe fn trace(call: &Call, passed: &mut [u64], hooks: &mut impl Hook, mut overrides: CallOverrides) -> u64 {
    let stopwatch = Stopwatch::start(call.plan);
    // A hook may lend the call to code that is not inlined, after which the compiler no longer knows its plan.
    let for_hooks = &{ *call };
    let mut spares = Default::default();
    let outputs = Outputs::supply(call.plan, passed, &mut spares);
    // SAFETY: the caller's promise. Whoever gives the result has written the outputs.
    unsafe {
        hooks.before(for_hooks, passed, &mut overrides);

        let entry = record::entry(call, overrides);
        let entered = entry.entered;

        let outer = token::send(call.plan.slot.filter(|_| !call.target.is_layer()));
        let result = if overrides.fault.is_some() || call.target.address() == 0 {
            outputs.refuse(call.plan, overrides.fault)
        } else if let Some(result) = hooks.instead(for_hooks, passed) {
            result
        } else {
            call.target.call(passed)
        };
        let mut returned = outputs.read(call.plan, result, entry.now(), overrides.fault.is_some());
        token::restore(outer);
        hooks.after(for_hooks, &mut returned);

        record::exit(call, entry, returned, overrides);

        hooks.finally(for_hooks, &returned);
        stopwatch.stop(entered, returned.end);
        returned.register(call.plan)
    }
}

/// For a row that gets a copy of [`trace`] to itself, in which its plan is a constant. An ordinary call then takes no
/// lock, allocation, system call or formatting. Any other goes to the shared copy, so that this one has less register
/// pressure.
#[inline(always)]
pub unsafe fn specialised<H: Hook + Default, const N: usize>(
    plan: &'static Plan,
    mut passed: [u64; N],
    site: usize,
    target: Target,
) -> u64 {
    let args: [u64; N] = narrowed(plan, &passed);
    let known = if target.address() == 0 { exports::known_target(plan, site) } else { Some(target) };
    // SAFETY: the caller's promise.
    unsafe {
        match known.map(|target| Call { plan, args: &args[..plan.params], site, target }) {
            Some(call) if call.target.address() != 0 && watchers::has_none(plan) && !record::is_early(&call) => {
                trace(&call, &mut passed, &mut H::default(), CallOverrides::default())
            }
            Some(call) if is_in_inner_loops(plan) && call.target.address() != 0 && has_only_sanitizer(plan) => {
                sanitized::<H, N>(plan, passed, site, call.target)
            }
            _ => general::<H, N>(plan, passed, site, target),
        }
    }
}

#[inline(always)]
fn is_in_inner_loops(plan: &Plan) -> bool {
    matches!(plan.slot, Some(slot::clSetKernelArg | slot::clEnqueueNDRangeKernel))
}

/// Choosing among the optional features would cost a loop of short kernels more than `--sanitize` itself does.
#[inline(never)]
unsafe fn sanitized<H: Hook + Default, const N: usize>(
    plan: &'static Plan,
    mut passed: [u64; N],
    site: usize,
    target: Target,
) -> u64 {
    let args: [u64; N] = narrowed(plan, &passed);
    let call = Call { plan, args: &args[..plan.params], site, target };
    let overrides = CallOverrides { is_early: record::is_early(&call), ..CallOverrides::default() };
    // SAFETY: the caller's promise, and the sanitizer watches the row.
    unsafe { trace(&call, &mut passed, &mut (Sanitizer, H::default()), overrides) }
}

#[cold]
#[inline(never)]
pub unsafe fn general<H: Hook + Default, const N: usize>(
    plan: &'static Plan,
    mut passed: [u64; N],
    site: usize,
    target: Target,
) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { shared(plan, &mut passed, site, target, &mut H::default()) }
}

/// The copy of [`trace`] that serves every row, and runs the optional features.
#[inline(never)]
unsafe fn shared(plan: &'static Plan, passed: &mut [u64], site: usize, mut target: Target, own: &mut dyn Hook) -> u64 {
    if target.address() == 0 {
        match exports::destination(plan, site, passed.first().copied().unwrap_or(0)) {
            Destination::Loader(found) => target = found,
            // SAFETY: the caller's promise.
            Destination::Driver(own) => return unsafe { own.call(passed) },
            Destination::Nowhere => {}
        }
    }
    let args: [u64; MAX_PARAMS] = narrowed(plan, passed);
    let call = Call { plan, args: &args[..plan.params], site, target };
    let overrides = CallOverrides { is_early: record::is_early(&call), ..CallOverrides::default() };
    // SAFETY: the caller's promise.
    unsafe { trace(&call, passed, &mut AllHooks::of(plan, own), overrides) }
}

/// Clears the garbage above each 32-bit argument.
#[inline(always)]
fn narrowed<const N: usize>(plan: &Plan, passed: &[u64]) -> [u64; N] {
    std::array::from_fn(|at| match passed.get(at) {
        Some(arg) if plan.narrow >> at & 1 != 0 => *arg as u32 as u64,
        arg => arg.copied().unwrap_or(0),
    })
}
