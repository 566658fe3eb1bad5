//! Intercepts the callback for a command's end. A program that learns of it there may never wait.

use cltrace_schema::cl::{CL_COMPLETE, CL_SUCCESS};

use super::queue::Sweep;
use super::queues::Queues;
use crate::inside::api::{Call, CallOverrides, Callback, Returned, note};
use crate::inside::features::Hook;
use crate::inside::write::notes;

#[derive(Default)]
pub struct EventCallback {
    own: Option<*mut Callback>,
}

impl Hook for EventCallback {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], _: &mut CallOverrides) {
        if let ([_, _, function @ (1..), user_data, ..], true) = (passed, call.args[1] == CL_COMPLETE as u64) {
            let own = Box::into_raw(Box::new(Callback { function: *function, user_data: *user_data }));
            (self.own, *function, *user_data) = (Some(own), on_event_end as *const () as u64, own as u64);
        }
    }

    unsafe fn after(&mut self, _call: &Call, returned: &mut Returned) {
        if let Some(own) = self.own.filter(|_| returned.status != CL_SUCCESS) {
            // SAFETY: the driver has refused the callback, so nothing else has the box.
            drop(unsafe { Box::from_raw(own) });
        }
    }
}

unsafe extern "C-unwind" fn on_event_end(event: u64, status: i32, own: *mut Callback) {
    // SAFETY: the driver calls each callback of an event once, with the box that the hook has made.
    let Callback { function, user_data } = *unsafe { Box::from_raw(own) };
    notes::write_plain(note::EVENT_ENDED, &[[event, (status as u32).into()]]);
    // The driver may hold this event's lock, which a query for its status would take.
    Queues::collect(Sweep::Quick);
    // SAFETY: the program gave this function for this purpose.
    unsafe {
        std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, i32, u64)>(function)(event, status, user_data)
    };
}
