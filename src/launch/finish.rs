//! Completes a trace once its program has ended: stores how it ended and its symbols, then compacts it.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use cltrace_loader_shim::trace_file::{Foreign, TraceFile};
use cltrace_schema::format::ClockPair;
use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, Content, Position};
use cltrace_schema::format::facts::{Fact, Launch};
use cltrace_schema::format::record;

use super::compact::compact;
use crate::read::{Catalog, Trace};

/// What the trace's files lack. Symbols are looked up now, while the modules are as they were.
pub fn closing_facts(trace: &Trace, catalog: &Catalog, launch: Launch) -> Vec<Fact> {
    for site in &catalog.sites {
        trace.symbols.call_site(&trace.processes[site.process], site.frame);
    }
    for process in &trace.processes {
        process.stacks.values().for_each(|frames| _ = trace.symbols.backtrace(process, frames));
    }
    [Fact::Launch(launch)].into_iter().chain(trace.symbols.facts()).collect()
}

/// Returns false if the file was left uncompacted, because a process is still writing to it. The `spooled`
/// blocks are then left out.
pub fn complete(path: &Path, run: u64, facts: &[Fact], spooled: Option<File>) -> Result<bool> {
    let payload: Vec<u8> = facts.iter().flat_map(record::encode).collect();
    let position = Position { content: Content::Facts, process: 0, stream: 0, sequence: 0 };
    let mut header = BlockHeader::new(position, 0, 0, ClockPair::default());
    header.committed = payload.len() as u32;
    if compact(path, spooled, (header, &payload))? {
        return Ok(true);
    }
    let mut space = TraceFile::join(path, run, Foreign::Refuse)?.claim(BLOCK_HEADER_SIZE + payload.len())?;
    header = header.with_span(space.size());
    header.checksum = header.checksum_of(&payload);
    space.publish(&header, &payload);
    Ok(false)
}
