//! One trace, loaded, and the questions that the page can ask of it.

use std::cell::OnceCell;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::details::{Biographer, Detail, Picker, Selection};
use super::index::{Flow, Index, LaneKind, Spot};
use super::list::{List, Typed};
use super::outline::Outline;
use super::overview;
use crate::analyse::timeline::Timeline;
use crate::read::Trace;
use crate::threads::both;
use crate::walk::bookmark::Bookmark;
use crate::walk::filter::Filter;
use crate::walk::{Analysis, Walk};

/// The fewest records between two bookmarks. Where bookmarks are large they are rarer, so that they
/// take no more than a few bytes for each record.
const MIN_STRIDE: u64 = 1 << 15;
const BOOKMARK_BYTES_PER_RECORD: usize = 4;
const PREVIEW_RECORDS: u64 = 8 * MIN_STRIDE;
const MAX_ROWS: usize = 500;
const MAX_WIDTH: f64 = 10_000.0;

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Question {
    Overview,
    Pictures {
        lanes: Vec<usize>,
        from: u64,
        to: u64,
        width: f64,
    },
    Totals {
        from: u64,
        to: u64,
    },
    /// From the row `first`, or else from the one at `time`.
    Rows {
        filter: Typed,
        first: Option<usize>,
        time: Option<u64>,
        count: usize,
    },
    /// A call or a command, or else the call that is nearest to `time`.
    Selection {
        lane: Option<u32>,
        time: u64,
    },
    History {
        process: usize,
        object: String,
        made: u64,
    },
    Reload,
}

pub struct Session<'a> {
    trace: &'a Trace,
    index: Index,
    overview: Value,
    walk: Walk<'a>,
    /// Each with the start of the last call before it.
    bookmarks: Vec<(u64, Bookmark)>,
    list: Option<List>,
    /// The places of the flows, in order of their starts and of their ends.
    flow_orders: OnceCell<[Vec<u32>; 2]>,
}

