//! Leads an analysis through the calls and commands that pass a filter, with the model as it was at each.

pub mod bookmark;
pub mod coverage;
pub mod filter;

use std::cmp::Reverse;
use std::ops::{ControlFlow, Deref};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use bookmark::{Bookmark, Pause, Stored};
use coverage::{Coverage, GapKind};
use filter::Filter;

use crate::model::Model;
use crate::model::command::Command;
use crate::model::role::Role;
use crate::model::source::Sources;
use crate::read::symbols::Location;
use crate::read::{Call, Calls, Catalog, Origin, Process, Stretch, Trace, ahead, checkpoint};
use crate::units::Nanos;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How many records lie between two calls of [`Analysis::settle`].
const SETTLE_INTERVAL: u64 = 1 << 13;

/// A call or a note, and its process's model with the call's effects applied.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub call: &'a Call<'a>,
    pub model: &'a Model,
    pub role: Role,
}

impl<'a> Deref for Step<'a> {
    type Target = Call<'a>;
    #[inline]
    fn deref(&self) -> &Call<'a> {
        self.call
    }
}

/// A fold over a trace. Calls come in order of their starts. Commands come once their times are known.
pub trait Analysis {
    fn call(&mut self, step: &Step) -> Result<()>;

    /// One of the tracer's own notes.
    fn note(&mut self, _step: &Step) -> Result<()> {
        Ok(())
    }

    fn command(&mut self, _command: &Command) -> Result<()> {
        Ok(())
    }

    /// Ends the walk early.
    fn is_done(&self) -> bool {
        false
    }

    /// Nothing that is still to come from this process began before `time`.
    fn settle(&mut self, _process: usize, _time: Nanos) -> Result<()> {
        Ok(())
    }

    /// Adds what it has left unexamined, once the walk has ended.
    fn add_gaps(&self, _coverage: &mut Coverage) {}
}

/// An analysis of calls alone.
pub struct EachCall<F>(pub F);

impl<F: FnMut(&Step) -> Result<()>> Analysis for EachCall<F> {
    #[inline]
    fn call(&mut self, step: &Step) -> Result<()> {
        self.0(step)
    }
}

/// For a walk that is made only for its models and its catalog.
impl Analysis for () {
    #[inline]
    fn call(&mut self, _step: &Step) -> Result<()> {
        Ok(())
    }
}

/// Two analyses in one pass.
impl<A: Analysis, B: Analysis> Analysis for (A, B) {
    #[inline]
    fn call(&mut self, step: &Step) -> Result<()> {
        self.0.call(step).and_then(|()| self.1.call(step))
    }

    #[inline]
    fn note(&mut self, step: &Step) -> Result<()> {
        self.0.note(step).and_then(|()| self.1.note(step))
    }

    #[inline]
    fn command(&mut self, command: &Command) -> Result<()> {
        self.0.command(command).and_then(|()| self.1.command(command))
    }

    fn settle(&mut self, process: usize, time: Nanos) -> Result<()> {
        self.0.settle(process, time).and_then(|()| self.1.settle(process, time))
    }

    fn add_gaps(&self, coverage: &mut Coverage) {
        self.0.add_gaps(coverage);
        self.1.add_gaps(coverage);
    }
}

/// The state of things when a walk has ended.
pub struct Walked<'a> {
    pub trace: &'a Trace,
    pub catalog: Catalog,
    /// By the place of the process in the trace.
    pub models: Vec<Model>,
    pub coverage: Coverage,
    /// The last call from each site and its thread, whatever the filter says of it, latest first. There are
    /// none unless the walk has reached the end of the trace.
    pub last_calls: Vec<(Origin, usize)>,
    pub filter: Filter,
}

impl Walked<'_> {
    pub fn backtrace(&self, origin: Origin) -> Vec<Location> {
        self.trace.backtrace(self.catalog.site(origin), origin.stack)
    }
}

