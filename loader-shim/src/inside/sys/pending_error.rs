//! Errors that arise where the recording cannot be stopped at once: in the allocator, in a signal handler, or in
//! the middle of a panic. The next slow path stops it.

use std::io;
use std::panic::PanicHookInfo;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::loaded::GENERATION;
use crate::trace_file;

#[derive(Clone, Copy)]
pub enum PendingError {
    OutOfMemory = 1,
    Truncated,
}

static RAISED: AtomicU8 = AtomicU8::new(0);
static PANIC: OnceLock<String> = OnceLock::new();

pub fn raise(error: PendingError) {
    RAISED.store(error as u8, Relaxed);
    GENERATION.fetch_add(1, Relaxed);
}

pub fn raised() -> Option<io::Error> {
    match RAISED.load(Relaxed) {
        0 => None,
        raised if raised == PendingError::OutOfMemory as u8 => Some(io::Error::from_raw_os_error(libc::ENOMEM)),
        _ => Some(trace_file::overwritten()),
    }
}

pub fn remember_panic(panic: &PanicHookInfo) {
    let at = panic.location().map(|location| format!(" at {location}")).unwrap_or_default();
    let _ = PANIC.set(format!("a bug in cltrace: it panicked{at}: {}", panic.payload_as_str().unwrap_or_default()));
}

/// The message of the first panic.
pub fn panic_message() -> &'static str {
    PANIC.get().map_or("a bug in cltrace: it panicked", String::as_str)
}
