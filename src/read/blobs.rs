//! Finds sources and other long values by their keys. Nothing is read until one is asked for.

use std::ops::Range;
use std::sync::Arc;

use cltrace_schema::format::bytes::{In, word};
use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::format::record;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Trace;
use super::file::Block;

/// How many bytes of blocks are kept for the next request.
const CACHE_SIZE: usize = 32 << 20;
const CACHED_EVIDENCE: usize = 1024;

#[derive(Default)]
pub struct Blobs {
    pub blocks: Vec<Block>,
    state: Mutex<BlobIndex>,
    /// Decoded evidence is cached, since programs make the same kernel or fail the same way many times.
    evidence: Mutex<FxHashMap<u64, Arc<[Evidence]>>>,
}

#[derive(Default)]
struct BlobIndex {
    /// Each key's block, and its bytes there.
    locations: FxHashMap<u64, (usize, Range<usize>)>,
    /// How many committed bytes of each block `locations` covers.
    indexed: Vec<u32>,
    cache: FxHashMap<usize, Arc<Vec<u8>>>,
    cached_bytes: usize,
}

pub struct Blob {
    block: Arc<Vec<u8>>,
    range: Range<usize>,
}

impl std::ops::Deref for Blob {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        self.block.get(self.range.clone()).unwrap_or_default()
    }
}

impl Blobs {
    pub fn evidence(&self, trace: &Trace, key: u64) -> Arc<[Evidence]> {
        if key == 0 {
            return Arc::default();
        }
        let mut known = self.evidence.lock();
        if known.len() >= CACHED_EVIDENCE {
            known.clear();
        }
        let decode = || {
            let blob = self.get(trace, key);
            let mut input = In(blob.as_deref().unwrap_or_default());
            std::iter::from_fn(|| record::decode(&mut input).ok()).flatten().collect()
        };
        known.entry(key).or_insert_with(decode).clone()
    }

    pub fn get(&self, trace: &Trace, key: u64) -> Option<Blob> {
        let state = &mut *self.state.lock();
        state.indexed.resize(self.blocks.len(), 0);
        for (number, block) in self.blocks.iter().enumerate() {
            if state.locations.contains_key(&key) {
                break;
            }
            if std::mem::replace(&mut state.indexed[number], block.header.committed) != block.header.committed {
                state.cache.remove(&number);
                let payload = state.load(trace, number, block);
                state.index(number, &payload);
            }
        }
        let (number, range) = state.locations.get(&key)?.clone();
        Some(Blob { block: state.load(trace, number, &self.blocks[number]), range })
    }
}

impl BlobIndex {
    fn load(&mut self, trace: &Trace, number: usize, block: &Block) -> Arc<Vec<u8>> {
        if self.cached_bytes > CACHE_SIZE && !self.cache.contains_key(&number) {
            self.cache.clear();
            self.cached_bytes = 0;
        }
        let payload = self.cache.entry(number).or_insert_with(|| {
            let mut payload = Vec::new();
            trace.load(block, &mut payload);
            self.cached_bytes += payload.len();
            Arc::new(payload)
        });
        payload.clone()
    }

    fn index(&mut self, number: usize, payload: &[u8]) {
        let mut input = In(payload);
        while let (Ok(key), Ok(bytes)) = (input.bytes(8), input.counted()) {
            let end = payload.len() - input.0.len();
            self.locations.insert(word(key), (number, end - bytes.len()..end));
        }
    }
}
