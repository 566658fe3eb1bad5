//! Takes a trace apart and puts it together with valid checks, so that a changed byte reaches the
//! decoders and the analyses. The fuzz targets use this file too.

use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, MARKER};
use cltrace_schema::format::header::{FileHeader, HEADER_SIZE};
use zerocopy::IntoBytes;

pub type Blocks = Vec<(BlockHeader, Vec<u8>)>;

pub fn split(trace: &[u8]) -> Blocks {
    let block = |at: usize| {
        let header = BlockHeader::parse(&trace[at..])?;
        let stored = trace[at + BLOCK_HEADER_SIZE..].get(..header.committed as usize)?;
        let is_compressed = header.expanded != 0;
        Some((header, if is_compressed { zstd::bulk::decompress(stored, 1 << 24).ok()? } else { stored.to_vec() }))
    };
    memchr::memmem::find_iter(trace, &MARKER).filter_map(block).collect()
}

/// The blocks are live, so they need no checksum.
pub fn join(blocks: &Blocks) -> Vec<u8> {
    let mut trace = FileHeader { length: HEADER_SIZE as u64, ..FileHeader::new(1, 1) }.as_bytes().to_vec();
    for (header, payload) in blocks {
        let header = BlockHeader { committed: payload.len() as u32, expanded: 0, checksum: 0, ..*header };
        trace.extend(header.with_span(BLOCK_HEADER_SIZE + payload.len()).as_bytes());
        trace.extend(payload);
    }
    trace
}
