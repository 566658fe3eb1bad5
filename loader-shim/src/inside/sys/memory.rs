//! Reads the program's memory without ever faulting.
//!
//! A driver refuses a call with a NULL queue without touching the wild pointer beside it. So memory
//! is read directly only where the driver has been, or on the thread's own stack. Elsewhere the
//! kernel copies it, and reports a bad address as an error.

use std::borrow::Cow;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ops::Range;

use cltrace_schema::format::bytes::word;
use cltrace_schema::properties::Awaited;
use zerocopy::IntoBytes;

use super::thread::Thread;
use crate::machine;

/// A copy grows by this much at a time, so a wild length fails before it has cost much.
const STEP: usize = 1 << 20;
/// No page is smaller, so a read that stays inside one of these is all readable or not at all.
const PAGE: u64 = 4096;
const MAX_PROPERTIES: usize = 1024;

/// The tracer's own frames take less of the stack than this.
const OWN_FRAMES: usize = 64 << 10;

/// The program's memory during one call. What it lends lasts only as long as the call's arguments.
pub struct Memory<'call> {
    readable: Range<usize>,
    /// The driver has accepted the call.
    is_proven: bool,
    call: PhantomData<&'call ()>,
}

impl<'call> Memory<'call> {
    /// # Safety
    /// Only what the driver has just read or written is asked for.
    pub unsafe fn proven(_args: &'call [u64]) -> Memory<'call> {
        Memory { readable: 0..usize::MAX, is_proven: true, call: PhantomData }
    }

    #[inline]
    pub fn unproven(_args: &'call [u64]) -> Memory<'call> {
        Memory { readable: Thread::current().live_stack(), is_proven: false, call: PhantomData }
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    /// For an input that starts at `address`. Success shows that the driver has read its start, but the driver may
    /// stop sooner than the arguments say: at the end of a property list's last value, or at the size of a kernel's
    /// parameter. So only the first page is read directly.
    pub fn for_input(self, address: u64) -> Memory<'call> {
        let page = (address - address % PAGE) as usize;
        if self.is_proven { Memory { readable: page..page.saturating_add(PAGE as usize), ..self } } else { self }
    }

    pub fn bytes(&self, address: u64, len: usize) -> Option<Cow<'call, [u8]>> {
        let start = address as usize;
        if !self.readable.contains(&start) || len > self.readable.end - start {
            let copy = read_bytes(address, len);
            if copy.is_some() || !self.is_proven || kernel_copies() {
                return copy.map(Cow::Owned);
            }
        }
        // SAFETY: the range is readable, or the driver has accepted it and there is no other way to read it.
        Some(unsafe { std::slice::from_raw_parts(start as *const u8, len) }.into())
    }

    /// An array of handles, sizes or pointers.
    pub fn words(&self, address: u64, count: usize) -> Option<Vec<u64>> {
        Some(self.bytes(address, count.checked_mul(8)?)?.chunks(8).map(word).collect())
    }

    /// A property list with its terminator.
    pub fn properties(&self, address: u64) -> Option<Vec<u8>> {
        let (mut words, mut awaited) = (Vec::<u64>::new(), Awaited::Key);
        while words.len() < MAX_PROPERTIES && awaited != Awaited::Nothing {
            let value = word(&self.bytes(address.wrapping_add(8 * words.len() as u64), 8)?);
            words.push(value);
            awaited = awaited.after(value);
        }
        Some(words.as_bytes().to_vec())
    }

    /// A C string without its terminator, cut at `limit`.
    pub fn string(&self, address: u64, limit: usize) -> Option<Cow<'call, [u8]>> {
        if self.is_proven() {
            // SAFETY: the driver has read the string.
            let bytes = unsafe { CStr::from_ptr(address as *const _) }.to_bytes();
            return Some(bytes[..bytes.len().min(limit)].into());
        }
        let mut bytes = Vec::new();
        while bytes.len() < limit {
            let done = bytes.len();
            bytes = extended(bytes, address, (PAGE - address.wrapping_add(done as u64) % PAGE) as usize)?;
            if let Ok(rest) = CStr::from_bytes_until_nul(&bytes[done..]) {
                bytes.truncate(done + rest.count_bytes());
                break;
            }
        }
        Some(bytes.into())
    }
}

/// A C string without its terminator, cut at `limit`.
pub fn read_string(address: u64, limit: usize) -> Option<Vec<u8>> {
    Memory { readable: 0..0, is_proven: false, call: PhantomData }.string(address, limit).map(Cow::into_owned)
}

pub fn read_word(address: u64) -> Option<u64> {
    read_bytes(address, 8).map(|bytes| word(&bytes))
}

/// `live` is the part of this thread's stack that lies above the caller.
pub fn read_stack_word(live: &Range<usize>, address: u64) -> Option<u64> {
    // The unwinder's own frames lie below that part, and on a fiber there is none.
    let own = &raw const address as usize;
    let readable =
        own..if live.start.wrapping_sub(own) < OWN_FRAMES { live.end } else { own.next_multiple_of(PAGE as usize) };
    Memory { readable, is_proven: false, call: PhantomData }.bytes(address, 8).map(|bytes| word(&bytes))
}

/// A sandbox may forbid the system call. A failed copy then says nothing about the address.
pub fn kernel_copies() -> bool {
    let byte = 0u8;
    read_bytes(&raw const byte as u64, 1).is_some()
}

pub fn read_bytes(address: u64, len: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < len {
        let step = STEP.min(len - bytes.len());
        bytes = extended(bytes, address, step)?;
    }
    Some(bytes)
}

/// Adds the next `len` bytes of what starts at `address`.
fn extended(mut bytes: Vec<u8>, address: u64, len: usize) -> Option<Vec<u8>> {
    bytes.try_reserve(len).ok()?;
    let local = libc::iovec { iov_base: bytes.spare_capacity_mut().as_mut_ptr().cast(), iov_len: len };
    let remote = libc::iovec { iov_base: address.checked_add(bytes.len() as u64)? as *mut _, iov_len: len };
    // SAFETY: the kernel checks the source, and the length grows only over bytes that it has written.
    // The thread's id stands for the process, whose own id fails once `main` has called `pthread_exit`.
    unsafe {
        if libc::process_vm_readv(machine::thread_id(), &local, 1, &remote, 1, 0) != len as isize {
            return None;
        }
        bytes.set_len(bytes.len() + len);
    }
    Some(bytes)
}

/// `None` when there is no memory for so many, where `vec!` would end the process.
pub fn zeros(count: usize) -> Option<Vec<u8>> {
    zerocopy::FromZeros::new_vec_zeroed(count).ok()
}

/// Answers a `clGet*Info` query with `bytes`, and returns its status.
///
/// # Safety
/// `value` is null or has room for `size` bytes, and `size_ret` is null or writable.
pub unsafe fn answer(bytes: &[u8], size: usize, value: *mut u8, size_ret: *mut usize) -> i32 {
    if !value.is_null() && size < bytes.len() {
        return cltrace_schema::cl::CL_INVALID_VALUE;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if !value.is_null() {
            value.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        if !size_ret.is_null() {
            size_ret.write_unaligned(bytes.len());
        }
    }
    0
}
