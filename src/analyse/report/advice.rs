//! Decides which habits cost a program enough time to be worth advice, as measured in this run.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::Serialize;

use super::wall::Wall;
use crate::analyse::FxIndexMap;
use crate::analyse::histogram::Histogram;
use crate::model::command::{Command, Launch};
use crate::read::symbols::Location;
use crate::read::{CallPath, Origin};
use crate::units::{Nanos, Text, counted};
use crate::walk::Walked;

/// Advice must save this long, and this share of the time that would be left without start-up, compiling and the other
/// habits.
const MIN_SHARE: f64 = 0.05;
pub const MIN_SAVING: Nanos = Nanos(5_000_000);
/// Something that happens fewer times than this is no loop.
const MIN_REPEATS: u64 = 8;
/// So many queues from one line are advice whatever they cost, since a CPU's driver makes them far faster than a GPU's.
const MANY_QUEUES: u64 = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Habit {
    WaitAfterEveryLaunch,
    TinyTransfers,
    RepeatedBuild,
    BufferChurn,
    DeviceIdle,
    SmallLaunch,
    OddLocalSize,
    RoundTrip,
    RepeatedUpload,
    SimilarBuilds,
    QueueChurn,
}

#[derive(Serialize)]
pub struct Advice {
    pub kind: Habit,
    pub saving_ns: Nanos,
    /// Of the wall time.
    pub share: f64,
    pub count: u64,
    pub evidence: Text,
    pub help: &'static str,
    /// The call that it is about, and when that first showed the habit.
    pub function: &'static str,
    pub site: Location,
    pub start_ns: Nanos,
}

#[derive(Clone, Copy)]
pub struct CandidateId(pub u32);

/// What a command wastes: a share of its own time on the device, and some time besides.
#[derive(Clone, Copy)]
pub struct Waste {
    pub candidate: CandidateId,
    pub share: f64,
    pub besides: Nanos,
    /// What is known to be wasted if the command has no time.
    pub if_untimed: Nanos,
}

/// One habit on one call path. It becomes advice if it costs enough.
struct Candidate {
    habit: Habit,
    origin: Origin,
    subject: Text,
    /// The time that it cost on each occasion.
    costs: Histogram,
    /// The total idle time when the current occasion began.
    idle_at_start: Nanos,
}

#[derive(Default)]
pub struct Candidates {
    all: FxIndexMap<(Habit, CallPath, u64), Candidate>,
}

impl Candidates {
    /// `key` tells apart the subjects on one path, and `subject` describes this one.
    pub fn find(&mut self, habit: Habit, origin: Origin, key: u64, subject: impl FnOnce() -> String) -> CandidateId {
        let new = || Candidate {
            habit,
            origin,
            subject: subject().into(),
            costs: Histogram::default(),
            idle_at_start: Nanos(0),
        };
        let entry = self.all.entry((habit, origin.path(), key));
        let id = CandidateId(entry.index() as u32);
        entry.or_insert_with(new);
        id
    }

    pub fn charge(&mut self, id: CandidateId, cost: Nanos) {
        self.all[id.0 as usize].costs.add(cost);
    }

    /// Is called at the start and the end of an occasion, and charges the idle time between the two.
    pub fn track_idle(&mut self, id: CandidateId, total_idle: Nanos, begins: bool) {
        let idle_at_start = std::mem::replace(&mut self.all[id.0 as usize].idle_at_start, total_idle);
        if !begins {
            self.charge(id, total_idle - idle_at_start);
        }
    }

    /// A launch wastes the share of its time in which its shape leaves the device unused.
    pub fn judge_launch(
        &mut self,
        command: &Command,
        launch: &Launch,
        kernel: usize,
        is_on_cpu: bool,
    ) -> Option<Waste> {
        let device = command.queue.device.as_ref()?;
        let (entry, range) = (&launch.kernel.entry, launch.range);
        let multiple = entry.on(device)?.preferred_multiple?.max(1);
        let (units, items, local) = (device.compute_units?, range.global.items()?, range.local.items());
        // A CPU's driver may give each item a work-group of its own, at no loss.
        let groups = items.div_ceil(local.unwrap_or(if is_on_cpu { 1 } else { multiple }).max(1));
        let waste = |candidate, used: u64, there: u64| {
            Some(Waste { candidate, share: 1.0 - used as f64 / there as f64, besides: Nanos(0), if_untimed: Nanos(0) })
        };
        if groups < units {
            let subject = || {
                format!(
                    "kernel \"{}\" runs {} in at most {}, and {} has {units} compute units",
                    entry.name,
                    counted(items, "item"),
                    counted(groups, "work-group"),
                    device.name
                )
            };
            let id = self.find(Habit::SmallLaunch, command.origin, kernel as u64, subject);
            waste(id, groups, units)
        } else {
            let local = local.filter(|local| local % multiple != 0)?;
            let subject = || {
                format!(
                    "kernel \"{}\" has the local size {}, and the preferred multiple is {multiple}",
                    entry.name, range.local
                )
            };
            let id = self.find(Habit::OddLocalSize, command.origin, kernel as u64, subject);
            waste(id, local, local.div_ceil(multiple).saturating_mul(multiple))
        }
    }

