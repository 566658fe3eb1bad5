//! Decodes one stream a batch at a time, and joins each entry with its exit.

use std::ops::Range;
use std::sync::Arc;

use cltrace_schema::api::MAX_PARAMS;
use cltrace_schema::format::Ticks;
use cltrace_schema::format::block::MAX_PAYLOAD;
use cltrace_schema::format::calls::{MAX_EXIT_FIELDS, exit_fields};
use cltrace_schema::format::decode::{Decoder, Record, Whole};

use super::batch::Batch;
use super::catalog::ForProcess;
use super::clock::Segment;
use super::file::Block;
use super::{Catalog, Trace};
use crate::units::Nanos;

/// The streams share this many calls between their batches, within the limits of [`BATCH_SIZES`].
const CALLS_IN_ALL_BATCHES: usize = 8192;
const BATCH_SIZES: Range<usize> = 256..1024;
/// A call is handed out before the calls nested in it, unless they would make its batch longer than this.
const MAX_NESTED: usize = 4096;
/// A batch ends once its pointees take this many bytes.
const MAX_BYTES: usize = 1 << 20;
/// Past this many open calls, the oldest are taken to have been left by `longjmp` or an exception.
const MAX_OPEN: usize = 256;

/// A call whose exit may still come.
#[derive(Clone, Copy)]
struct OpenCall {
    /// In [`Cursor::filling`].
    index: usize,
    start: Ticks,
    has_inputs: bool,
}

#[derive(Default)]
pub struct Cursor {
    stream: usize,
    /// The index in the stream of the block that is being decoded.
    block: usize,
    payload: Vec<u8>,
    /// The block's decoder, and the committed length that `payload` holds: `u32::MAX` once the block proves damaged.
    decoder: Option<(Decoder, u32)>,
    thread: Option<u32>,
    /// The calls that began before this are left out.
    from: Nanos,
    /// The calls to hand out, and the next of them.
    pub ready: Arc<Batch>,
    pub next: usize,
    /// The next batch. Between two refills it holds only the open calls, which are listed oldest first.
    filling: Batch,
    open: Vec<OpenCall>,
}

impl Cursor {
    pub fn new(stream: usize) -> Cursor {
        Cursor { stream, ..Cursor::default() }
    }

    /// A cursor for the calls that began at `from` or later, given that none began between then and `first_start`.
    pub fn starting(trace: &Trace, stream: usize, from: Nanos, first_start: Nanos) -> Cursor {
        Cursor { block: trace.first_block(&trace.streams[stream], first_start), from, ..Cursor::new(stream) }
    }

    /// A cursor that holds no memory and gives no call.
    pub fn finished() -> Cursor {
        Cursor { block: usize::MAX, ..Cursor::default() }
    }

    /// A copy that needs [`Cursor::reloaded`] before it is used.
    pub fn without_payload(&self) -> Cursor {
        Cursor {
            payload: Vec::new(),
            decoder: self.decoder.clone(),
            ready: self.ready.clone(),
            filling: self.filling.clone(),
            open: self.open.clone(),
            ..*self
        }
    }

    pub fn reloaded(mut self, trace: &Trace) -> Cursor {
        let is_inside = self.decoder.as_ref().is_some_and(|(_, loaded)| *loaded != u32::MAX);
        if let Some(block) = trace.streams[self.stream].blocks.get(self.block).filter(|_| is_inside) {
            trace.load(block, &mut self.payload);
        }
        self
    }

    /// Roughly the memory that it takes without its payload.
    pub fn bytes(&self) -> usize {
        size_of::<Cursor>() + self.ready.size() + self.filling.size()
    }

    pub fn blocks_done(&self) -> usize {
        self.block
    }

    /// An open call is held back, so it may have begun before calls that have been handed out.
    pub fn has_open_calls(&self) -> bool {
        !self.open.is_empty()
    }

    /// No later than the start of its next call, and known without decoding anything.
    pub fn earliest(&self, trace: &Trace) -> Nanos {
        let stream = &trace.streams[self.stream];
        let of_block = || stream.blocks.get(self.block).map_or(Nanos(0), |block| trace.start_of(stream, block));
        self.ready.calls.get(self.next).map_or_else(of_block, |call| call.start)
    }

    /// The start of the next call. While the trace `is_growing`, a call in flight is held back.
    pub fn peek(&mut self, trace: &Trace, catalog: &mut Catalog, is_growing: bool) -> Option<Nanos> {
        while self.next >= self.ready.calls.len() {
            if !self.refill(trace, catalog, is_growing) {
                return None;
            }
        }
        Some(self.ready.calls[self.next].start)
    }

    /// The indices of the next calls, for as long as `is_due` holds of their starts.
    pub fn take(&mut self, mut is_due: impl FnMut(Nanos) -> bool) -> Range<usize> {
        let first = self.next;
        self.next += self.ready.calls[first..].iter().take_while(|call| is_due(call.start)).count();
        first..self.next
    }

