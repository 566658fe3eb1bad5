//! Ends watches: when the program can know that their transfers are over, or when it touches their memory.
//!
//! The program may learn of one command's end from any later command. So after each wait, poll and callback, every
//! watch ends whose transfer is complete. That can miss a mistake, and never makes one up.

use std::sync::Arc;

use cltrace_schema::cl::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_INVALID_EVENT, CL_QUEUED};

use super::owners::Owners;
use super::watch::Watch;
use crate::inside::api::note;
use crate::inside::driver::{Driver, Owned};
use crate::inside::features::stacks::{self, Effort};
use crate::inside::features::waits;
use crate::inside::sys::handlers::Fault;
use crate::inside::sys::protection;
use crate::inside::sys::thread::Thread;
use crate::inside::write::{guarded, notes};
use crate::opencl::{Handle, OpenCl};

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

/// `called_back` is the event whose callback is about to run, with its status. The driver may hold that event's lock.
pub fn release_finished(called_back: Option<(Handle, i32)>) {
    let Some(driver) = Driver::known() else { return };
    let watches = events_of(|watch| {
        let status = called_back.filter(|(event, _)| *event == watch.event.handle).map(|(_, status)| status);
        watch.called_back = watch.called_back.or(status.filter(|status| *status <= CL_COMPLETE));
        status.is_none_or(|status| status <= CL_COMPLETE)
    });
    for (number, event, known) in watches {
        // SAFETY: the event is held.
        let ask = || unsafe { driver.get_event_info(event.handle, CL_EVENT_COMMAND_EXECUTION_STATUS) }.value::<i32>();
        if let status @ ..=CL_COMPLETE = known.unwrap_or_else(|| ask().unwrap_or(CL_INVALID_EVENT)) {
            end(number, status);
        }
    }
}

/// Waits for the chosen transfers, and ends their watches. None of them waits for anything that the program has yet
/// to do. A callback may hold up its own queue, so it waits only where a read's data would be lost.
pub fn finish(mut is_chosen: impl FnMut(&Watch) -> bool) {
    let Some(driver) = Driver::known() else { return };
    if waits::is_in_callback() {
        let writes = events_of(|watch| is_chosen(watch) && watch.staging.is_none());
        writes.into_iter().for_each(|(number, ..)| end(number, CL_QUEUED));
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
