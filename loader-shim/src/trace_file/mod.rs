//! A trace file that many processes add to at once.
//!
//! Each claims space through a counter in the mapped header, so none waits for another. Each holds
//! a shared `flock`, which lives as long as its mapping of the header and needs no descriptor.
//! Whoever gets the exclusive lock knows that no writer is left.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, MARKER};
use cltrace_schema::format::header::{FileHeader, HEADER_SIZE, NotATrace};
use zerocopy::IntoBytes;

use crate::machine;

/// What to do about a file that another run made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Foreign {
    /// Fail with [`io::ErrorKind::AlreadyExists`].
    Refuse,
    /// Rename it to `NAME.~N~`, or join it while its writers are alive.
    SetAside,
}

pub struct TraceFile {
    header: Mapping,
    path: PathBuf,
    identity: (u64, u64),
}

impl TraceFile {
    /// Opens the trace of `run` at `path`, and creates it if need be. A trace that belongs to another
    /// machine gives [`io::ErrorKind::CrossesDevices`], since machines share no mappings.
    pub fn join(path: &Path, run: u64, foreign: Foreign) -> io::Result<TraceFile> {
        let machine = machine::id();
        loop {
            let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
            if !file.metadata()?.is_file() {
                return Err(io::Error::other("not a regular file"));
            }
            // Where the file system has no locks, each process takes itself to be alone.
            let alone = !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            if !alone {
                file.lock_shared()?;
            }
            let identity = identity(&file.metadata()?);
            let is_in_place = || fs::metadata(path).is_ok_and(|now| self::identity(&now) == identity);
            if !is_in_place() {
                continue;
            }
            let mut start = [0; HEADER_SIZE];
            let len = file.read_at(&mut start, 0)?;
            match FileHeader::parse(&start[..len]) {
                Err(NotATrace::Empty) if alone => begin(&file, path, FileHeader::new(run, machine))?,
                Err(NotATrace::Empty) => continue,
                Ok(header) if header.run == run || !alone && foreign == Foreign::SetAside => {
                    if header.machine != machine {
                        return Err(io::ErrorKind::CrossesDevices.into());
                    }
                }
                _ if alone && foreign == Foreign::SetAside => {
                    set_aside(path)?;
                    continue;
                }
                _ => return Err(io::ErrorKind::AlreadyExists.into()),
            }
            // Trading the exclusive lock for a shared one lets others in between.
            let _ = file.lock_shared();
            if is_in_place() {
                let header = Mapping::new(&file, 0, machine::page_size())?;
                return Ok(TraceFile { header, path: path.to_owned(), identity });
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Claims at least `size` bytes of the file, and maps them. The disk's blocks are reserved first,
    /// because a store to a page that has none raises SIGBUS.
    pub fn claim(&self, size: usize) -> io::Result<Mapping> {
        let page = machine::page_size() as u64;
        let size = (size as u64).next_multiple_of(page);
        let file = self.reopen()?;
        let step = |next: u64| Some(next.next_multiple_of(page) + size);
        let (Ok(next) | Err(next)) = self.field(offset_of!(FileHeader, next)).fetch_update(Relaxed, Relaxed, step);
        let offset = next.next_multiple_of(page);
        check_size_limit(offset + size)?;
        loop {
            // SAFETY: the descriptor is open.
            match unsafe { libc::posix_fallocate(file.as_raw_fd(), offset as i64, size as i64) } {
                0 => break,
                libc::EINTR => {}
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
        self.field(offset_of!(FileHeader, length)).fetch_max(offset + size, Relaxed);
        Mapping::new(&file, offset, size as usize)
    }

    /// Marks the trace as cut short. True for the first process that does.
    pub fn mark_stopped(&self, error: &io::Error) -> bool {
        let code = error.raw_os_error().unwrap_or(libc::EIO) as u32;
        // SAFETY: the field is aligned, lies in the mapping, and is only ever written atomically.
        let stopped = unsafe { AtomicU32::from_ptr(self.header.at(offset_of!(FileHeader, stopped)).cast()) };
        stopped.compare_exchange(0, code, Relaxed, Relaxed).is_ok()
    }

    /// The bytes that all its writers have claimed.
    pub fn claimed(&self) -> u64 {
        self.field(offset_of!(FileHeader, next)).load(Relaxed)
    }

    pub fn is_supervised(&self) -> bool {
        self.field(offset_of!(FileHeader, supervised)).load(Relaxed) != 0
    }

    pub fn set_supervised(&self, supervised: bool) {
        self.field(offset_of!(FileHeader, supervised)).store(supervised.into(), Relaxed);
    }

    /// Gives up the lock that a forked child inherited.
    ///
    /// # Safety
    /// `self` is never used or dropped afterwards.
    pub unsafe fn abandon(&self) {
        // SAFETY: the caller is done with the mapping.
        drop(unsafe { ptr::read(&self.header) });
    }

    fn field(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers name aligned fields of the header, which are only ever written atomically.
        unsafe { AtomicU64::from_ptr(self.header.at(offset).cast()) }
    }

    /// A program may close any descriptor, so none is kept. If the file has moved, the kernel knows where.
    fn reopen(&self) -> io::Result<File> {
        let open = |path: &Path| {
            let file = OpenOptions::new().read(true).write(true).open(path)?;
            let same = identity(&file.metadata()?) == self.identity;
            if same { Ok(file) } else { Err(io::Error::from_raw_os_error(libc::ESTALE)) }
        };
        open(&self.path).or_else(|error| {
            let start = self.header.at(0) as usize;
            let link = format!("/proc/self/map_files/{start:x}-{:x}", start + self.header.len);
            fs::read_link(link).and_then(|moved| open(&moved)).map_err(|_| error)
        })
    }
}

fn identity(metadata: &fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn begin(file: &File, path: &Path, header: FileHeader) -> io::Result<()> {
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    check_size_limit(HEADER_SIZE as u64).and_then(|()| file.write_all_at(header.as_bytes(), 0)).inspect_err(|_| {
        let _ = fs::remove_file(path);
    })
}

fn set_aside(path: &Path) -> io::Result<()> {
    let numbered = |number: u32| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".~{number}~"));
        PathBuf::from(name)
    };
    let free = (1..).map(numbered).find(|name| name.symlink_metadata().is_err());
    fs::rename(path, free.expect("some number is free"))
}

/// Growing a file past `RLIMIT_FSIZE` raises SIGXFSZ, which would kill the process.
pub fn check_size_limit(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is a valid place to write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if size > limit.rlim_cur { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}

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
    fn new(file: &File, offset: u64, len: usize) -> io::Result<Mapping> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing in use is replaced.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, file.as_raw_fd(), offset as i64) };
        match NonNull::new(start.cast()) {
            Some(start) if start.as_ptr() != libc::MAP_FAILED.cast() => Ok(Mapping { start, len }),
            _ => Err(io::Error::last_os_error()),
        }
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

    /// Makes the mapping a block. `payload` is the `header.committed` bytes that it starts with.
    pub fn publish(&mut self, header: &BlockHeader, payload: &[u8]) {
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
        // SAFETY: the range is this mapping, and its owner is done with it.
        unsafe { libc::munmap(self.at(0).cast(), self.len) };
    }
}
