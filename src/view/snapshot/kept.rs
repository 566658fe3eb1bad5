//! Decides for each call whether a snapshot keeps its details, and holds them.

use std::collections::VecDeque;

use super::selector::{ChosenCalls, LEAD_IN};
use crate::view::details::{CallDetail, DetailBuilder};
use crate::view::index::SpanId;
use crate::view::summary::bin_width;
use crate::walk::Step;

/// A trace with up to this many calls keeps them all. A longer one keeps its first [`ALWAYS_KEPT`], and a choice.
const MAX_CALLS: u64 = 20_000;
pub const ALWAYS_KEPT: u64 = MAX_CALLS / 2;
/// The pages link to lists by function, kernel and caller, and no such list may be empty. So the first call of each
/// tag is kept, and while there are few tags, the first several.
const MAX_TAGS: usize = 20_000;
const FEW_TAGS: usize = 500;
const SEVERAL: u8 = 10;

#[derive(Default)]
pub struct KeptCalls {
    builder: DetailBuilder,
    kept: Vec<CallDetail>,
    /// The latest calls that are not kept yet, while a finding is near.
    lead_in: VecDeque<CallDetail>,
    /// How many of the chosen lead-ins are past.
    past_lead_ins: usize,
    calls_by_tag: Vec<u8>,
    /// The minimap's latest bin with a failure. Its triangle leads to the first failure in it.
    marked_bin: Option<u64>,
    /// The number of calls, including those that are left out.
    pub count: u64,
}

impl KeptCalls {
    /// `chosen` is `None` for the calls that are always kept.
    pub fn add(&mut self, step: &Step, span_id: SpanId, tag: u32, chosen: Option<&ChosenCalls>) {
        let is_example = self.is_example(tag as usize);
        if chosen.is_none_or(|chosen| self.is_first_failure_of_bin(step, chosen) | self.is_chosen(step, chosen))
            || is_example
        {
            self.kept.push(self.builder.detail(step, span_id, tag));
        } else if chosen
            .and_then(|chosen| chosen.lead_ins.get(self.past_lead_ins))
            .is_some_and(|(from, _)| *from <= step.start)
        {
            self.lead_in.drain(..(self.lead_in.len() + 1).saturating_sub(LEAD_IN as usize));
            self.lead_in.push_back(self.builder.detail(step, span_id, tag));
        }
        let lead_ins = chosen.map_or(&[][..], |chosen| &chosen.lead_ins);
        while lead_ins.get(self.past_lead_ins).is_some_and(|(_, finding)| *finding <= step.start) {
            self.kept.extend(self.lead_in.drain(..));
            self.past_lead_ins += 1;
        }
        self.count += 1;
    }

    fn is_example(&mut self, tag: usize) -> bool {
        if self.calls_by_tag.len() <= tag {
            self.calls_by_tag.resize(tag + 1, 0);
        }
        let earlier = self.calls_by_tag[tag];
        self.calls_by_tag[tag] = earlier.saturating_add(1);
        earlier == 0 && tag < MAX_TAGS || earlier < SEVERAL && tag < FEW_TAGS
    }

    fn is_first_failure_of_bin(&mut self, step: &Step, chosen: &ChosenCalls) -> bool {
        !step.succeeded() && {
            let bin = step.start.0 / bin_width(chosen.end.0);
            self.marked_bin.replace(bin) != Some(bin)
        }
    }

    fn is_chosen(&self, step: &Step, chosen: &ChosenCalls) -> bool {
        chosen.calls <= MAX_CALLS || self.count + LEAD_IN >= chosen.calls || chosen.linked.contains(&step.start)
    }

    /// The calls that are kept, or still may be.
    pub fn span_ids(&self) -> impl Iterator<Item = SpanId> {
        self.kept.iter().chain(&self.lead_in).map(|call| call.line.span_id)
    }

    /// In order of time.
    pub fn finish(mut self) -> Vec<CallDetail> {
        self.kept.sort_by_key(|call| call.line.span_id.time);
        self.kept
    }
}
