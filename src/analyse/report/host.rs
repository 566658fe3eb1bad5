//! Follows what one process does on the host: where its wall time goes, and which habits it shows.

use cltrace_schema::format::Ticks;
use cltrace_schema::settings::DeviceTiming;
use rustc_hash::FxHashSet;

use super::advice::{Candidates, Habit};
use super::builds::Builds;
use super::device::CommandEstimator;
use super::habits::Habits;
use super::wall::{Activity, WallSplitter};
use crate::model::command::Work;
use crate::model::role::Role;
use crate::read::Process;
use crate::units::Nanos;
use crate::walk::Step;

/// A longer time between two calls is the host's own work.
const MIN_HOST_GAP: Nanos = Nanos(50_000);
const MAX_WAITING_GAPS: usize = 64;
/// A call that takes longer may have loaded a driver or compiled.
const MIN_SLOW_CALL: Nanos = Nanos(200_000);
/// Besides builds, the functions in which drivers compile: for a binary, a kernel or a kernel's limits.
const COMPILING: [&str; 6] = [
    "clCreateProgram",
    "clGetProgram",
    "clCreateKernel",
    "clGetKernelWorkGroupInfo",
    "clGetKernelSubGroupInfo",
    "clGetKernelArgInfo",
];
const STARTING_UP: [&str; 4] = ["clGetPlatform", "clGetDevice", "clCreateContext", "clGetExtensionFunctionAddress"];

#[derive(Default)]
pub struct ProcessTotals {
    pub pid: u32,
    pub device_timing: DeviceTiming,
    pub splitter: WallSplitter,
    pub habits: Habits,
    pub estimator: CommandEstimator,
    /// The long gaps between calls that are still to be charged.
    gaps: Vec<(Nanos, Nanos)>,
    /// The kernels that have been launched, by program and name, and the commands that were their first.
    launched: FxHashSet<(u64, u64)>,
    pub first_launches: FxHashSet<u64>,
}

impl ProcessTotals {
    pub fn new(process: &Process) -> ProcessTotals {
        let device_timing = DeviceTiming::from_number(process.info.device_timing);
        ProcessTotals { pid: process.info.pid, device_timing, ..ProcessTotals::default() }
    }

    #[inline]
    pub fn add_call(&mut self, step: &Step, candidates: &mut Candidates, builds: &mut Builds) {
        let end = step.end.unwrap_or(step.start);
        let gap = self.splitter.call(step.start, end, step.model.is_paused);
        self.habits.host_time += gap;
        if gap >= MIN_HOST_GAP && step.model.commands > 0 {
            self.gaps.push((step.start - gap, step.start));
        }
        if !self.gaps.is_empty() {
            self.charge_gaps(step, candidates);
        }
        if end - step.start >= MIN_SLOW_CALL {
            self.add_slow_call(step, end, builds);
        }
        if !matches!(step.role, Role::None | Role::SetsArgument) && step.end.is_some() {
            self.add_effects(step, end, candidates, builds);
        }
    }

    /// For a `tracer_worked` note.
    pub fn add_tracer_time(&mut self, note: &Step) {
        let time = |ticks: u64| note.process().clock.time_of(Ticks(ticks));
        let (began, ended, brief) = (note.at(0), note.at(1), note.at(2));
        self.splitter.add(Activity::Tracing, time(began), time(ended), None);
        self.splitter.add_tracer_time(time(ended) - time(ended.saturating_sub(brief)));
    }

    /// The host's work goes to the next call that has a stack, since a query has no caller behind a wrapper.
    fn charge_gaps(&mut self, step: &Step, candidates: &mut Candidates) {
        let has_stacks = step.process().asked_backtraces.is_some();
        if step.origin().stack != 0 || !has_stacks || self.gaps.len() >= MAX_WAITING_GAPS {
            let candidate = candidates.find(Habit::DeviceIdle, step.origin(), 0, String::new);
            for (start, end) in self.gaps.drain(..) {
                self.splitter.add(Activity::Away, start, end, Some(candidate.0));
            }
        }
    }

    fn add_slow_call(&mut self, step: &Step, end: Nanos, builds: &mut Builds) {
        let is_among = |starts: &[&str]| starts.iter().any(|start| step.function().name.starts_with(start));
        if is_among(&COMPILING) {
            self.splitter.add(Activity::Building, step.start, end, None);
            builds.add_compiling(step, end - step.start);
        } else if is_among(&STARTING_UP) {
            self.splitter.add(Activity::StartingUp, step.start, end, None);
        }
    }

    fn add_effects(&mut self, step: &Step, end: Nanos, candidates: &mut Candidates, builds: &mut Builds) {
        match step.role {
            Role::Builds => {
                self.splitter.add(Activity::Building, step.start, end, None);
                builds.add(step, candidates);
            }
            Role::Finishes | Role::WaitsForEvents => self.wait(step, end, candidates),
            Role::Enqueues(_) => self.enqueue(step, end, candidates),
            Role::Releases => self.habits.release(step, end - step.start),
            Role::Makes if step.outcome().result != 0 => {
                if let Some(object) = step.model.objects.created(step.outcome().result) {
                    self.habits.create(step, object, end - step.start, candidates);
                }
            }
            _ => {}
        }
    }

    fn wait(&mut self, step: &Step, end: Nanos, candidates: &mut Candidates) {
        let candidate = self.habits.wait(step, candidates);
        self.splitter.add(Activity::Waiting, step.start, end, candidate.map(|id| id.0));
    }

    fn enqueue(&mut self, step: &Step, end: Nanos, candidates: &mut Candidates) {
        let Some(command) = step.model.enqueued() else { return };
        self.habits.enqueue(step, command, candidates);
        if let Work::Launch(launch) = &command.work {
            let entry = &launch.kernel.entry;
            if self.launched.insert((entry.program.as_ref().map_or(0, |program| program.id.number), entry.hash)) {
                self.first_launches.insert(command.id.serial);
                self.splitter.add(Activity::Launching, step.start, end, None);
            }
        }
        if command.is_blocking {
            self.wait(step, end, candidates);
        }
    }
}
