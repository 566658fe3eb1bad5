//! Applies each call to its process's model, and hands the analysis the calls and commands that pass the filter.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use anyhow::Result;

use super::checkpoints::WalkState;
use super::coverage::{Coverage, GapKind};
use super::filter::Filter;
use super::unknown_kernels::KnownKernels;
use super::{Analysis, Step, Walked};
use crate::model::Model;
use crate::model::role::Role;
use crate::model::source::Sources;
use crate::read::{Call, CallSlice, Catalog, Origin, Process, Trace};
use crate::units::Nanos;

/// How many records lie between two calls of [`Analysis::settle`].
const SETTLE_INTERVAL: u64 = 1 << 13;

pub struct Dispatcher<'a> {
    pub filter: &'a Filter,
    is_filtered: bool,
    /// How many calls and notes have been visited.
    pub records: u64,
    /// By process. `None` until its first call, or its fork.
    pub models: Vec<Option<Model>>,
    /// By site. `None` until its first call.
    sites: Vec<Option<VisitedSite>>,
    sources: Sources,
    /// The latest first.
    pending_forks: Vec<Fork>,
    has_stopped_early: bool,
    /// Only with `--kernel`.
    kernels: Option<KnownKernels>,
}

#[derive(Clone, Copy)]
struct VisitedSite {
    passes_filter: bool,
    role: Role,
    /// Its latest call, with that call's thread.
    latest: (Origin, usize),
}

/// A process that is still to get its copy of its parent's model.
struct Fork {
    time: Nanos,
    child: usize,
    parent: usize,
}

