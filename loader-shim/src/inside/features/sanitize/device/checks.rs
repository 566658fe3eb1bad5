//! The checks of one queue: those that are due, those that are enqueued, and those whose results are on their way.
//!
//! Guards are filled before an allocation's first launch, and compared at any time after it. Results gather in a table
//! on the device, which is fetched when the program is about to wait.

use std::collections::VecDeque;
use std::sync::Arc;

use cltrace_schema::cl::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};
use cltrace_schema::settings::steering::Sanitize;
use rustc_hash::FxHashMap;

use super::batch::{Batch, Check, FirstScan, Purpose};
use super::chain::Chain;
use super::queue::Queue;
use super::tools::{GUARDS_AT_ONCE, Output, TABLE_RESULTS, Tools};
use crate::inside::api::note;
use crate::inside::driver::{Driver, Owned};
use crate::inside::features::sanitize::allocation::{Allocation, Region, Storage};
use crate::inside::features::sanitize::arguments::Use;
use crate::inside::features::sanitize::budget;
use crate::inside::features::sanitize::order::Progress;
use crate::inside::features::sanitize::skipped::Skipped;
use crate::inside::options::OPTIONS;
use crate::inside::write::notes;
use crate::opencl::{Handle, OpenCl, Result};

/// A launch's further arguments and pointers are not checked. With this many allocations due, a check is too. Each
/// takes at most five results, so half a table holds all that come between two checks.
pub const MAX_USES: usize = 128;
const MAX_DUE: usize = 32;

#[derive(Default)]
pub struct Checks {
    /// What the launches since the last check were given. Each buffer is retained.
    due: Vec<(Arc<Allocation>, Option<Owned>)>,
    scans: Vec<FirstScan>,
    /// The kernels of those launches, each with its latest signatures.
    pub repeatable: FxHashMap<Handle, Vec<u64>>,
    /// The latest launch, until it is checked.
    unchecked: Option<u64>,
    batch: Option<Batch>,
    /// Each with the event of its read.
    fetching: VecDeque<(Batch, Owned)>,
    /// The program has waited for something since the latest launch.
    pub is_awaited: bool,
}

fn counts_nans() -> bool {
    OPTIONS.sanitize == Some(Sanitize::Nan)
}

/// Whether each launch is checked whatever that costs.
fn checks_everything() -> bool {
    OPTIONS.syncs || counts_nans()
}

