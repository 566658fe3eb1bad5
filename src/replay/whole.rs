//! Replays a whole run, and compares it with the recording or with a second device.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::adapt::Edits;
use super::against::launch_on_both;
use super::compare::{Tolerance, compare, severity};
use super::data::{Data, DataStore};
use super::device::DeviceChoice;
use super::op::{Instruction, Op, Readback};
use super::outcome::{ComparisonCounts, Failure, KernelTime, Mismatch, RunOutcome};
use super::player::{CallFailure, Player};
use super::translate::{Strictness, Translated, translate};
use super::{oclgrind, preflight};
use crate::analyse::histogram::Histogram;
use crate::read::{CallPath, Origin, Trace};
use crate::units::{Text, counted};
use crate::walk::Walked;
use crate::walk::coverage::GapKind;

/// Only so many differences are described. All are counted.
const MAX_DIFFERENCES: usize = 10_000;

pub struct Settings {
    pub devices: DeviceChoice,
    pub against: Option<DeviceChoice>,
    pub edits: Edits,
    pub tolerance: Option<f64>,
}

impl Settings {
    pub(super) fn tolerance(&self) -> Tolerance {
        match (self.tolerance, &self.against) {
            (None, Some(_)) => Tolerance::Rounding,
            (given, _) => Tolerance::Given(given.unwrap_or(0.0)),
        }
    }
}

struct Replay<'a> {
    data: &'a DataStore<'a>,
    player: Player<'a>,
    other: Option<Player<'a>>,
    tolerance: Tolerance,
    tally: ComparisonCounts,
    /// The first read that differs from each caller.
    reads: IndexMap<CallPath, (Origin, Mismatch)>,
    launches: Vec<(Origin, Mismatch)>,
}

/// `show` is given the share that is done.
pub fn replay(trace: &Trace, settings: &Settings, show: &dyn Fn(f64)) -> Result<RunOutcome> {
    let data = &DataStore::new(trace);
    let choices = Vec::from_iter([&settings.devices].into_iter().chain(&settings.against));
    let Translated { totals, walked: Walked { mut coverage, .. }, .. } =
        preflight::check_calls(trace, data, &choices, &settings.edits, |_| false)?;

    let other = settings.against.as_ref().map(|devices| Player::new(data, devices, &settings.edits).inspecting());
    let player = Player::new(data, &settings.devices, &settings.edits);
    let player = if other.is_some() { player.inspecting() } else { player };
    let (tolerance, tally) = (settings.tolerance(), ComparisonCounts::default());
    let mut replay = Replay { data, player, other, tolerance, tally, reads: IndexMap::new(), launches: Vec::new() };
    let Translated { walked, stopped, .. } = translate(trace, Strictness::Stop, &mut |instruction| {
        if let Instruction::Call(op) = &instruction {
            op.origin.filter(|_| op.is_command()).inspect(|origin| show(origin.time.share_of(totals.end)));
        }
        replay.follow(&instruction).map(ControlFlow::Continue)
    })?;
    let stopped = stopped.or_else(|| Some((replay.players().try_for_each(Player::finish).err()?, None)));
    let failure = stopped.map(|(error, origin)| match error.downcast::<CallFailure>() {
        Ok(failure) => Ok(Failure {
            message: failure.to_string().into(),
            function: failure.function,
            status: failure.status,
            caller: origin.map(|origin| walked.caller(origin)),
            build_log: failure.log,
        }),
        Err(error) => Err(preflight::at_call(error, origin, &walked)),
    });
    let (failure, kernels) = (failure.transpose()?, replay.kernel_times(&totals.kernels));

    let what = if replay.other.is_some() { "launch" } else { "read" };
    if replay.other.is_none() {
        replay.tally.not_compared = totals.readbacks.saturating_sub(replay.tally.compared());
    }
    if let (count @ 1.., None) = (replay.tally.not_compared, &failure) {
        let reason = match replay.other {
            Some(_) => "ran while a command was waiting for a user event",
            None => "had not ended when the program used the memory again, or exited",
        };
        coverage.add(GapKind::NotCompared, format!("{} {reason}", counted(count, what)));
    }
    replay.keep_worst_launches();
    let differences = std::mem::take(&mut replay.reads).into_values().chain(std::mem::take(&mut replay.launches));
    let reports = oclgrind::take_reports();
    let outcome = RunOutcome {
        passed: replay.tally.different == 0 && failure.is_none() && reports.is_empty(),
        coverage,
        devices: replay.player.used.iter().cloned().collect(),
        against: replay.other.iter().flat_map(|other| other.used.iter().cloned()).collect(),
        calls: totals.calls,
        failed_calls: totals.failed_calls,
        results: std::mem::take(&mut replay.tally),
        differences: differences.map(|(origin, rest)| Mismatch { caller: walked.caller(origin), ..rest }).collect(),
        kernels,
        failure,
        reports,
    };
    // After a failure, a release may wait for a command that never ends.
    std::mem::forget(replay);
    Ok(outcome)
}

