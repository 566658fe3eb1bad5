//! Ends watches: when the program can know that their transfers are over, or when it touches their memory.
//!
//! The program may learn of one command's end from any later command. So after each wait, poll and callback, each
//! earlier watch ends if its transfer is complete. That can miss a mistake, and never makes one up.

use std::sync::Arc;

use cltrace_schema::cl::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_INVALID_EVENT, CL_QUEUED};

use super::owners::Owners;
use super::watch::Watch;
use crate::inside::api::note;
use crate::inside::driver::{Driver, Owned};
use crate::inside::features::sanitize::order::next_number;
use crate::inside::features::stacks::{self, Effort};
use crate::inside::features::waits;
use crate::inside::sys::handlers::Fault;
use crate::inside::sys::protection;
use crate::inside::sys::thread::Thread;
use crate::inside::write::{guarded, notes};
use crate::opencl::{Handle, OpenCl};

const MAX_EVENTS: usize = 1 << 12;

/// The number, the event and any known status of each watch that is chosen.
fn events_of(mut is_chosen: impl FnMut(&mut Watch) -> bool) -> Vec<(u64, Arc<Owned>, Option<i32>)> {
    let Some(mut owners) = Owners::lock() else { return Vec::new() };
    let describe =
        |watch: &mut Watch| is_chosen(watch).then(|| (watch.number, watch.event.clone(), watch.known_status()));
    owners.watches.iter_mut().filter_map(describe).collect()
}

/// Another thread may have ended it already. Only a write may have a status that is no end.
fn end(number: u64, status: i32) {
    let Some(mut owners) = Owners::lock() else { return };
    let Some(at) = owners.watches.iter().position(|watch| watch.number == number) else { return };
    let mut watch = owners.watches.remove(at);
    watch.end(status == CL_COMPLETE);
    if status > CL_COMPLETE {
        owners.add_unwatched(watch.transfer.clone(), watch.enqueued.clone());
    }
    drop(owners);
}

/// A command has this event.
pub fn observe_event(event: Handle) {
    let Some(mut owners) = Owners::lock() else { return };
    if owners.events.len() >= MAX_EVENTS {
        owners.events.clear();
    }
    owners.events.insert(event, next_number());
}

/// The program has learned something of `events` or, if there are none, of any command. It learns nothing of a later
/// transfer from them. `called_back` is the status with which the callback of the one event is about to run. The driver
/// may then hold that event's lock.
pub fn release_finished(events: &[Handle], called_back: Option<i32>) {
    let (Some(driver), Some(owners)) = (Driver::known(), Owners::lock().filter(|owners| !owners.watches.is_empty()))
    else {
        return;
    };
    let latest = events.iter().map(|event| owners.events.get(event).copied().unwrap_or(u64::MAX)).max();
    drop(owners);
    let watches = events_of(|watch| {
        let status = called_back.filter(|_| events == [watch.event.handle]);
        watch.called_back = watch.called_back.or(status.filter(|status| *status <= CL_COMPLETE));
        latest.is_none_or(|latest| watch.number < latest) && status.is_none_or(|status| status <= CL_COMPLETE)
    });
    for (number, event, known) in watches {
        // SAFETY: the event is held.
        let ask = || unsafe { driver.get_event_info(event.handle, CL_EVENT_COMMAND_EXECUTION_STATUS) }.value::<i32>();
        if let status @ ..=CL_COMPLETE = known.unwrap_or_else(|| ask().unwrap_or(CL_INVALID_EVENT)) {
            end(number, status);
        }
    }
}

/// Ends the watches of the chosen writes, which may still be running.
pub fn end_writes(mut is_chosen: impl FnMut(&Watch) -> bool) {
    let writes = events_of(|watch| watch.staging.is_none() && is_chosen(watch));
    writes.into_iter().for_each(|(number, ..)| end(number, CL_QUEUED));
}

/// Waits for the chosen transfers, and ends their watches. None of them waits for anything that the program has yet
/// to do. A callback may hold up its own queue, so it waits only where a read's data would be lost.
pub fn finish(mut is_chosen: impl FnMut(&Watch) -> bool) {
    let Some(driver) = Driver::known() else { return };
    if waits::is_in_callback() {
        end_writes(&mut is_chosen);
    }
    for (number, event, _) in events_of(|watch| is_chosen(watch)) {
        // SAFETY: the event is held.
        end(
            number,
            unsafe { driver.wait_for_events(&[event.handle]) }.map_or_else(|error| error.status(), |()| CL_COMPLETE),
        );
    }
}

/// Notes who has touched a protected page, and lets it go on. The data of a read is delivered first, since a program
/// with this mistake has usually got it in time.
pub fn on_fault(fault: Fault) -> bool {
    if !protection::has_caused(&fault) {
        return protection::may_be_resolved(&fault);
    }
    // The fault may be inside `malloc`, if the program has freed the memory.
    let was_in_malloc = Thread::current().is_in_malloc.replace(true);
    let address = fault.address as u64;
    let is_resolved = guarded(|| {
        let stack = stacks::take(0, Effort::Any);
        let Some(mut owners) = Owners::lock() else { return false };
        let has_it = |watch: &&mut Watch| watch.protected.as_ref().is_some_and(|pages| pages.range.contains(&address));
        let Some(watch) = owners.watches.iter_mut().find(has_it) else { return false };
        let (number, is_staged) = (watch.number, watch.staging.is_some());
        notes::write_plain(note::SANITIZE_TOUCHED, &[[number, address - watch.transfer.bytes.start, stack.into()]]);
        watch.give_up();
        drop(owners);
        if is_staged && !waits::is_in_callback() {
            finish(|watch| watch.number == number);
        }
        true
    });
    Thread::current().is_in_malloc.set(was_in_malloc);
    is_resolved || !protection::has_caused(&fault) || protection::restore_page(&fault)
}