impl Checks {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.unchecked.is_none() && self.batch.is_none() && self.fetching.is_empty()
    }

    pub fn fetches(&self) -> usize {
        self.fetching.len()
    }

    pub fn is_due(&self, allocation: &Allocation) -> bool {
        self.due.iter().any(|(due, _)| due.number == allocation.number)
    }

    pub fn is_scanning(&self, allocation: &Allocation) -> bool {
        self.scans.iter().any(|scan| scan.region.allocation.number == allocation.number)
    }

    pub fn drop_scans_of(&mut self, allocation: &Allocation) {
        self.scans.retain(|scan| scan.region.allocation.number != allocation.number);
    }

    /// Enqueues what must come before a launch that waits for `waits`. The launch must follow the chain.
    ///
    /// # Safety
    /// The allocations are live and of the queue's context, and the events are the launch's own.
    pub unsafe fn before_launch(
        &mut self,
        queue: &Queue,
        chain: &mut Chain,
        launch: u64,
        uses: &[Use],
        waits: &[Handle],
    ) {
        (self.unchecked, self.is_awaited) = (Some(launch), false);
        if self.batch.is_none() {
            // SAFETY: the queue keeps its context alive.
            let tools = unsafe { queue.context.tools(chain.driver) };
            self.batch = tools.and_then(|tools| Batch::new(tools, chain).ok());
        }
        let Some(tools) = self.batch.as_ref().map(|batch| batch.tools.clone()) else { return self.give_up(queue) };
        // SAFETY: the caller's promise.
        if unsafe { self.prepare(&tools, &queue.progress, chain, uses, waits) }.is_err() {
            Skipped::DriverFailed.note();
        }
    }

    /// # Safety
    /// As for [`Checks::before_launch`].
    unsafe fn prepare(
        &mut self,
        tools: &Tools,
        queue: &Progress,
        chain: &mut Chain,
        uses: &[Use],
        waits: &[Handle],
    ) -> Result<()> {
        let (mut unfilled, mut scans) = (Vec::<Arc<Allocation>>::new(), Vec::new());
        let has_budget = checks_everything() || budget::DEVICE.has_some();
        for Use { parameter, region, is_image } in uses {
            let allocation = &region.allocation;
            if counts_nans() && !is_image {
                scans.push((region.clone(), Purpose::Nans { parameter: *parameter }));
            }
            let is_due = self.is_due(allocation);
            let (is_new, needs_filling) = allocation.with(|state| {
                let filled_on = if queue.is_in_order() { queue.queue_number } else { 0 };
                let is_filling = filled_on != 0 && std::mem::replace(&mut state.filled_on, filled_on) == filled_on;
                (!state.is_filled, !state.is_filled && !is_filling)
            });
            if needs_filling && allocation.unguarded.is_none() && !unfilled.iter().any(|it| Arc::ptr_eq(it, allocation))
            {
                unfilled.push(allocation.clone());
            }
            if is_due {
                continue;
            }
            // Once for each check, these scans cost no more than the budget allows. New buffers have no such limit.
            match (allocation.is_read_only, has_budget || !is_new) {
                (true, true) => scans
                    .push((Region { allocation: allocation.clone(), bytes: 0..allocation.size }, Purpose::ReadOnly)),
                (true, false) => Skipped::ContentsOverBudget.note(),
                (false, _) => {}
            }
            let retained = match allocation.storage {
                // SAFETY: the caller's promise.
                Storage::Buffer(buffer) | Storage::Alias { buffer, .. } => unsafe {
                    chain.driver.retain_mem_object(buffer)?;
                    Some(Owned::new(buffer, Driver::release_mem_object))
                },
                Storage::Svm { .. } => None,
            };
            self.due.push((allocation.clone(), retained));
        }
        for allocations in unfilled.chunks(GUARDS_AT_ONCE) {
            // SAFETY: the caller's promise.
            unsafe { tools.run_guards(chain, allocations, Output::default()) }?;
        }
        chain.waits = if scans.is_empty() { Vec::new() } else { waits.to_vec() };
        for (region, purpose) in scans {
            let version = region.allocation.with(|state| {
                (purpose != Purpose::ReadOnly || state.writes.precede_next_on(queue)).then_some(state.writes.version)
            });
            let (Some(version), Some(batch), 0) = (version, &mut self.batch, region.bytes.start % 4) else {
                Skipped::Contents.note();
                continue;
            };
            let output = batch.reserve(1);
            // SAFETY: the caller's promise.
            unsafe { tools.run_scan(chain, &region, purpose != Purpose::ReadOnly, output) }?;
            self.scans.push(FirstScan { region, purpose, output, version });
        }
        Ok(())
    }

    /// Checks the launch at once if that is cheap enough.
    pub fn after_launch(&mut self, queue: &Queue, chain: &mut Chain) {
        if OPTIONS.syncs {
            self.fetch(queue, chain);
        } else if checks_everything() || self.due.len() >= MAX_DUE || budget::DEVICE.has_plenty() {
            self.check(queue, chain);
        }
    }

    /// Enqueues the checks that are due.
    pub fn check(&mut self, queue: &Queue, chain: &mut Chain) {
        self.repeatable.clear();
        let Some(launch) = self.unchecked.take() else { return };
        let (due, scans) = (std::mem::take(&mut self.due), std::mem::take(&mut self.scans));
        let Some(batch) = &mut self.batch else { return };
        let is_guarded = |it: &Arc<Allocation>| it.unguarded.is_none() && it.with(|state| state.abandoned.is_none());
        let guarded: Vec<_> = due.iter().map(|(allocation, _)| allocation.clone()).filter(is_guarded).collect();
        let enqueue = || -> Result<()> {
            chain.follow_everything()?;
            for allocations in guarded.chunks(GUARDS_AT_ONCE) {
                let output = batch.reserve(allocations.len());
                // SAFETY: `due` holds the allocations.
                unsafe { batch.tools.run_guards(chain, allocations, output) }?;
                let check =
                    |(it, index): (&Arc<_>, _)| (launch, Check::Guards(Arc::clone(it), Output { index, ..output }));
                batch.checks.extend(allocations.iter().zip(output.index..).map(check));
            }
            for first in scans {
                let second = batch.reserve(1);
                // SAFETY: `due` holds the allocation, and the first scan was of the same region.
                unsafe { batch.tools.run_scan(chain, &first.region, first.purpose != Purpose::ReadOnly, second) }?;
                match first.region.allocation.with(|state| state.writes.version) {
                    version if version == first.version => {
                        batch.checks.push((launch, Check::Scan { first, second, version }))
                    }
                    _ => Skipped::Contents.note(),
                }
            }
            Ok(())
        };
        if enqueue().is_err() {
            Skipped::DriverFailed.note();
        }
        batch.checks.push((launch, Check::Done));
        if batch.used as usize >= TABLE_RESULTS / 2 || batch.checks.len() >= TABLE_RESULTS {
            self.fetch(queue, chain);
        }
    }

    /// Checks all launches so far, and enqueues the read of the results.
    pub fn fetch(&mut self, queue: &Queue, chain: &mut Chain) {
        self.check(queue, chain);
        let Some(mut batch) = self.batch.take() else { return };
        // SAFETY: the table waits in `fetching` for the read to end.
        let read = chain.follow_everything().and_then(|()| unsafe { batch.table.fetch(chain, batch.used.max(1)) });
        match read.ok().and_then(|()| chain.latest.take()) {
            Some(event) => self.fetching.push_back((batch, event)),
            // SAFETY: there is no read, and no result is looked at.
            None => unsafe { batch.report(&queue.progress, false) },
        }
    }

    /// Reports the results that have arrived.
    pub fn collect(&mut self, driver: Driver, queue: &Progress) {
        while let Some((_, event)) = self.fetching.front() {
            // SAFETY: the event is held.
            let status =
                unsafe { driver.get_event_info(event.handle, CL_EVENT_COMMAND_EXECUTION_STATUS) }.value::<i32>().ok();
            let Some((batch, _)) = self.fetching.pop_front_if(|_| status.is_none_or(|status| status <= CL_COMPLETE))
            else {
                break;
            };
            // SAFETY: the read has ended.
            unsafe { batch.report(queue, status == Some(CL_COMPLETE)) };
        }
    }

    /// There are no kernels to check with.
    fn give_up(&mut self, queue: &Queue) {
        Skipped::DriverFailed.note();
        if let Some(launch) = self.unchecked.take() {
            notes::write_plain(note::SANITIZE_CHECKED, &[[launch, queue.progress.queue_number]]);
        }
    }
}
