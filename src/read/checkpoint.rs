//! Checkpoints let a reader start in the middle of a long trace. Each holds a split point, the catalog, and the
//! reader's own state. They are only a cache: one that was made for other calls or by another build is ignored.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use cltrace_schema::format::block::{BlockHeader, Content, Position};
use cltrace_schema::format::decode::Catalog as _;
use cltrace_schema::format::{ClockPair, Frame, Ticks};
use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::catalog::ForProcess;
use super::{Calls, Catalog, SplitPoint, Trace, stored};
use crate::units::{Nanos, Text};

/// A [`Catalog`], with each signature once.
#[derive(Serialize, Deserialize)]
struct StoredCatalog<'a> {
    #[serde(borrow)]
    signatures: Vec<&'a str>,
    /// Each one's process, signature and frame.
    sites: Vec<(usize, usize, Frame)>,
    threads: Vec<(usize, u32, Text)>,
}

/// A hash of this executable's GNU build ID and of the trace's blocks of calls. Compaction does not change it.
/// `None` for an executable without a build ID, which neither writes nor uses checkpoints.
pub fn key(trace: &Trace) -> Option<u64> {
    static BUILD_ID: LazyLock<Option<Vec<u8>>> =
        LazyLock::new(|| Some(blazesym::helper::read_elf_build_id("/proc/self/exe").ok()??.to_vec()));
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    BUILD_ID.as_ref()?.hash(&mut hasher);
    trace.processes.iter().for_each(|process| process.id.hash(&mut hasher));
    for stream in &trace.streams {
        for block @ super::file::Block { header, .. } in &stream.blocks {
            let length = if header.expanded == 0 { header.committed } else { header.expanded };
            (stream.process, header.stream, length, trace.start_of(stream, block)).hash(&mut hasher);
        }
    }
    Some(hasher.finish())
}

/// A block's header and payload.
pub fn encode(key: u64, split: &SplitPoint, catalog: &Catalog, state: &impl Serialize) -> (BlockHeader, Vec<u8>) {
    let mut signatures = IndexSet::new();
    let mut number = |signature| signatures.insert_full(signature).0;
    let sites = catalog.sites.iter().map(|site| (site.process, number(site.function.signature), site.frame)).collect();
    let threads = catalog.threads.iter().map(|thread| (thread.process, thread.tid, thread.name.clone())).collect();
    let signatures = signatures.into_iter().collect();
    let payload = stored::encode(catalog, &(split, StoredCatalog { signatures, sites, threads }, state));
    let position = Position { content: Content::Checkpoint, process: 0, stream: 0, sequence: 0 };
    (BlockHeader::new(position, 0, Ticks(split.time.0), ClockPair { ticks: Ticks(key), nanos: 0 }), payload)
}

/// The calls after the latest checkpoint that is no later than `time`, and its time and state, if it can be used.
pub fn before<T: DeserializeOwned>(trace: &Trace, time: Nanos) -> Option<(Calls, Nanos, T)> {
    let block = trace.checkpoints.iter().rfind(|block| block.header.first_ticks.0 <= time.0)?;
    if block.header.pair_ticks.0 != key(trace)? {
        return None;
    }
    let mut payload = Vec::new();
    trace.files[block.file].load(block, &mut payload).ok()?;
    let ((split, stored_catalog), rest) = postcard::take_from_bytes::<(SplitPoint, StoredCatalog)>(&payload).ok()?;
    let catalog = stored_catalog.into_catalog(trace)?;
    let state = stored::decode(trace, &catalog, rest)?;
    Some((Calls::after(trace, split, catalog)?, Nanos(block.header.first_ticks.0), state))
}

impl StoredCatalog<'_> {
    fn into_catalog(self, trace: &Trace) -> Option<Catalog> {
        let mut catalog = Catalog::default();
        let function = |signature: &&str| ForProcess(&mut catalog, 0).function(signature).ok();
        let functions: Vec<_> = self.signatures.iter().map(function).collect::<Option<_>>()?;
        for (process, signature, frame) in self.sites {
            trace.processes.get(process)?;
            ForProcess(&mut catalog, process).site(functions.get(signature)?, frame);
        }
        for (process, tid, name) in self.threads {
            trace.processes.get(process)?;
            catalog.thread(process, tid, name.as_bytes());
        }
        Some(catalog)
    }
}