    /// The advice that matters, with the largest saving first. `busy` is the device's time at work.
    pub fn advise(self, walked: &Walked, wall: &Wall, busy: Nanos) -> Vec<Advice> {
        let mut by_line: BTreeMap<_, Candidate> = BTreeMap::new();
        for candidate in self.all.into_values() {
            let function = walked.catalog.site(candidate.origin).function.name;
            let line = walked.caller(candidate.origin).source_line();
            match by_line.entry((candidate.habit, function, line, candidate.subject.clone())) {
                Entry::Occupied(known) => known.into_mut().costs.merge(&candidate.costs),
                Entry::Vacant(vacant) => _ = vacant.insert(candidate),
            }
        }
        let savings: Vec<_> = by_line.values().map(|candidate| (candidate, candidate.saving(wall, busy))).collect();
        // Each is weighed against the time that no habit explains, so that a large one cannot hide the others.
        let explained = |is_of_builds: bool| -> Nanos {
            let chosen = savings.iter().filter(|(candidate, _)| candidate.habit.is_of_builds() == is_of_builds);
            chosen.map(|(_, saving)| *saving).filter(|saving| *saving >= MIN_SAVING).sum()
        };
        let steady_rest = wall.steady_ns() - explained(false);
        let building_rest = wall.building_ns - explained(true);
        let matters = |(candidate, saving): &&(&Candidate, Nanos)| {
            let rest = if candidate.habit.is_of_builds() { steady_rest + building_rest } else { steady_rest };
            *saving >= MIN_SAVING && saving.share_of(rest + *saving) >= MIN_SHARE
                || candidate.habit == Habit::QueueChurn && candidate.costs.count() >= MANY_QUEUES
        };
        let advice = |&(candidate, saving_ns): &(&Candidate, Nanos)| {
            let (count, origin) = (candidate.costs.count(), candidate.origin);
            let (evidence, help) = wording(candidate.habit, &candidate.subject, count, candidate.costs.total());
            Advice {
                kind: candidate.habit,
                saving_ns,
                share: saving_ns.share_of(wall.total_ns),
                count,
                evidence: evidence.into(),
                help,
                function: walked.catalog.site(origin).function.name,
                site: walked.caller(origin),
                start_ns: origin.time,
            }
        };
        let mut all: Vec<_> = savings.iter().filter(matters).map(advice).collect();
        all.sort_by_key(|advice| Reverse(advice.saving_ns));
        all
    }
}

impl Habit {
    fn is_of_builds(self) -> bool {
        matches!(self, Habit::RepeatedBuild | Habit::SimilarBuilds)
    }
}

impl Candidate {
    fn saving(&self, wall: &Wall, busy: Nanos) -> Nanos {
        let (count, total) = (self.costs.count(), self.costs.total());
        // A few slow occasions, such as a driver compiling again, are not the habit's doing.
        let typical = || total.min(Nanos(self.costs.spread().median_ns.0.saturating_mul(count)));
        match self.habit {
            Habit::RepeatedBuild | Habit::SimilarBuilds => total,
            Habit::SmallLaunch | Habit::OddLocalSize => total.min(wall.waiting_busy_ns),
            _ if count < MIN_REPEATS => Nanos(0),
            Habit::DeviceIdle => typical().min(busy),
            _ => typical(),
        }
    }
}

fn wording(habit: Habit, subject: &str, count: u64, total: Nanos) -> (String, &'static str) {
    match habit {
        Habit::WaitAfterEveryLaunch => (
            format!(
                "the program waits after each single launch, {count} times, and the device is idle for {total} of those waits"
            ),
            "enqueue many launches before one wait, and read results without blocking",
        ),
        Habit::TinyTransfers => (
            format!("{count} {subject} follow one another, and take {total}"),
            "gather the data on the host and move it in one transfer, or map the buffer once",
        ),
        Habit::RepeatedBuild => (
            format!(
                "{subject} is built {} with the same source and options, which takes {total}",
                counted(count, "more time")
            ),
            "build the program once and keep it, or its kernels",
        ),
        Habit::BufferChurn => (
            format!("{count} {subject} are released and created again at the same line, which takes {total}"),
            "make it once before the loop and use it again",
        ),
        Habit::DeviceIdle => (
            format!("the device is idle for {total} while the host works, in {count} gaps before this call"),
            "enqueue the next work before the host's part, with two sets of buffers that take turns",
        ),
        Habit::SmallLaunch => (
            format!("{subject}; about {total} of {} goes unused", counted(count, "launch")),
            "give each launch more work-groups: join launches, split the work finer, or lower the local size",
        ),
        Habit::OddLocalSize => (
            format!("{subject}; about {total} of {} goes unused", counted(count, "launch")),
            "choose a local size that is a multiple of CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE",
        ),
        Habit::RoundTrip => (
            format!(
                "{count} uploads, the first of {subject}, send back what was just read, before the host could have \
                changed much of it; they and the reads take {total}"
            ),
            "leave the data on the device between the steps, and write only what the host has changed",
        ),
        Habit::RepeatedUpload => (
            format!(
                "{count} uploads, the first of {subject}, may repeat: each comes from the same memory as the one \
                before, sooner than this thread could have rewritten it; they take {total}"
            ),
            "upload constant data once; if a kernel overwrites it, restore it from a copy on the device",
        ),
        Habit::SimilarBuilds => (
            format!("{subject}; the {count} after the first take {total}"),
            "pass the value as a kernel argument, or keep the program that was built for each value",
        ),
        Habit::QueueChurn => (
            format!("{count} more queues are made at the same line, with work between them, which takes {total}"),
            "make one queue before the loop and use it again",
        ),
    }
}