#[derive(Clone, Copy)]
struct SiteTraits {
    is_admitted: bool,
    role: Role,
    /// Its latest call, with that call's thread.
    latest: Option<(Origin, usize)>,
}

/// A process that is still to get its copy of its parent's model.
struct Fork {
    time: Nanos,
    child: usize,
    parent: usize,
}

pub struct Walk<'a> {
    calls: Calls,
    /// The time of the checkpoint at which it began, or 0.
    began: Nanos,
    guide: Guide<'a>,
}

/// Keeps the models, and hands the analysis what passes the filter.
struct Guide<'a> {
    filter: &'a Filter,
    is_filtered: bool,
    sites: Vec<Option<SiteTraits>>,
    models: Vec<Option<Model>>,
    sources: Sources,
    records: u64,
    /// The latest first.
    forks: Vec<Fork>,
    has_stopped_early: bool,
}

impl<'a> Walk<'a> {
    pub fn new(filter: &'a Filter) -> Walk<'a> {
        let guide = Guide {
            filter,
            is_filtered: !filter.is_empty(),
            sites: Vec::new(),
            models: Vec::new(),
            sources: Sources::default(),
            records: 0,
            forks: Vec::new(),
            has_stopped_early: false,
        };
        Walk { calls: Calls::default(), began: Nanos(0), guide }
    }

    /// A walk that starts at the latest checkpoint before the filter's start.
    pub fn of(trace: &Trace, filter: &'a Filter) -> Walk<'a> {
        Walk::new(filter).skipping(trace, filter.from.unwrap_or(Nanos(0)))
    }

    pub fn whole() -> Walk<'static> {
        static EVERYTHING: LazyLock<Filter> = LazyLock::new(Filter::default);
        Walk::new(&EVERYTHING)
    }

    /// A walk that is good only for the state in which it ends.
    pub fn to_end(trace: &Trace) -> Walk<'static> {
        trace.verify(Nanos(0), Nanos::MAX);
        Walk::whole().skipping(trace, Nanos::MAX)
    }

