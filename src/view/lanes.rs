//! Reduces a range of time to what can be drawn at a given width, and computes its totals.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::index::{Index, Lane, LaneKind, Span, SpanClass};
use crate::units::Text;

/// Spans that are narrower than this many pixels are drawn together.
const BUCKET: f64 = 2.0;
/// A counter's highest value is cached for each block of this many spans.
const PEAK_BLOCK: usize = 256;

#[derive(Serialize, Default)]
pub struct Picture {
    /// The start, the length, the tag and the count of each slice. A counter has its value as the length.
    pub slices: Vec<(u64, u64, u32, u32)>,
    pub marks: Vec<u64>,
}

#[derive(Serialize)]
pub struct Total {
    pub name: Text,
    pub on_device: bool,
    pub count: u64,
    pub failures: u64,
    /// The part that lies inside the range.
    pub total_ns: u64,
}

/// `partition_point` by exponential search, which is faster when the point is near the start.
fn exponential_search<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let reach = std::iter::successors(Some(1usize), |step| step.checked_mul(8))
        .find(|step| items.get(*step).is_none_or(|item| !is_before(item)));
    items[..reach.unwrap_or(usize::MAX).min(items.len())].partition_point(is_before)
}

impl Lane {
    pub fn is_counter(&self) -> bool {
        matches!(self.kind, LaneKind::Depth | LaneKind::Memory)
    }

    /// The spans from the one that is current at `from` up to `to`, and the index of the first.
    pub fn visible(&self, from: u64, to: u64) -> (usize, &[Span]) {
        let first = self.spans.partition_point(|span| span.start <= from).saturating_sub(1);
        (first, &self.spans[first..self.spans.partition_point(|span| span.start <= to).max(first)])
    }

    /// `end` is the end of the run. A call that never returned is drawn up to there.
    pub fn picture(&self, from: u64, to: u64, width: f64, end: u64) -> Picture {
        let bucket = ((to.saturating_sub(from) as f64 / width * BUCKET) as u64).max(1);
        let bucket_end = |time: u64| (time / bucket + 1).saturating_mul(bucket);
        let ((mut first_index, mut spans), mut picture) = (self.visible(from, to), Picture::default());
        while let [first, ..] = spans {
            let mut count = exponential_search(spans, |span| span.start < bucket_end(first.start)).max(1);
            if self.is_counter() {
                picture.slices.push((first.start, self.peak(first_index..first_index + count) as u64, 0, 1));
                if count > 1 {
                    picture.slices.push((spans[count - 1].start, spans[count - 1].duration as u64, 0, 1));
                }
            } else {
                // Only the last span in a bucket can be wider than the bucket. It is then drawn by itself.
                count -= usize::from(count > 1 && spans[count - 1].duration >= bucket as f32);
                let longest = spans[..count]
                    .iter()
                    .step_by(count.div_ceil(4))
                    .max_by_key(|span| span.duration as u64)
                    .unwrap_or(first);
                picture.slices.push((
                    first.start,
                    spans[count - 1].end().min(end).saturating_sub(first.start),
                    longest.tag,
                    count as u32,
                ));
            }
            (first_index, spans) = (first_index + count, &spans[count..]);
        }
        let mut marks = &self.marks[self.marks.partition_point(|mark| *mark < from)..];
        while let Some(first) = marks.first().filter(|first| **first <= to) {
            picture.marks.push(*first);
            marks = &marks[exponential_search(marks, |mark| *mark < bucket_end(*first)).max(1)..];
        }
        picture
    }

    fn peak(&self, indices: std::ops::Range<usize>) -> f32 {
        let highest = |spans: &[Span]| spans.iter().map(|span| span.duration).fold(0.0, f32::max);
        let blocks = indices.start.div_ceil(PEAK_BLOCK)..indices.end / PEAK_BLOCK;
        if blocks.is_empty() {
            return highest(&self.spans[indices]);
        }
        let peaks = self.peaks.get_or_init(|| self.spans.chunks(PEAK_BLOCK).map(highest).collect());
        let edges = highest(&self.spans[indices.start..blocks.start * PEAK_BLOCK])
            .max(highest(&self.spans[blocks.end * PEAK_BLOCK..indices.end]));
        peaks[blocks].iter().copied().fold(edges, f32::max)
    }

    pub fn highest(&self) -> f32 {
        if self.is_counter() { self.peak(0..self.spans.len()) } else { 0.0 }
    }
}

impl Index {
    /// By function and by command, with the most time first.
    pub fn totals(&self, from: u64, to: u64) -> Vec<Total> {
        let mut sums = vec![(0, 0u64, false); self.tags.len()];
        for lane in self.lanes.iter().filter(|lane| matches!(lane.kind, LaneKind::Calls | LaneKind::Running)) {
            for span in lane.visible(from, to).1.iter().filter(|span| span.end() >= from) {
                let (count, time, _) = sums[span.tag as usize];
                sums[span.tag as usize] = (
                    count + 1,
                    time.saturating_add(span.end().min(to).min(self.end).saturating_sub(span.start.max(from))),
                    lane.kind == LaneKind::Running,
                );
            }
        }
        let mut totals = FxHashMap::default();
        for (tag, (count, time, on_device)) in self.tags.iter().zip(sums).filter(|(_, (count, ..))| *count > 0) {
            let total = totals.entry((&tag.name, on_device)).or_insert_with(|| Total {
                name: tag.name.clone(),
                on_device,
                count: 0,
                failures: 0,
                total_ns: 0,
            });
            total.count += count;
            total.failures += if tag.class == SpanClass::Failed { count } else { 0 };
            total.total_ns = total.total_ns.saturating_add(time);
        }
        let mut totals: Vec<_> = totals.into_values().collect();
        totals.sort_by_key(|total| Reverse(total.total_ns));
        totals
    }
}
