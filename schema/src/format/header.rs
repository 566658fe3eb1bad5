//! The start of a trace file. Processes that write to one file share it through a mapping.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const MAGIC: [u8; 8] = *b"\x89CLTRACE";
/// Rises when an older reader would misread the file.
pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct FileHeader {
    pub magic: [u8; 8],
    pub version: u32,
    /// The `errno` that made a process stop recording, or 0.
    pub stopped: u32,
    /// The [`crate::settings::Run`] that the file belongs to.
    pub run: u64,
    /// A hash of the boot id of the one machine that may add to the file.
    pub machine: u64,
    /// Where unclaimed space begins.
    pub next: u64,
    /// The file was at least this long; a shorter one has been cut.
    pub length: u64,
    /// Not 0 while `cltrace record` is there to tell the user of trouble.
    pub supervised: u64,
    /// The file has had at least this many blocks, without checkpoints. Zeroed blocks look like unused space.
    pub blocks: u32,
    /// The [`pid_bit`] of each process whose ending the file wants to know.
    pub pids: u32,
}

pub const HEADER_SIZE: usize = size_of::<FileHeader>();

pub fn pid_bit(pid: u32) -> u32 {
    1 << (pid % u32::BITS)
}

/// Why a file cannot be read as a trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotATrace {
    #[error("the file is empty")]
    Empty,
    #[error("the file is not a cltrace trace")]
    Foreign,
    #[error("the trace is cut inside its header")]
    Cut,
    #[error("the trace has format version {0}, and this cltrace reads up to {VERSION}: use a newer cltrace")]
    Newer(u32),
}

impl FileHeader {
    pub fn new(run: u64, machine: u64) -> FileHeader {
        let length = HEADER_SIZE as u64;
        let (magic, version) = (MAGIC, VERSION);
        FileHeader { magic, version, stopped: 0, run, machine, next: length, length, supervised: 0, blocks: 0, pids: 0 }
    }

    pub fn parse(file: &[u8]) -> Result<FileHeader, NotATrace> {
        match FileHeader::read_from_prefix(file) {
            _ if file.is_empty() => Err(NotATrace::Empty),
            _ if !file.starts_with(&MAGIC) => Err(NotATrace::Foreign),
            Err(_) => Err(NotATrace::Cut),
            Ok((header, _)) if header.version > VERSION => Err(NotATrace::Newer(header.version)),
            Ok((header, _)) => Ok(header),
        }
    }
}