impl<'a> Replay<'a> {
    fn players(&mut self) -> impl Iterator<Item = &mut Player<'a>> {
        [&mut self.player].into_iter().chain(&mut self.other)
    }

    fn follow(&mut self, instruction: &Instruction) -> Result<()> {
        match instruction {
            Instruction::Compare(readback, expected) if self.other.is_none() => self.compare_read(readback, expected),
            Instruction::Call(op) if self.other.is_some() && op.launch().is_some() && !op.is_unplayable => {
                self.compare_launch(op)
            }
            _ => self.players().try_for_each(|player| player.follow(instruction)),
        }
    }

    fn compare_read(&mut self, readback: &Readback, expected: &Data) -> Result<()> {
        let comparison =
            self.player.with_contents(readback.host, |found| match self.data.equals(expected, found)? {
                true => anyhow::Ok(None),
                false => Ok(Some(compare(readback.element, &self.data.load(expected)?, found, self.tolerance))),
            })??;
        let is_equal = comparison.is_none();
        let differing = comparison.filter(|comparison| comparison.mismatches > 0);
        self.tally.add(is_equal, differing.is_some());
        if let Some(comparison) = differing.filter(|_| self.reads.len() < MAX_DIFFERENCES) {
            let (launch, parameter) = readback.writer.clone().unzip();
            let first = Mismatch {
                function: readback.function,
                caller: Default::default(),
                memory: readback.memory.to_string().into(),
                kernel: launch.as_ref().map(|launch| launch.entry.name.clone()),
                launch: launch.map(|launch| launch.nth),
                parameter,
                count: 0,
                comparison,
            };
            self.reads.entry(readback.origin.path()).or_insert((readback.origin, first)).1.count += 1;
        }
        Ok(())
    }

    fn compare_launch(&mut self, op: &Op) -> Result<()> {
        let (Some(other), Some(launch), Some(origin), false) =
            (&mut self.other, op.launch(), op.origin, self.player.is_gated)
        else {
            self.tally.not_compared += 1;
            return self.players().try_for_each(|player| player.play(op));
        };
        let mut unequal = launch_on_both(op, [&mut self.player, other], self.tolerance)?;
        let is_equal = unequal.is_empty();
        unequal.retain(|(_, comparison)| comparison.mismatches > 0);
        self.tally.add(is_equal, !unequal.is_empty());
        self.launches.extend(unequal.into_iter().map(|(operand, comparison)| {
            let difference = Mismatch {
                function: op.name(),
                caller: Default::default(),
                memory: operand.storage.memory.to_string().into(),
                kernel: Some(launch.entry.name.clone()),
                launch: Some(launch.nth),
                parameter: Some(operand.name.clone()),
                count: 1,
                comparison,
            };
            (origin, difference)
        }));
        if self.launches.len() >= 2 * MAX_DIFFERENCES {
            self.keep_worst_launches();
        }
        Ok(())
    }

    fn keep_worst_launches(&mut self) {
        self.launches.sort_by(|(_, a), (_, b)| severity(&b.comparison).total_cmp(&severity(&a.comparison)));
        self.launches.truncate(MAX_DIFFERENCES);
    }

    /// The kernels that took longest in the replay come first.
    fn kernel_times(&mut self, recorded: &FxHashMap<Text, Histogram>) -> Vec<KernelTime> {
        let spread = |times: &Histogram| (times.count() > 0).then(|| times.spread());
        let others: FxHashMap<_, _> = self.other.iter_mut().flat_map(Player::take_times).collect();
        let kernels = self.player.take_times().map(|(name, own)| KernelTime {
            launches: own.launches,
            recorded: recorded.get(&name).and_then(spread),
            replayed: spread(&own.times),
            against: others.get(&name).and_then(|other| spread(&other.times)),
            name,
        });
        let mut kernels = Vec::from_iter(kernels);
        kernels.sort_by_key(|kernel| {
            let mean = kernel.replayed.or(kernel.recorded).map_or(0, |spread| spread.mean_ns.0);
            (Reverse(mean.saturating_mul(kernel.launches)), kernel.name.clone())
        });
        kernels
    }
}
