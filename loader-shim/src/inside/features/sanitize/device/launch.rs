//! One launch of the program's, with the sanitizer's commands before and after it.

use std::sync::Arc;

use cltrace_schema::format::MAX_REPEATABLE;
use cltrace_schema::format::calls::Cell;
use zerocopy::IntoBytes;

use super::chain::Chain;
use super::checks::MAX_USES;
use super::queue::{Locked, MAX_FETCHES, Queue};
use crate::inside::api::note;
use crate::inside::features::sanitize::arguments::{self, Use, uses_of};
use crate::inside::features::sanitize::order::next_number;
use crate::inside::features::sanitize::skipped::Skipped;
use crate::inside::features::sanitize::{Forward, budget};
use crate::inside::sys::memory::Memory;
use crate::inside::write::{guarded, notes};
use crate::opencl::Handle;

/// The memory of a launch that can be checked on its queue.
fn checkable(kernel: Handle, queue: &Queue) -> Vec<Use> {
    let mut uses = uses_of(kernel);
    uses.retain(|Use { region, .. }| {
        let abandoned = region.allocation.with(|state| {
            // A check would move the padded buffer from one device to the other, under the program's feet.
            if state.device != 0 && state.device != queue.device && !queue.context.is_on_cpu {
                state.abandoned = Some(Skipped::SeveralDevices);
            }
            state.device = queue.device;
            state.abandoned
        });
        abandoned.or(region.allocation.unguarded).into_iter().for_each(Skipped::note);
        abandoned.is_none() && region.allocation.context == queue.context.handle
    });
    if uses.len() > MAX_USES {
        Skipped::TooManyPointers.note();
        uses.truncate(MAX_USES);
    }
    uses
}

/// `None` for a list that the driver will refuse.
fn wait_list(forward: &Forward, at: usize) -> Option<Vec<Handle>> {
    match forward.call.args[at..] {
        [0, 0, ..] => Some(Vec::new()),
        [count @ (1..), list @ (1..), ..] => Memory::unproven(forward.call.args).words(list, count as usize),
        _ => None,
    }
}

/// Returns the wait list for the launch, if that must follow the sanitizer's commands.
fn prepare(forward: &Forward, queue: &Queue, locked: &mut Locked, chain: &mut Chain) -> Option<(usize, Vec<Handle>)> {
    let call = forward.call;
    let (kernel, at) = (call.args[call.plan.kernel?], call.plan.event?.checked_sub(2)?);
    let signature = arguments::signature(kernel);
    let (uses, mut waits) = (checkable(kernel, queue), wait_list(forward, at)?);
    if uses.is_empty() {
        return None;
    }
    let describe = |used: &Use| [used.parameter, used.region.allocation.number, used.region.bytes.start];
    let (number, words) = (next_number(), Vec::from_iter(uses.iter().map(describe)));
    let args = [number, queue.progress.queue_number, 3 * words.len() as u64, 1];
    notes::write(note::SANITIZE_LAUNCH, &args, &[Cell::Bytes(words.as_bytes())], 0);
    // A program that never waits would otherwise gather results without end.
    if locked.checks.fetches() > MAX_FETCHES {
        locked.collect();
    }
    // SAFETY: the allocations are the kernel's arguments, which the program must hold.
    unsafe { locked.checks.before_launch(queue, chain, number, &uses, &waits) };
    if queue.progress.is_in_order() {
        let signatures = locked.checks.repeatable.entry(kernel).or_default();
        signatures.drain(..signatures.len().saturating_sub(MAX_REPEATABLE - 1));
        signatures.push(signature);
    }
    waits.push(chain.latest.as_ref()?.handle);
    Some((at, waits))
}

/// A launch like one that is still due needs nothing more until the budget allows a check. Readers take it for a repeat.
#[inline(always)]
pub fn launch(forward: &mut Forward, queue: &Arc<Queue>) -> u64 {
    let kernel = forward.call.plan.kernel.map_or(0, |at| forward.call.args[at]);
    let is_repeat = |locked: &Locked| {
        locked.checks.repeatable.get(&kernel).is_some_and(|known| known.contains(&arguments::signature(kernel)))
    };
    match queue.lock() {
        Some(mut locked) if is_repeat(&locked) => {
            locked.checks.is_awaited = false;
            let status = forward.run();
            if budget::DEVICE.has_plenty() {
                guarded(|| locked.check());
            }
            status
        }
        locked => launch_with_checks(forward, queue, locked),
    }
}

#[inline(never)]
fn launch_with_checks(forward: &mut Forward, queue: &Queue, locked: Option<Locked>) -> u64 {
    let Some((mut chain, mut locked)) = locked.and_then(|locked| Some((locked.chain()?, locked))) else {
        guarded(|| Skipped::Launch.note());
        return forward.run();
    };
    let waits = guarded(|| prepare(forward, queue, &mut locked, &mut chain));
    if let Some((at, waits)) = &waits {
        (forward.passed[*at], forward.passed[at + 1]) = (waits.len() as u64, waits.as_ptr() as u64);
    }
    let status = forward.run();
    guarded(move || {
        chain.waits.clear();
        locked.checks.after_launch(queue, &mut chain);
    });
    status
}
