//! Rewrites a trace with its blocks compressed and no space between them. The new file takes the
//! old one's place in one step, and a process that starts later can still add to it.

use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use cltrace_schema::format::Ticks;
use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, Content, MAX_EXPANSION};
use cltrace_schema::format::header::{FileHeader, HEADER_SIZE};
use rayon::prelude::*;
use zerocopy::IntoBytes;

use super::spool::Spool;
use crate::output::Staged;
use crate::read::file::{Block, TraceFile};

const LEVEL: i32 = 1;
/// Starts a frame that zstd passes over.
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;
/// How many blocks are in memory at once.
const BATCH: usize = 32;
const DATA_BATCH: usize = 8;
/// Compressing more data than this would make `record` noticeably slower.
const MUCH_DATA: u64 = 16 << 20;

/// Whether `--replayable` has stored so much that compacting is left to `cltrace compact`.
pub fn has_much_data(path: &Path) -> Result<bool> {
    let mut file = TraceFile::open(path)?;
    file.scan(0)?;
    Ok(file.data.iter().map(|block| u64::from(block.header.committed)).sum::<u64>() > MUCH_DATA && !file.is_live)
}

/// On the way, old checkpoints are dropped, and the block `last` and those of `checkpoints` are added. Returns false, and
/// does nothing, while the trace has a writer. `show` is given the share that is done.
pub fn compact(
    path: &Path,
    run: u64,
    checkpoints: &mut Spool,
    last: (BlockHeader, &[u8]),
    show: impl Fn(f64),
) -> Result<bool> {
    let path = path.canonicalize()?;
    let mut old = TraceFile::open(&path)?;
    if !old.lock_out_writers().context("it cannot be locked")? {
        return Ok(false);
    }
    ensure!(TraceFile::open(&path)?.header.run == run && old.header.run == run, "another run has replaced it");
    let mut blocks = old.scan(0)?;
    blocks.retain(|block| block.header.content() != Some(Content::Checkpoint));
    ensure!(!old.is_cut(), "it is cut");
    ensure!(old.damage.is_empty() && old.lost_blocks() == 0, "it is damaged");
    // An earlier compaction may have stored the same symbols.
    blocks.retain(|block| {
        let mut payload = Vec::new();
        !(block.header.process == 0 && old.load(block, &mut payload).is_ok() && payload == last.1)
    });
    let most_blocks = if old.data.is_empty() { BATCH } else { DATA_BATCH };
    blocks.extend(&old.data);

    let new = Staged::beside(&path, 0o600)?;
    let mut out = BufWriter::new(&new.file);
    out.write_all(old.header.as_bytes())?;
    let mut length = HEADER_SIZE as u64;
    let mut write = |block: Vec<u8>| {
        length += block.len() as u64;
        out.write_all(&block)
    };
    let repack = |block: &Block| {
        let mut payload = Vec::new();
        old.load(block, &mut payload).map_err(|_| anyhow!("it is damaged"))?;
        pack(block.header, &payload)
    };
    for (number, batch) in blocks.chunks(most_blocks).enumerate() {
        show((number * most_blocks) as f64 / blocks.len() as f64);
        // Starting threads would take longer than compressing a small trace.
        let packed: Result<Vec<_>> = if blocks.len() < BATCH {
            batch.iter().map(repack).collect()
        } else {
            batch.par_iter().map(repack).collect()
        };
        packed?.into_iter().try_for_each(&mut write)?;
    }
    write(pack(last.0, last.1)?)?;
    length += checkpoints.append_to(&mut out, length)?;
    out.into_inner().map_err(|error| error.into_error())?;
    let header = FileHeader { next: length, length, supervised: 0, blocks: blocks.len() as u32 + 1, ..old.header };
    new.file.write_all_at(header.as_bytes(), 0)?;
    // Some file systems have no modes to set.
    let _ = new.file.set_permissions(path.metadata()?.permissions());
    new.commit()?;
    Ok(true)
}

pub(super) fn pack(mut header: BlockHeader, payload: &[u8]) -> Result<Vec<u8>> {
    let mut stored = if payload.is_empty() { Vec::new() } else { zstd::bulk::compress(payload, LEVEL)? };
    if let Some(padding @ 1..) = payload.len().div_ceil(MAX_EXPANSION).checked_sub(stored.len()) {
        stored.extend([SKIPPABLE_FRAME, padding as u32].as_bytes());
        stored.resize(stored.len() + padding, 0);
    }
    if !header.is_sealed() {
        header.last_ticks = Ticks::MAX;
    }
    (header.committed, header.expanded) = (stored.len() as u32, payload.len() as u32);
    header = header.with_span(BLOCK_HEADER_SIZE + stored.len());
    header.checksum = header.checksum_of(&stored);
    Ok([header.as_bytes(), &stored].concat())
}
