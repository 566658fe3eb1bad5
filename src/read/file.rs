//! Finds the blocks of one trace file, around any damage, and loads their payloads.

use std::cell::RefCell;
use std::fs::{File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, Content, MARKER, MAX_EXPANSION, MAX_PAYLOAD};
use cltrace_schema::format::header::{FileHeader, HEADER_SIZE, MAGIC};
use zstd::bulk::Decompressor;

const LOCK_ATTEMPTS: u64 = 3;
const SEARCH_STEP: usize = 64 << 10;

pub struct TraceFile {
    pub path: PathBuf,
    pub header: FileHeader,
    pub len: u64,
    /// Byte ranges that hold something, but no block.
    pub damage: Vec<Range<u64>>,
    /// It had a writer when it was last scanned, so the scan may not have found all.
    pub is_live: bool,
    /// The blocks of data that `--replayable` has stored. Only a replay loads them.
    pub data: Vec<Block>,
    /// The blocks that were found, without checkpoints.
    blocks: u64,
    file: File,
    /// It holds the exclusive lock.
    lock: Option<File>,
    /// Space that was claimed and is not a block yet, then the end of what has been scanned.
    unused: Vec<Range<u64>>,
    scanned: u64,
}

#[derive(Clone, Copy)]
pub struct Block {
    /// Which of the trace's files it is in, and where.
    pub file: usize,
    pub offset: u64,
    pub header: BlockHeader,
}

/// The payload does not match its header.
pub struct Damaged;

