//! Decodes and merges the streams on a second thread, while the first analyses the calls.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use super::batch::{Batch, Stretch};
use super::{Calls, Catalog, Moment, Site, Thread, Trace};

/// A parcel is sent once it has this many calls or bytes, and this many parcels may be on their way.
const CALLS: usize = 8192;
const BYTES: usize = 1 << 20;
const PARCELS: usize = 3;
/// How many parcels lie between two that end at a [`Moment`].
const MOMENT_INTERVAL: usize = 8;

/// Calls in order of time, and the sites and threads that were met since the last parcel.
#[derive(Default)]
pub struct Parcel {
    batches: Vec<Arc<Batch>>,
    /// Each one's batch, and its places there.
    stretches: Vec<(u32, Range<u32>)>,
    sites: Vec<Site>,
    threads: Vec<Thread>,
    /// The share of the trace that is done with it.
    pub progress: f64,
    pub ends_at: Option<Moment>,
}

/// Gives `work` the parcels of `calls`, and returns their catalog too.
pub fn with_parcels<T>(
    trace: &Trace,
    mut calls: Calls,
    work: impl FnOnce(&mut dyn Iterator<Item = Parcel>) -> T,
) -> (T, Catalog) {
    calls.begin(trace);
    let mut packer =
        Packer { trace, calls, sites: 0, threads: 0, since_moment: 0, slots: vec![0; trace.streams.len()] };
    // A small trace is done sooner than a thread could start.
    let first: Vec<_> = packer.by_ref().take(2).collect();
    if first.len() < 2 {
        return (work(&mut first.into_iter()), packer.calls.catalog);
    }
    std::thread::scope(|scope| {
        let (sender, rest) = sync_channel(PARCELS);
        let packing = scope.spawn(move || {
            let _ = packer.by_ref().try_for_each(|parcel| sender.send(parcel).ok());
            packer.calls.catalog
        });
        let done = work(&mut first.into_iter().chain(rest));
        (done, packing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

struct Packer<'a> {
    trace: &'a Trace,
    calls: Calls,
    /// How many of the catalog's sites and threads have been sent.
    sites: usize,
    threads: usize,
    since_moment: usize,
    /// For each stream, the place that its batch had in the latest parcel with one.
    slots: Vec<usize>,
}

impl Iterator for Packer<'_> {
    type Item = Parcel;

    #[inline(never)]
    fn next(&mut self) -> Option<Parcel> {
        let Packer { trace, calls, sites, threads, since_moment, slots } = self;
        let (mut parcel, mut count, mut bytes) = (Parcel::default(), 0, 0);
        while count < CALLS
            && bytes < BYTES
            && let Some((stream, places)) = calls.next(trace, false)
        {
            let (batch, slot) = (calls.batch(stream), &mut slots[stream]);
            if !parcel.batches.get(*slot).is_some_and(|known| Arc::ptr_eq(known, batch)) {
                *slot = parcel.batches.len();
                parcel.batches.push(batch.clone());
                bytes += if places.start == 0 { batch.bytes.len() } else { 0 };
            }
            count += places.len();
            parcel.stretches.push((*slot as u32, places.start as u32..places.end as u32));
        }
        parcel.ends_at = (*since_moment >= MOMENT_INTERVAL).then(|| calls.moment(trace)).flatten();
        *since_moment = if parcel.ends_at.is_some() { 0 } else { *since_moment + 1 };
        parcel.sites.extend_from_slice(&calls.catalog.sites[*sites..]);
        parcel.threads.extend_from_slice(&calls.catalog.threads[*threads..]);
        (*sites, *threads) = (calls.catalog.sites.len(), calls.catalog.threads.len());
        parcel.progress = calls.progress(trace);
        (count > 0).then_some(parcel)
    }
}

impl Parcel {
    /// `catalog` has been given to each earlier parcel.
    pub fn open<'a>(&'a mut self, trace: &'a Trace, catalog: &'a mut Catalog) -> impl Iterator<Item = Stretch<'a>> {
        catalog.sites.append(&mut self.sites);
        catalog.threads.append(&mut self.threads);
        let (catalog, batches) = (&*catalog, &self.batches);
        self.stretches.iter().map(move |(slot, places)| {
            let batch = &batches[*slot as usize];
            if places.start == 0 {
                batch.prefetch();
            }
            Stretch { trace, catalog, batch, places: places.start as usize..places.end as usize }
        })
    }
}
