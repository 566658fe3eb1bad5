//! The second walk for a snapshot. It draws the timeline a part at a time, and describes the calls that are kept.

use std::cell::LazyCell;

use anyhow::Result;
use rustc_hash::FxHashSet;
use serde::Serialize;
use serde_json::Value;

use super::kept::{ALWAYS_KEPT, KeptCalls};
use super::selector::ChosenCalls;
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, SliceStart, Track};
use crate::model::command::{Command, Times};
use crate::read::Thread;
use crate::units::Nanos;
use crate::view::details::Selection;
use crate::view::index::Index;
use crate::view::lanes::Picture;
use crate::view::summary::TimelineSummary;
use crate::walk::{Step, Walked};

/// With more spans than this, short ones are merged.
const MAX_SPANS: usize = 300_000;
/// The pixels that all merged lanes have together.
const MERGED_WIDTH: usize = 150_000;

#[derive(Serialize)]
pub struct SnapshotContent {
    pictures: Vec<Picture>,
    /// For the totals of a range: each command's enqueue, tag and duration. `None` if spans have been merged.
    pub commands: Option<Vec<(u64, u32, Option<u64>)>>,
    pub selections: Vec<Selection>,
    /// The number of calls, including those that are left out.
    pub calls: u64,
}

pub struct SnapshotBuilder<F> {
    /// The result of the first walk, which runs at the same time. A small trace never has to wait for it.
    chosen: LazyCell<ChosenCalls, F>,
    /// Holds the spans that are not drawn yet, and the commands of the calls that are kept.
    index: Index,
    span_count: usize,
    is_merged: bool,
    pictures: Vec<Picture>,
    summary: TimelineSummary,
    calls: KeptCalls,
}

impl<F: FnOnce() -> ChosenCalls> SnapshotBuilder<F> {
    pub fn new(chosen: F) -> SnapshotBuilder<F> {
        SnapshotBuilder {
            chosen: LazyCell::new(chosen),
            index: Index::default(),
            span_count: 0,
            is_merged: false,
            pictures: Vec::new(),
            summary: TimelineSummary::default(),
            calls: KeptCalls::default(),
        }
    }

    /// The index, to add one span to. If it is full, its spans are drawn and removed first.
    fn index_with_space(&mut self) -> &mut Index {
        if self.span_count >= MAX_SPANS {
            (self.is_merged, self.index.end) = (true, self.index.end.max(self.chosen.end.0));
            self.draw();
        }
        self.span_count += 1;
        &mut self.index
    }

    fn draw(&mut self) {
        let index = &mut self.index;
        let width = if self.is_merged { (MERGED_WIDTH / index.lanes.len()).max(16) as f64 } else { f64::MAX };
        self.pictures.resize_with(index.lanes.len(), Picture::default);
        for (lane, picture) in index.lanes.iter().zip(&mut self.pictures) {
            let Picture { slices, marks } = lane.picture(0, index.end, width, index.end, &index.tags.all);
            picture.slices.extend(slices);
            picture.marks.extend(marks);
        }
        self.summary.add(index);
        index.clear();
        let kept: FxHashSet<_> = self.calls.span_ids().map(|span_id| index.key_of(span_id)).collect();
        index.commands.retain(|call| kept.contains(&call));
        self.span_count = 0;
    }

    /// Also returns the summary of the timeline.
    pub fn finish(mut self, walked: &Walked) -> (SnapshotContent, Value) {
        let commands =
            self.index.commands.all.iter().map(|command| (command.enqueued, command.tag, command.duration()));
        let commands = (!self.is_merged).then(|| commands.collect());
        self.draw();
        self.index.name_threads(&walked.catalog.threads);
        let (calls, index) = (self.calls.count, &self.index);
        let selections = self.calls.finish().into_iter().map(|call| Selection::new(call, index)).collect();
        (SnapshotContent { pictures: self.pictures, commands, selections, calls }, self.summary.finish(index, walked))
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
        let chosen = (self.calls.count >= ALWAYS_KEPT).then(|| &*self.chosen);
        // The minimap's bins must be those by which its failures are kept.
        self.index.end = self.index.end.max(chosen.map_or(0, |chosen| chosen.end.0));
        let call = self.index.calls[self.index.calls.len() - 1];
        self.calls.add(step, self.index.id_of(call), self.index.span(call).tag, chosen);
        Ok(())
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        self.index_with_space().command(track, command, times)
    }

    fn untimed_command(&mut self, command: &Command) {
        self.index_with_space().untimed_command(command)
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        self.index_with_space().stage(track, command, stage, start, end)
    }

    fn flow(&mut self, from: SliceStart, to: SliceStart, is_wait: bool) -> Result<()> {
        self.index.flow(from, to, is_wait)
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.index_with_space().counter(track, time, value)
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        self.index_with_space().range(range)
    }
}
