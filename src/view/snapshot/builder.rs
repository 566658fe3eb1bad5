//! The second walk for a snapshot. It draws the timeline a part at a time, and describes the calls that are kept.

use std::cell::LazyCell;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;

use super::selector::{ALWAYS_KEPT, ChosenCalls};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId};
use crate::model::command::{Command, Times};
use crate::read::Thread;
use crate::units::Nanos;
use crate::view::details::{DetailBuilder, Selection};
use crate::view::index::{Flow, Index, SpanId};
use crate::view::lanes::Picture;
use crate::view::summary::TimelineSummary;
use crate::walk::Step;

/// With more spans than this, short ones are merged.
const MAX_SPANS: usize = 300_000;
/// The most arrows of one command.
const MAX_FLOWS: usize = 1000;

#[derive(Default, Serialize)]
pub struct SnapshotContent {
    pictures: Vec<Picture>,
    /// No spans have been merged.
    pub is_exact: bool,
    pub selections: Vec<Selection>,
    /// The number of calls, including those that are left out.
    #[serde(skip)]
    pub calls: u64,
}

pub struct SnapshotBuilder<F> {
    /// The result of the first walk, which runs at the same time. A small trace never has to wait for it.
    chosen: LazyCell<ChosenCalls, F>,
    /// Holds the spans that are not drawn yet.
    index: Index,
    span_count: usize,
    summary: TimelineSummary,
    content: SnapshotContent,
    details: DetailBuilder,
    /// Indices into the selections: of calls by thread and start, and of their commands.
    kept_calls: FxHashMap<(TrackId, Nanos), usize>,
    kept_commands: FxHashMap<SpanId, usize>,
    last_command_duration: Nanos,
}

impl<F: FnOnce() -> ChosenCalls> SnapshotBuilder<F> {
    pub fn new(chosen: F) -> SnapshotBuilder<F> {
        SnapshotBuilder {
            chosen: LazyCell::new(chosen),
            index: Index::default(),
            span_count: 0,
            summary: TimelineSummary::default(),
            content: SnapshotContent { is_exact: true, ..SnapshotContent::default() },
            details: DetailBuilder::default(),
            kept_calls: FxHashMap::default(),
            kept_commands: FxHashMap::default(),
            last_command_duration: Nanos(0),
        }
    }

    /// The index, to add one span to. If it is full, its spans are drawn and removed first.
    fn index_with_space(&mut self) -> &mut Index {
        if self.span_count >= MAX_SPANS {
            (self.content.is_exact, self.index.end) = (false, self.index.end.max(self.chosen.end.0));
            self.draw();
        }
        self.span_count += 1;
        &mut self.index
    }

    fn draw(&mut self) {
        let SnapshotBuilder { index, content: SnapshotContent { pictures, is_exact, .. }, .. } = self;
        let width = if *is_exact { f64::MAX } else { (MAX_SPANS / index.lanes.len()).max(16) as f64 };
        pictures.resize_with(index.lanes.len(), Picture::default);
        for (lane, picture) in index.lanes.iter().zip(pictures) {
            let Picture { slices, marks } = lane.picture(0, index.end, width, index.end);
            picture.slices.extend(slices);
            picture.marks.extend(marks);
        }
        self.summary.add(index);
        index.clear();
        self.span_count = 0;
    }

    /// Also returns the summary of the timeline.
    pub fn finish(mut self, threads: &[Thread]) -> (SnapshotContent, Value) {
        self.draw();
        self.index.name_threads(threads);
        (self.content, self.summary.finish(&self.index))
    }
}

impl<F: FnOnce() -> ChosenCalls> Canvas for SnapshotBuilder<F> {
    fn track(&mut self, number: usize, track: &Track) -> Result<()> {
        self.index.track(number, track)
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        self.index.thread(thread)
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        self.index_with_space().call(step)?;
        if self.content.calls < ALWAYS_KEPT || self.chosen.keeps(self.content.calls, step.start) {
            let span_id = self.index.id_of(self.index.calls[self.index.calls.len() - 1]);
            self.kept_calls.insert((TrackId::Thread(step.thread.number), step.start), self.content.selections.len());
            let call = self.details.detail(step, span_id);
            self.content.selections.push(Selection { call, command: None, flows: Vec::new() });
        }
        self.content.calls += 1;
        Ok(())
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        self.last_command_duration = times.end - times.start;
        self.index_with_space().command(track, command, times)
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        self.index_with_space().stage(track, command, stage, start, end)
    }

    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        let (selections, Some(end)) = (&mut self.content.selections, self.index.id_at(to)) else { return Ok(()) };
        if let Some(&selection_index) = self.kept_calls.get(&(from.track, from.time)) {
            let selection = &mut selections[selection_index];
            selection.command = Some((end, self.last_command_duration.0));
            selection.flows.push(Flow { from: selection.call.line.span_id, to: end, is_wait });
            self.kept_commands.insert(end, selection_index);
        } else if is_wait && let Some(start) = self.index.id_at(from) {
            for selection_index in [start, end].iter().filter_map(|span_id| self.kept_commands.get(span_id)) {
                let flows = &mut selections[*selection_index].flows;
                if flows.len() < MAX_FLOWS {
                    flows.push(Flow { from: start, to: end, is_wait });
                }
            }
        }
        Ok(())
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.index_with_space().counter(track, time, value)
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        self.index_with_space().range(range)
    }
}
