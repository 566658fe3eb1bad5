//! A lane of spans, and the picture of a range of it that can be drawn at a given width.

use std::cell::OnceCell;
use std::ops::Range;

use serde::Serialize;

use super::tags::{SpanClass, Tag};
use crate::units::Text;

/// Spans that are narrower than this many pixels are drawn together.
const BUCKET: f64 = 2.0;
/// A [`Digest`] is cached for each block of this many spans.
const BLOCK: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: u64,
    /// Exact to seven digits, which is enough to draw it. It is infinite for a call in flight.
    pub duration: f32,
    pub tag: u32,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.duration as u64)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LaneKind {
    Ranges,
    Calls,
    /// The stretches in which a queue held commands that have no device times.
    Untimed,
    Running,
    Waiting,
    Depth,
    Memory,
}

#[derive(Serialize)]
pub struct Lane {
    pub process: usize,
    pub kind: LaneKind,
    /// The number of its thread in the catalog, or of its queue.
    pub owner: u64,
    /// Which of its owner's lanes of this kind it is.
    pub depth: usize,
    pub name: Text,
    pub tid: Option<u32>,
    /// In order, and without overlap. On a counter's lane, `duration` holds the counter's value.
    #[serde(skip)]
    pub spans: Vec<Span>,
    /// The indices of the calls that failed or never returned.
    #[serde(skip)]
    pub marks: Vec<u32>,
    #[serde(skip)]
    blocks: OnceCell<Vec<Digest>>,
}

/// A picture has tens of thousands, so each is sent as a plain array of numbers.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Slice {
    /// The start, the length and the tag of one span. A counter has its value as the length.
    Single(u64, u64, u32),
    /// The start and the length of several, the tag of the longest, their count, and the longest's offset and duration.
    /// Then for each class among them, its index in [`SpanClass::ALL`] and its time.
    Merged(Vec<u64>),
}

#[derive(Serialize, Default)]
pub struct Picture {
    pub slices: Vec<Slice>,
    /// The first failure in each bucket.
    pub marks: Vec<Slice>,
}

/// The longest of some spans, and their time by class.
#[derive(Clone, Copy, Default)]
struct Digest {
    longest: Span,
    times: [f32; SpanClass::ALL.len()],
}

impl Digest {
    fn add_spans(mut self, spans: &[Span], tags: &[Tag]) -> Digest {
        for span in spans {
            if span.duration >= self.longest.duration {
                self.longest = *span;
            }
            // A counter has no tag.
            if let Some(tag) = tags.get(span.tag as usize) {
                self.times[tag.class as usize] += span.duration;
            }
        }
        self
    }

    fn add(mut self, other: &Digest) -> Digest {
        if other.longest.duration >= self.longest.duration {
            self.longest = other.longest;
        }
        self.times.iter_mut().zip(other.times).for_each(|(time, more)| *time += more);
        self
    }
}

/// `partition_point` by exponential search, which is faster when the point is near the start.
fn exponential_search<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let reach = std::iter::successors(Some(1usize), |step| step.checked_mul(8))
        .find(|step| items.get(*step).is_none_or(|item| !is_before(item)));
    items[..reach.unwrap_or(usize::MAX).min(items.len())].partition_point(is_before)
}

impl Lane {
    pub fn new(process: usize, kind: LaneKind, owner: u64, depth: usize, name: Text) -> Lane {
        let (spans, marks, blocks) = (Vec::new(), Vec::new(), OnceCell::new());
        Lane { process, kind, owner, depth, name, tid: None, spans, marks, blocks }
    }

    pub fn clear(&mut self) {
        (self.spans, self.marks, self.blocks) = (Vec::new(), Vec::new(), OnceCell::new());
    }

    pub fn is_counter(&self) -> bool {
        matches!(self.kind, LaneKind::Depth | LaneKind::Memory)
    }

    /// The indices of the spans from the one that is current at `from` up to `to`.
    pub fn visible(&self, from: u64, to: u64) -> Range<usize> {
        let first = self.spans.partition_point(|span| span.start <= from).saturating_sub(1);
        first..self.spans.partition_point(|span| span.start <= to).max(first)
    }

    /// `end` is the end of the run. A call that never returned is drawn up to there.
    pub fn picture(&self, from: u64, to: u64, width: f64, end: u64, tags: &[Tag]) -> Picture {
        let bucket = ((to.saturating_sub(from) as f64 / width * BUCKET) as u64).max(1);
        let bucket_end = |time: u64| (time / bucket + 1).saturating_mul(bucket);
        let length = |first: &Span, last: &Span| last.end().min(end).saturating_sub(first.start);
        let single = |span: &Span| Slice::Single(span.start, length(span, span), span.tag);
        let (mut left, mut picture) = (self.visible(from, to), Picture::default());
        while let spans @ [first, ..] = &self.spans[left.clone()] {
            let mut count = exponential_search(spans, |span| span.start < bucket_end(first.start)).max(1);
            // Only the last span in a bucket can be wider than the bucket. It is then drawn by itself.
            count -= usize::from(count > 1 && !self.is_counter() && spans[count - 1].duration >= bucket as f32);
            let (last, Digest { longest, times }) =
                (&spans[count - 1], self.digest(left.start..left.start + count, tags));
            if self.is_counter() {
                picture.slices.push(Slice::Single(first.start, longest.duration as u64, 0));
                picture.slices.extend((count > 1).then_some(Slice::Single(last.start, last.duration as u64, 0)));
            } else if count == 1 {
                picture.slices.push(single(first));
            } else {
                let (offset, duration) = (longest.start.saturating_sub(first.start), length(&longest, &longest));
                let head = [first.start, length(first, last), longest.tag.into(), count as u64, offset, duration];
                let times =
                    (0..).zip(times).filter(|(_, time)| *time > 0.0).flat_map(|(class, time)| [class, time as u64]);
                picture.slices.push(Slice::Merged(head.into_iter().chain(times).collect()));
            }
            left.start += count;
        }
        let marked = |index: &u32| &self.spans[*index as usize];
        let mut marks = &self.marks[self.marks.partition_point(|mark| marked(mark).start < from)..];
        while let Some(first) = marks.first().map(marked).filter(|first| first.start <= to) {
            picture.marks.push(single(first));
            marks = &marks[exponential_search(marks, |mark| marked(mark).start < bucket_end(first.start)).max(1)..];
        }
        picture
    }

    fn digest(&self, indices: Range<usize>, tags: &[Tag]) -> Digest {
        let whole = indices.start.div_ceil(BLOCK)..indices.end / BLOCK;
        if whole.is_empty() {
            return Digest::default().add_spans(&self.spans[indices], tags);
        }
        let of_block = |spans| Digest::default().add_spans(spans, tags);
        let blocks = self.blocks.get_or_init(|| self.spans.chunks(BLOCK).map(of_block).collect());
        let edges = Digest::default()
            .add_spans(&self.spans[indices.start..whole.start * BLOCK], tags)
            .add_spans(&self.spans[whole.end * BLOCK..indices.end], tags);
        blocks[whole].iter().fold(edges, Digest::add)
    }

    /// A counter's highest value, and 0 for other lanes. This fills the cache, so that no picture has to wait for that.
    pub fn highest(&self, tags: &[Tag]) -> f32 {
        let longest = self.digest(0..self.spans.len(), tags).longest;
        if self.is_counter() { longest.duration } else { 0.0 }
    }
}
