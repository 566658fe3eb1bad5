//! Takes away the program's access to some of its own pages for a while.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::handlers::{self, Fault};
use super::memory::read_bytes;
use super::thread::Thread;
use crate::machine;
use crate::ranges::Ranges;

/// The `si_code` of an access that a page's protection forbids.
const SEGV_ACCERR: c_int = 2;

/// A forked child inherits the protection, and this with it.
static PROTECTED: Ranges = Ranges::new();
/// How many times access has been given back.
static RESTORED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Forbidden {
    Writing,
    Everything,
}

pub struct ProtectedPages {
    pub range: Range<u64>,
    forbidden: Forbidden,
}

/// The whole pages in `range`, if it has any and they can be protected. `on_fault` is to handle SIGSEGV.
///
/// The thread's stack never can be: a signal's frame may have to go there.
pub fn protectable(range: &Range<u64>, on_fault: fn(Fault) -> bool) -> Option<Range<u64>> {
    let size = machine::page_size() as u64;
    let pages = range.start.checked_next_multiple_of(size)?..range.end - range.end % size;
    let stack = Thread::current().live_stack();
    let is_protectable = !pages.is_empty()
        && !stack.is_empty()
        && !stack.contains(&(range.start as usize))
        && is_ordinary(pages.start)
        && is_ordinary(pages.end - 1)
        && handlers::is_interposing()
        && handlers::SEGMENTATION_FAULT.install(on_fault);
    is_protectable.then_some(pages)
}

/// Whether a byte can be read and written, and is not a device's. The kernel copies it onto itself.
fn is_ordinary(address: u64) -> bool {
    let byte = libc::iovec { iov_base: address as *mut _, iov_len: 1 };
    // SAFETY: the kernel checks the address, and the byte keeps its value.
    unsafe { libc::process_vm_readv(machine::thread_id(), &byte, 1, &byte, 1, 0) == 1 }
}

fn set_access(range: &Range<u64>, access: c_int) -> bool {
    // SAFETY: the shim has no reference into the program's pages, and the handler resolves any fault there.
    unsafe { libc::mprotect(range.start as *mut _, (range.end - range.start) as usize, access) == 0 }
}

impl ProtectedPages {
    /// `range` is from [`protectable`].
    pub fn new(range: Range<u64>, forbidden: Forbidden) -> ProtectedPages {
        PROTECTED.insert(range.start as usize..range.end as usize);
        set_access(&range, if forbidden == Forbidden::Writing { libc::PROT_READ } else { libc::PROT_NONE });
        ProtectedPages { range, forbidden }
    }

    /// Gives access back. Returns false if the program has unmapped the pages meanwhile.
    pub fn restore(self) -> bool {
        let is_replaced = match self.forbidden {
            Forbidden::Writing => is_ordinary(self.range.start),
            Forbidden::Everything => read_bytes(self.range.start, 1).is_some(),
        };
        let is_restored = !is_replaced && set_access(&self.range, libc::PROT_READ | libc::PROT_WRITE);
        RESTORED.fetch_add(1, SeqCst);
        PROTECTED.remove(self.range.start as usize);
        is_restored
    }
}

/// Whether the fault is on a page that is protected now.
pub fn has_caused(fault: &Fault) -> bool {
    fault.code == SEGV_ACCERR && PROTECTED.contains(fault.address)
}

/// Gives back the one page of such a fault, where its [`ProtectedPages`] are out of reach, as in a forked child.
pub fn restore_page(fault: &Fault) -> bool {
    let (size, address) = (machine::page_size() as u64, fault.address as u64);
    let start = address - address % size;
    set_access(&(start..start + size), libc::PROT_READ | libc::PROT_WRITE)
}

/// Whether another thread may have given the page back since the fault, so that the instruction should run again.
pub fn may_be_resolved(fault: &Fault) -> bool {
    thread_local! {
        static SEEN: Cell<u64> = const { Cell::new(0) };
    }
    let restored = RESTORED.load(SeqCst);
    fault.code == SEGV_ACCERR && SEEN.replace(restored) != restored
}
