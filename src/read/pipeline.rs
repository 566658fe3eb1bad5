//! Decodes and merges the streams on a second thread, while the first analyses the calls.

use std::ops::Range;
use std::sync::Arc;

use super::batch::{Batch, CallSlice};
use super::{Calls, Catalog, Site, SplitPoint, Thread, Trace};

/// A chunk is sent once it has this many calls or bytes.
const MAX_CALLS: usize = 8192;
const MAX_BYTES: usize = 1 << 20;
/// How many chunks the decoding thread may be ahead.
const CHANNEL_CAPACITY: usize = 3;
/// How many chunks lie between two that end at a [`SplitPoint`].
const SPLIT_INTERVAL: usize = 8;

/// Calls in order of time, and the sites and threads that are new since the last chunk.
#[derive(Default)]
pub struct Chunk {
    batches: Vec<Arc<Batch>>,
    /// For each slice of calls, its index in `batches` and the calls' indices in that batch.
    slices: Vec<(usize, Range<usize>)>,
    new_sites: Vec<Site>,
    new_threads: Vec<Thread>,
    /// The share of the trace that is done after this chunk.
    pub progress: f64,
    pub ends_at: Option<SplitPoint>,
}

/// Gives `work` the chunks of `calls`. Returns its result, and the catalog of all calls that were decoded.
pub fn with_chunks<T>(
    trace: &Trace,
    mut calls: Calls,
    work: impl FnOnce(&mut dyn Iterator<Item = Chunk>) -> T,
) -> (T, Catalog) {
    calls.start_merging(trace);
    let batch_indices = vec![0; trace.streams.len()];
    let mut chunks = Chunks { trace, calls, sent_sites: 0, sent_threads: 0, since_split: 0, batch_indices };
    // A small trace is done sooner than a thread could start.
    let first: Vec<_> = chunks.by_ref().take(2).collect();
    if first.len() < 2 {
        return (work(&mut first.into_iter()), chunks.calls.catalog);
    }
    std::thread::scope(|scope| {
        let (sender, rest) = crossbeam_channel::bounded(CHANNEL_CAPACITY);
        let decoding = scope.spawn(move || {
            // Sending fails once `work` has returned.
            let _ = chunks.by_ref().try_for_each(|chunk| sender.send(chunk).map_err(drop));
            chunks.calls.catalog
        });
        let result = work(&mut first.into_iter().chain(rest));
        (result, decoding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

struct Chunks<'a> {
    trace: &'a Trace,
    calls: Calls,
    sent_sites: usize,
    sent_threads: usize,
    since_split: usize,
    /// For each stream, the index that its current batch last had in [`Chunk::batches`].
    batch_indices: Vec<usize>,
}

impl Iterator for Chunks<'_> {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        let Chunks { trace, calls, sent_sites, sent_threads, since_split, batch_indices } = self;
        let (mut chunk, mut count, mut bytes) = (Chunk::default(), 0, 0);
        while count < MAX_CALLS
            && bytes < MAX_BYTES
            && let Some((stream, indices)) = calls.next(trace, false)
        {
            let (batch, batch_index) = (calls.batch(stream), &mut batch_indices[stream]);
            if !chunk.batches.get(*batch_index).is_some_and(|known| Arc::ptr_eq(known, batch)) {
                *batch_index = chunk.batches.len();
                chunk.batches.push(batch.clone());
                bytes += if indices.start == 0 { batch.bytes.len() } else { 0 };
            }
            count += indices.len();
            chunk.slices.push((*batch_index, indices));
        }
        if *since_split >= SPLIT_INTERVAL {
            chunk.ends_at = calls.split_point(trace);
        }
        *since_split = if chunk.ends_at.is_some() { 0 } else { *since_split + 1 };
        chunk.new_sites.extend_from_slice(&calls.catalog.sites[*sent_sites..]);
        chunk.new_threads.extend_from_slice(&calls.catalog.threads[*sent_threads..]);
        (*sent_sites, *sent_threads) = (calls.catalog.sites.len(), calls.catalog.threads.len());
        chunk.progress = calls.progress(trace);
        (count > 0).then_some(chunk)
    }
}

impl Chunk {
    /// Adds the new sites and threads to `catalog`, which must have those of all earlier chunks, and gives the calls.
    pub fn open<'a>(&'a mut self, trace: &'a Trace, catalog: &'a mut Catalog) -> impl Iterator<Item = CallSlice<'a>> {
        catalog.sites.append(&mut self.new_sites);
        catalog.threads.append(&mut self.new_threads);
        let (catalog, batches) = (&*catalog, &self.batches);
        let slices = self.slices.iter().cloned();
        slices.map(move |(batch, indices)| CallSlice { trace, catalog, batch: &batches[batch], indices })
    }
}
