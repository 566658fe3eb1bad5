//! Where the time went: on the host, on the device, and what would save some.

pub mod advice;
pub mod annotations;
pub mod builds;
pub mod commands;
pub mod functions;
pub mod wall;

use std::collections::BTreeSet;

use advice::{Advice, Candidates, Habit};
use annotations::{Annotations, RangeRow};
use anyhow::Result;
use builds::{BuildRow, Builds};
use commands::{CommandTotals, Counts, KernelRow, TransferRow};
use functions::{Profile, Profiler};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use wall::{Activity, QueueLoad, Wall, WallSplitter};

use super::FxIndexMap;
use crate::model::command::{Command, Direction, Timing, Work};
use crate::model::objects::ObjectId;
use crate::model::role::{Note, Role};
use crate::units::{Bytes, Nanos, Text};
use crate::walk::{Analysis, Step, Walked};

/// A transfer of no more than this is mostly overhead.
const TINY_TRANSFER: u64 = 4 << 10;
/// A longer time between two calls is the host's own work.
const MIN_HOST_GAP: Nanos = Nanos(50_000);

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub profile: Profile,
    pub wall: Wall,
    pub advice: Vec<Advice>,
    pub devices: BTreeSet<Text>,
    pub commands: Counts,
    pub kernels: Vec<KernelRow>,
    pub transfers: Vec<TransferRow>,
    pub builds: Vec<BuildRow>,
    pub queues: Vec<QueueRow>,
    pub ranges: Vec<RangeRow>,
    /// What the tracer did to the program, beyond watching it.
    pub interventions: Vec<Text>,
    /// In buffers, images and shared allocations, over all processes.
    pub peak_memory_bytes: Bytes,
}

#[derive(Serialize)]
pub struct QueueRow {
    pub pid: u32,
    pub queue: ObjectId,
    pub device: Option<Text>,
    pub commands: Counts,
    /// Between the start of its first timed command and the end of its last.
    pub busy_ns: Nanos,
    pub idle_ns: Nanos,
}

#[derive(Default)]
pub struct Reporter {
    /// Gives each work size of a kernel its own row.
    by_size: bool,
    profiler: Profiler,
    processes: Vec<ProcessTotals>,
    totals: CommandTotals,
    builds: Builds,
    annotations: Annotations,
    candidates: Candidates,
    /// By process and number. `loads` has the same order.
    queues: FxIndexMap<(usize, u64), QueueRow>,
    loads: Vec<QueueLoad>,
    devices: BTreeSet<Text>,
    memory: u64,
    peak_memory: u64,
}

#[derive(Default)]
struct ProcessTotals {
    pid: u32,
    splitter: WallSplitter,
    memory: u64,
    launches_since_wait: u64,
    last_transfer: Option<Direction>,
    /// The kernels that have been launched, by program and name, and the commands that were their first.
    launched: FxHashSet<(u64, u64)>,
    first_launches: FxHashSet<u64>,
    /// For each site that makes memory objects, how many of their releases no creation has followed yet, and how long
    /// the latest took.
    freed: FxHashMap<u32, (u64, Nanos)>,
}

impl Analysis for Reporter {
    fn call(&mut self, step: &Step) -> Result<()> {
        self.profiler.add(step);
        self.add_processes(step);
        let state = &mut self.processes[step.site.process];
        let gap = state.splitter.call(step.start, step.end.unwrap_or(step.start), step.model.is_paused);
        if gap >= MIN_HOST_GAP && step.model.commands > 0 {
            let candidate = self.candidates.find(Habit::DeviceIdle, step.origin(), 0, String::new);
            state.splitter.add(Activity::Away, step.start - gap, step.start, Some(candidate.0));
        }
        if !matches!(step.role, Role::None | Role::SetsArgument) {
            self.add_effects(step);
        }
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        self.add_processes(step);
        match step.role {
            Role::Note(Note::CommandEnded | Note::EventEnded) => {}
            Role::Note(Note::Paused | Note::Resumed) => {
                _ = self.processes[step.site.process].splitter.call(step.start, step.start, !step.model.is_paused)
            }
            _ => self.annotations.observe(step),
        }
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        let state = &mut self.processes[command.process];
        let entry = self.queues.entry((command.process, command.id.queue));
        let queue = entry.index();
        let row = entry.or_insert_with(|| {
            self.loads.push(QueueLoad::default());
            QueueRow {
                pid: state.pid,
                queue: command.queue.id,
                device: command.queue.device.as_ref().map(|device| device.name.clone()),
                commands: Counts::default(),
                busy_ns: Nanos(0),
                idle_ns: Nanos(0),
            }
        });
        row.commands.add(&command.timing);
        self.totals.counts.add(&command.timing);
        let is_first = state.first_launches.remove(&command.id.serial);
        match command.timing {
            Timing::Timed(times) => {
                state.splitter.add(Activity::Busy, times.start, times.end, Some(queue as u32));
                if is_first {
                    state.splitter.add(Activity::Preparing, command.origin.time, times.start, None);
                }
            }
            Timing::Failed(_) => {}
            _ => {
                state.splitter.add(Activity::Untimed, command.origin.time, command.deadline.unwrap_or(Nanos::MAX), None)
            }
        }
        match &command.work {
            Work::Launch(launch) => {
                let kernel = self.totals.add_launch(command, launch, self.by_size);
                if let Some(times) = command.times() {
                    self.candidates.judge_launch(command, launch, kernel, times.duration);
                }
            }
            Work::Transfer { direction, bytes } => self.totals.add_transfer(command, *direction, *bytes),
            Work::Other => {}
        }
        Ok(())
    }

