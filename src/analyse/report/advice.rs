//! Finds the habits that cost a program time, and how much each costs as measured in this run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::wall::Wall;
use crate::analyse::FxIndexMap;
use crate::analyse::histogram::Histogram;
use crate::model::command::{Command, Launch};
use crate::read::Origin;
use crate::read::symbols::Location;
use crate::units::{Nanos, Text, counted};
use crate::walk::Walked;

/// Advice must save this share of the time that is left after compiling, and this long.
const MIN_SHARE: f64 = 0.1;
const MIN_SAVING: Nanos = Nanos(5_000_000);
/// Something that happens fewer times than this is no loop.
const MIN_REPEATS: u64 = 8;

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

/// One habit at one call site. It becomes advice if it costs enough.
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
    all: FxIndexMap<(Habit, u32, u64), Candidate>,
}

impl Candidates {
    /// `key` tells apart the subjects at one site, and `subject` describes this one.
    pub fn find(&mut self, habit: Habit, origin: Origin, key: u64, subject: impl FnOnce() -> String) -> CandidateId {
        let new = || Candidate {
            habit,
            origin,
            subject: subject().into(),
            costs: Histogram::default(),
            idle_at_start: Nanos(0),
        };
        let entry = self.all.entry((habit, origin.site, key));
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

    /// Charges a launch with the share of its time in which its shape left the device unused.
    pub fn judge_launch(&mut self, command: &Command, launch: &Launch, kernel: usize, duration: Nanos) {
        let Some(device) = &command.queue.device else { return };
        let (entry, range) = (&launch.kernel.entry, launch.range);
        let multiple = entry.on(device).and_then(|on_device| on_device.preferred_multiple);
        let (Some(multiple), Some(units), Some(items)) = (multiple, device.compute_units, range.global.items()) else {
            return;
        };
        let (multiple, local) = (multiple.max(1), range.local.items());
        let groups = items.div_ceil(local.unwrap_or(multiple).max(1));
        let unused = |used: u64, there: u64| Nanos((duration.0 as f64 * (1.0 - used as f64 / there as f64)) as u64);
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
            self.charge(id, unused(groups, units));
        } else if let Some(local) = local.filter(|local| local % multiple != 0) {
            let subject = || {
                format!(
                    "kernel \"{}\" has the local size {}, and the preferred multiple is {multiple}",
                    entry.name, range.local
                )
            };
            let id = self.find(Habit::OddLocalSize, command.origin, kernel as u64, subject);
            self.charge(id, unused(local, local.div_ceil(multiple).saturating_mul(multiple)));
        }
    }

    /// The advice that matters, with the largest saving first. `busy` is the device's time at work.
    pub fn advise(self, walked: &Walked, wall: &Wall, busy: Nanos) -> Vec<Advice> {
        let mut merged = BTreeMap::new();
        for candidate in self.all.into_values() {
            let site = walked.catalog.site(candidate.origin);
            let location = walked.caller(candidate.origin);
            let key = (candidate.habit, site.function.name, location.source_line(), candidate.subject.clone());
            let (_, _, costs) = merged.entry(key).or_insert((location, candidate.origin.time, Histogram::default()));
            costs.merge(&candidate.costs);
        }
        let steady = wall.total_ns - wall.building_ns - wall.first_launch_ns;
        let advice =
            |((kind, function, _, subject), (site, start_ns, costs)): ((Habit, _, _, Text), (_, _, Histogram))| {
                let (count, total) = (costs.count(), costs.total());
                // A few slow occasions, such as a driver compiling again, are not the habit's doing.
                let typical = total.min(Nanos(costs.spread().median_ns.0.saturating_mul(count)));
                let (saving_ns, whole) = match kind {
                    Habit::RepeatedBuild => (total, wall.total_ns),
                    Habit::SmallLaunch | Habit::OddLocalSize => (total.min(wall.waiting_busy_ns), steady),
                    _ if count < MIN_REPEATS => return None,
                    Habit::DeviceIdle => (typical.min(busy), steady),
                    _ => (typical, steady),
                };
                let (evidence, help) = wording(kind, &subject, count, total);
                let matters = saving_ns >= MIN_SAVING && saving_ns.share_of(whole) >= MIN_SHARE;
                matters.then(|| Advice {
                    kind,
                    saving_ns,
                    share: saving_ns.share_of(wall.total_ns),
                    count,
                    evidence: evidence.into(),
                    help,
                    function,
                    site,
                    start_ns,
                })
            };
        let mut all: Vec<_> = merged.into_iter().filter_map(advice).collect();
        all.sort_by_key(|advice| Reverse(advice.saving_ns));
        all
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
            format!("the device is idle for {total} while the host works, in {count} gaps that end at this call"),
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
    }
}
