//! Shared mappings of a trace file: its header, and the space that a writer has claimed.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, MARKER};
use cltrace_schema::format::header::{FileHeader, pid_bit};
use zerocopy::IntoBytes;

use crate::machine;
use crate::ranges::Ranges;

/// The mapped header, which all writers share.
pub(super) struct Header(pub Mapping);

impl Header {
    pub fn map(file: &File) -> io::Result<Header> {
        Mapping::new(file, 0, machine::page_size()).map(Header)
    }

    pub fn wide(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers name aligned fields of the header, which are only ever written atomically.
        unsafe { AtomicU64::from_ptr(self.0.at(offset).cast()) }
    }

    pub fn narrow(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: as for `wide`.
        unsafe { AtomicU32::from_ptr(self.0.at(offset).cast()) }
    }

    pub fn count_block(&self) {
        self.narrow(offset_of!(FileHeader, blocks)).fetch_add(1, Release);
    }

    pub fn watch(&self, pid: u32) {
        self.narrow(offset_of!(FileHeader, pids)).fetch_or(pid_bit(pid), Relaxed);
    }
}

/// The mappings that the process writes to for longer than a moment.
pub static MAPPED: Ranges = Ranges::new();

/// A shared mapping of part of the file. What is stored there outlives the process.
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: through a shared reference, it hands out only raw pointers and makes only atomic stores.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(super) fn new(file: &File, offset: u64, len: usize) -> io::Result<Mapping> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing in use is replaced.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, file.as_raw_fd(), offset as i64) };
        match NonNull::new(start.cast()) {
            Some(start) if start.as_ptr() != libc::MAP_FAILED.cast() => Ok(Mapping { start, len }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Adds it to [`MAPPED`], which may allocate.
    pub(super) fn listed(self) -> Mapping {
        MAPPED.insert(self.at(0) as usize..self.at(self.len) as usize);
        self
    }

    pub fn size(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn at(&self, offset: usize) -> *mut u8 {
        self.start.as_ptr().wrapping_add(offset)
    }

    /// Takes the page faults now, so that the thread that writes takes none.
    pub fn prefault(&self) {
        // SAFETY: the range is this mapping, and its contents do not change.
        unsafe { libc::madvise(self.at(0).cast(), self.len, libc::MADV_POPULATE_WRITE) };
    }

    pub(super) fn publish(&mut self, header: &BlockHeader, payload: &[u8]) {
        // SAFETY: `&mut self` is the only way to this process's view of the claimed space.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.at(0), self.len) };
        bytes[MARKER.len()..BLOCK_HEADER_SIZE].copy_from_slice(&header.as_bytes()[MARKER.len()..]);
        bytes[BLOCK_HEADER_SIZE..][..payload.len()].copy_from_slice(payload);
        // SAFETY: a mapping starts on a page, so the marker is aligned.
        unsafe { AtomicU64::from_ptr(self.at(0).cast()) }.store(u64::from_ne_bytes(MARKER), Release);
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPED.remove(self.at(0) as usize);
        // SAFETY: the range is this mapping, and its owner is done with it.
        unsafe { libc::munmap(self.at(0).cast(), self.len) };
    }
}
