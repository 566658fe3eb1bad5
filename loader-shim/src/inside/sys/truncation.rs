//! Keeps the program alive when its trace is truncated. A store to a mapped page past the end of a file raises
//! SIGBUS, and nothing can stop another process from truncating one.

use std::ffi::c_void;

use super::handlers::{self, Fault};
use super::pending_error;
use super::pending_error::PendingError;
use super::signals::KeepErrno;
use crate::machine;
use crate::trace_file::MAPPED;

pub fn guard() {
    handlers::BUS_ERROR.install(on_bus_error);
}

fn on_bus_error(Fault { code, address }: Fault) -> bool {
    let is_handled = code == libc::BUS_ADRERR && MAPPED.contains(address) && replace_page(address);
    if is_handled {
        pending_error::raise(PendingError::Truncated);
    }
    is_handled
}

/// Lets the store succeed, into memory that belongs to no file.
fn replace_page(address: usize) -> bool {
    let (_errno, size) = (KeepErrno::new(), machine::page_size());
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED);
    // SAFETY: the page is part of one of the shim's own mappings.
    unsafe { libc::mmap((address - address % size) as *mut c_void, size, access, kind, -1, 0) != libc::MAP_FAILED }
}
