//! The second walk for a snapshot. It draws the timeline a part at a time, and describes the calls that are kept.

use std::cell::LazyCell;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;

use super::survey::{ALWAYS_KEPT, Survey};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId};
use crate::model::command::{Command, Times};
use crate::read::Thread;
use crate::units::Nanos;
use crate::view::details::{DetailBuilder, Selection};
use crate::view::index::{Flow, Index, Spot};
use crate::view::lanes::Picture;
use crate::view::outline::Outline;
use crate::walk::Step;

/// More slices than this are merged.
const MAX_SLICES: usize = 300_000;
/// The most arrows of one command.
const MAX_FLOWS: usize = 1000;

#[derive(Default, Serialize)]
pub struct Drawing {
    pictures: Vec<Picture>,
    pub is_exact: bool,
    pub selections: Vec<Selection>,
    /// How many there were, listed or not.
    #[serde(skip)]
    pub calls: u64,
}

pub struct Sketch<F> {
    /// The first walk may still be going on, and a small trace never has to wait for it.
    survey: LazyCell<Survey, F>,
    /// It holds the slices that are not drawn yet, and this is how many.
    index: Index,
    slices: usize,
    outline: Outline,
    drawing: Drawing,
    builder: DetailBuilder,
    /// The places among the selections: of calls by thread and start, and of their commands.
    kept_calls: FxHashMap<(TrackId, Nanos), usize>,
    kept_commands: FxHashMap<Spot, usize>,
    /// That of the latest command.
    duration: Nanos,
}

impl<F: FnOnce() -> Survey> Sketch<F> {
    pub fn new(survey: F) -> Sketch<F> {
        let (index, slices, outline, builder, kept_calls, kept_commands, duration) = Default::default();
        let (survey, drawing) = (LazyCell::new(survey), Drawing { is_exact: true, ..Drawing::default() });
        Sketch { survey, index, slices, outline, drawing, builder, kept_calls, kept_commands, duration }
    }

    /// The index, for one more slice.
    fn room(&mut self) -> &mut Index {
        if self.slices >= MAX_SLICES {
            (self.drawing.is_exact, self.index.end) = (false, self.index.end.max(self.survey.end.0));
            self.draw();
        }
        self.slices += 1;
        &mut self.index
    }

    fn draw(&mut self) {
        let Sketch { index, drawing: Drawing { pictures, is_exact, .. }, .. } = self;
        let width = if *is_exact { f64::MAX } else { (MAX_SLICES / index.lanes.len()).max(16) as f64 };
        pictures.resize_with(index.lanes.len(), Picture::default);
        for (lane, picture) in index.lanes.iter().zip(pictures) {
            let Picture { slices, marks } = lane.picture(0, index.end, width, index.end);
            picture.slices.extend(slices);
            picture.marks.extend(marks);
        }
        self.outline.add(index);
        index.clear();
        self.slices = 0;
    }

    /// Gives the timeline's outline too.
    pub fn finish(mut self, threads: &[Thread]) -> (Drawing, Value) {
        self.draw();
        self.index.name_threads(threads);
        (self.drawing, self.outline.of(&self.index))
    }
}

impl<F: FnOnce() -> Survey> Canvas for Sketch<F> {
    fn track(&mut self, number: usize, track: &Track) -> Result<()> {
        self.index.track(number, track)
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        self.index.thread(thread)
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        self.room().call(step)?;
        if self.drawing.calls < ALWAYS_KEPT || self.survey.keeps(self.drawing.calls, step.start) {
            let spot = Spot { lane: self.index.calls[self.index.calls.len() - 1].0, time: step.start.0 };
            self.kept_calls.insert((TrackId::Thread(step.thread.number), step.start), self.drawing.selections.len());
            let call = self.builder.detail(step, spot);
            self.drawing.selections.push(Selection { call, command: None, flows: Vec::new() });
        }
        self.drawing.calls += 1;
        Ok(())
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        self.duration = times.end - times.start;
        self.room().command(track, command, times)
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        self.room().stage(track, command, stage, start, end)
    }

    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        let (selections, Some(end)) = (&mut self.drawing.selections, self.index.spot(to)) else { return Ok(()) };
        if let Some(&place) = self.kept_calls.get(&(from.track, from.time)) {
            let selection = &mut selections[place];
            selection.command = Some((end, self.duration.0));
            selection.flows.push(Flow { from: selection.call.line.spot, to: end, is_wait });
            self.kept_commands.insert(end, place);
        } else if let Some(start) = is_wait.then(|| self.index.spot(from)).flatten() {
            for place in [start, end].iter().filter_map(|spot| self.kept_commands.get(spot)) {
                let flows = &mut selections[*place].flows;
                flows.extend((flows.len() < MAX_FLOWS).then_some(Flow { from: start, to: end, is_wait }));
            }
        }
        Ok(())
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.room().counter(track, time, value)
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        self.room().range(range)
    }
}