    fn skipping(mut self, trace: &Trace, time: Nanos) -> Walk<'a> {
        if let Some((calls, began, (records, models))) = checkpoint::before::<Stored>(trace, time) {
            let adopt = |model: Option<Model>| Some(model?.with_sources(self.guide.sources.clone()));
            (self.calls, self.began, self.guide.models) = (calls, began, models.into_iter().map(adopt).collect());
            self.guide.records = records % SETTLE_INTERVAL;
        }
        self
    }

    /// The times of the first and the last call that can bear on what an analysis is given.
    pub fn span(&self) -> (Nanos, Nanos) {
        (self.began, self.guide.filter.to.unwrap_or(Nanos::MAX))
    }

    /// Walks the rest of the trace on two threads. `meanwhile` is called often.
    pub fn ahead<'t>(
        self,
        trace: &'t Trace,
        analysis: &mut impl Analysis,
        mut meanwhile: impl FnMut(&Pause) -> Result<()>,
    ) -> Result<Walked<'t>> {
        let Walk { calls, began, mut guide } = self;
        guide.meet_processes(trace);
        let (visited, catalog) = ahead::with_parcels(trace, calls, |parcels| {
            let mut catalog = Catalog::default();
            for mut parcel in parcels {
                for mut stretch in parcel.open(trace, &mut catalog) {
                    if guide.visit(&mut stretch, u64::MAX, analysis)?.is_break() {
                        return Ok(());
                    }
                }
                let (progress, moment, records) = (parcel.progress, parcel.ends_at, guide.records);
                meanwhile(&Pause { progress, moment, catalog: &catalog, records, models: &guide.models })?;
            }
            anyhow::Ok(())
        });
        visited
            .and_then(|()| Walk { calls: Calls::default(), began, guide }.with_catalog(catalog).finish(trace, analysis))
    }

    pub fn all<'t>(mut self, trace: &'t Trace, analysis: &mut impl Analysis) -> Result<Walked<'t>> {
        self.advance(trace, false, u64::MAX, analysis)?;
        self.finish(trace, analysis)
    }

    /// Gives the analysis the commands that are left.
    pub fn finish<'t>(self, trace: &'t Trace, analysis: &mut impl Analysis) -> Result<Walked<'t>> {
        let Guide { filter, sites, models, has_stopped_early, .. } = self.guide;
        let mut models: Vec<_> = models.into_iter().map(Option::unwrap_or_default).collect();
        for (process, model) in models.iter_mut().enumerate() {
            model.backlog.close();
            deliver(model, analysis)?;
            analysis.settle(process, Nanos::MAX)?;
        }
        let mut coverage = Coverage::of(trace, &models);
        filter.add_gap(&mut coverage);
        if has_stopped_early && filter.to.is_none() {
            coverage.add(GapKind::Preview, "only the start of the trace is read");
        }
        analysis.add_gaps(&mut coverage);
        let calls =
            sites.into_iter().flatten().filter(|site| !has_stopped_early && !matches!(site.role, Role::Note(_)));
        let mut last_calls: Vec<_> = calls.filter_map(|site| site.latest).collect();
        last_calls.sort_by_key(|(origin, _)| Reverse(origin.time));
        Ok(Walked { trace, catalog: self.calls.catalog, models, coverage, last_calls, filter: filter.clone() })
    }

    /// Visits calls as they return. `goes_on` runs before each look, and says whether more may come.
    pub fn follow(
        mut self,
        trace: &mut Trace,
        mut goes_on: impl FnMut(&mut Trace) -> Result<bool>,
        analysis: &mut impl Analysis,
    ) -> Result<()> {
        while goes_on(trace)? {
            trace.refresh()?;
            self.advance(trace, true, u64::MAX, analysis)?;
            std::thread::sleep(POLL_INTERVAL);
        }
        trace.refresh()?;
        self.all(trace, analysis).map(drop)
    }

    /// Visits up to `count` more records, and returns whether any may be left.
    pub fn some(&mut self, trace: &Trace, count: u64, analysis: &mut impl Analysis) -> Result<bool> {
        let until = self.guide.records.saturating_add(count);
        self.advance(trace, false, until, analysis).map(|()| self.guide.records == until)
    }

    /// Where the walk stands, in a form that [`Walk::resume`] can go on from.
    pub fn bookmark(&self) -> Bookmark {
        Bookmark { place: self.calls.place(), models: self.guide.models.clone() }
    }

    /// Goes back to a bookmark of an earlier walk over the same trace, whose catalog this one was given.
    pub fn resume(&mut self, trace: &Trace, bookmark: &Bookmark) {
        self.calls.go_to(trace, &bookmark.place);
        self.guide.models.clone_from(&bookmark.models);
        self.guide.sites.clear();
    }

    pub fn with_catalog(mut self, catalog: Catalog) -> Walk<'a> {
        self.calls.catalog = catalog;
        self
    }

    /// The share of the trace that has been visited.
    pub fn progress(&self, trace: &Trace) -> f64 {
        self.calls.progress(trace)
    }

    fn advance(&mut self, trace: &Trace, is_growing: bool, until: u64, analysis: &mut impl Analysis) -> Result<()> {
        self.guide.meet_processes(trace);
        self.calls.visit(trace, is_growing, |stretch| self.guide.visit(stretch, until, analysis))
    }
}

