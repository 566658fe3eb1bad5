//! Gives each command's time on the device to its row, its queue, its caller and any habit that it shows.

use std::hash::BuildHasher;

use cltrace_schema::settings::DeviceTiming;
use rustc_hash::FxBuildHasher;

use super::advice::{Candidates, Waste};
use super::callers::Costs;
use super::commands::{CommandTotals, RowId};
use super::estimates::{Estimate, Estimator, Interval, Sampled};
use super::first_launches::FirstLaunches;
use super::host::ProcessTotals;
use super::queues::Queues;
use super::wall::Activity;
use crate::analyse::per_path::PerPath;
use crate::model::command::{Command, Timing, Work};
use crate::read::Origin;
use crate::units::Nanos;

/// What is charged with one command's time.
#[derive(Clone, Copy)]
pub struct Payers {
    origin: Origin,
    row: Option<RowId>,
    waste: Option<Waste>,
}

#[derive(Default)]
pub struct DeviceTotals {
    /// Gives each work size of a kernel its own row.
    pub by_size: bool,
    pub commands: CommandTotals,
    pub queues: Queues,
    pub paths: PerPath<Costs>,
    first_launches: FirstLaunches<Payers>,
}

pub type CommandEstimator = Estimator<Payers>;

impl DeviceTotals {
    pub fn add(&mut self, command: &Command, process: &mut ProcessTotals, candidates: &mut Candidates) {
        let queue = self.queues.add(command, process.pid);
        let payers = self.count(command, queue, process, candidates);
        let is_first = process.first_launches.remove(&command.id.serial);
        let may_be_sampled = match process.device_timing {
            DeviceTiming::Auto => !self.queues.get(queue).is_on_cpu,
            DeviceTiming::OneIn(one_in) => one_in > 1,
            DeviceTiming::Off => false,
        };
        let timed = command.times().map(|times| Interval { start: times.start, end: times.end });
        let deadline = command.deadline.unwrap_or(Nanos::MAX);
        // A command that was never seen to end may not have run.
        let is_estimated = may_be_sampled && command.timing == Timing::Skipped && command.deadline.is_some();
        if is_estimated || may_be_sampled && timed.is_some() {
            let (serial, is_in_order) = (command.id.serial, command.queue.is_in_order());
            let (kinds, enqueued) = (kinds_of(command, payers.row), command.origin.time);
            let tag = payers;
            process.estimator.add(Sampled {
                tag,
                queue,
                is_in_order,
                serial,
                kinds,
                is_first,
                enqueued,
                deadline,
                timed,
            });
        }
        match command.timing {
            Timing::Timed(times) => {
                process.splitter.add(Activity::Busy, times.start, times.end, Some(queue));
                if is_first {
                    process.splitter.add(Activity::Preparing, command.origin.time, times.start, None);
                }
                self.charge(payers, times.duration, candidates);
                self.take_out_compiling(command, payers, times.duration);
            }
            Timing::Failed(_) => {}
            _ if is_estimated => {}
            _ => {
                process.splitter.add(Activity::Untimed, command.origin.time, deadline, None);
                if let Some(waste) = payers.waste.filter(|_| command.is_blocking) {
                    candidates.charge(waste.candidate, waste.if_untimed);
                }
            }
        }
    }

    /// Charges the commands that sampling has left untimed so far.
    pub fn add_estimates(&mut self, process: &mut ProcessTotals, candidates: &mut Candidates) {
        for (command, estimate) in process.estimator.estimate(process.splitter.first()) {
            let Some(Estimate { interval: Interval { start, end }, duration }) = estimate else {
                process.splitter.add(Activity::Untimed, command.enqueued, command.deadline, None);
                continue;
            };
            process.splitter.add(Activity::Busy, start, end, Some(command.queue));
            self.queues.get(command.queue).estimated += 1;
            self.paths.at(command.tag.origin).is_estimate = true;
            command.tag.row.into_iter().for_each(|row| self.commands.add_estimate(row, duration));
            self.charge(command.tag, duration, candidates);
        }
    }

    fn count(
        &mut self,
        command: &Command,
        queue: u32,
        process: &mut ProcessTotals,
        candidates: &mut Candidates,
    ) -> Payers {
        self.commands.counts.add(&command.timing);
        let (origin, costs) = (command.origin, self.paths.at(command.origin));
        match command.work {
            Work::Launch(ref launch) => {
                costs.launches += 1;
                let kernel = self.commands.add_launch(command, launch, self.by_size);
                let waste = candidates.judge_launch(command, launch, kernel, self.queues.get(queue).is_on_cpu);
                Payers { origin, row: Some(RowId::Kernel(kernel)), waste }
            }
            Work::Transfer { direction, bytes } => {
                costs.bytes.0 = costs.bytes.0.saturating_add(bytes);
                let row = Some(self.commands.add_transfer(command, direction, bytes));
                Payers { origin, row, waste: process.habits.judge_transfer(command, direction, bytes) }
            }
            Work::Other => Payers { origin, row: None, waste: None },
        }
    }

    fn charge(&mut self, payers: Payers, duration: Nanos, candidates: &mut Candidates) {
        self.paths.at(payers.origin).device_ns += duration;
        if let Some(Waste { candidate, share, besides, .. }) = payers.waste {
            candidates.charge(candidate, duration.times(share) + besides);
        }
    }

    fn take_out_compiling(&mut self, command: &Command, payers: Payers, duration: Nanos) {
        let Work::Launch(launch) = &command.work else { return };
        let program = launch.kernel.entry.program.as_ref().map(|program| program.id);
        let key = FxBuildHasher.hash_one((command.process, program, launch.kernel.entry.hash, launch.range));
        if let Some((first, compiling)) = self.first_launches.add(key, payers, duration) {
            let costs = self.paths.at(first.origin);
            costs.device_ns = costs.device_ns - compiling;
            first.row.into_iter().for_each(|row| self.commands.add_compiling(row, compiling));
        }
    }
}

/// See [`Sampled::kinds`].
fn kinds_of(command: &Command, row: Option<RowId>) -> [u64; 2] {
    let (kernel, range) = match &command.work {
        Work::Launch(launch) => (Some(launch.kernel.entry.hash), Some(launch.range)),
        _ => (None, None),
    };
    let device = command.queue.device.as_ref().map(|device| device.id);
    let loosely = FxBuildHasher.hash_one((device, command.function.name, kernel, row.filter(|_| kernel.is_none())));
    [FxBuildHasher.hash_one((loosely, command.origin.path(), range, command.bytes())), loosely]
}
