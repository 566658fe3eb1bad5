//! Where the time went: on the host, on the device, and what would save some.

pub mod advice;
pub mod annotations;
pub mod builds;
pub mod commands;
pub mod functions;
pub mod wall;

use std::collections::BTreeSet;

use advice::{Advice, Habit, Suspects};
use annotations::{Annotations, RangeRow};
use anyhow::Result;
use builds::{BuildRow, Builds};
use commands::{Counts, KernelRow, Tallies, TransferRow};
use functions::{Profile, Profiler};
use rustc_hash::FxHashSet;
use serde::Serialize;
use wall::{Load, Splitter, State, Wall};

use crate::model::command::{Command, Direction, Timing, Work};
use crate::model::number_map::NumberMap;
use crate::model::objects::ObjectId;
use crate::model::role::{Note, Role};
use crate::model::routine::Routine;
use crate::units::{Bytes, Nanos, Text};
use crate::walk::{Analysis, Step, Walked};

/// A transfer of no more than this is mostly overhead.
const TINY: u64 = 4 << 10;
/// A longer time between two calls is the host's own work.
const MIN_ABSENCE: Nanos = Nanos(50_000);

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
    processes: Vec<ProcessState>,
    tallies: Tallies,
    builds: Builds,
    annotations: Annotations,
    suspects: Suspects,
    /// By process and number. `loads` has the same order.
    queues: Routine<(usize, u64), QueueRow>,
    loads: Vec<Load>,
    devices: BTreeSet<Text>,
    memory: u64,
    peak_memory: u64,
}

#[derive(Default)]
struct ProcessState {
    pid: u32,
    splitter: Splitter,
    memory: u64,
    launches_since_wait: u64,
    last_transfer: Option<Direction>,
    /// The kernels that have been launched, by program and name, and the commands that were their first.
    launched: Routine<(u64, u64), ()>,
    first_launches: FxHashSet<u64>,
    /// For each site that makes memory objects, the time of each release that no creation has followed yet.
    freed: NumberMap<(u64, Nanos)>,
}

impl Analysis for Reporter {
    #[inline(always)]
    fn call(&mut self, step: &Step) -> Result<()> {
        self.profiler.add(step);
        self.meet(step);
        let state = &mut self.processes[step.site.process];
        let gap = state.splitter.call(step.start, step.end.unwrap_or(step.start), step.model.is_paused);
        if gap >= MIN_ABSENCE && step.model.commands > 0 {
            let suspect = self.suspects.find(Habit::DeviceIdle, step.origin(), 0, String::new);
            state.splitter.add(State::Away, step.start - gap, step.start, Some(suspect.0));
        }
        if !matches!(step.role, Role::None | Role::SetsArgument) {
            self.look_closer(step);
        }
        Ok(())
    }

    #[inline(always)]
    fn note(&mut self, step: &Step) -> Result<()> {
        self.meet(step);
        match step.role {
            Role::Note(Note::CommandEnded | Note::EventEnded) => {}
            Role::Note(Note::Paused | Note::Resumed) => {
                _ = self.processes[step.site.process].splitter.call(step.start, step.start, !step.model.is_paused)
            }
            _ => self.annotations.observe(step),
        }
        Ok(())
    }

    #[inline]
    fn command(&mut self, command: &Command) -> Result<()> {
        let state = &mut self.processes[command.process];
        let queue = self.queues.find_or_add((command.process, command.id.queue), || {
            let (device, (commands, busy_ns, idle_ns)) =
                (command.queue.device.as_ref().map(|device| device.name.clone()), Default::default());
            self.loads.push(Load::default());
            QueueRow { pid: state.pid, queue: command.queue.id, device, commands, busy_ns, idle_ns }
        });
        self.queues[queue].commands.add(&command.timing);
        self.tallies.counts.add(&command.timing);
        let is_first = !state.first_launches.is_empty() && state.first_launches.remove(&command.id.serial);
        match command.timing {
            Timing::Timed(times) => {
                state.splitter.add(State::Busy, times.start, times.end, Some(queue as u32));
                if is_first {
                    state.splitter.add(State::Preparing, command.origin.time, times.start, None);
                }
            }
            Timing::Failed(_) => {}
            _ => state.splitter.add(State::Untimed, command.origin.time, command.deadline.unwrap_or(Nanos::MAX), None),
        }
        match &command.work {
            Work::Launch(launch) => {
                let kernel = self.tallies.add_launch(command, launch, self.by_size);
                command.times().and_then(|times| self.suspects.judge_launch(command, launch, kernel, times.duration));
            }
            Work::Transfer { direction, bytes } => self.tallies.add_transfer(command, *direction, *bytes),
            Work::Other => {}
        }
        Ok(())
    }

