//! Runs an analysis over the calls and commands that pass a filter, with the model as it was at each.

mod analysis;
pub mod checkpoints;
pub mod coverage;
mod dispatcher;
pub mod filter;
pub mod lookahead;
pub mod state;
mod unknown_kernels;

use std::sync::LazyLock;
use std::time::Duration;

pub use analysis::{Analysis, EachCall, Step};
use anyhow::Result;
use coverage::Coverage;
use dispatcher::Dispatcher;
use filter::Filter;
use state::{ResumePoint, WalkStatus};

use crate::model::Model;
use crate::read::symbols::Location;
use crate::read::{Calls, Catalog, Origin, Trace, checkpoint, pipeline};
use crate::units::{Nanos, Text};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What is known when a walk has ended.
pub struct Walked<'a> {
    pub trace: &'a Trace,
    pub catalog: Catalog,
    /// By the index of the process in the trace.
    pub models: Vec<Model>,
    pub coverage: Coverage,
    /// The last call from each site and its thread, whatever the filter says of it, latest first. There are
    /// none unless the walk has reached the end of the trace.
    pub last_calls: Vec<(Origin, usize)>,
    pub filter: Filter,
    /// What may be mistyped in the filter. The coverage has these too.
    pub hints: Vec<Text>,
}

impl Walked<'_> {
    pub fn backtrace(&self, origin: Origin) -> Vec<Location> {
        self.trace.backtrace(self.catalog.site(origin), origin.stack)
    }

    /// The user's own line in the backtrace, or the best that it has.
    pub fn caller(&self, origin: Origin) -> Location {
        self.trace.caller(self.catalog.site(origin), origin.stack)
    }
}

pub struct Walk<'a> {
    calls: Calls,
    /// The time of the checkpoint at which it began, or 0.
    began: Nanos,
    dispatcher: Dispatcher<'a>,
}

impl<'a> Walk<'a> {
    pub fn new(filter: &'a Filter) -> Walk<'a> {
        Walk { calls: Calls::default(), began: Nanos(0), dispatcher: Dispatcher::new(filter) }
    }

    /// A walk that starts at the latest checkpoint before the filter's start.
    pub fn of(trace: &Trace, filter: &'a Filter) -> Walk<'a> {
        Walk::new(filter).start_at_checkpoint(trace, filter.from.unwrap_or(Nanos(0)))
    }

    pub fn whole() -> Walk<'static> {
        static EVERYTHING: LazyLock<Filter> = LazyLock::new(Filter::default);
        Walk::new(&EVERYTHING)
    }

    /// A walk from the last checkpoint, for a caller that needs only the final state.
    pub fn to_end(trace: &Trace) -> Walk<'static> {
        trace.verify(Nanos(0), Nanos::MAX);
        Walk::whole().start_at_checkpoint(trace, Nanos::MAX)
    }

    fn start_at_checkpoint(mut self, trace: &Trace, time: Nanos) -> Walk<'a> {
        if let Some((calls, began, state)) = checkpoint::before(trace, time) {
            (self.calls, self.began) = (calls, began);
            self.dispatcher.restore(state);
        }
        self
    }

    /// The times of the first and the last call that can affect what an analysis is given.
    pub fn span(&self) -> (Nanos, Nanos) {
        (self.began, self.dispatcher.filter.to.unwrap_or(Nanos::MAX))
    }

    /// Walks the rest of the trace on two threads. `meanwhile` is called often.
    pub fn run_pipelined<'t>(
        self,
        trace: &'t Trace,
        analysis: &mut impl Analysis,
        mut meanwhile: impl FnMut(&WalkStatus) -> Result<()>,
    ) -> Result<Walked<'t>> {
        let Walk { calls, mut dispatcher, .. } = self;
        dispatcher.add_processes(trace);
        let (result, catalog) = pipeline::with_chunks(trace, calls, |chunks| {
            let mut catalog = Catalog::default();
            for mut chunk in chunks {
                for mut calls in chunk.open(trace, &mut catalog) {
                    if dispatcher.visit(&mut calls, u64::MAX, analysis)?.is_break() {
                        return Ok(());
                    }
                }
                let (progress, split_point, records) = (chunk.progress, chunk.ends_at, dispatcher.records);
                meanwhile(&WalkStatus {
                    progress,
                    split_point,
                    catalog: &catalog,
                    records,
                    models: &dispatcher.models,
                })?;
            }
            anyhow::Ok(())
        });
        result?;
        dispatcher.finish(trace, catalog, analysis)
    }

    /// Walks the rest of the trace on this thread.
    pub fn all<'t>(mut self, trace: &'t Trace, analysis: &mut impl Analysis) -> Result<Walked<'t>> {
        self.advance(trace, false, u64::MAX, analysis)?;
        self.finish(trace, analysis)
    }

    /// Gives the analysis the commands that are left.
    pub fn finish<'t>(self, trace: &'t Trace, analysis: &mut impl Analysis) -> Result<Walked<'t>> {
        self.dispatcher.finish(trace, self.calls.catalog, analysis)
    }

    /// Visits calls as they return. `may_grow` runs before each look, and says whether more may come.
    pub fn follow(
        mut self,
        trace: &mut Trace,
        mut may_grow: impl FnMut(&mut Trace) -> Result<bool>,
        analysis: &mut impl Analysis,
    ) -> Result<()> {
        while may_grow(trace)? {
            trace.refresh()?;
            self.advance(trace, true, u64::MAX, analysis)?;
            std::thread::sleep(POLL_INTERVAL);
        }
        trace.refresh()?;
        self.all(trace, analysis).map(drop)
    }

    /// Visits up to `count` more records, and returns whether any may be left.
    pub fn run_for(&mut self, trace: &Trace, count: u64, analysis: &mut impl Analysis) -> Result<bool> {
        let until = self.dispatcher.records.saturating_add(count);
        self.advance(trace, false, until, analysis).map(|()| self.dispatcher.records == until)
    }

    /// Where the walk stands, in a form that [`Walk::resume`] can go on from.
    pub fn resume_point(&self) -> ResumePoint {
        ResumePoint { positions: self.calls.positions(), models: self.dispatcher.models.clone() }
    }

    /// Goes back to a resume point of an earlier walk over the same trace, whose catalog this one was given.
    pub fn resume(&mut self, trace: &Trace, resume_point: &ResumePoint) {
        self.calls.go_to(trace, &resume_point.positions);
        self.dispatcher.rewind(&resume_point.models);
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
        self.dispatcher.add_processes(trace);
        self.calls.visit(trace, is_growing, |slice| self.dispatcher.visit(slice, until, analysis))
    }
}
