//! A block: a run of one stream's records that decodes alone. It is live while its writer appends
//! to it, and sealed with a checksum afterwards.

use std::mem::offset_of;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{ClockPair, ProcessId, Ticks};

pub const MARKER: [u8; 8] = *b"\xb7cl\x00blk\xe9";
/// The most bytes of records in one block.
pub const MAX_PAYLOAD: usize = 1 << 30;
/// No payload expands by more than this, so a small file cannot ask for much memory.
pub const MAX_EXPANSION: usize = 64;

/// What a stream holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Calls = 1,
    Facts = 2,
    Blobs = 3,
    Checkpoint = 4,
    Data = 5,
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct BlockHeader {
    /// Written last, so that a block with a marker has a whole header.
    pub marker: [u8; 8],
    /// The bytes of file that the block takes, with this header and unused space.
    pub span: u32,
    pub content: u32,
    /// 0 for the blocks that the command adds.
    pub process: ProcessId,
    pub stream: u32,
    pub sequence: u32,
    /// The time from which its first record counts.
    pub first_ticks: Ticks,
    /// A [`ClockPair`] from when the block was made.
    pub pair_ticks: Ticks,
    pub pair_nanos: u64,
    /// Covers the fields above, which never change.
    pub header_check: u32,
    /// The bytes of payload that are whole records.
    pub committed: u32,
    /// The time of the last record, once the block is sealed.
    pub last_ticks: Ticks,
    /// The payload's size after zstd has expanded it, or 0 when it is not compressed.
    pub expanded: u32,
    /// Covers every field above and the payload. It is 0 while the block is live.
    pub checksum: u32,
}

pub const BLOCK_HEADER_SIZE: usize = size_of::<BlockHeader>();

/// Which stream a block belongs to, and its index there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub content: Content,
    pub process: ProcessId,
    pub stream: u32,
    pub sequence: u32,
}

impl BlockHeader {
    /// The header of an empty live block.
    pub fn new(position: Position, span: usize, first_ticks: Ticks, pair: ClockPair) -> BlockHeader {
        let header = BlockHeader {
            marker: MARKER,
            span: 0,
            content: position.content as u32,
            process: position.process,
            stream: position.stream,
            sequence: position.sequence,
            first_ticks,
            pair_ticks: pair.ticks,
            pair_nanos: pair.nanos,
            header_check: 0,
            committed: 0,
            last_ticks: Ticks(0),
            expanded: 0,
            checksum: 0,
        };
        header.with_span(span)
    }

    /// The header of a sealed block that holds these facts about the run, and belongs to no process.
    pub fn of_run_facts(payload: &[u8], span: usize) -> BlockHeader {
        let position = Position { content: Content::Facts, process: 0, stream: 0, sequence: 0 };
        let header = BlockHeader {
            committed: payload.len() as u32,
            ..BlockHeader::new(position, span, Ticks(0), ClockPair::default())
        };
        BlockHeader { checksum: header.checksum_of(payload), ..header }
    }

    pub fn with_span(mut self, span: usize) -> BlockHeader {
        self.span = span as u32;
        self.header_check = self.expected_header_check();
        self
    }

    /// The header at the start of `bytes`, if it is intact.
    pub fn parse(bytes: &[u8]) -> Option<BlockHeader> {
        let (header, _) = BlockHeader::read_from_prefix(bytes).ok()?;
        let intact = header.marker == MARKER && header.header_check == header.expected_header_check();
        (intact && header.span as usize >= BLOCK_HEADER_SIZE).then_some(header)
    }

    pub fn content(&self) -> Option<Content> {
        [Content::Calls, Content::Facts, Content::Blobs, Content::Checkpoint, Content::Data]
            .into_iter()
            .find(|known| *known as u32 == self.content)
    }

    pub fn pair(&self) -> ClockPair {
        ClockPair { ticks: self.pair_ticks, nanos: self.pair_nanos }
    }

    pub fn is_sealed(&self) -> bool {
        self.checksum != 0
    }

    /// The checksum that seals this header over `payload`.
    pub fn checksum_of(&self, payload: &[u8]) -> u32 {
        let fields = &self.as_bytes()[..offset_of!(BlockHeader, checksum)];
        (xxh3_64_with_seed(payload, xxh3_64(fields)) as u32).max(1)
    }

    fn expected_header_check(&self) -> u32 {
        xxh3_64(&self.as_bytes()[..offset_of!(BlockHeader, header_check)]) as u32
    }
}
