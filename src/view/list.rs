//! The list of calls under the command line's filters, answered from the index alone.

use cltrace_schema::settings::Patterns;
use serde::Deserialize;

use super::index::{Class, Index, Spot};
use crate::read::Trace;
use crate::walk::filter;

/// The filters as they are typed. An empty one lets all calls pass.
#[derive(Default, Clone, PartialEq, Deserialize)]
#[serde(default)]
pub struct Typed {
    function: String,
    kernel: String,
    thread: String,
    process: String,
    from: String,
    to: String,
    failed: bool,
}

/// The calls that pass a filter.
pub struct List {
    pub typed: Typed,
    /// Their places in the index: all of a range, or some of it.
    range: std::ops::Range<usize>,
    some: Option<Vec<u32>>,
}

impl List {
    pub fn new(typed: Typed, index: &Index, trace: &Trace) -> Result<List, String> {
        let place = |text: &str, default| match text.trim() {
            "" => Ok(default),
            text => filter::time(text).map(|time| index.calls.partition_point(|call| index.span(*call).start < time.0)),
        };
        let (first, last) = (place(&typed.from, 0)?, place(&typed.to, index.calls.len())?);
        let (functions, kernels) = (Patterns::new(&typed.function), Patterns::new(&typed.kernel));
        let tags: Vec<_> = (index.tags.iter())
            .map(|tag| {
                (functions.is_empty() || functions.matches(&tag.name))
                    && (kernels.is_empty() || tag.kernel.as_ref().is_some_and(|kernel| kernels.matches(kernel)))
                    && (!typed.failed || matches!(tag.class, Class::Failed | Class::InFlight))
            })
            .collect();
        let has = |list: &str, id: Option<u32>| {
            list.trim().is_empty() || list.split(',').any(|item| item.trim().parse().ok() == id)
        };
        let lanes: Vec<_> = index
            .lanes
            .iter()
            .map(|lane| {
                has(&typed.thread, lane.tid) && has(&typed.process, Some(trace.processes[lane.process].info.pid))
            })
            .collect();
        let passes =
            |place: &usize| lanes[index.calls[*place].0 as usize] && tags[index.span(index.calls[*place]).tag as usize];
        let range = first..last.max(first);
        let some = tags
            .iter()
            .chain(&lanes)
            .any(|passes| !passes)
            .then(|| range.clone().filter(passes).map(|place| place as u32).collect());
        Ok(List { typed, range, some })
    }

    pub fn count(&self) -> usize {
        self.some.as_ref().map_or(self.range.len(), Vec::len)
    }

    pub fn spot(&self, row: usize, index: &Index) -> Option<Spot> {
        let place = self
            .some
            .as_ref()
            .map_or_else(|| self.range.clone().nth(row), |some| some.get(row).map(|place| *place as usize))?;
        Some(Spot { lane: index.calls[place].0, time: index.span(index.calls[place]).start })
    }

    /// The first row that begins at `time` or later.
    pub fn row_at(&self, time: u64, index: &Index) -> usize {
        let place = index.calls.partition_point(|call| index.span(*call).start < time);
        match &self.some {
            Some(some) => some.partition_point(|own| (*own as usize) < place),
            None => place.clamp(self.range.start, self.range.end) - self.range.start,
        }
    }
}
