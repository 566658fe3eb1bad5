//! Loads a trace, and answers the queries that the page sends.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json, to_vec};

use super::details::{CallDetail, CallLine, DetailCollector, Selection};
use super::history::ObjectHistory;
use super::index::{Index, SpanId};
use super::list::{CallList, FilterFields};
use super::overview;
use super::summary::TimelineSummary;
use super::totals::totals;
use crate::analyse::timeline::Timeline;
use crate::output::threads::both;
use crate::read::Trace;
use crate::units::Nanos;
use crate::walk::filter::Filter;
use crate::walk::state::ResumePoint;
use crate::walk::{Analysis, Walk};

/// The fewest records between two resume points. Where resume points are large they are rarer, so that they
/// take no more than a few bytes for each record.
const MIN_STRIDE: u64 = 1 << 15;
const RESUME_POINT_BYTES_PER_RECORD: usize = 4;
const PREVIEW_RECORDS: u64 = 8 * MIN_STRIDE;
const MAX_ROWS: usize = 500;
const MAX_WIDTH: f64 = 10_000.0;

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Query {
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
    /// Rows of the call list: from the row `first`, or else around `time`.
    Rows {
        filter: FilterFields,
        first: Option<usize>,
        time: Option<u64>,
        count: usize,
    },
    /// The call or command that starts at `time` on `lane`. Without a lane, it is a call on any.
    Selection {
        lane: Option<u32>,
        time: u64,
    },
    /// The tag and the place of the call that starts at each time. It is answered from the index alone.
    Locate {
        times: Vec<u64>,
    },
    History {
        process: usize,
        object: String,
        made: u64,
    },
    Reload,
}

pub struct LoadedTrace<'a> {
    trace: &'a Trace,
    filter: &'a Filter,
    index: Index,
    overview: Value,
    walk: Walk<'a>,
    /// Each with the start of the last call before it.
    resume_points: Vec<(u64, ResumePoint)>,
    list: Option<CallList>,
}

