//! The summary of the timeline that the page gets at the start: the lanes, the tags and the minimap.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::index::{Index, Lane, LaneKind, Span};

const BINS: usize = 600;

#[derive(Default)]
pub struct TimelineSummary {
    /// The highest value on each lane.
    highest: Vec<f32>,
    /// The share of each bin of the minimap in which some thread was in a call, and some command ran.
    host: Vec<f32>,
    device: Vec<f32>,
    /// The bins that have a failure.
    marks: BTreeSet<u64>,
}

impl TimelineSummary {
    /// This can be called for one part of the run after another, if `index.end` is the same for all.
    pub fn add(&mut self, index: &Index) {
        let width = index.end / BINS as u64 + 1;
        [&mut self.host, &mut self.device].into_iter().for_each(|bins| bins.resize(BINS, 0.0));
        self.highest.resize(index.lanes.len(), 0.0);
        for (lane, highest) in index.lanes.iter().zip(&mut self.highest) {
            *highest = highest.max(lane.highest());
            match lane.kind {
                LaneKind::Calls => add_busy(&mut self.host, lane, width, index.end),
                LaneKind::Running => add_busy(&mut self.device, lane, width, index.end),
                _ => {}
            }
            self.marks.extend(lane.marks.chunk_by(|one, next| one / width == next / width).map(|same| same[0] / width));
        }
    }

    pub fn finish(self, index: &Index) -> Value {
        let rounded = |bins: Vec<f32>| Vec::from_iter(bins.iter().map(|share| (share.min(1.0) * 100.0).ceil() / 100.0));
        json!({
            "end": index.end,
            "lanes": index.lanes,
            "highest": self.highest,
            "tags": index.tags,
            "minimap": {"host": rounded(self.host), "device": rounded(self.device), "marks": self.marks},
        })
    }
}

fn add_busy(bins: &mut [f32], lane: &Lane, width: u64, end: u64) {
    let (Some(first), Some(last)) = (lane.spans.first(), lane.spans.last()) else { return };
    for bin in first.start / width..=last.end().min(end) / width {
        let (from, to) = (bin * width, (bin * width).saturating_add(width));
        let inside = |span: &Span| span.end().min(to).saturating_sub(span.start.max(from));
        let busy = lane.visible(from, to).1.iter().map(inside).fold(0, u64::saturating_add);
        bins[bin as usize] += busy as f32 / width as f32;
    }
}
