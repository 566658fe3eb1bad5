//! Decodes one stream a batch at a time, and joins each entry with its exit.

use std::ops::Range;
use std::sync::Arc;

use cltrace_schema::api::MAX_PARAMS;
use cltrace_schema::format::Ticks;
use cltrace_schema::format::block::MAX_PAYLOAD;
use cltrace_schema::format::calls::{MAX_EXIT_FIELDS, exit_fields};
use cltrace_schema::format::decode::{Decoder, Record, Whole};

use super::batch::{Batch, Spent};
use super::catalog::ForProcess;
use super::clock::Segment;
use super::file::Block;
use super::{Catalog, Trace};
use crate::units::Nanos;

/// The batches of all streams together have about this many calls, and each has a number in the range.
const BATCHES: usize = 8192;
const BATCH: Range<usize> = 256..1024;
/// A call stays ahead of the calls made inside it, unless there are more than this many.
const MAX_NESTED: usize = 4096;
/// A batch ends once its pointees take this many bytes.
const MAX_BYTES: usize = 1 << 20;
/// Of more calls in flight than this, the oldest were left by `longjmp` or an exception.
const MAX_OPEN: usize = 256;

/// A call whose exit may still come.
#[derive(Clone, Copy)]
struct Open {
    place: usize,
    start: Ticks,
    has_inputs: bool,
}

#[derive(Default)]
pub struct Cursor {
    stream: usize,
    /// The place in the stream of the block that is being decoded.
    block: usize,
    payload: Vec<u8>,
    /// The block's decoder, and the committed length that `payload` holds.
    decoder: Option<(Decoder, u32)>,
    thread: Option<u32>,
    /// The calls that began before this are left out.
    from: Nanos,
    /// The calls to hand out, and the next of them.
    pub ready: Arc<Batch>,
    pub next: usize,
    /// The next batch. Between two refills it holds only the open calls, which are listed oldest first.
    filling: Batch,
    open: Vec<Open>,
}

impl Cursor {
    pub fn new(stream: usize) -> Cursor {
        Cursor { stream, ..Cursor::default() }
    }

    /// A cursor for the calls that began at `from` or later, given that none began between then and `due`.
    pub fn starting(trace: &Trace, stream: usize, from: Nanos, due: Nanos) -> Cursor {
        Cursor { block: trace.first_block(&trace.streams[stream], due), from, ..Cursor::new(stream) }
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

    /// Whether it holds back a call that began before some that it has handed out.
    pub fn holds_back(&self) -> bool {
        !self.open.is_empty()
    }

    /// No later than the start of its next call, and known without decoding anything.
    pub fn earliest(&self, trace: &Trace) -> Nanos {
        let stream = &trace.streams[self.stream];
        let of_block = || stream.blocks.get(self.block).map_or(Nanos(0), |block| trace.start_of(stream, block));
        self.ready.calls.get(self.next).map_or_else(of_block, |call| call.start)
    }

    /// The start of the next call. While the trace `is_growing`, a call in flight is held back.
    #[inline(always)]
    pub fn peek(&mut self, trace: &Trace, catalog: &mut Catalog, spent: &mut Spent, is_growing: bool) -> Option<Nanos> {
        loop {
            match self.ready.calls.get(self.next) {
                Some(call) => return Some(call.start),
                None => self.refill(trace, catalog, spent, is_growing).then_some(())?,
            }
        }
    }

    /// The places of the next calls, for as long as `is_due` holds of their starts.
    #[inline(always)]
    pub fn take(&mut self, mut is_due: impl FnMut(Nanos) -> bool) -> Range<usize> {
        let first = self.next;
        self.next += self.ready.calls[first..].iter().take_while(|call| is_due(call.start)).count();
        first..self.next
    }

    /// Makes a new batch ready. False when the stream has no more calls to give for now.
    #[inline(never)]
    fn refill(&mut self, trace: &Trace, catalog: &mut Catalog, spent: &mut Spent, is_growing: bool) -> bool {
        let held = std::mem::replace(&mut self.filling, spent.exchange(std::mem::take(&mut self.ready)));
        held.calls.iter().for_each(|open| self.filling.copy(open, &held));
        while !self.decode(trace, catalog) {
            if !self.next_block(trace, is_growing) {
                if !is_growing {
                    self.open.clear();
                }
                break;
            }
        }
        let (mut full, mut carried) = (std::mem::take(&mut self.filling), Vec::new());
        for open in &mut self.open {
            let place = std::mem::replace(&mut open.place, carried.len());
            self.filling.copy(&full.calls[place], &full);
            carried.push(place);
        }
        carried.sort_unstable();
        carried.into_iter().rev().for_each(|place| _ = full.calls.remove(place));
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
    #[inline(never)]
    fn decode(&mut self, trace: &Trace, catalog: &mut Catalog) -> bool {
        let Cursor { filling: batch, open, payload, decoder: Some((decoder, loaded)), .. } = self else { return false };
        let stream = &trace.streams[self.stream];
        let (clock, mut segment) = (&trace.processes[stream.process].clock, Segment::default());
        let size = (BATCHES / trace.streams.len()).clamp(BATCH.start, BATCH.end);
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
            let take = |ForProcess(catalog, _): &ForProcess, Whole { site, start, end, words, tail }: Whole| {
                let Some(thread) = thread else { return false };
                let start = clock.convert(&mut segment, start);
                let end = clock.convert(&mut segment, end).max(start);
                batch.push(&catalog.sites[site as usize], thread, start, end, words, tail);
                !is_full(batch)
            };
            match (decoder.next(payload, &mut ForProcess(catalog, stream.process), take), thread) {
                (Ok(Some(Record::Enough)), Some(_)) => {}
                (Ok(None), _) => return false,
                (Ok(Some(Record::Entry { site, start, resumed, args })), Some(thread)) => {
                    let is_same = |open: &Open| (batch.calls[open.place].site, open.start) == (site, start);
                    if let Some(earlier) = if resumed { open.iter().rposition(is_same) } else { None } {
                        open[earlier..].rotate_left(1);
                        continue;
                    }
                    open.push(Open { place: batch.calls.len(), start, has_inputs: false });
                    let mut words = [0; MAX_PARAMS + MAX_EXIT_FIELDS];
                    words[..args.len()].copy_from_slice(args);
                    let site = &catalog.sites[site as usize];
                    let words = &words[..args.len() + exit_fields(&site.function.pointees)];
                    batch.push(site, thread, clock.convert(&mut segment, start), Nanos::MAX, words, &[]);
                    open.drain(..open.len().saturating_sub(MAX_OPEN));
                }
                (Ok(Some(Record::Exit { end, fields, tail })), _) if !open.is_empty() => {
                    let last = open.len() - 1;
                    let Open { place, has_inputs, .. } = open[last];
                    if end.is_some() || !has_inputs {
                        batch.set_exit(place, fields, tail);
                        open[last].has_inputs = true;
                    }
                    if let Some(end) = end {
                        let call = &mut batch.calls[place];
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
                _ => {
                    trace.note_damage(&stream.blocks[self.block]);
                    (*decoder, *loaded) = (Decoder::new(0), u32::MAX);
                    payload.clear();
                }
            }
        }
    }
}
