//! Decoded calls of one stream. A batch does not change once it is handed out, so threads can share it.

use std::ops::{ControlFlow, Range};

use super::{Call, Catalog, Trace};
use crate::units::Nanos;

#[derive(Clone)]
pub struct DecodedCall {
    pub site: u32,
    pub thread: u32,
    pub start: Nanos,
    /// [`Nanos::MAX`] for a call that has not returned.
    pub end: Nanos,
    /// Its arguments and then its exit's fields, in [`Batch::words`].
    words: Range<u32>,
    /// Its long pointees, in [`Batch::bytes`].
    tail: Range<u32>,
}

#[derive(Default, Clone)]
pub struct Batch {
    pub calls: Vec<DecodedCall>,
    pub words: Vec<u64>,
    pub bytes: Vec<u8>,
}

impl Batch {
    /// Moves its calls to a new batch, and keeps its own memory for the next ones.
    ///
    /// Another core has read the memory that a new batch gets. One large copy into it is several times as fast as
    /// writing each call there.
    pub fn take(&mut self) -> Batch {
        let taken =
            Batch { calls: self.calls.clone(), words: self.words.clone(), bytes: std::mem::take(&mut self.bytes) };
        self.calls.clear();
        self.words.clear();
        taken
    }

    #[inline]
    pub fn push(&mut self, site: u32, thread: u32, start: Nanos, end: Nanos, words: &[u64], tail: &[u8]) {
        let words = append(&mut self.words, words);
        let tail = if tail.is_empty() { 0..0 } else { append(&mut self.bytes, tail) };
        self.calls.push(DecodedCall { site, thread, start, end, words, tail });
    }

    pub fn copy(&mut self, call: &DecodedCall, from: &Batch) {
        let (words, tail) = from.words_and_tail(call);
        self.push(call.site, call.thread, call.start, call.end, words, tail);
    }

    /// Replaces the exit of the call at `index`.
    pub fn set_exit(&mut self, index: usize, fields: &[u64], tail: &[u8]) {
        let call = &mut self.calls[index];
        self.words[call.words.end as usize - fields.len()..call.words.end as usize].copy_from_slice(fields);
        call.tail = append(&mut self.bytes, tail);
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of_val(&self.calls[..]) + size_of_val(&self.words[..]) + self.bytes.len()
    }

    #[inline]
    fn words_and_tail(&self, DecodedCall { words, tail, .. }: &DecodedCall) -> (&[u64], &[u8]) {
        (&self.words[words.start as usize..words.end as usize], &self.bytes[tail.start as usize..tail.end as usize])
    }
}

/// Returns where the items now are. The limits in [`super::cursor`] keep an arena below 4 GiB.
fn append<T: Copy>(arena: &mut Vec<T>, items: &[T]) -> Range<u32> {
    let start = arena.len();
    arena.extend_from_slice(items);
    start as u32..arena.len() as u32
}

/// Consecutive calls of one stream, with no other stream's call between them.
pub struct CallSlice<'a> {
    pub(super) trace: &'a Trace,
    pub(super) catalog: &'a Catalog,
    pub(super) batch: &'a Batch,
    pub(super) indices: Range<usize>,
}

impl<'a> CallSlice<'a> {
    /// Gives `visit` each call, until it breaks.
    pub fn visit<B>(&mut self, mut visit: impl FnMut(&Call<'a>) -> ControlFlow<B>) -> ControlFlow<B> {
        let CallSlice { trace, catalog, batch, .. } = *self;
        for index in &mut self.indices {
            let call = &batch.calls[index];
            let (site, thread) = (&catalog.sites[call.site as usize], &catalog.threads[call.thread as usize]);
            let (words, tail) = batch.words_and_tail(call);
            let (args, fields) = words.split_at(site.function.params.len());
            let end = Some(call.end).filter(|end| *end != Nanos::MAX);
            visit(&Call { trace, catalog, site, thread, start: call.start, end, args, fields, tail })?;
        }
        ControlFlow::Continue(())
    }
}

impl<'a> Iterator for CallSlice<'a> {
    type Item = Call<'a>;

    fn next(&mut self) -> Option<Call<'a>> {
        self.visit(|call| ControlFlow::Break(*call)).break_value()
    }
}
