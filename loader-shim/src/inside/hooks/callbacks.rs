//! Listens in on the callbacks of contexts, builds and events, then passes each on to the program's own.

use std::ffi::{CStr, c_char, c_void};

use cltrace_schema::cl::{CL_COMPLETE, CL_SUCCESS};
use cltrace_schema::format::calls::Cell;

use super::Hook;
use crate::inside::attach::driver::Driver;
use crate::inside::device::{Queues, Sweep};
use crate::inside::evidence;
use crate::inside::sys::keep;
use crate::inside::wrap::{Call, Returned, note, notes};

const MAX_MESSAGE: usize = 4096;

/// The program's own function and data.
struct Callback {
    function: u64,
    user_data: u64,
}

/// A driver never says when it is done with such a callback, so it is kept.
fn redirect(call: &Call, passed: &mut [u64], listener: *const ()) {
    if let Some([function, user_data, ..]) = call.plan.notify.map(|at| &mut passed[at..]) {
        let own = if *function == 0 {
            std::ptr::null()
        } else {
            &raw const *keep(Callback { function: *function, user_data: *user_data })
        };
        (*function, *user_data) = (listener as u64, own as u64);
    }
}

#[derive(Default)]
pub struct ContextCallback;

impl Hook for ContextCallback {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64]) {
        // Data without a function is a mistake that the driver must still see.
        if call.plan.notify.is_some_and(|at| passed[at] != 0 || passed[at + 1] == 0) {
            redirect(call, passed, on_message as *const ());
        }
    }
}

unsafe extern "C-unwind" fn on_message(
    text: *const c_char,
    detail: *const c_void,
    size: usize,
    own: Option<&Callback>,
) {
    if !text.is_null() {
        // SAFETY: the driver passes a C string.
        let bytes = unsafe { CStr::from_ptr(text) }.to_bytes();
        notes::write(note::CONTEXT_MESSAGE, &[text as u64], &[Cell::Bytes(&bytes[..bytes.len().min(MAX_MESSAGE)])], 0);
    }
    if let Some(own) = own {
        type Notify = unsafe extern "C-unwind" fn(*const c_char, *const c_void, usize, u64);
        // SAFETY: the program gave this function for this purpose.
        unsafe { std::mem::transmute::<u64, Notify>(own.function)(text, detail, size, own.user_data) };
    }
}

#[derive(Default)]
pub struct BuildCallback;

impl Hook for BuildCallback {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64]) {
        // Without a callback the build is synchronous, and must stay so.
        if call.plan.notify.is_some_and(|at| passed[at] != 0) && Driver::beside(call).is_some() {
            redirect(call, passed, on_build_end as *const ());
        }
    }
}

unsafe extern "C-unwind" fn on_build_end(program: u64, own: &Callback) {
    // SAFETY: the driver passes a live program, which a callback may query.
    if let Some(key) = unsafe { evidence::of_ended_build(program) } {
        notes::write(note::BUILD_ENDED, &[program], &[], key);
    }
    // SAFETY: the program gave this function for this purpose.
    unsafe { std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, u64)>(own.function)(program, own.user_data) };
}

/// A program that learns of a command's end from a callback may never wait, so the tracer must learn of it there too.
#[derive(Default)]
pub struct EventCallback {
    own: Option<*mut Callback>,
}

impl Hook for EventCallback {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64]) {
        if let ([_, _, function @ (1..), user_data], true) = (passed, call.args[1] == CL_COMPLETE as u64) {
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
    Queues::holding().inspect(|queues| queues.collect(Sweep::Quick));
    // SAFETY: the program gave this function for this purpose.
    unsafe {
        std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, i32, u64)>(function)(event, status, user_data)
    };
}