impl<'a> Session<'a> {
    /// `meanwhile` is called often, with the records and the share that are done.
    pub fn load(trace: &'a Trace, filter: &'a Filter, meanwhile: impl FnMut(u64, f64)) -> Result<Session<'a>> {
        Session::read(trace, filter, None, meanwhile)
    }

    /// Only the start of the trace, to look at while the rest loads.
    pub fn preview(trace: &'a Trace, filter: &'a Filter) -> Result<Session<'a>> {
        Session::read(trace, filter, Some(PREVIEW_RECORDS), |_, _| {})
    }

    fn read(
        trace: &'a Trace,
        filter: &'a Filter,
        most: Option<u64>,
        mut meanwhile: impl FnMut(u64, f64),
    ) -> Result<Session<'a>> {
        let (mut walk, mut timeline, mut bookmarks) =
            (Walk::of(trace, filter), Timeline::new(Index::default()), Vec::new());
        let draw = || {
            let (mut since, mut stride) = (MIN_STRIDE, MIN_STRIDE);
            for strides in 1..=most.unwrap_or(u64::MAX) / MIN_STRIDE {
                if since >= stride {
                    let (index, bookmark) = (&timeline.canvas, walk.bookmark());
                    (since, stride) = (0, (bookmark.bytes() / BOOKMARK_BYTES_PER_RECORD) as u64);
                    bookmarks.push((index.calls.last().map_or(0, |call| index.span(*call).start), bookmark));
                }
                if !walk.some(trace, MIN_STRIDE, &mut timeline)? {
                    break;
                }
                since += MIN_STRIDE;
                meanwhile(strides * MIN_STRIDE, walk.progress(trace));
            }
            walk.finish(trace, &mut timeline)
        };
        let (walked, mut overview) = both(draw, || overview::of(trace, filter, most))?;
        let mut index = timeline.canvas;
        index.name_threads(&walked.catalog.threads);
        let mut outline = Outline::default();
        outline.add(&index);
        overview["timeline"] = outline.of(&index);
        Ok(Session {
            trace,
            index,
            overview,
            walk: Walk::new(filter).with_catalog(walked.catalog),
            bookmarks,
            list: None,
            flow_orders: OnceCell::new(),
        })
    }

    pub fn answer(&mut self, question: Question) -> Result<Vec<u8>> {
        let index = &self.index;
        let answer = match question {
            Question::Overview | Question::Reload => return Ok(serde_json::to_vec(&self.overview)?),
            Question::Pictures { lanes, from, to, width } => {
                let lanes = lanes.into_iter().take(MAX_ROWS).filter_map(|lane| index.lanes.get(lane));
                return Ok(serde_json::to_vec(
                    &lanes
                        .map(|lane| lane.picture(from, to, width.clamp(1.0, MAX_WIDTH), index.end))
                        .collect::<Vec<_>>(),
                )?);
            }
            Question::Totals { from, to } => json!(index.totals(from, to)),
            Question::Rows { filter, first, time, count } => {
                let list = self
                    .list
                    .take()
                    .filter(|list| list.typed == filter)
                    .map_or_else(|| List::new(filter, index, self.trace), Ok)
                    .map_err(anyhow::Error::msg)?;
                let (list, count) = (self.list.insert(list), count.min(MAX_ROWS));
                let first = first
                    .or(time.map(|time| list.row_at(time, index).saturating_sub(count / 3)))
                    .unwrap_or(0)
                    .min(list.count().saturating_sub(count));
                let (total, spots): (_, Vec<_>) =
                    (list.count(), (first..first + count).filter_map(|row| list.spot(row, index)).collect());
                json!({"total": total, "first": first, "rows": self.details(&spots)?.into_iter().map(|detail| detail.line).collect::<Vec<_>>()})
            }
            Question::Selection { lane, time } => {
                let spots = Vec::from_iter(self.call_at(lane, time));
                json!(self.details(&spots)?.pop().map(|call| self.selection(call)))
            }
            Question::History { process, object, made } => {
                let mut biographer = Biographer::new(index, process, &object);
                replay(&mut self.walk, &self.bookmarks, self.trace, made, &mut biographer)?;
                let (count, spots) = (biographer.count, [biographer.first, biographer.last.into()].concat());
                json!({"total": count, "rows": self.details(&spots)?.into_iter().map(|detail| detail.line).collect::<Vec<_>>()})
            }
        };
        Ok(serde_json::to_vec(&answer)?)
    }

    /// `spots` are calls, in order of time.
    fn details(&mut self, spots: &[Spot]) -> Result<Vec<Detail>> {
        let mut found = Vec::new();
        for near in spots.chunk_by(|one, next| {
            bookmark_before(&self.bookmarks, one.time) == bookmark_before(&self.bookmarks, next.time)
        }) {
            let mut picker = Picker::new(near, &self.index);
            replay(&mut self.walk, &self.bookmarks, self.trace, near[0].time, &mut picker)?;
            found.append(&mut picker.found);
        }
        Ok(found)
    }

    fn call_at(&self, lane: Option<u32>, time: u64) -> Option<Spot> {
        let index = &self.index;
        match lane.and_then(|lane| Some((Spot { lane, time }, index.lanes.get(lane as usize)?.kind))) {
            Some((spot, LaneKind::Calls)) => index.span_at(spot).map(|_| spot),
            Some((spot, _)) => self.flows_at(spot, true).find(|flow| !flow.is_wait).map(|flow| flow.from),
            None => {
                let call = index
                    .calls
                    .get(index.calls.partition_point(|call| index.span(*call).start < time))
                    .or(index.calls.last())?;
                Some(Spot { lane: call.0, time: index.span(*call).start })
            }
        }
    }

    /// The flows that end at a spot, or that start there.
    fn flows_at(&self, spot: Spot, ends_there: bool) -> impl Iterator<Item = Flow> {
        let (flows, end) = (&self.index.flows, |flow: &Flow, is_end| if is_end { flow.to } else { flow.from });
        let orders = self.flow_orders.get_or_init(|| {
            [false, true].map(|is_end| {
                let mut order: Vec<_> = (0..flows.len() as u32).collect();
                order.sort_by_key(|place| end(&flows[*place as usize], is_end));
                order
            })
        });
        let order = &orders[usize::from(ends_there)];
        let later = &order[order.partition_point(|place| end(&flows[*place as usize], ends_there) < spot)..];
        later
            .iter()
            .map(|place| flows[*place as usize])
            .take_while(move |flow| end(flow, ends_there) == spot)
            .take(MAX_ROWS)
    }

    fn selection(&self, call: Detail) -> Selection {
        let command = self.flows_at(call.line.spot, false).next().map(|flow| flow.to);
        let flows = command
            .into_iter()
            .flat_map(|command| self.flows_at(command, true).chain(self.flows_at(command, false)))
            .collect();
        Selection {
            call,
            command: command.and_then(|spot| Some((spot, self.index.span_at(spot)?.duration as u64))),
            flows,
        }
    }
}

fn bookmark_before(bookmarks: &[(u64, Bookmark)], time: u64) -> usize {
    bookmarks.partition_point(|(last, _)| *last < time).saturating_sub(1)
}

/// Walks from before `time` until the analysis is done.
fn replay(
    walk: &mut Walk,
    bookmarks: &[(u64, Bookmark)],
    trace: &Trace,
    time: u64,
    analysis: &mut impl Analysis,
) -> Result<()> {
    walk.resume(trace, &bookmarks[bookmark_before(bookmarks, time)].1);
    walk.some(trace, u64::MAX, analysis).map(drop)
}
