//! Where the time in OpenCL calls went, by function and by call site.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::analyse::histogram::{Histogram, Spread};
use crate::read::symbols::Location;
use crate::read::{Call, Catalog, Trace};
use crate::units::Nanos;

pub struct Profiler {
    sites: Vec<CallTotals>,
    first: Nanos,
    last: Nanos,
}

impl Default for Profiler {
    fn default() -> Profiler {
        Profiler { sites: Vec::new(), first: Nanos::MAX, last: Nanos(0) }
    }
}

#[derive(Default, Clone)]
struct CallTotals {
    in_flight: u64,
    failures: u64,
    durations: Histogram,
}

#[derive(Serialize)]
pub struct Profile {
    pub calls: u64,
    pub failures: u64,
    /// From the start of the first call to the end of the last.
    pub span_ns: Nanos,
    /// The sum over all threads.
    pub total_ns: Nanos,
    /// Both lists have the most time first.
    pub functions: Vec<FunctionRow>,
    pub sites: Vec<FunctionRow>,
}

#[derive(Serialize)]
pub struct FunctionRow {
    pub name: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<Location>,
    pub count: u64,
    pub failures: u64,
    /// Of the time in all calls.
    pub share: f64,
    #[serde(flatten)]
    pub time: Spread,
}

impl Profiler {
    #[inline]
    pub fn add(&mut self, call: &Call) {
        if self.sites.len() <= call.site.number {
            self.sites.resize(call.site.number + 1, CallTotals::default());
        }
        let totals = &mut self.sites[call.site.number];
        totals.failures += u64::from(call.failed());
        match call.duration() {
            Some(duration) => totals.durations.add(duration),
            None => totals.in_flight += 1,
        }
        (self.first, self.last) = (self.first.min(call.start), self.last.max(call.end.unwrap_or(call.start)));
    }

    pub fn finish(self, trace: &Trace, catalog: &Catalog) -> Profile {
        let (mut whole, mut functions, mut sites) = (CallTotals::default(), BTreeMap::new(), BTreeMap::new());
        for (totals, site) in self.sites.iter().zip(&catalog.sites).filter(|(totals, _)| totals.calls() > 0) {
            let location = trace.caller(site, 0);
            whole.merge(totals);
            functions.entry(site.function.name).or_insert_with(CallTotals::default).merge(totals);
            sites
                .entry((site.function.name, location.source_line()))
                .or_insert((location, CallTotals::default()))
                .1
                .merge(totals);
        }
        let total_ns = whole.durations.total();
        let sorted = |mut rows: Vec<FunctionRow>| {
            rows.sort_by_key(|row| Reverse(row.time.total_ns));
            rows
        };
        Profile {
            calls: whole.calls(),
            failures: whole.failures,
            span_ns: self.last - self.first,
            total_ns,
            functions: sorted(functions.into_iter().map(|(name, totals)| totals.row(name, None, total_ns)).collect()),
            sites: sorted(
                sites.into_iter().map(|((name, _), (at, totals))| totals.row(name, Some(at), total_ns)).collect(),
            ),
        }
    }
}

impl CallTotals {
    fn calls(&self) -> u64 {
        self.durations.count() + self.in_flight
    }

    fn merge(&mut self, other: &CallTotals) {
        self.in_flight += other.in_flight;
        self.failures += other.failures;
        self.durations.merge(&other.durations);
    }

    fn row(&self, name: &'static str, site: Option<Location>, whole: Nanos) -> FunctionRow {
        let time = self.durations.spread();
        FunctionRow {
            name,
            site,
            count: self.calls(),
            failures: self.failures,
            share: time.total_ns.share_of(whole),
            time,
        }
    }
}
