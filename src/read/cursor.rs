//! Decodes one stream a batch at a time, and joins each entry with its exit.

use std::ops::Range;

use cltrace_schema::format::Ticks;
use cltrace_schema::format::calls::{MAX_EXIT_FIELDS, exit_fields};
use cltrace_schema::format::decode::{Decoder, Record};

use super::catalog::ForProcess;
use super::clock::Segment;
use super::file::Block;
use super::{Call, Catalog, Trace};
use crate::units::Nanos;

const BATCH: usize = 256;
/// A call stays ahead of the calls made inside it, unless there are more than this many.
const MAX_NESTED: usize = 4096;
/// A batch ends once its pointees take this many bytes.
const MAX_BYTES: usize = 1 << 20;
/// Of more calls in flight than this, the oldest were left by `longjmp` or an exception.
const MAX_OPEN: usize = 256;

#[derive(Clone)]
struct Decoded {
    site: u32,
    thread: u32,
    start_ticks: Ticks,
    start: Nanos,
    end: Option<Nanos>,
    /// Its exit may still come.
    is_open: bool,
    args: Range<usize>,
    fields: Range<usize>,
    tail: Range<usize>,
}

#[derive(Default, Clone)]
struct Batch {
    calls: Vec<Decoded>,
    words: Vec<u64>,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Cursor {
    stream: usize,
    /// The place in the stream of the block that is being decoded.
    block: usize,
    payload: Vec<u8>,
    /// The block's decoder, and the committed length that `payload` holds.
    decoder: Option<(Decoder, u32)>,
    segment: Segment,
    thread: Option<u32>,
    batch: Batch,
    /// The next call of the batch to hand out, and those whose exits may still come, oldest first.
    next: usize,
    open: Vec<usize>,
}

impl Cursor {
    pub fn new(stream: usize) -> Cursor {
        Cursor { stream, ..Cursor::default() }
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
            batch: self.batch.clone(),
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
        size_of::<Cursor>()
            + size_of_val(&self.batch.calls[..])
            + size_of_val(&self.batch.words[..])
            + self.batch.bytes.len()
    }

    pub fn blocks_done(&self) -> usize {
        self.block
    }

    /// No later than the start of its next call, and known without decoding anything.
    pub fn earliest(&self, trace: &Trace) -> Nanos {
        if let Some(call) = self.batch.calls.get(self.next) {
            return call.start;
        }
        let stream = &trace.streams[self.stream];
        let ticks = stream.blocks.get(self.block).map_or(0, |block| block.header.first_ticks);
        trace.processes[stream.process].clock.convert(&mut Segment::default(), ticks)
    }

    /// The start of the next call. While the trace `is_growing`, a call in flight is held back.
    #[inline(always)]
    pub fn peek(&mut self, trace: &Trace, catalog: &mut Catalog, is_growing: bool) -> Option<Nanos> {
        loop {
            match self.batch.calls.get(self.next) {
                Some(call) if call.is_open => self.next += 1,
                Some(call) => return Some(call.start),
                None => self.refill(trace, catalog, is_growing).then_some(())?,
            }
        }
    }