    /// Makes a new batch ready. False when the stream has no more calls to give for now.
    fn refill(&mut self, trace: &Trace, catalog: &mut Catalog, is_growing: bool) -> bool {
        while !self.decode(trace, catalog) {
            if !self.next_block(trace, is_growing) {
                if !is_growing {
                    self.open.clear();
                }
                break;
            }
        }
        // The calls that are still open move on to the next batch.
        let (mut full, mut carried) = (self.filling.take(), Vec::new());
        for open in &mut self.open {
            let index = std::mem::replace(&mut open.index, carried.len());
            self.filling.copy(&full.calls[index], &full);
            carried.push(index);
        }
        carried.sort_unstable();
        carried.into_iter().rev().for_each(|index| _ = full.calls.remove(index));
        let has_more = !full.calls.is_empty();
        if self.from > Nanos(0) {
            full.calls.retain(|call| call.start >= self.from);
        }
        (self.ready, self.next) = (Arc::new(full), 0);
        has_more
    }

    /// Loads more of this block, or the next one.
    fn next_block(&mut self, trace: &Trace, is_growing: bool) -> bool {
        let blocks = &trace.streams[self.stream].blocks;
        let Some(block) = blocks.get(self.block) else { return false };
        match &mut self.decoder {
            Some((_, loaded)) if *loaded < block.header.committed => *loaded = block.header.committed,
            Some(_) => {
                // Until a block is sealed, the scan may have missed its last records.
                let is_whole = !is_growing || block.header.is_sealed();
                let follows =
                    |next: &Block| !is_growing || next.header.sequence == block.header.sequence.wrapping_add(1);
                if !is_whole || !blocks.get(self.block + 1).is_some_and(follows) {
                    return false;
                }
                (self.block, self.decoder) = (self.block + 1, None);
                return self.next_block(trace, is_growing);
            }
            None => {
                self.payload.clear();
                self.decoder = Some((Decoder::new(block.header.first_ticks), block.header.committed));
            }
        }
        trace.load(block, &mut self.payload);
        true
    }

    /// Decodes records into the batch. True when it is full, and false at the end of the payload.
    fn decode(&mut self, trace: &Trace, catalog: &mut Catalog) -> bool {
        let Cursor { filling: batch, open, payload, decoder: Some((decoder, loaded)), .. } = self else { return false };
        let stream = &trace.streams[self.stream];
        let (clock, mut segment) = (&trace.processes[stream.process].clock, Segment::default());
        let size = (CALLS_IN_ALL_BATCHES / trace.streams.len()).clamp(BATCH_SIZES.start, BATCH_SIZES.end);
        let is_full = |batch: &Batch| batch.calls.len() >= size || batch.bytes.len() >= MAX_BYTES;
        loop {
            if is_full(batch) {
                let has_room = batch.calls.len() < MAX_NESTED && batch.bytes.len() < MAX_BYTES * (1 + open.len());
                if open.is_empty() || !has_room && batch.calls.len() > open.len() {
                    return true;
                }
                // The open calls alone can fill a batch.
                if batch.bytes.len() > MAX_PAYLOAD {
                    open.clear();
                    return true;
                }
            }
            let thread = self.thread;
            let take = |_: &ForProcess, Whole { site, start, end, words, tail }: Whole| {
                let Some(thread) = thread else { return false };
                let start = clock.convert(&mut segment, start);
                let end = clock.convert(&mut segment, end).max(start);
                batch.push(site, thread, start, end, words, tail);
                !is_full(batch)
            };
            match (decoder.next(payload, &mut ForProcess(catalog, stream.process), take), thread) {
                (Ok(Some(Record::Enough)), Some(_)) => {}
                (Ok(None), _) => return false,
                (Ok(Some(Record::Entry { site, start, resumed, args })), Some(thread)) => {
                    let is_same = |open: &OpenCall| (batch.calls[open.index].site, open.start) == (site, start);
                    // The next exit belongs to the last open call.
                    if resumed && let Some(earlier) = open.iter().rposition(is_same) {
                        open[earlier..].rotate_left(1);
                        continue;
                    }
                    open.push(OpenCall { index: batch.calls.len(), start, has_inputs: false });
                    let mut words = [0; MAX_PARAMS + MAX_EXIT_FIELDS];
                    words[..args.len()].copy_from_slice(args);
                    let function = catalog.sites[site as usize].function;
                    let words = &words[..args.len() + exit_fields(&function.pointees)];
                    batch.push(site, thread, clock.convert(&mut segment, start), Nanos::MAX, words, &[]);
                    open.drain(..open.len().saturating_sub(MAX_OPEN));
                }
                (Ok(Some(Record::Exit { end, fields, tail })), _) if !open.is_empty() => {
                    let last = open.len() - 1;
                    let OpenCall { index, has_inputs, .. } = open[last];
                    if end.is_some() || !has_inputs {
                        batch.set_exit(index, fields, tail);
                        open[last].has_inputs = true;
                    }
                    if let Some(end) = end {
                        let call = &mut batch.calls[index];
                        call.end = clock.convert(&mut segment, end).max(call.start);
                        open.pop();
                    }
                }
                (Ok(Some(Record::Thread { tid, name })), before) => {
                    self.thread = Some(catalog.thread(stream.process, tid, name));
                    // The calls that are open never returned.
                    if self.thread != before {
                        open.clear();
                    }
                }
                // The record is malformed or out of order, so the rest of the block is dropped.
                _ => {
                    trace.note_damage(&stream.blocks[self.block]);
                    (*decoder, *loaded) = (Decoder::new(Ticks(0)), u32::MAX);
                    payload.clear();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
