//! Intercepts the callbacks of events. A program that learns of a command's end there may never wait.

use cltrace_schema::cl::{CL_COMPLETE, CL_SUCCESS};

use super::queue::Sweep;
use super::queues::Queues;
use crate::inside::api::{Call, CallOverrides, Callback, Returned, note};
use crate::inside::features::{Hook, sanitize, waits};
use crate::inside::write::notes;

#[derive(Default)]
pub struct EventCallback {
    own: Option<*mut Forwarded>,
}

struct Forwarded {
    callback: Callback,
    /// It is for the command's end, and not for an earlier status.
    is_for_end: bool,
}

impl Hook for EventCallback {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], _: &mut CallOverrides) {
        if let [_, _, function @ (1..), user_data, ..] = passed {
            let callback = Callback { function: *function, user_data: *user_data };
            let own = Box::into_raw(Box::new(Forwarded { callback, is_for_end: call.args[1] == CL_COMPLETE as u64 }));
            (self.own, *function, *user_data) = (Some(own), on_event as *const () as u64, own as u64);
        }
    }

    unsafe fn after(&mut self, _call: &Call, returned: &mut Returned) {
        if let Some(own) = self.own.filter(|_| returned.status != CL_SUCCESS) {
            // SAFETY: the driver has refused the callback, so nothing else has the box.
            drop(unsafe { Box::from_raw(own) });
        }
    }
}

unsafe extern "C-unwind" fn on_event(event: u64, status: i32, own: *mut Forwarded) {
    // SAFETY: the driver calls each callback of an event once, with the box that the hook has made.
    let Forwarded { callback: Callback { function, user_data }, is_for_end } = *unsafe { Box::from_raw(own) };
    if is_for_end {
        notes::write_plain(note::EVENT_ENDED, &[[event, (status as u32).into()]]);
        // The driver may hold this event's lock, which a query for its status would take.
        Queues::collect(Sweep::Quick);
    }
    sanitize::before_callback(event, status);
    // SAFETY: the program gave this function for this purpose.
    waits::in_callback(|| unsafe {
        std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, i32, u64)>(function)(event, status, user_data)
    });
}
