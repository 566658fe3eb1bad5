//! Decoded calls of one stream. A batch does not change once it is handed out, so threads can share it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use cltrace_schema::api::Returns;
use cltrace_schema::format::calls::Outcome;

use super::{Call, Catalog, Site, Trace};
use crate::prefetch;
use crate::units::Nanos;

/// Batches go back and forth between two cores, so calls and words are fetched this many lines before they are used.
const CALLS_AHEAD: usize = 24;
const WORDS_AHEAD: Range<usize> = 16..20;

#[derive(Clone)]
pub struct Decoded {
    pub site: u32,
    pub thread: u32,
    pub start: Nanos,
    /// [`Nanos::MAX`] for a call that has not returned.
    pub end: Nanos,
    /// Where its arguments lie, followed by its exit's fields.
    pub words: Range<u32>,
    pub tail: Range<u32>,
    /// The address of its site's subject. It is 0 where there is none, or the last one in the batch was the same.
    subject: u64,
}

#[derive(Default, Clone)]
pub struct Batch {
    pub calls: Vec<Decoded>,
    pub words: Vec<u64>,
    pub bytes: Vec<u8>,
    latest_subject: u64,
}

impl Batch {
    #[inline(always)]
    pub fn push(&mut self, site: &Site, thread: u32, start: Nanos, end: Nanos, words: &[u64], tail: &[u8]) {
        let tail = if tail.is_empty() { 0..0 } else { keep(&mut self.bytes, tail) };
        let subject = site.subject.and_then(|place| words.get(place)).copied();
        let subject =
            subject.filter(|subject| std::mem::replace(&mut self.latest_subject, *subject) != *subject).unwrap_or(0);
        let words = keep(&mut self.words, words);
        self.calls.push(Decoded { site: site.number as u32, thread, start, end, words, tail, subject });
        fetch_beyond(self.calls.as_ptr_range().end, self.words.as_ptr_range().end, prefetch::line);
    }

    pub fn copy(&mut self, call: &Decoded, from: &Batch) {
        let (words, tail) = from.parts(call);
        self.calls.push(Decoded { words: keep(&mut self.words, words), tail: keep(&mut self.bytes, tail), ..*call });
    }

    /// Gives the call at `place` another exit.
    pub fn set_exit(&mut self, place: usize, fields: &[u64], tail: &[u8]) {
        let call = &mut self.calls[place];
        self.words[call.words.end as usize - fields.len()..call.words.end as usize].copy_from_slice(fields);
        call.tail = keep(&mut self.bytes, tail);
    }

    /// Fetches the start, which reading does not.
    pub fn prefetch(&self) {
        prefetch::bytes(self.calls.as_ptr(), CALLS_AHEAD * prefetch::LINE);
        prefetch::bytes(self.words.as_ptr(), WORDS_AHEAD.start * prefetch::LINE);
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of_val(&self.calls[..]) + size_of_val(&self.words[..]) + self.bytes.len()
    }

    /// The words and the tail of one of its calls.
    #[inline(always)]
    pub fn parts(&self, Decoded { words, tail, .. }: &Decoded) -> (&[u64], &[u8]) {
        (&self.words[words.start as usize..words.end as usize], &self.bytes[tail.start as usize..tail.end as usize])
    }
}

/// Batches that have been handed out, oldest first. Each is used again once nobody else has it.
#[derive(Default)]
pub struct Spent(VecDeque<Arc<Batch>>);

impl Spent {
    /// Takes a batch in, and gives an empty one.
    pub fn exchange(&mut self, batch: Arc<Batch>) -> Batch {
        /// A bookmark can keep a batch for good.
        const MAX_WAITING: usize = 256;
        self.0.push_back(batch);
        let mut free = None;
        while self.0.len() > MAX_WAITING || self.0.front().is_some_and(|oldest| Arc::strong_count(oldest) == 1) {
            free = self.0.pop_front().and_then(Arc::into_inner).or(free);
            // One that has pointees can be large, so it does not wait here for its turn.
            if free.as_ref().is_some_and(|free: &Batch| free.bytes.is_empty()) {
                break;
            }
        }
        let Batch { mut calls, mut words, .. } = free.unwrap_or_default();
        calls.clear();
        words.clear();
        Batch { calls, words, ..Batch::default() }
    }
}

#[inline(always)]
fn fetch_beyond(call: *const Decoded, words: *const u64, fetch: impl Fn(*const u8)) {
    fetch(call.cast::<u8>().wrapping_add(CALLS_AHEAD * prefetch::LINE));
    WORDS_AHEAD.for_each(|line| fetch(words.cast::<u8>().wrapping_add(line * prefetch::LINE)));
}

/// A batch ends before an arena reaches 4 GiB: see the limits in [`super::cursor`].
#[inline(always)]
fn keep<T: Copy>(arena: &mut Vec<T>, items: &[T]) -> Range<u32> {
    let start = arena.len();
    arena.extend_from_slice(items);
    start as u32..(start + items.len()) as u32
}

/// Calls of one stream that follow each other with no other stream's between them.
pub struct Stretch<'a> {
    pub(super) trace: &'a Trace,
    pub(super) catalog: &'a Catalog,
    pub(super) batch: &'a Batch,
    pub(super) places: Range<usize>,
}

impl Stretch<'_> {
    /// The objects that later calls of the same stream are about, as [`Decoded::subject`]. The distances rise.
    #[inline(always)]
    pub fn subjects<const N: usize>(&self, distances: [usize; N]) -> Option<[u64; N]> {
        let calls = self.batch.calls.get(self.places.start..)?.get(..=distances[N - 1])?;
        Some(std::array::from_fn(|place| calls[distances[place]].subject))
    }
}

impl<'a> Iterator for Stretch<'a> {
    type Item = Call<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Call<'a>> {
        let Stretch { trace, catalog, batch, .. } = *self;
        let call = &batch.calls[self.places.next()?];
        let (site, thread) = (&catalog.sites[call.site as usize], &catalog.threads[call.thread as usize]);
        let (words, tail) = batch.parts(call);
        fetch_beyond(call, words.as_ptr(), prefetch::passing);
        let (args, fields) = words.split_at(site.function.params.len());
        let end = Some(call.end).filter(|end| *end != Nanos::MAX);
        let outcome = fields.first_chunk()?;
        let Outcome { status, result, .. } = Outcome::from_fields(outcome);
        let has_failed = end.is_some() && (status != 0 || site.function.returns == Returns::Allocation && result == 0);
        Some(Call { trace, catalog, site, thread, start: call.start, end, args, fields, tail, outcome, has_failed })
    }
}
