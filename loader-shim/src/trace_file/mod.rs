//! A trace file that many processes add to at once.
//!
//! Each claims space through a counter in the mapped header, so none waits for another. Each holds
//! a shared `flock`, which lives as long as its mapping of the header and needs no descriptor.
//! Whoever gets the exclusive lock knows that no writer is left.

mod appender;
mod mapping;

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

pub use appender::Appender;
use cltrace_schema::format::block::BlockHeader;
use cltrace_schema::format::header::{FileHeader, HEADER_SIZE, NotATrace};
use mapping::Header;
pub use mapping::{MAPPED, Mapping};
use zerocopy::IntoBytes;

use crate::machine;

const MAX_TRIES: usize = 1000;

/// What to do about a file that another run made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Foreign {
    /// Fail with [`io::ErrorKind::AlreadyExists`].
    Refuse,
    /// Delete it if it is a trace, or else fail like that.
    Replace,
    /// Rename it to `NAME.~N~`.
    SetAside,
    /// The same, but join it while its writers are alive.
    SetAsideOrJoin,
}

pub struct TraceFile {
    header: Header,
    path: PathBuf,
    identity: (u64, u64),
    run: u64,
    /// The new name of the file that had this one's.
    pub set_aside: Option<PathBuf>,
}

impl TraceFile {
    /// Opens the trace of `run` at `path`, and creates it if need be. A trace that belongs to another
    /// machine gives [`io::ErrorKind::CrossesDevices`], since machines share no mappings. Another run's trace
    /// that is in use gives [`io::ErrorKind::ResourceBusy`]. A link is followed.
    pub fn join(path: &Path, run: u64, foreign: Foreign) -> io::Result<TraceFile> {
        let (machine, mut aside, path) = (machine::id(), None, &follow_links(path));
        // Each try after the first follows a race with another process.
        for _ in 0..MAX_TRIES {
            let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
            if !file.metadata()?.is_file() {
                return Err(io::Error::other("not a regular file"));
            }
            // Where the file system has no locks, each process assumes that it is alone.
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
                Ok(header) if header.run == run || !alone && foreign == Foreign::SetAsideOrJoin => {
                    if header.machine != machine {
                        return Err(io::ErrorKind::CrossesDevices.into());
                    }
                }
                _ if foreign == Foreign::Refuse => return Err(io::ErrorKind::AlreadyExists.into()),
                _ if !alone => {
                    return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another run is recording into it"));
                }
                Err(NotATrace::Foreign) if foreign == Foreign::Replace => {
                    return Err(io::ErrorKind::AlreadyExists.into());
                }
                // A reader may have it open, so it is never truncated.
                _ if foreign == Foreign::Replace => {
                    fs::remove_file(path)?;
                    continue;
                }
                _ => {
                    aside = Some(set_aside(path)?);
                    continue;
                }
            }
            // Trading the exclusive lock for a shared one lets others in between.
            let _ = file.lock_shared();
            if is_in_place() {
                let header = Header(Header::map(&file)?.0.listed());
                let run = header.wide(offset_of!(FileHeader, run)).load(Relaxed);
                return Ok(TraceFile { header, path: path.to_owned(), identity, run, set_aside: aside });
            }
        }
        Err(overwritten())
    }

    /// Whether the mapped file still holds this trace. If it is truncated, only a process that handles SIGBUS may ask.
    pub fn is_own(&self) -> bool {
        self.header.wide(offset_of!(FileHeader, run)).load(Relaxed) == self.run
    }

    /// Whether the trace is still at its path, with all its length. It touches no mapping until it knows that.
    pub fn is_in_place(&self) -> bool {
        let is_whole = |now: fs::Metadata| {
            identity(&now) == self.identity
                && now.len() >= HEADER_SIZE as u64
                && now.len() >= self.header.wide(offset_of!(FileHeader, length)).load(Relaxed)
        };
        fs::metadata(&self.path).is_ok_and(is_whole) && self.is_own()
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
        // The header is read first, since it grows only after the file has.
        let promised = self.header.wide(offset_of!(FileHeader, length)).load(Relaxed);
        if !self.is_own() || file.metadata()?.len() < promised {
            return Err(overwritten());
        }
        let step = |next: u64| Some(next.next_multiple_of(page) + size);
        let (Ok(next) | Err(next)) =
            self.header.wide(offset_of!(FileHeader, next)).fetch_update(Relaxed, Relaxed, step);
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
        self.header.wide(offset_of!(FileHeader, length)).fetch_max(offset + size, Relaxed);
        Mapping::new(&file, offset, size as usize).map(Mapping::listed)
    }

    /// Marks the trace as cut short. True for the first process that does.
    pub fn mark_stopped(&self, error: &io::Error) -> bool {
        let code = error.raw_os_error().unwrap_or(libc::EIO) as u32;
        self.header.narrow(offset_of!(FileHeader, stopped)).compare_exchange(0, code, Relaxed, Relaxed).is_ok()
    }

    /// Makes claimed space a block. `payload` is the `header.committed` bytes that it starts with.
    pub fn publish(&self, space: &mut Mapping, header: &BlockHeader, payload: &[u8]) {
        space.publish(header, payload);
        self.header.count_block();
    }

    /// Asks the process's parent to store how it ends.
    pub fn watch(&self, pid: u32) {
        self.header.watch(pid);
    }

    /// The bytes that all its writers have claimed.
    pub fn claimed(&self) -> u64 {
        self.header.wide(offset_of!(FileHeader, next)).load(Relaxed)
    }

    pub fn is_supervised(&self) -> bool {
        self.header.wide(offset_of!(FileHeader, supervised)).load(Relaxed) != 0
    }

    pub fn set_supervised(&self, supervised: bool) {
        self.header.wide(offset_of!(FileHeader, supervised)).store(supervised.into(), Relaxed);
    }

    /// Gives up the lock that a forked child inherited.
    ///
    /// # Safety
    /// `self` is never used or dropped afterwards.
    pub unsafe fn abandon(&self) {
        // SAFETY: the caller is done with the mapping.
        drop(unsafe { ptr::read(&self.header) });
    }

    /// A program may close any descriptor, so none is kept. If the file has moved, the kernel knows where.
    fn reopen(&self) -> io::Result<File> {
        let open = |path: &Path| {
            let file = OpenOptions::new().read(true).write(true).open(path)?;
            let same = identity(&file.metadata()?) == self.identity;
            if same { Ok(file) } else { Err(io::Error::from_raw_os_error(libc::ESTALE)) }
        };
        open(&self.path).or_else(|error| {
            let start = self.header.0.at(0) as usize;
            let link = format!("/proc/self/map_files/{start:x}-{:x}", start + self.header.0.size());
            fs::read_link(link).and_then(|moved| open(&moved)).map_err(|_| error)
        })
    }
}

/// The error for a trace that something else has changed.
pub fn overwritten() -> io::Error {
    io::Error::other("the file was truncated or overwritten")
}

/// The path that a link leads to in the end, whether or not a file is there. A link to a descriptor is left alone.
pub fn follow_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok().filter(|_| !is_descriptor(link))?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

/// Whether the path is like `/proc/self/fd/1`, where `/dev/stdout` leads.
pub fn is_descriptor(path: &Path) -> bool {
    path.parent().and_then(|folder| folder.canonicalize().ok()).is_some_and(|folder| folder.starts_with("/proc"))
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

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let numbered = |number: u32| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".~{number}~"));
        PathBuf::from(name)
    };
    let free = (1..).map(numbered).find(|name| name.symlink_metadata().is_err()).expect("some number is free");
    fs::rename(path, &free).map(|()| free)
}

/// Growing a file past `RLIMIT_FSIZE` raises SIGXFSZ, which would kill the process.
pub fn check_size_limit(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is a valid place to write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if size > limit.rlim_cur { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}