impl TraceFile {
    pub fn open(path: &Path) -> Result<TraceFile> {
        let open = || {
            // Opening a pipe would wait for a writer.
            ensure!(path.metadata()?.is_file(), "it is not a regular file");
            let file = File::open(path)?;
            let header = read_header(&file)?;
            Ok(TraceFile {
                path: path.to_owned(),
                header,
                len: 0,
                damage: Vec::new(),
                is_live: false,
                data: Vec::new(),
                blocks: 0,
                file,
                lock: None,
                unused: Vec::new(),
                scanned: HEADER_SIZE as u64,
            })
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Takes the lock that keeps writers out, until this is dropped. It is false while there is one.
    pub fn lock_out_writers(&mut self) -> io::Result<bool> {
        self.lock = self.try_lock()?;
        Ok(self.lock.is_some())
    }

    /// Another reader that asks at the same moment holds the lock too, but not for long.
    fn try_lock(&self) -> io::Result<Option<File>> {
        let (mut file, mut is_reopened) = (self.file.try_clone()?, false);
        for attempt in 0..LOCK_ATTEMPTS {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(attempt)),
                // NFS gives an exclusive lock only to a descriptor that can write.
                Err(TryLockError::Error(error)) if error.raw_os_error() == Some(libc::EBADF) && !is_reopened => {
                    (file, is_reopened) = (File::options().read(true).write(true).open(&self.path)?, true)
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    pub fn has_writers(&self) -> bool {
        self.lock.is_none()
            && match self.try_lock() {
                Ok(Some(file)) => file.unlock().is_err(),
                Ok(None) => true,
                Err(_) => self.has_byte_lock(),
            }
    }

    /// NFS turns each `flock` into a lock on all bytes, which even a user who cannot write may ask about.
    fn has_byte_lock(&self) -> bool {
        // SAFETY: zeros describe the whole file, and the descriptor is open.
        unsafe {
            let mut lock = libc::flock { l_type: libc::F_WRLCK as _, ..std::mem::zeroed() };
            libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) == 0
                && i32::from(lock.l_type) != libc::F_UNLCK
        }
    }

    /// How many of the blocks that were written the scans have not found.
    pub fn lost_blocks(&self) -> u64 {
        u64::from(self.header.blocks).saturating_sub(self.blocks)
    }

    /// The header grows only after the file has, so a shorter file has lost its end.
    pub fn is_cut(&self) -> bool {
        self.len < self.header.length
    }

    /// The blocks that have appeared since the last scan, except those that go into [`TraceFile::data`].
    pub fn scan(&mut self, index: usize) -> Result<Vec<Block>> {
        self.is_live = self.has_writers();
        self.header = read_header(&self.file)?;
        self.len = self.file.metadata()?.len();
        let mut ranges = std::mem::take(&mut self.unused);
        ranges.push(self.scanned..self.len);
        let mut blocks = Vec::new();
        for Range { mut start, end } in ranges {
            while start < end {
                start = match self.block_header(start) {
                    Some(header) => {
                        blocks.push(Block { file: index, offset: start, header });
                        start + u64::from(header.span)
                    }
                    None => self.skip_gap(start..end)?,
                };
            }
            self.scanned = self.scanned.max(start);
        }
        self.blocks += blocks.iter().filter(|block| block.header.content() != Some(Content::Checkpoint)).count() as u64;
        self.data.extend(blocks.extract_if(.., |block| block.header.content() == Some(Content::Data)));
        Ok(blocks)
    }

    /// Passes over what is not a block, and returns where the next one starts.
    fn skip_gap(&mut self, range: Range<u64>) -> io::Result<u64> {
        let mut buffer = vec![0; SEARCH_STEP + BLOCK_HEADER_SIZE];
        let (mut at, mut is_blank) = (range.start, true);
        while at < range.end {
            let len = self.file.read_at(&mut buffer, at)?;
            let bytes = &buffer[..len];
            let next =
                memchr::memmem::find_iter(bytes, &MARKER).find(|start| BlockHeader::parse(&bytes[*start..]).is_some());
            let gap = &bytes[..next.unwrap_or(SEARCH_STEP).min(len).min((range.end - at) as usize)];
            is_blank &= is_unused(gap);
            at = if len == 0 { range.end } else { at + gap.len() as u64 };
            if next.is_some() {
                break;
            }
        }
        // While a writer is alive, what was read may be a block that it was just then publishing.
        if is_blank || self.is_live || self.has_writers() { &mut self.unused } else { &mut self.damage }
            .push(range.start..at);
        Ok(at)
    }

    pub fn block_header(&self, offset: u64) -> Option<BlockHeader> {
        let mut bytes = [0; BLOCK_HEADER_SIZE];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        // A writer commits with a release store. On Arm, the records could otherwise be loaded before their length.
        fence(Ordering::Acquire);
        BlockHeader::parse(&bytes)
    }

    /// Puts the block's records into `payload`, which may hold the start of a live block already.
    /// Of a live block that is cut, it gives what is left.
    pub fn load(&self, block: &Block, payload: &mut Vec<u8>) -> Result<(), Damaged> {
        self.load_stored(block, payload)?;
        let expanded = block.header.expanded as usize;
        if expanded > MAX_PAYLOAD.min(MAX_EXPANSION * payload.len()) {
            return Err(Damaged);
        }
        if expanded != 0 {
            thread_local!(static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default());
            *payload = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(payload, expanded)).map_err(|_| Damaged)?;
        }
        Ok(())
    }

    /// Reads a part of a payload that is not compressed, without trying its checksum.
    pub fn load_part(&self, block: &Block, offset: u32, part: &mut [u8]) -> Result<(), Damaged> {
        if u64::from(offset) + part.len() as u64 > block.header.committed.into() {
            return Err(Damaged);
        }
        self.file.read_exact_at(part, block.offset + BLOCK_HEADER_SIZE as u64 + u64::from(offset)).map_err(|_| Damaged)
    }

    /// Like [`TraceFile::load`], but leaves a compressed block as it is.
    pub fn load_stored(&self, block: &Block, payload: &mut Vec<u8>) -> Result<(), Damaged> {
        let header = &block.header;
        let (start, committed) = (block.offset + BLOCK_HEADER_SIZE as u64, header.committed as usize);
        if committed > (header.span as usize - BLOCK_HEADER_SIZE).min(MAX_PAYLOAD) {
            return Err(Damaged);
        }
        let present = committed.min(self.len.saturating_sub(start) as usize);
        let known = payload.len().min(present);
        payload.resize(present, 0);
        self.file.read_exact_at(&mut payload[known..], start + known as u64).map_err(|_| Damaged)?;
        if !header.is_sealed() {
            return if header.expanded == 0 { Ok(()) } else { Err(Damaged) };
        }
        // The header may have been read while its writer was sealing it.
        let matches = |header: &BlockHeader| header.checksum == header.checksum_of(payload);
        if !matches(header) && !self.block_header(block.offset).as_ref().is_some_and(matches) {
            return Err(Damaged);
        }
        Ok(())
    }
}

/// Whether the bytes are zero, but for the header of a block that has no marker yet.
fn is_unused(bytes: &[u8]) -> bool {
    let is_zero = |bytes: &[u8]| bytes.iter().fold(0, |bits, byte| bits | byte) == 0;
    is_zero(bytes) || {
        let first = bytes.iter().position(|byte| *byte != 0).unwrap_or(0);
        first >= MARKER.len() && is_zero(bytes.get(first + BLOCK_HEADER_SIZE - MARKER.len()..).unwrap_or_default())
    }
}

fn read_header(file: &File) -> Result<FileHeader> {
    let mut bytes = [0; HEADER_SIZE];
    let len = file.read_at(&mut bytes, 0)?;
    Ok(FileHeader::parse(&bytes[..len])?)
}

/// Whether the file is a trace of any version.
pub fn is_trace(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    // Opening a pipe would wait for a writer.
    path.is_file() && File::open(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok() && start == MAGIC
}