    /// The call that [`Cursor::peek`] found.
    #[inline(always)]
    pub fn take<'a>(&'a mut self, trace: &'a Trace, catalog: &'a Catalog) -> Call<'a> {
        static NO_FIELDS: [u64; MAX_EXIT_FIELDS] = [0; _];
        let Batch { calls, words, bytes } = &self.batch;
        let call = &calls[self.next];
        self.next += 1;
        let site = &catalog.sites[call.site as usize];
        let fields = match call.fields.is_empty() {
            true => &NO_FIELDS[..exit_fields(&site.function.pointees)],
            false => &words[call.fields.clone()],
        };
        let (thread, args, tail) =
            (&catalog.threads[call.thread as usize], &words[call.args.clone()], &bytes[call.tail.clone()]);
        Call { trace, catalog, site, thread, start: call.start, end: call.end, args, fields, tail }
    }

    /// Starts a new batch. False when the stream has no more calls to give for now.
    #[inline(never)]
    fn refill(&mut self, trace: &Trace, catalog: &mut Catalog, is_growing: bool) -> bool {
        self.carry_open_calls();
        self.segment = Segment::default();
        while !self.decode(trace, catalog) {
            if !self.next_block(trace, is_growing) {
                if !is_growing {
                    self.give_up(self.open.len());
                }
                break;
            }
        }
        self.batch.calls.len() > self.open.len()
    }

    fn carry_open_calls(&mut self) {
        let Batch { calls, words, bytes } = &mut self.batch;
        let carried: Vec<_> = (self.open.iter().map(|place| &calls[*place]))
            .map(|call| {
                (
                    call.clone(),
                    words[call.args.clone()].to_vec(),
                    words[call.fields.clone()].to_vec(),
                    bytes[call.tail.clone()].to_vec(),
                )
            })
            .collect();
        calls.clear();
        words.clear();
        bytes.clear();
        for (call, args, fields, tail) in carried {
            calls.push(Decoded {
                args: keep(words, &args),
                fields: keep(words, &fields),
                tail: keep(bytes, &tail),
                ..call
            });
        }
        (self.next, self.open) = (0, (0..calls.len()).collect());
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
        let stream = &trace.streams[self.stream];
        let clock = &trace.processes[stream.process].clock;
        loop {
            let Some((decoder, loaded)) = &mut self.decoder else { return false };
            let Batch { calls, words, bytes } = &mut self.batch;
            match (decoder.next(&self.payload, &mut ForProcess(catalog, stream.process)), self.thread) {
                (Ok(None), _) => return false,
                (Ok(Some(Record::Entry { site, start, resumed, args })), Some(thread)) => {
                    let is_same = |place: &usize| (calls[*place].site, calls[*place].start_ticks) == (site, start);
                    if let Some(earlier) = if resumed { self.open.iter().rposition(is_same) } else { None } {
                        let place = self.open.remove(earlier);
                        self.open.push(place);
                        continue;
                    }
                    self.open.push(calls.len());
                    let (start_ticks, start, args) =
                        (start, clock.convert(&mut self.segment, start), keep(words, args));
                    calls.push(Decoded {
                        site,
                        thread,
                        start_ticks,
                        start,
                        end: None,
                        is_open: true,
                        args,
                        fields: 0..0,
                        tail: 0..0,
                    });
                    if self.open.len() > MAX_OPEN {
                        self.give_up(1);
                        if self.batch.calls.len() >= MAX_NESTED {
                            return true;
                        }
                    }
                }
                (Ok(Some(Record::Exit { end, fields, tail })), _) if !self.open.is_empty() => {
                    let call = &mut calls[self.open[self.open.len() - 1]];
                    if end.is_none() && !call.fields.is_empty() {
                        continue;
                    }
                    (call.fields, call.tail) = (keep(words, fields), keep(bytes, tail));
                    if let Some(end) = end {
                        (call.end, call.is_open) = (Some(clock.convert(&mut self.segment, end).max(call.start)), false);
                        self.open.pop();
                        let most = if self.open.is_empty() { BATCH } else { MAX_NESTED };
                        if calls.len() >= most || bytes.len() >= MAX_BYTES * (1 + self.open.len()) {
                            return true;
                        }
                    }
                }
                (Ok(Some(Record::Thread { tid, name })), before) => {
                    self.thread = Some(catalog.thread(stream.process, tid, name));
                    if self.thread != before {
                        self.give_up(self.open.len());
                    }
                }
                _ => {
                    trace.note_damage(&stream.blocks[self.block]);
                    (*decoder, *loaded) = (Decoder::new(0), u32::MAX);
                    self.payload.clear();
                }
            }
        }
    }

    /// Takes the oldest `count` open calls to have never returned.
    fn give_up(&mut self, count: usize) {
        self.open.drain(..count).for_each(|place| self.batch.calls[place].is_open = false);
    }
}

#[inline(always)]
fn keep<T: Copy>(arena: &mut Vec<T>, items: &[T]) -> Range<usize> {
    if !items.is_empty() {
        arena.extend_from_slice(items);
    }
    arena.len() - items.len()..arena.len()
}
