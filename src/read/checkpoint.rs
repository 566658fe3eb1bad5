//! Checkpoints let a reader start in the middle of a long trace. Each holds a moment, the catalog, and the
//! reader's own state. They only save time: one that does not fit the trace or this build is passed over.

use std::hash::{Hash, Hasher};

use cltrace_schema::format::block::{BlockHeader, Content, Position};
use cltrace_schema::format::decode::Catalog as _;
use cltrace_schema::format::{ClockPair, Frame};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::catalog::ForProcess;
use super::{Calls, Catalog, Moment, Trace, stored};
use crate::units::{Nanos, Text};

/// A [`Catalog`], with each signature once.
#[derive(Serialize, Deserialize)]
struct Listing<'a> {
    #[serde(borrow)]
    signatures: Vec<&'a str>,
    /// Each one's process, signature and frame.
    sites: Vec<(usize, usize, Frame)>,
    threads: Vec<(usize, u32, Text)>,
}

/// Tells apart the traces, and the builds, for which a checkpoint holds. Compaction does not change it.
pub fn stamp(trace: &Trace) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    (env!("CARGO_PKG_VERSION"), env!("MODEL_HASH")).hash(&mut hasher);
    trace.processes.iter().for_each(|process| process.id.hash(&mut hasher));
    for stream in &trace.streams {
        for block @ super::file::Block { header, .. } in &stream.blocks {
            let length = if header.expanded == 0 { header.committed } else { header.expanded };
            (stream.process, header.stream, length, trace.start_of(stream, block)).hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// A block's header and payload.
pub fn encode(stamp: u64, moment: &Moment, catalog: &Catalog, state: &impl Serialize) -> (BlockHeader, Vec<u8>) {
    let (mut signatures, mut numbers) = (Vec::new(), FxHashMap::default());
    let mut number = |signature| {
        *numbers.entry(signature).or_insert_with(|| {
            signatures.push(signature);
            signatures.len() - 1
        })
    };
    let sites = catalog.sites.iter().map(|site| (site.process, number(site.function.signature), site.frame)).collect();
    let threads = catalog.threads.iter().map(|thread| (thread.process, thread.tid, thread.name.clone())).collect();
    let payload = stored::encode(catalog, &(moment, Listing { signatures, sites, threads }, state));
    let position = Position { content: Content::Checkpoint, process: 0, stream: 0, sequence: 0 };
    (BlockHeader::new(position, 0, moment.time.0, ClockPair { ticks: stamp, nanos: 0 }), payload)
}

/// The calls after the latest checkpoint that is no later than `time`, and its time and state, if it can be used.
pub fn before<T: DeserializeOwned>(trace: &Trace, time: Nanos) -> Option<(Calls, Nanos, T)> {
    let block = trace.checkpoints.iter().rfind(|block| block.header.first_ticks <= time.0)?;
    (block.header.pair_ticks == stamp(trace)).then_some(())?;
    let mut payload = Vec::new();
    trace.files[block.file].load(block, &mut payload).ok()?;
    let ((moment, listing), rest) = postcard::take_from_bytes::<(Moment, Listing)>(&payload).ok()?;
    let catalog = listing.into_catalog(trace)?;
    let state = stored::decode(trace, &catalog, rest)?;
    Some((Calls::after(trace, moment, catalog)?, Nanos(block.header.first_ticks), state))
}

impl Listing<'_> {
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