    fn settle(&mut self, process: usize, time: Nanos) -> Result<()> {
        if let Some(state) = self.processes.get_mut(process) {
            state.splitter.sweep(time, &mut self.loads, &mut self.candidates);
            if time == Nanos::MAX {
                self.annotations.close(process, state.splitter.until());
            }
        }
        Ok(())
    }
}

impl Reporter {
    pub fn new(by_size: bool) -> Reporter {
        Reporter { by_size, ..Reporter::default() }
    }

    fn add_processes(&mut self, step: &Step) {
        if self.processes.is_empty() {
            self.processes.extend(
                step.trace
                    .processes
                    .iter()
                    .map(|process| ProcessTotals { pid: process.info.pid, ..ProcessTotals::default() }),
            );
        }
    }

    /// For a call that may change the memory in use, build, wait or enqueue.
    fn add_effects(&mut self, step: &Step) {
        let Some(end) = step.end else { return };
        let state = &mut self.processes[step.site.process];
        self.memory = (self.memory.saturating_sub(state.memory)).saturating_add(step.model.device_bytes());
        (state.memory, self.peak_memory) = (step.model.device_bytes(), self.peak_memory.max(self.memory));
        match step.role {
            Role::Builds => {
                state.splitter.add(Activity::Building, step.start, end, None);
                self.builds.add(step, &mut self.candidates);
            }
            Role::Finishes | Role::WaitsForEvents => state.wait(step, end, &mut self.candidates),
            Role::Enqueues(_) => state.enqueue(step, &mut self.candidates),
            Role::Releases => state.release(step, end),
            Role::Makes if step.outcome().result != 0 => {
                let Some(object) = step.model.objects.created(step.outcome().result) else { return };
                self.devices.extend(object.queue().and_then(|queue| Some(queue.device.as_ref()?.name.clone())));
                state.create(step, object.id, end, &mut self.candidates);
            }
            _ => {}
        }
    }

    pub fn finish(self, walked: &Walked) -> Report {
        let mut wall = Wall::default();
        self.processes.iter().for_each(|state| state.splitter.add_to(&mut wall));
        let mut queues: Vec<_> = self.queues.into_values().collect();
        for (row, load) in queues.iter_mut().zip(&self.loads) {
            (row.busy_ns, row.idle_ns) = (load.busy, load.last - load.first.unwrap_or(load.last) - load.busy);
        }
        queues.sort_by_key(|row| (row.pid, row.queue));
        Report {
            profile: self.profiler.finish(walked.trace, &walked.catalog),
            advice: self.candidates.advise(walked, &wall, self.processes.iter().map(|state| state.splitter.busy).sum()),
            wall,
            devices: self.devices,
            commands: self.totals.counts,
            kernels: self.totals.kernel_rows(),
            transfers: self.totals.transfer_rows(),
            builds: self.builds.rows(walked),
            queues,
            ranges: self.annotations.range_rows(),
            interventions: self.annotations.interventions(walked.trace),
            peak_memory_bytes: Bytes(self.peak_memory),
        }
    }
}

impl ProcessTotals {
    fn wait(&mut self, step: &Step, end: Nanos, candidates: &mut Candidates) {
        let follows_one_launch = std::mem::take(&mut self.launches_since_wait) == 1;
        let candidate =
            follows_one_launch.then(|| candidates.find(Habit::WaitAfterEveryLaunch, step.origin(), 0, String::new).0);
        self.splitter.add(Activity::Waiting, step.start, end, candidate);
    }

    fn release(&mut self, step: &Step, end: Nanos) {
        if let Some(object) = step.model.objects.get(step.at(0))
            && object.memory().is_some()
            && object.released == Some(step.origin())
            && let Some(made) = object.made
        {
            let (count, cost) = self.freed.entry(made.site).or_default();
            (*count, *cost) = (*count + 1, end - step.start);
        }
    }

    fn create(&mut self, step: &Step, object: ObjectId, end: Nanos, candidates: &mut Candidates) {
        if let Some((count @ 1.., cost)) = self.freed.get_mut(&step.origin().site) {
            *count -= 1;
            let id = candidates.find(Habit::BufferChurn, step.origin(), 0, || format!("{}s", object.kind.name()));
            candidates.charge(id, *cost + (end - step.start));
        }
    }

    fn enqueue(&mut self, step: &Step, candidates: &mut Candidates) {
        let Some(command) = step.model.enqueued() else { return };
        let previous = self.last_transfer.take();
        match command.work {
            Work::Launch(ref launch) => {
                let entry = &launch.kernel.entry;
                self.launches_since_wait += 1;
                let key = (entry.program.as_ref().map_or(0, |program| program.id.number), entry.hash);
                if self.launched.insert(key) {
                    self.first_launches.insert(command.id.serial);
                    self.splitter.add(Activity::Launching, step.start, command.returned, None);
                }
            }
            Work::Transfer { direction, bytes: ..=TINY_TRANSFER } => {
                self.last_transfer = Some(direction);
                if previous == Some(direction) {
                    let subject = || format!("{} commands of at most 4 KiB", direction.name());
                    let id = candidates.find(Habit::TinyTransfers, command.origin, 0, subject);
                    candidates.charge(id, command.returned - step.start);
                }
            }
            _ => {}
        }
        if command.is_blocking {
            self.wait(step, command.returned, candidates);
        }
    }
}