    fn settle(&mut self, process: usize, time: Nanos) -> Result<()> {
        if let Some(state) = self.processes.get_mut(process) {
            state.splitter.sweep(time, &mut self.loads, &mut self.suspects);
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

    #[inline(always)]
    fn meet(&mut self, step: &Step) {
        if self.processes.len() <= step.site.process {
            self.processes.extend(
                step.trace
                    .processes
                    .iter()
                    .map(|process| ProcessState { pid: process.info.pid, ..ProcessState::default() }),
            );
        }
    }

    #[inline(never)]
    fn look_closer(&mut self, step: &Step) -> Option<()> {
        let (state, end) = (&mut self.processes[step.site.process], step.end?);
        self.memory = (self.memory.saturating_sub(state.memory)).saturating_add(step.model.device_bytes());
        (state.memory, self.peak_memory) = (step.model.device_bytes(), self.peak_memory.max(self.memory));
        match step.role {
            Role::Builds => {
                state.splitter.add(State::Building, step.start, end, None);
                self.builds.add(step, &mut self.suspects)?;
            }
            Role::Finishes | Role::WaitsForEvents => state.wait(step, end, &mut self.suspects),
            Role::Enqueues(_) => state.enqueue(step, step.model.enqueued()?, &mut self.suspects),
            Role::Releases => {
                let object = step.model.objects.get(step.at(0)).filter(|object| object.memory().is_some())?;
                (object.released == Some(step.origin())).then_some(())?;
                let (count, cost) = state.freed.get_or_default(object.made?.site.into());
                (*count, *cost) = (*count + 1, end - step.start);
            }
            Role::Makes if step.outcome().result != 0 => {
                let object = step.model.objects.created(step.outcome().result)?;
                if let Some(queue) = object.queue() {
                    self.devices.insert(queue.device.as_ref()?.name.clone());
                }
                let (count, cost) = state.freed.get_mut(step.origin().site.into())?;
                *count = count.checked_sub(1)?;
                let id =
                    self.suspects.find(Habit::BufferChurn, step.origin(), 0, || format!("{}s", object.id.kind.name()));
                self.suspects.charge(id, *cost + (end - step.start));
            }
            _ => {}
        }
        Some(())
    }

    pub fn finish(self, walked: &Walked) -> Report {
        let mut wall = Wall::default();
        self.processes.iter().for_each(|state| state.splitter.add_to(&mut wall));
        let mut queues = self.queues.into_values();
        for (row, load) in queues.iter_mut().zip(&self.loads) {
            (row.busy_ns, row.idle_ns) = (load.busy, load.last - load.first.unwrap_or(load.last) - load.busy);
        }
        queues.sort_by_key(|row| (row.pid, row.queue));
        Report {
            profile: self.profiler.finish(walked.trace, &walked.catalog),
            advice: self.suspects.advise(walked, &wall, self.processes.iter().map(|state| state.splitter.busy).sum()),
            wall,
            devices: self.devices,
            commands: self.tallies.counts,
            kernels: self.tallies.kernel_rows(),
            transfers: self.tallies.transfer_rows(),
            builds: self.builds.rows(walked),
            queues,
            ranges: self.annotations.range_rows(),
            interventions: self.annotations.interventions(walked.trace),
            peak_memory_bytes: Bytes(self.peak_memory),
        }
    }
}

impl ProcessState {
    fn wait(&mut self, step: &Step, end: Nanos, suspects: &mut Suspects) {
        let follows_one_launch = std::mem::take(&mut self.launches_since_wait) == 1;
        let suspect =
            follows_one_launch.then(|| suspects.find(Habit::WaitAfterEveryLaunch, step.origin(), 0, String::new).0);
        self.splitter.add(State::Waiting, step.start, end, suspect);
    }

    fn enqueue(&mut self, step: &Step, command: &Command, suspects: &mut Suspects) {
        let previous = self.last_transfer.take();
        match command.work {
            Work::Launch(ref launch) => {
                let entry = &launch.kernel.entry;
                self.launches_since_wait += 1;
                let key = (entry.program.as_ref().map_or(0, |program| program.id.number), entry.hash);
                if self.launched.find(key).is_none() {
                    self.launched.add(key, ());
                    self.first_launches.insert(command.id.serial);
                    self.splitter.add(State::Launching, step.start, command.returned, None);
                }
            }
            Work::Transfer { direction, bytes: ..=TINY } => {
                self.last_transfer = Some(direction);
                if previous == Some(direction) {
                    let subject = || format!("{} commands of at most 4 KiB", direction.name());
                    let id = suspects.find(Habit::TinyTransfers, command.origin, 0, subject);
                    suspects.charge(id, command.returned - step.start);
                }
            }
            _ => {}
        }
        if command.is_blocking {
            self.wait(step, command.returned, suspects);
        }
    }
}
