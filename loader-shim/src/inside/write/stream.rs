//! A chain of blocks in the trace file. Records go straight into a shared mapping, and count once
//! the block's committed length covers them, so they are safe from then on however the process ends.

use std::io;
use std::mem::offset_of;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;

use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, Content, Position};
use cltrace_schema::format::bytes::Out;
use cltrace_schema::format::data::{PIECE_SIZE, Piece};
use cltrace_schema::format::{ProcessId, Ticks};

use super::Stopped;
use super::recording::Recording;
use crate::inside::options::OPTIONS;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::signals::SignalsBlocked;
use crate::trace_file::Mapping;

const FIRST_EXTENT: usize = 4 << 10;
const MIN_EXTENT: usize = 16 << 10;
const MAX_EXTENT: usize = 256 << 10;
const MAX_DATA_EXTENT: usize = 16 * PIECE_SIZE;

pub struct Stream {
    /// Where the payload starts, how much of it is written, and how much there is.
    payload: *mut u8,
    committed: usize,
    capacity: usize,
    extent: Option<Mapping>,
    position: Position,
    /// The size of all its extents so far.
    total: usize,
    /// The next extent, which is made while this one fills.
    ahead: Option<IsolatedThread<io::Result<Mapping>>>,
}

// SAFETY: the pointer is into `extent`, which moves with it.
unsafe impl Send for Stream {}

impl Stream {
    pub fn new(content: Content, process: ProcessId, stream: u32) -> Stream {
        let position = Position { content, process, stream, sequence: 0 };
        Stream {
            payload: std::ptr::dangling_mut(),
            committed: 0,
            capacity: 0,
            extent: None,
            position,
            total: 0,
            ahead: None,
        }
    }

    /// A new stream of data, with the number of this one.
    pub fn for_data(&self) -> Stream {
        Stream::new(Content::Data, self.position.process, self.position.stream)
    }

    /// Adds bytes to a stream of data, which has room for them.
    pub fn append_piece(&mut self, bytes: &[u8]) -> Piece {
        let (Position { stream, sequence: next, .. }, offset) = (self.position, self.committed as u32);
        self.append(|out| out.bytes(bytes));
        Piece { stream, sequence: next - 1, offset, len: bytes.len() as u32 }
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.capacity - self.committed
    }

    /// Where the next record will begin.
    pub fn end(&self) -> *const u8 {
        self.payload.wrapping_add(self.committed)
    }

    /// Adds whole records, for which the caller has made room.
    #[inline(always)]
    pub fn append(&mut self, write: impl FnOnce(&mut Out)) {
        self.append_within(self.room(), write);
    }

    /// Where the bound is a constant, the compiler drops the checks of the single bytes.
    #[inline(always)]
    pub fn append_within(&mut self, bound: usize, write: impl FnOnce(&mut Out)) {
        assert!(bound <= self.room());
        // SAFETY: this lies in the unwritten part of the extent, which only this stream touches.
        let mut out = Out::new(unsafe { std::slice::from_raw_parts_mut(self.payload.add(self.committed), bound) });
        write(&mut out);
        if out.written() > 0 {
            self.committed += out.written();
            // SAFETY: something was written, so there is an extent, and its header precedes the payload.
            unsafe { field(self.payload.sub(BLOCK_HEADER_SIZE), offset_of!(BlockHeader, committed)) }
                .store(self.committed as u32, Release);
        }
    }

    /// Ends the block, and begins one with room for `need` bytes. `ticks` is the time of the last
    /// record, from which the new block counts.
    pub fn advance(
        &mut self,
        blocked: &SignalsBlocked,
        recording: &'static Recording,
        need: usize,
        ticks: Ticks,
    ) -> Result<(), Stopped> {
        (self.committed, self.capacity) = (0, 0);
        let mut full = self.extent.take();
        let mut start_claim = |size: usize| {
            let full = full.take();
            IsolatedThread::start(blocked, move || {
                if let Some(full) = full {
                    seal(&full, ticks);
                }
                recording.claim(size).inspect(Mapping::prefault)
            })
        };
        let need = need + BLOCK_HEADER_SIZE;
        // An extent that is too small for one large record stays blank.
        let ready = self.ahead.take().map(|ahead| ahead.finish(blocked));
        let claimed = match ready {
            Some(Ok(ready)) if ready.size() >= need => Ok(ready),
            _ => start_claim(need.max(self.next_size())).finish(blocked),
        };
        let mut extent = claimed.map_err(|error| recording.stop(&error))?;
        self.total += extent.size();
        if matches!(self.position.content, Content::Calls | Content::Data) && self.position.sequence > 0 {
            self.ahead = Some(start_claim(self.next_size()));
        }

        let header = BlockHeader::new(self.position, extent.size(), ticks, recording.clock.pair());
        recording.file.publish(&mut extent, &header, &[]);
        self.position.sequence += 1;
        (self.payload, self.capacity) = (extent.at(BLOCK_HEADER_SIZE), extent.size() - BLOCK_HEADER_SIZE);
        self.extent = Some(extent);
        Ok(())
    }

    /// Extents grow with the stream, so that the two unfinished ones stay a small part of the file.
    fn next_size(&self) -> usize {
        let at_most = |most: usize| OPTIONS.max_size.map_or(most, |limit| (limit as usize / 64).min(most));
        match (self.total, self.position.content) {
            (0, _) => FIRST_EXTENT,
            (_, Content::Data) => {
                (self.total / 4).min(at_most(MAX_DATA_EXTENT)).next_multiple_of(PIECE_SIZE) + BLOCK_HEADER_SIZE
            }
            _ => (self.total / 8).min(at_most(MAX_EXTENT)).max(MIN_EXTENT),
        }
    }

    /// Waits for the next extent, whose thread must not outlive the thread that started it.
    pub fn settle(&mut self, blocked: &SignalsBlocked) {
        self.ahead.iter_mut().for_each(|ahead| ahead.wait(blocked));
    }
}

/// # Safety
/// `block` is a mapped block, and `offset` is that of a 32-bit field in its header.
#[inline(always)]
unsafe fn field<'a>(block: *mut u8, offset: usize) -> &'a AtomicU32 {
    // SAFETY: the caller's promise. A block starts on a page, so its fields are aligned.
    unsafe { AtomicU32::from_ptr(block.add(offset).cast()) }
}

fn seal(extent: &Mapping, last_ticks: Ticks) {
    // SAFETY: the stream has given up the extent, which holds a header and the payload that it states.
    unsafe {
        let header = extent.at(0).cast::<BlockHeader>();
        (*header).last_ticks = last_ticks;
        let payload = std::slice::from_raw_parts(extent.at(BLOCK_HEADER_SIZE), (*header).committed as usize);
        let checksum = (*header).checksum_of(payload);
        field(extent.at(0), offset_of!(BlockHeader, checksum)).store(checksum, Release);
    }
}
