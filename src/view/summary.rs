//! The summary of the timeline that the page gets at the start: the lanes, the tags and the minimap.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::index::{Index, SpanId};
use super::lanes::{Lane, LaneKind, Span};
use super::stacks::Stacks;
use super::tags::SpanClass;
use crate::walk::Walked;

const BINS: usize = 600;

#[derive(Default)]
pub struct TimelineSummary {
    /// The highest value on each lane.
    highest: Vec<f32>,
    /// The share of each bin of the minimap in which some thread was in a call, some command ran, and some queue held
    /// commands that were not timed.
    host: Vec<f32>,
    device: Vec<f32>,
    untimed: Vec<f32>,
    /// The first failure in each bin.
    marks: BTreeMap<u64, SpanId>,
}

/// The time that one bin of the minimap stands for, in a run that ends at `end`.
pub fn bin_width(end: u64) -> u64 {
    end / BINS as u64 + 1
}

impl TimelineSummary {
    /// This can be called for one part of the run after another, if `index.end` is the same for all.
    pub fn add(&mut self, index: &Index) {
        let width = bin_width(index.end);
        [&mut self.host, &mut self.device, &mut self.untimed].into_iter().for_each(|bins| bins.resize(BINS, 0.0));
        self.highest.resize(index.lanes.len(), 0.0);
        for ((lane, number), highest) in index.lanes.iter().zip(0..).zip(&mut self.highest) {
            *highest = highest.max(lane.highest(&index.tags.all));
            match lane.kind {
                LaneKind::Calls => add_busy(&mut self.host, lane, width, index.end),
                LaneKind::Running => add_busy(&mut self.device, lane, width, index.end),
                LaneKind::Untimed => add_busy(&mut self.untimed, lane, width, index.end),
                _ => {}
            }
            let start = |mark: &u32| lane.spans[*mark as usize].start;
            for same in lane.marks.chunk_by(|one, next| start(one) / width == start(next) / width) {
                let mark = SpanId { lane: number, time: start(&same[0]) };
                self.marks.entry(mark.time / width).and_modify(|first| *first = mark.min(*first)).or_insert(mark);
            }
        }
    }

    pub fn finish(self, index: &Index, walked: &Walked) -> Value {
        let rounded = |bins: Vec<f32>| Vec::from_iter(bins.iter().map(|share| (share.min(1.0) * 100.0).ceil() / 100.0));
        json!({
            "end": index.end,
            "lanes": index.lanes,
            "highest": self.highest,
            "tags": index.tags.all,
            "classes": SpanClass::ALL,
            "backtraces": Stacks::of(&index.tags.all, walked),
            "minimap": {
                "host": rounded(self.host),
                "device": rounded(self.device),
                "untimed": rounded(self.untimed),
                "marks": Vec::from_iter(self.marks.into_values()),
            },
        })
    }
}

fn add_busy(bins: &mut [f32], lane: &Lane, width: u64, end: u64) {
    let (Some(first), Some(last)) = (lane.spans.first(), lane.spans.last()) else { return };
    for bin in first.start / width..=last.end().min(end) / width {
        let (from, to) = (bin * width, (bin * width).saturating_add(width));
        let inside = |span: &Span| span.end().min(to).saturating_sub(span.start.max(from));
        let busy = lane.spans[lane.visible(from, to)].iter().map(inside).fold(0, u64::saturating_add);
        bins[bin as usize] += busy as f32 / width as f32;
    }
}