impl Guide<'_> {
    fn meet_processes(&mut self, trace: &Trace) {
        self.models.resize(trace.processes.len(), None);
        let fork = |(child, process): (usize, &Process)| {
            let time = process.clock.of_monotonic(process.lifetime?.forked_at?);
            Some(Fork { time, child, parent: trace.find_process(process.info.forked_from?)? })
        };
        let unborn = trace.processes.iter().enumerate().filter(|(child, _)| self.models[*child].is_none());
        self.forks = unborn.filter_map(fork).collect();
        self.forks.sort_by_key(|fork| Reverse(fork.time));
    }

    /// Breaks after the record with the number `until`, or when there is no more to learn.
    #[inline]
    fn visit(&mut self, stretch: &mut Stretch, until: u64, analysis: &mut impl Analysis) -> Result<ControlFlow<()>> {
        self.has_stopped_early = false;
        while let Some(call) = stretch.next() {
            if self.step(&call, stretch, until, analysis)?.is_break() {
                self.has_stopped_early = true;
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    #[inline(always)]
    fn step(
        &mut self,
        call: &Call,
        rest: &Stretch,
        until: u64,
        analysis: &mut impl Analysis,
    ) -> Result<ControlFlow<()>> {
        let Guide { filter, is_filtered, sites, models, sources, records, forks, .. } = self;
        *records += 1;
        // Past the filter's end, only the commands from before it are still of interest.
        if *records % SETTLE_INTERVAL == 0 && settle(models, call.start, analysis)? >= filter.to.unwrap_or(Nanos::MAX) {
            return Ok(ControlFlow::Break(()));
        }
        while let Some(Fork { child, parent, .. }) = forks.pop_if(|fork| fork.time <= call.start) {
            models[child] = models[child].take().or_else(|| models[parent].as_ref().map(Model::forked));
        }
        let traits = match sites.get_mut(call.site.number) {
            Some(Some(traits)) => traits,
            _ => meet_site(filter, call, sites, models, sources),
        };
        traits.latest = Some((call.origin(), call.thread.number));
        let SiteTraits { is_admitted, role, .. } = *traits;
        let Some(model) = &mut models[call.site.process] else { unreachable!("meeting a site makes its model") };
        model.objects.warm(rest);
        model.observe(call, &role);
        let step = Step { call, model, role };
        match role {
            Role::Note(_) if *is_filtered && !filter.admits_note(call) => {}
            Role::Note(_) => analysis.note(&step)?,
            _ if !*is_filtered || is_admitted && filter.admits(&step) => analysis.call(&step)?,
            _ => model.leave_out_enqueued(),
        }
        if !model.backlog.done.is_empty() {
            deliver(model, analysis)?;
        }
        Ok(if *records == until || analysis.is_done() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }
}

#[inline(never)]
fn deliver(model: &mut Model, analysis: &mut impl Analysis) -> Result<()> {
    model
        .backlog
        .done
        .iter()
        .filter(|command| command.is_admitted)
        .try_for_each(|command| analysis.command(command))?;
    model.backlog.clear_done();
    Ok(())
}

/// Returns the earliest time of anything that is still to come.
#[cold]
fn settle(models: &mut [Option<Model>], now: Nanos, analysis: &mut impl Analysis) -> Result<Nanos> {
    let mut horizon = now;
    for (process, model) in models.iter_mut().enumerate() {
        if let Some(model) = model {
            let earliest = model.backlog.settle().unwrap_or(now);
            deliver(model, analysis)?;
            analysis.settle(process, earliest)?;
            horizon = horizon.min(earliest);
        }
    }
    Ok(horizon)
}

#[cold]
fn meet_site<'a>(
    filter: &Filter,
    call: &Call,
    sites: &'a mut Vec<Option<SiteTraits>>,
    models: &mut [Option<Model>],
    sources: &Sources,
) -> &'a mut SiteTraits {
    if models[call.site.process].is_none() {
        let parent = call.process().info.forked_from.and_then(|parent| call.trace.find_process(parent));
        // The trace does not say when it was forked, and its parent may have moved on since.
        let inherited = parent.and_then(|parent| models[parent].as_ref()).map(|model| model.forked().inexact());
        models[call.site.process] = Some(inherited.unwrap_or_else(|| Model::default().with_sources(sources.clone())));
    }
    let is_admitted = filter.admits_site(call.trace, call.site);
    let traits = SiteTraits { is_admitted, role: Role::of(call.function()), latest: None };
    sites.resize(sites.len().max(call.site.number + 1), None);
    sites[call.site.number].insert(traits)
}
