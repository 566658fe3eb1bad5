//! Where the time in OpenCL calls went, by function and by call site.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cltrace_schema::api::Kind;
use serde::Serialize;

use super::callers::{Costs, PathCosts};
use crate::analyse::findings::rules::probes::{self, ProbeKind};
use crate::analyse::histogram::{Histogram, Spread};
use crate::analyse::per_path::PerPath;
use crate::model::Model;
use crate::read::Call;
use crate::read::symbols::Location;
use crate::units::Nanos;
use crate::walk::Walked;

pub struct Profiler {
    paths: PerPath<CallTotals>,
    first: Nanos,
    last: Nanos,
}

impl Default for Profiler {
    fn default() -> Profiler {
        Profiler { paths: PerPath::default(), first: Nanos::MAX, last: Nanos(0) }
    }
}

#[derive(Default, Clone)]
struct CallTotals {
    in_flight: u64,
    failures: u64,
    probes: u64,
    /// Failures to find a device. They are probes if the process finds another.
    searches: u64,
    durations: Histogram,
}

#[derive(Serialize)]
pub struct Profile {
    pub calls: u64,
    pub failures: u64,
    /// Failures that only ask what the driver can do. No count of failures includes them.
    pub probes: u64,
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
        let totals = self.paths.at(call.origin());
        if call.failed() {
            *match probes::classify(call).filter(|_| !call.is_injected()) {
                Some(ProbeKind::Always) => &mut totals.probes,
                Some(ProbeKind::IfAnotherDeviceIsUsed) => &mut totals.searches,
                None => &mut totals.failures,
            } += 1;
        }
        match call.duration() {
            Some(duration) => totals.durations.add(duration),
            None => totals.in_flight += 1,
        }
        (self.first, self.last) = (self.first.min(call.start), self.last.max(call.end.unwrap_or(call.start)));
    }

    /// Each path, with the costs that its calls have on the host.
    pub fn path_costs(&self, walked: &Walked) -> Vec<PathCosts> {
        let costs = |(first, totals): &(_, CallTotals)| PathCosts {
            first: *first,
            function: walked.catalog.site(*first).function.name,
            backtrace: walked.backtrace(*first),
            costs: Costs { calls: totals.calls(), host_ns: totals.durations.total(), ..Costs::default() },
        };
        self.paths.all().iter().map(costs).collect()
    }

    pub fn finish(self, walked: &Walked) -> Profile {
        let has_device = |model: &Model| model.objects.all().any(|object| object.id.kind == Kind::Device);
        let have_devices: Vec<_> = walked.models.iter().map(has_device).collect();
        let (mut whole, mut functions, mut sites) = (CallTotals::default(), BTreeMap::new(), BTreeMap::new());
        for (origin, mut totals) in self.paths.into_all() {
            let (site, caller) = (walked.catalog.site(origin), walked.caller(origin));
            *(if have_devices[site.process] { &mut totals.probes } else { &mut totals.failures }) += totals.searches;
            whole.merge(&totals);
            functions.entry(site.function.name).or_insert_with(CallTotals::default).merge(&totals);
            let line = sites.entry((site.function.name, caller.source_line()));
            line.or_insert((caller, CallTotals::default())).1.merge(&totals);
        }
        let total_ns = whole.durations.total();
        let sorted = |mut rows: Vec<FunctionRow>| {
            rows.sort_by_key(|row| Reverse(row.time.total_ns));
            rows
        };
        Profile {
            calls: whole.calls(),
            failures: whole.failures,
            probes: whole.probes,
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
        self.probes += other.probes;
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
