//! One launch of the program's, with the sanitizer's commands before and after it.

use std::sync::Arc;

use cltrace_schema::format::calls::Cell;
use zerocopy::IntoBytes;

use super::checks::MAX_USES;
use super::queue::Queue;
use crate::inside::api::{Call, note};
use crate::inside::driver::Driver;
use crate::inside::features::sanitize::arguments::{Use, uses_of};
use crate::inside::features::sanitize::order::next_number;
use crate::inside::features::sanitize::skipped::Skipped;
use crate::inside::features::sanitize::{Forward, objects};
use crate::inside::sys::memory::Memory;
use crate::inside::write::{guarded, notes};
use crate::opencl::Handle;

/// Builds the sanitizer's kernels, whose time should not count as the launch's.
pub fn prepare_launch(call: &Call) {
    if let (Some(queue), Some(driver)) = (objects::queue(call.args[0]), Driver::known()) {
        // SAFETY: the program holds the queue, which keeps its context alive.
        unsafe { queue.context.tools(driver) };
    }
}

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

pub fn launch(forward: &mut Forward, queue: &Arc<Queue>) -> u64 {
    let call = forward.call;
    let prepared = guarded(|| {
        let (kernel, at) = (call.args[call.plan.kernel?], call.plan.event?.checked_sub(2)?);
        let (uses, waits) = (checkable(kernel, queue), wait_list(forward, at)?);
        if uses.is_empty() {
            return None;
        }
        let Some((mut chain, mut locked)) = queue.lock().and_then(|locked| Some((locked.chain()?, locked))) else {
            Skipped::Launch.note();
            return None;
        };
        let describe = |used: &Use| [used.parameter, used.region.allocation.number, used.region.bytes.start];
        let (number, words) = (next_number(), Vec::from_iter(uses.iter().map(describe)));
        let args = [number, queue.progress.queue_number, 3 * words.len() as u64, 1];
        notes::write(note::SANITIZE_LAUNCH, &args, &[Cell::Bytes(words.as_bytes())], 0);
        // A program that never waits would otherwise gather results without end.
        if locked.checks.fetches() > 1 && number.is_multiple_of(64) {
            locked.collect();
        }
        // SAFETY: the allocations are the kernel's arguments, which the program must hold.
        unsafe { locked.checks.before_launch(queue, &mut chain, number, &uses, &waits) };
        Some((locked, chain, waits, at))
    });
    let Some((mut locked, mut chain, mut waits, at)) = prepared else { return forward.run() };
    if let Some(latest) = &chain.latest {
        waits.push(latest.handle);
        (forward.passed[at], forward.passed[at + 1]) = (waits.len() as u64, waits.as_ptr() as u64);
    }
    let status = forward.run();
    guarded(move || {
        chain.waits.clear();
        locked.checks.after_launch(queue, &mut chain);
    });
    status
}