impl<'a> LoadedTrace<'a> {
    /// `on_progress` is called often, with the number of records read and their share of the trace.
    pub fn load(trace: &'a Trace, filter: &'a Filter, on_progress: impl FnMut(u64, f64)) -> Result<LoadedTrace<'a>> {
        LoadedTrace::read(trace, filter, None, on_progress)
    }

    /// Only the start of the trace, to look at while the rest loads.
    pub fn preview(trace: &'a Trace, filter: &'a Filter) -> Result<LoadedTrace<'a>> {
        LoadedTrace::read(trace, filter, Some(PREVIEW_RECORDS), |_, _| {})
    }

    fn read(
        trace: &'a Trace,
        filter: &'a Filter,
        max_records: Option<u64>,
        mut on_progress: impl FnMut(u64, f64),
    ) -> Result<LoadedTrace<'a>> {
        let mut walk = Walk::of(trace, filter);
        let mut timeline = Timeline::new(Index::default());
        let mut resume_points = Vec::new();
        let build_index = || {
            let (mut records_since_resume_point, mut stride) = (MIN_STRIDE, MIN_STRIDE);
            for strides in 1..=max_records.unwrap_or(u64::MAX) / MIN_STRIDE {
                if records_since_resume_point >= stride {
                    let (index, resume_point) = (&timeline.canvas, walk.resume_point());
                    (records_since_resume_point, stride) =
                        (0, (resume_point.bytes() / RESUME_POINT_BYTES_PER_RECORD) as u64);
                    resume_points.push((index.calls.last().map_or(0, |call| index.span(*call).start), resume_point));
                }
                if !walk.run_for(trace, MIN_STRIDE, &mut timeline)? {
                    break;
                }
                records_since_resume_point += MIN_STRIDE;
                on_progress(strides * MIN_STRIDE, walk.progress(trace));
            }
            walk.finish(trace, &mut timeline)
        };
        let (walked, mut overview) = both(build_index, || overview::of(trace, filter, max_records))?;
        let mut index = timeline.canvas;
        index.name_threads(&walked.catalog.threads);
        let mut summary = TimelineSummary::default();
        summary.add(&index);
        overview["timeline"] = summary.finish(&index, &walked);
        Ok(LoadedTrace {
            trace,
            filter,
            index,
            overview,
            walk: Walk::new(filter).with_catalog(walked.catalog),
            resume_points,
            list: None,
        })
    }

    pub fn answer(&mut self, query: Query) -> Result<Vec<u8>> {
        let index = &self.index;
        Ok(match query {
            Query::Overview | Query::Reload => to_vec(&self.overview)?,
            Query::Pictures { lanes, from, to, width } => {
                let lanes = lanes.into_iter().take(MAX_ROWS).filter_map(|lane| index.lanes.get(lane));
                let width = width.clamp(1.0, MAX_WIDTH);
                to_vec(&Vec::from_iter(lanes.map(|lane| lane.picture(from, to, width, index.end, &index.tags.all))))?
            }
            Query::Totals { from, to } => self.totals(from, to)()?,
            Query::Rows { filter, first, time, count } => {
                to_vec(&self.rows(filter, first, time, count.min(MAX_ROWS))?)?
            }
            Query::Selection { lane, time } => {
                let call = self.details(self.call_at(lane, time).as_slice())?.pop();
                to_vec(&call.map(|call| Selection::new(call, &self.index)))?
            }
            Query::Locate { times } => to_vec(&Vec::from_iter(times.into_iter().map(|time| locate(index, time))))?,
            Query::History { process, object, made } => {
                let mut history = ObjectHistory::new(index, process, &object);
                reread(&mut self.walk, &self.resume_points, self.trace, made, &mut history)?;
                let (total, span_ids) = (history.count, [history.first, history.last.into()].concat());
                to_vec(&json!({"total": total, "rows": self.lines(&span_ids)?}))?
            }
        })
    }

    /// Totals take a walk over their whole range. It needs no index, so it can be made on another thread.
    pub fn totals(&self, from: u64, to: u64) -> impl FnOnce() -> Result<Vec<u8>> + Send + use<'a> {
        let (trace, filter) = (self.trace, self.filter);
        move || Ok(to_vec(&totals(trace, filter, Nanos(from), Nanos(to))?)?)
    }

    fn rows(&mut self, filter: FilterFields, first: Option<usize>, time: Option<u64>, count: usize) -> Result<Value> {
        let list = match self.list.take() {
            Some(list) if list.fields == filter => list,
            _ => CallList::new(filter, &self.index, self.trace)?,
        };
        let total = list.count();
        let around_time = time.map(|time| list.row_at(time, &self.index).saturating_sub(count / 3));
        let first = first.or(around_time).unwrap_or(0).min(total.saturating_sub(count));
        let span_ids: Vec<_> = (first..first + count).filter_map(|row| list.call_in_row(row, &self.index)).collect();
        self.list = Some(list);
        Ok(json!({"total": total, "first": first, "rows": self.lines(&span_ids)?}))
    }

    fn lines(&mut self, span_ids: &[SpanId]) -> Result<Vec<CallLine>> {
        Ok(self.details(span_ids)?.into_iter().map(|detail| detail.line).collect())
    }

    /// `span_ids` are calls, in order of time.
    fn details(&mut self, span_ids: &[SpanId]) -> Result<Vec<CallDetail>> {
        let mut found = Vec::new();
        for near in span_ids.chunk_by(|one, next| {
            resume_point_before(&self.resume_points, one.time) == resume_point_before(&self.resume_points, next.time)
        }) {
            let mut collector = DetailCollector::new(near, &self.index);
            reread(&mut self.walk, &self.resume_points, self.trace, near[0].time, &mut collector)?;
            found.append(&mut collector.found);
        }
        Ok(found)
    }

    /// The call with this span, or the call that enqueued the command with this span.
    fn call_at(&self, lane: Option<u32>, time: u64) -> Option<SpanId> {
        let index = &self.index;
        let enqueue = || index.find_call(index.commands.at(SpanId { lane: lane?, time })?.call());
        index.call_at(lane, time).or_else(enqueue).map(|call| index.id_of(call))
    }
}

fn locate(index: &Index, time: u64) -> Option<Value> {
    let call = index.call_at(None, time)?;
    let (span_id, span) = (index.id_of(call), index.span(call));
    let command = index.commands.of_call(index.key_of(span_id));
    Some(json!({
        "call": {"span_id": span_id, "duration_ns": span.duration, "tag": span.tag},
        "command": command.map(|command| command.placed()),
    }))
}

fn resume_point_before(resume_points: &[(u64, ResumePoint)], time: u64) -> usize {
    resume_points.partition_point(|(last, _)| *last < time).saturating_sub(1)
}

/// Reads again from the last resume point before `time`, until the analysis is done.
fn reread(
    walk: &mut Walk,
    resume_points: &[(u64, ResumePoint)],
    trace: &Trace,
    time: u64,
    analysis: &mut impl Analysis,
) -> Result<()> {
    walk.resume(trace, &resume_points[resume_point_before(resume_points, time)].1);
    walk.run_for(trace, u64::MAX, analysis).map(drop)
}
