//! Decoded calls of one stream. A batch does not change once it is handed out, so threads can share it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use cltrace_schema::api::Returns;
use cltrace_schema::format::calls::Outcome;

use super::{Call, Catalog, Trace};
use crate::units::Nanos;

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
    /// A copy of its first word.
    subject: u64,
}

#[derive(Default, Clone)]
pub struct Batch {
    pub calls: Vec<Decoded>,
    pub words: Vec<u64>,
    pub bytes: Vec<u8>,
}

impl Batch {
    #[inline(always)]
    pub fn push(&mut self, site: u32, thread: u32, start: Nanos, end: Nanos, words: &[u64], tail: &[u8]) {
        let tail = if tail.is_empty() { 0..0 } else { keep(&mut self.bytes, tail) };
        self.calls.push(Decoded {
            site,
            thread,
            start,
            end,
            subject: words[0],
            words: keep(&mut self.words, words),
            tail,
        });
    }

    pub fn copy(&mut self, call: &Decoded, from: &Batch) {
        let (words, tail) = from.parts(call);
        self.push(call.site, call.thread, call.start, call.end, words, tail);
    }

    /// Gives the call at `place` another exit.
    pub fn set_exit(&mut self, place: usize, fields: &[u64], tail: &[u8]) {
        let call = &mut self.calls[place];
        self.words[call.words.end as usize - fields.len()..call.words.end as usize].copy_from_slice(fields);
        call.tail = keep(&mut self.bytes, tail);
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
        Batch { calls, words, bytes: Vec::new() }
    }
}

/// A batch was written by another core and is read once. Fetched like this, it comes in time and does not
/// push the models out of the cache.
#[inline(always)]
fn fetch_ahead(_words: &[u64]) {
    #[cfg(target_arch = "x86_64")]
    for line in 16..20 {
        use std::arch::x86_64::{_MM_HINT_NTA, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_NTA>(_words.as_ptr().wrapping_add(8 * line).cast()) };
    }
}

/// A batch ends before an arena reaches 4 GiB: see the limits in [`super::cursor`].
#[inline(always)]
fn keep<T: Copy>(arena: &mut Vec<T>, items: &[T]) -> Range<u32> {
    let start = arena.len();
    arena.extend_from_slice(items);
    start as u32..(start + items.len()) as u32
}

/// Calls of one stream that follow each other with no other stream's between them.
#[derive(Clone)]
pub struct Stretch<'a> {
    pub(super) trace: &'a Trace,
    pub(super) catalog: &'a Catalog,
    pub(super) batch: &'a Batch,
    pub(super) places: Range<usize>,
}

impl Stretch<'_> {
    /// The site and the first argument of each call that is left, at a fraction of the cost of the calls.
    #[inline]
    pub fn subjects(&self) -> impl ExactSizeIterator<Item = (usize, u64)> {
        let calls = self.batch.calls[self.places.clone()].iter();
        calls.map(|call| (call.site as usize, call.subject))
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
        fetch_ahead(words);
        let (args, fields) = words.split_at(site.function.params.len());
        let end = Some(call.end).filter(|end| *end != Nanos::MAX);
        let outcome = fields.first_chunk()?;
        let Outcome { status, result, .. } = Outcome::from_fields(outcome);
        let has_failed = end.is_some() && (status != 0 || site.function.returns == Returns::Allocation && result == 0);
        Some(Call { trace, catalog, site, thread, start: call.start, end, args, fields, tail, outcome, has_failed })
    }
}
