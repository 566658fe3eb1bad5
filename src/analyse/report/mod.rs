//! Where the time went: on the host, on the device, and what would save some.

pub mod advice;
pub mod annotations;
pub mod builds;
pub mod callers;
pub mod commands;
mod device;
mod estimates;
mod first_launches;
pub mod functions;
mod habits;
mod host;
mod memory;
pub mod queues;
pub mod wall;

use std::collections::BTreeSet;

use advice::{Advice, Candidates};
use annotations::{Annotations, RangeRow};
use anyhow::Result;
use builds::{BuildRow, Builds};
use callers::PathCosts;
use commands::{Counts, KernelRow, TransferRow};
use device::DeviceTotals;
use functions::{Profile, Profiler};
use host::ProcessTotals;
use memory::MemoryPeak;
use queues::QueueRow;
use serde::Serialize;
use wall::Wall;

use crate::model::command::Command;
use crate::model::role::{Note, Role};
use crate::units::{Bytes, Nanos, Text};
use crate::walk::{Analysis, Step, Walked};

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
    /// What [`callers::table`] and [`callers::tree`] are made from.
    #[serde(skip)]
    pub paths: Vec<PathCosts>,
}

#[derive(Default)]
pub struct Reporter {
    profiler: Profiler,
    processes: Vec<ProcessTotals>,
    device: DeviceTotals,
    memory: MemoryPeak,
    builds: Builds,
    annotations: Annotations,
    candidates: Candidates,
    devices: BTreeSet<Text>,
}

impl Analysis for Reporter {
    fn call(&mut self, step: &Step) -> Result<()> {
        self.profiler.add(step);
        self.add_processes(step);
        self.processes[step.site.process].add_call(step, &mut self.candidates, &mut self.builds);
        if !matches!(step.role, Role::None | Role::SetsArgument) {
            self.memory.observe(step);
        }
        if step.role == Role::Makes {
            let queue = step.model.objects.created(step.outcome().result).and_then(|object| object.queue());
            self.devices.extend(queue.and_then(|queue| Some(queue.device.as_ref()?.name.clone())));
        }
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        self.add_processes(step);
        let process = &mut self.processes[step.site.process];
        match step.role {
            Role::Note(Note::CommandEnded | Note::EventEnded) => {}
            Role::Note(Note::Paused | Note::Resumed) => {
                _ = process.splitter.call(step.start, step.start, !step.model.is_paused)
            }
            _ if step.function().name == "tracer_worked" => process.add_tracer_time(step),
            _ => self.annotations.observe(step),
        }
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        self.device.add(command, &mut self.processes[command.process], &mut self.candidates);
        Ok(())
    }

    fn settle(&mut self, index: usize, time: Nanos) -> Result<()> {
        if let Some(process) = self.processes.get_mut(index) {
            self.device.add_estimates(process, &mut self.candidates);
            process.splitter.sweep(time, &mut self.device.queues, &mut self.candidates);
            if time == Nanos::MAX {
                self.annotations.close(index, process.splitter.until());
            }
        }
        Ok(())
    }
}

impl Reporter {
    /// With `by_size`, each work size of a kernel has its own row.
    pub fn new(by_size: bool) -> Reporter {
        let mut reporter = Reporter::default();
        reporter.device.by_size = by_size;
        reporter
    }

    fn add_processes(&mut self, step: &Step) {
        if self.processes.is_empty() {
            self.processes.extend(step.trace.processes.iter().map(ProcessTotals::new));
        }
    }

    pub fn finish(mut self, walked: &Walked) -> Report {
        let mut wall = Wall::default();
        self.processes.iter().for_each(|process| process.splitter.add_to(&mut wall));
        let busy = self.processes.iter().map(|process| process.splitter.busy).sum();
        self.builds.find_variants(walked, &mut self.candidates);
        let mut paths = self.profiler.path_costs(walked);
        for PathCosts { first, costs, .. } in &mut paths {
            self.device.paths.get(*first).into_iter().for_each(|on_device| costs.add(on_device));
            // A filter hides creations and releases, and so who holds what.
            if walked.filter.is_empty() {
                let held = self.memory.held_by(*first);
                (costs.peak_bytes, costs.peak_objects) = (Bytes(held.bytes), held.objects);
            }
        }
        Report {
            profile: self.profiler.finish(walked),
            advice: self.candidates.advise(walked, &wall, busy),
            wall,
            devices: self.devices,
            commands: self.device.commands.counts,
            kernels: self.device.commands.kernel_rows(),
            transfers: self.device.commands.transfer_rows(),
            builds: self.builds.rows(walked),
            queues: self.device.queues.rows(),
            ranges: self.annotations.range_rows(),
            interventions: self.annotations.interventions(walked.trace),
            peak_memory_bytes: Bytes(self.memory.bytes),
            paths,
        }
    }
}
