//! The list of the calls that pass a [`Filter`], made from the index alone.

use std::ops::Range;

use anyhow::{Result, anyhow};
use cltrace_schema::settings::Patterns;
use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::commands::IndexedCommand;
use super::index::{Index, SpanId};
use crate::read::Trace;
use crate::walk::filter::{self, Filter};

/// The page's filter fields, as they are typed. An empty one lets all calls pass.
#[derive(Default, Clone, PartialEq, Deserialize)]
#[serde(default)]
pub struct FilterFields {
    function: String,
    kernel: String,
    thread: String,
    process: String,
    from: String,
    to: String,
    failed: bool,
    /// Only the calls whose commands ran for at least the first duration, and less than the second.
    ran: Option<(u64, u64)>,
    /// Only the calls with these tags, which is how the page asks for a caller's.
    tags: Option<FxHashSet<u32>>,
}

impl FilterFields {
    /// The page itself tells the user of a name that matches nothing.
    fn parse(&self) -> Result<Filter> {
        let patterns = |list: &str| Some(Patterns::new(list)).filter(|patterns| !patterns.is_empty());
        let ids = |list: &str| {
            let ids = list.split(',').map(str::trim).filter(|id| !id.is_empty());
            ids.map(str::parse).collect::<Result<_, _>>().map_err(|_| anyhow!("write ids such as 4021 or 4021,4022"))
        };
        let time = |text: &str| match text.trim() {
            "" => Ok(None),
            text => filter::time(text).map(Some).map_err(anyhow::Error::msg),
        };
        Ok(Filter {
            function: patterns(&self.function),
            kernel: patterns(&self.kernel),
            thread: ids(&self.thread)?,
            process: ids(&self.process)?,
            from: time(&self.from)?,
            to: time(&self.to)?,
            failed: self.failed,
        })
    }
}

pub struct CallList {
    pub fields: FilterFields,
    /// The part of [`Index::calls`] that lies between the filter's times.
    range: Range<usize>,
    /// The indices of the calls that pass. `None` if the filter has only times, so that the whole range does.
    passing: Option<Vec<u32>>,
}

impl CallList {
    pub fn new(fields: FilterFields, index: &Index, trace: &Trace) -> Result<CallList> {
        let filter = fields.parse()?;
        let first = filter.from.map_or(0, |from| index.calls_before(from.0));
        let range = first..filter.to.map_or(index.calls.len(), |to| index.calls_before(to.0)).max(first);
        if (Filter { from: None, to: None, ..filter.clone() }).is_empty()
            && fields.ran.is_none()
            && fields.tags.is_none()
        {
            return Ok(CallList { fields, range, passing: None });
        }
        let tag_passes = Vec::from_iter(index.tags.all.iter().zip(0..).map(|(tag, number)| {
            fields.tags.as_ref().is_none_or(|tags| tags.contains(&number))
                && filter.admits_function(&tag.name)
                && filter.admits_kernel(&tag.kernel_names)
                && filter.admits_outcome(tag.class.has_succeeded())
        }));
        let lane_passes = Vec::from_iter(index.lanes.iter().map(|lane| {
            lane.tid.is_some_and(|tid| filter.admits_thread(tid))
                && filter.admits_process(&trace.processes[lane.process])
        }));
        let ran_so_long = fields.ran.map(|(least, limit)| {
            let commands = index.commands.all.iter().filter(|command| command.is_timed);
            FxHashSet::from_iter(
                commands.filter(|command| (least..limit).contains(&command.duration)).map(IndexedCommand::call),
            )
        });
        let passes = |call: &usize| {
            let call = index.calls[*call];
            lane_passes[call.lane as usize]
                && tag_passes[index.span(call).tag as usize]
                && ran_so_long.as_ref().is_none_or(|calls| calls.contains(&index.key_of(index.id_of(call))))
        };
        let passing = range.clone().filter(passes).map(|call| call as u32).collect();
        Ok(CallList { fields, range, passing: Some(passing) })
    }

    pub fn count(&self) -> usize {
        self.passing.as_ref().map_or(self.range.len(), Vec::len)
    }

    pub fn call_in_row(&self, row: usize, index: &Index) -> Option<SpanId> {
        let call = match &self.passing {
            Some(passing) => *passing.get(row)? as usize,
            None => self.range.clone().nth(row)?,
        };
        Some(index.id_of(index.calls[call]))
    }

    /// The first row that begins at `time` or later.
    pub fn row_at(&self, time: u64, index: &Index) -> usize {
        let first = index.calls_before(time);
        match &self.passing {
            Some(passing) => passing.partition_point(|call| (*call as usize) < first),
            None => first.clamp(self.range.start, self.range.end) - self.range.start,
        }
    }
}
