//! Adds a fact about a process to a trace, for a caller that need not be recording. Nothing here allocates or
//! takes a lock of this process, since programs wait for their children in signal handlers.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader};
use cltrace_schema::format::facts::{Ended, Ending, Fact};
use cltrace_schema::format::header::{FileHeader, HEADER_SIZE, pid_bit};
use cltrace_schema::format::record;
use zerocopy::IntoBytes;

use super::check_size_limit;
use super::mapping::Header;

pub struct Appender {
    file: File,
    pub header: FileHeader,
}

impl Appender {
    pub fn open(path: &CStr) -> io::Result<Appender> {
        // SAFETY: the path is a C string. `File::open` would allocate for a long one.
        let descriptor = unsafe { libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC | libc::O_NONBLOCK) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is open, and has no other owner.
        let file = unsafe { File::from_raw_fd(descriptor) };
        let mut start = [0; HEADER_SIZE];
        file.read_exact_at(&mut start, 0)?;
        let header = FileHeader::parse(&start).map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(Appender { file, header })
    }

    /// Whether the process may have recorded into this trace.
    pub fn may_hold(&self, run: u64, machine: u64, pid: u32) -> bool {
        (self.header.run, self.header.machine) == (run, machine) && self.header.pids & pid_bit(pid) != 0
    }

    /// `fact` is a few numbers. It is false if the file has been compacted meanwhile, and must be opened again.
    pub fn append(&self, fact: &Fact) -> io::Result<bool> {
        // Where the file system has no locks, nothing is compacted either.
        let _ = self.file.lock_shared();
        let now = self.file.metadata()?;
        if now.nlink() == 0 {
            return Ok(false);
        }
        if now.len() < self.header.length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (mut buffer, mut block) = ([0; record::SHORT], [0; BLOCK_HEADER_SIZE + record::SHORT]);
        let payload = record::encode_short(fact, &mut buffer);
        let size = BLOCK_HEADER_SIZE + payload.len();
        block[..BLOCK_HEADER_SIZE].copy_from_slice(BlockHeader::of_run_facts(payload, size).as_bytes());
        block[BLOCK_HEADER_SIZE..size].copy_from_slice(payload);

        let header = Header::map(&self.file)?;
        let offset = header.wide(offset_of!(FileHeader, next)).fetch_add(size as u64, Relaxed);
        check_size_limit(offset + size as u64)?;
        self.file.write_all_at(&block[..size], offset)?;
        header.wide(offset_of!(FileHeader, length)).fetch_max(offset + size as u64, Relaxed);
        header.count_block();
        // Whether a kill was meant shows in how the parent goes on to end.
        if let Fact::Ended(Ended { ending: Ending::Signalled(_), witness, .. }) = fact {
            header.watch(*witness);
        }
        Ok(true)
    }
}
