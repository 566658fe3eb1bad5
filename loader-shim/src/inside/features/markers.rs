//! The functions that `include/cltrace.h` and the Python module give a program: named ranges, pause and resume. The
//! header asks a platform for them, and the module finds the exports.

use std::ffi::c_char;

use cltrace_schema::format::calls::Cell;

use super::windows;
use crate::inside::api::note;
use crate::inside::sys::memory::read_string;
use crate::inside::write::recording::Recording;
use crate::inside::write::{guarded, notes};

const MAX_NAME: usize = 256;

pub fn function(name: &[u8]) -> Option<*const ()> {
    match name {
        b"clPushRangeCLTRACE" => Some(push_range as *const ()),
        b"clPopRangeCLTRACE" => Some(pop_range as *const ()),
        b"clPauseCLTRACE" => Some(pause as *const ()),
        b"clResumeCLTRACE" => Some(resume as *const ()),
        _ => None,
    }
}

thread_local! {
    /// A bit for each open range, set if its beginning is in the trace. The innermost is the lowest.
    static RECORDED: std::cell::Cell<u128> = const { std::cell::Cell::new(0) };
}

#[unsafe(export_name = "clPushRangeCLTRACE")]
extern "C" fn push_range(name: *const c_char) {
    guarded(|| {
        let is_recorded = Recording::current().is_some() && windows::is_open();
        RECORDED.set(RECORDED.get() << 1 | u128::from(is_recorded));
        if is_recorded {
            let text = read_string(name as u64, MAX_NAME).unwrap_or_default();
            notes::write(note::RANGE_BEGAN, &[name as u64], &[Cell::Bytes(&text[..text.len().min(MAX_NAME)])], 0);
        }
    });
}

#[unsafe(export_name = "clPopRangeCLTRACE")]
extern "C" fn pop_range() {
    if RECORDED.replace(RECORDED.get() >> 1) & 1 != 0 {
        notes::write(note::RANGE_ENDED, &[], &[], 0);
    }
}

#[unsafe(export_name = "clPauseCLTRACE")]
extern "C" fn pause() {
    guarded(|| windows::set_paused(true));
}

#[unsafe(export_name = "clResumeCLTRACE")]
extern "C" fn resume() {
    guarded(|| windows::set_paused(false));
}
