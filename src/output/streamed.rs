//! Writes a large file without filling the page cache.

use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::thread::JoinHandle;

/// A smaller file stays in the cache, for whatever opens it next.
const CACHED: u64 = 256 << 20;
const STEP: u64 = 32 << 20;

/// Gigabytes of output would push everything else out of memory. And in a virtual machine, pages that the
/// kernel has not used lately take five times as long to fill as those that it gets back from here.
pub struct Streamed<W> {
    out: W,
    written: u64,
    next: u64,
    /// Writing pages back and freeing them takes a third of the kernel's time, so another thread asks for it.
    freeing: Option<JoinHandle<i32>>,
}

impl<W> Streamed<W> {
    pub fn new(out: W) -> Streamed<W> {
        Streamed { out, written: 0, next: CACHED, freeing: None }
    }
}

impl<W: Write + AsFd> Write for Streamed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.written += count as u64;
        if self.written >= self.next && self.freeing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.next = self.written + STEP;
            let file = self.out.as_fd().try_clone_to_owned()?;
            // SAFETY: it is only advice about an open descriptor, and a pipe or a terminal refuses it.
            let free = move || unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
            self.freeing = Some(std::thread::spawn(free));
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