impl<'a> Dispatcher<'a> {
    pub fn new(filter: &'a Filter) -> Dispatcher<'a> {
        Dispatcher {
            filter,
            is_filtered: !filter.is_empty(),
            records: 0,
            models: Vec::new(),
            sites: Vec::new(),
            sources: Sources::default(),
            pending_forks: Vec::new(),
            has_stopped_early: false,
            kernels: filter.kernel.as_ref().map(|_| KnownKernels::default()),
        }
    }

    /// Starts from a checkpoint, and settles at the same records as a walk from the start does.
    pub fn restore(&mut self, (records, models): WalkState) {
        self.models = models.into_iter().map(|model| Some(model?.with_sources(self.sources.clone()))).collect();
        self.records = records % SETTLE_INTERVAL;
    }

    pub fn rewind(&mut self, models: &[Option<Model>]) {
        self.models = models.to_vec();
        self.sites.clear();
    }

    /// Takes in the processes that the trace has gained.
    pub fn add_processes(&mut self, trace: &Trace) {
        self.models.resize(trace.processes.len(), None);
        let fork = |(child, process): (usize, &Process)| {
            let time = process.clock.of_monotonic(process.lifetime?.forked_at?);
            Some(Fork { time, child, parent: trace.find_process(process.info.forked_from?)? })
        };
        let without_model = trace.processes.iter().enumerate().filter(|(child, _)| self.models[*child].is_none());
        self.pending_forks = without_model.filter_map(fork).collect();
        self.pending_forks.sort_by_key(|fork| Reverse(fork.time));
    }

    /// Breaks after the record with the number `until`, or when the analysis needs no more.
    pub fn visit(
        &mut self,
        calls: &mut CallSlice,
        until: u64,
        analysis: &mut impl Analysis,
    ) -> Result<ControlFlow<()>> {
        let flow = calls.visit(|call| match self.step(call, until, analysis) {
            Ok(true) => ControlFlow::Continue(()),
            stop => ControlFlow::Break(stop),
        });
        self.has_stopped_early = flow.break_value().transpose()?.is_some();
        Ok(if self.has_stopped_early { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// Returns whether the walk goes on.
    #[inline]
    fn step(&mut self, call: &Call, until: u64, analysis: &mut impl Analysis) -> Result<bool> {
        self.records += 1;
        // Past the filter's end, the walk goes on only until the commands from before it have ended.
        if self.records.is_multiple_of(SETTLE_INTERVAL)
            && self.settle(call.start, analysis)? >= self.filter.to.unwrap_or(Nanos::MAX)
        {
            return Ok(false);
        }
        self.dispatch(call, analysis)?;
        Ok(self.records != until && !analysis.is_done())
    }

    #[inline]
    fn dispatch(&mut self, call: &Call, analysis: &mut impl Analysis) -> Result<()> {
        while let Some(Fork { child, parent, .. }) = self.pending_forks.pop_if(|fork| fork.time <= call.start) {
            self.models[child] = self.models[child].take().or_else(|| self.models[parent].as_ref().map(Model::forked));
        }
        let site = match self.sites.get_mut(call.site.number) {
            Some(Some(site)) => site,
            _ => self.add_site(call),
        };
        site.latest = (call.origin(), call.thread.number);
        let (passes_filter, role) = (site.passes_filter, site.role);
        let model = self.models[call.site.process].as_mut().expect("a process's first site makes its model");
        model.observe(call, role);
        let step = Step { call, model, role };
        if let Some(kernels) = &mut self.kernels {
            model.kernel_of(call).into_iter().for_each(|kernel| kernels.add(kernel));
        }
        match role {
            Role::Note(_) if !self.is_filtered || self.filter.admits_note(call) => analysis.note(&step)?,
            Role::Note(_) => analysis.left_out(&step),
            _ if !self.is_filtered || passes_filter && self.filter.admits(&step) => analysis.call(&step)?,
            _ => {
                analysis.left_out(&step);
                model.leave_out_enqueued();
            }
        }
        if model.backlog.done.is_empty() { Ok(()) } else { deliver_commands(model, analysis) }
    }

    #[cold]
    fn add_site(&mut self, call: &Call) -> &mut VisitedSite {
        if self.models[call.site.process].is_none() {
            let parent = call.process().info.forked_from.and_then(|parent| call.trace.find_process(parent));
            self.models[call.site.process] = Some(match parent.and_then(|parent| self.models[parent].as_ref()) {
                // The trace does not say when it was forked, and its parent may have changed since.
                Some(parent) => parent.forked().inexact(),
                None => Model::default().with_sources(self.sources.clone()),
            });
        }
        self.sites.resize(self.sites.len().max(call.site.number + 1), None);
        self.sites[call.site.number].insert(VisitedSite {
            passes_filter: self.filter.admits_site(call.trace, call.site),
            role: Role::of(call.function()),
            latest: (call.origin(), call.thread.number),
        })
    }

    /// Returns the earliest time of anything that is still to come.
    #[cold]
    fn settle(&mut self, now: Nanos, analysis: &mut impl Analysis) -> Result<Nanos> {
        let mut earliest_of_all = now;
        for (process, model) in self.models.iter_mut().enumerate() {
            let Some(model) = model else { continue };
            let earliest = model.backlog.settle().unwrap_or(now);
            deliver_commands(model, analysis)?;
            analysis.settle(process, earliest)?;
            earliest_of_all = earliest_of_all.min(earliest);
        }
        Ok(earliest_of_all)
    }

    /// Gives the analysis the commands that are left.
    pub fn finish<'t>(self, trace: &'t Trace, catalog: Catalog, analysis: &mut impl Analysis) -> Result<Walked<'t>> {
        let Dispatcher { filter, sites, models, has_stopped_early, kernels, .. } = self;
        let mut models: Vec<_> = models.into_iter().map(Option::unwrap_or_default).collect();
        for (process, model) in models.iter_mut().enumerate() {
            model.backlog.close();
            deliver_commands(model, analysis)?;
            analysis.settle(process, Nanos::MAX)?;
        }
        let mut coverage = Coverage::of(trace, &models);
        filter.add_gap(&mut coverage);
        let hints = kernels.zip(filter.kernel.as_ref()).map(|(kernels, patterns)| kernels.hints(patterns, &models));
        let hints = hints.unwrap_or_default();
        hints.iter().for_each(|hint| coverage.add(GapKind::Filtered, &**hint));
        if has_stopped_early && filter.to.is_none() {
            coverage.add(GapKind::Preview, "only the start of the trace is read");
        }
        analysis.add_gaps(&mut coverage);
        let sites =
            sites.into_iter().flatten().filter(|site| !has_stopped_early && !matches!(site.role, Role::Note(_)));
        let mut last_calls: Vec<_> = sites.map(|site| site.latest).collect();
        last_calls.sort_by_key(|(origin, _)| Reverse(origin.time));
        Ok(Walked { trace, catalog, models, coverage, last_calls, filter: filter.clone(), hints })
    }
}

fn deliver_commands(model: &mut Model, analysis: &mut impl Analysis) -> Result<()> {
    model
        .backlog
        .done
        .drain(..)
        .filter(|command| command.is_admitted)
        .try_for_each(|command| analysis.command(&command))
}
