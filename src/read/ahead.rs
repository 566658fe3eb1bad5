//! Decodes and merges the streams on a second thread, while the first analyses the calls.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};

use super::{Call, Calls, Catalog, Site, Thread, Trace};
use crate::units::Nanos;

/// A parcel is sent once it has this many calls or bytes, and this many parcels may be on their way.
const CALLS: usize = 4096;
const BYTES: usize = 1 << 20;
const PARCELS: usize = 3;

/// Calls in order of time, and the sites and threads that were met since the last parcel.
#[derive(Default)]
struct Parcel {
    calls: Vec<Packed>,
    words: Vec<u64>,
    bytes: Vec<u8>,
    sites: Vec<Site>,
    threads: Vec<Thread>,
    progress: f64,
}

/// A call, with the number of its fields and the length of its tail.
struct Packed {
    site: u32,
    thread: u32,
    fields: u32,
    tail: u32,
    start: Nanos,
    end: Option<Nanos>,
}

/// Visits every call, and returns the catalog. `meanwhile` is called often, with the share that is done.
pub fn visit_all<E>(
    trace: &Trace,
    mut meanwhile: impl FnMut(f64),
    mut visit: impl FnMut(&Call) -> Result<ControlFlow<()>, E>,
) -> Result<Catalog, E> {
    std::thread::scope(|scope| {
        let ((full, parcels), (back, emptied)) = (sync_channel(PARCELS), channel());
        let (packer, mut catalog) = (scope.spawn(move || pack(trace, &full, &emptied)), Catalog::default());
        for mut parcel in parcels {
            catalog.sites.append(&mut parcel.sites);
            catalog.threads.append(&mut parcel.threads);
            if parcel.visit(trace, &catalog, &mut visit)?.is_break() {
                break;
            }
            meanwhile(parcel.progress);
            let _ = back.send(parcel);
        }
        Ok(packer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn pack(trace: &Trace, full: &SyncSender<Parcel>, emptied: &Receiver<Parcel>) -> Catalog {
    let (mut calls, mut sites, mut threads) = (Calls::default(), 0, 0);
    loop {
        let mut parcel = emptied.try_recv().unwrap_or_default();
        parcel.calls.clear();
        parcel.words.clear();
        parcel.bytes.clear();
        let Ok(()) = calls.visit(trace, false, |call| Ok::<_, std::convert::Infallible>(parcel.add(call)));
        parcel.sites.extend_from_slice(&calls.catalog.sites[sites..]);
        parcel.threads.extend_from_slice(&calls.catalog.threads[threads..]);
        (sites, threads) = (calls.catalog.sites.len(), calls.catalog.threads.len());
        parcel.progress = calls.progress(trace);
        if parcel.calls.is_empty() || full.send(parcel).is_err() {
            return calls.catalog;
        }
    }
}

impl Parcel {
    /// Breaks when the parcel is full.
    #[inline(always)]
    fn add(&mut self, call: &Call) -> ControlFlow<()> {
        self.words.extend_from_slice(call.args);
        self.words.extend_from_slice(call.fields);
        if !call.tail.is_empty() {
            self.bytes.extend_from_slice(call.tail);
        }
        self.calls.push(Packed {
            site: call.site.number as u32,
            thread: call.thread.number as u32,
            fields: call.fields.len() as u32,
            tail: call.tail.len() as u32,
            start: call.start,
            end: call.end,
        });
        if self.calls.len() < CALLS && self.bytes.len() < BYTES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    fn visit<E>(
        &self,
        trace: &Trace,
        catalog: &Catalog,
        visit: &mut impl FnMut(&Call) -> Result<ControlFlow<()>, E>,
    ) -> Result<ControlFlow<()>, E> {
        let (mut words, mut bytes) = (&self.words[..], &self.bytes[..]);
        for packed in &self.calls {
            let (site, thread) = (&catalog.sites[packed.site as usize], &catalog.threads[packed.thread as usize]);
            let (args, fields, tail);
            (args, words) = words.split_at(site.function.params.len());
            (fields, words) = words.split_at(packed.fields as usize);
            (tail, bytes) = bytes.split_at(packed.tail as usize);
            let call = Call { trace, catalog, site, thread, start: packed.start, end: packed.end, args, fields, tail };
            if visit(&call)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
