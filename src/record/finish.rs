//! Completes a trace once its program has ended: adds the last facts, and compacts it.

use std::path::Path;

use anyhow::Result;
use cltrace_loader_shim::trace_file::{Foreign, Mapping, TraceFile};
use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader};
use cltrace_schema::format::facts::Fact;
use cltrace_schema::format::record;

use super::compact::{compact, has_much_data};
use super::spool::Spool;
use crate::read::{Catalog, Trace};

/// Looks all symbols up now, while the modules are as they were.
pub fn symbols(trace: &Trace, catalog: &Catalog) -> Vec<Fact> {
    for site in &catalog.sites {
        trace.symbols.backtrace(&trace.processes[site.process], &[site.frame]);
    }
    for process in &trace.processes {
        process.stacks.values().for_each(|frames| _ = trace.symbols.backtrace(process, frames));
    }
    trace.symbols.facts()
}

/// Returns false if the file was left uncompacted, because a process is still writing to it. The trace then
/// gets no checkpoints.
pub fn complete(path: &Path, run: u64, facts: &[Fact], checkpoints: &mut Spool, show: impl Fn(f64)) -> Result<bool> {
    // Compressing gigabytes would double the cost of `record --replayable`. `cltrace compact` still does it.
    if has_much_data(path)? {
        return append(path, run, facts, None).map(|()| true);
    }
    let (header, payload) = block_of(facts);
    if compact(path, run, checkpoints, (header, &payload), show)? {
        return Ok(true);
    }
    append(path, run, facts, None).map(|()| false)
}

/// Adds facts to a trace as it is, in the room that was `reserved` if they fit there.
pub fn append(path: &Path, run: u64, facts: &[Fact], reserved: Option<Mapping>) -> Result<()> {
    let (_, payload) = block_of(facts);
    let (file, size) = (TraceFile::join(path, run, Foreign::Refuse)?, BLOCK_HEADER_SIZE + payload.len());
    let mut space = reserved.filter(|space| space.size() >= size).map_or_else(|| file.claim(size), Ok)?;
    let header = BlockHeader::of_run_facts(&payload, space.size());
    file.publish(&mut space, &header, &payload);
    Ok(())
}

pub fn block_of(facts: &[Fact]) -> (BlockHeader, Vec<u8>) {
    let payload: Vec<u8> = facts.iter().flat_map(record::encode).collect();
    (BlockHeader::of_run_facts(&payload, BLOCK_HEADER_SIZE + payload.len()), payload)
}
