//! Intercepts the callbacks of contexts and builds: it stores what each says, then calls the program's own.

use std::ffi::{CStr, c_char, c_void};

use cltrace_schema::format::calls::Cell;

use super::{builds, store};
use crate::inside::api::{Call, CallOverrides, Callback, note};
use crate::inside::driver::Driver;
use crate::inside::features::Hook;
use crate::inside::sys::leak;
use crate::inside::write::notes;

const MAX_MESSAGE: usize = 4096;

/// A driver never says when it is done with such a callback, so it is never freed.
fn redirect(call: &Call, passed: &mut [u64], listener: *const ()) {
    if let Some([function, user_data, ..]) = call.plan.notify.map(|at| &mut passed[at..]) {
        let own = if *function == 0 {
            std::ptr::null()
        } else {
            &raw const *leak(Callback { function: *function, user_data: *user_data })
        };
        (*function, *user_data) = (listener as u64, own as u64);
    }
}

#[derive(Default)]
pub struct ContextCallback;

impl Hook for ContextCallback {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], _: &mut CallOverrides) {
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
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], _: &mut CallOverrides) {
        // Without a callback the build is synchronous, and must stay so.
        if call.plan.notify.is_some_and(|at| passed[at] != 0) && Driver::of(call).is_some() {
            redirect(call, passed, on_build_end as *const ());
        }
    }
}

unsafe extern "C-unwind" fn on_build_end(program: u64, own: &Callback) {
    // SAFETY: the driver passes a live program, which a callback may query.
    if let Some(key) = store(&|| Some(unsafe { builds::outcome(Driver::known()?, program, None) })) {
        notes::write(note::BUILD_ENDED, &[program], &[], key);
    }
    // SAFETY: the program gave this function for this purpose.
    unsafe { std::mem::transmute::<u64, unsafe extern "C-unwind" fn(u64, u64)>(own.function)(program, own.user_data) };
}
