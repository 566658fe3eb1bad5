//! Finds the habits that cost a program time, and how much each costs as measured in this run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::wall::Wall;
use crate::analyse::histogram::Histogram;
use crate::model::command::{Command, Launch};
use crate::model::routine::Routine;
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
pub struct SuspectId(pub u32);

/// One habit at one call site.
struct Suspect {
    habit: Habit,
    origin: Origin,
    subject: Text,
    /// The time that it cost on each occasion.
    costs: Histogram,
    /// The reading of a meter when the current occasion began.
    began_at: Nanos,
}

#[derive(Default)]
pub struct Suspects {
    all: Routine<(Habit, u32, u64), Suspect>,
}

impl Suspects {
    /// `key` tells apart the subjects at one site, and `subject` describes this one.
    #[inline]
    pub fn find(&mut self, habit: Habit, origin: Origin, key: u64, subject: impl FnOnce() -> String) -> SuspectId {
        let new =
            || Suspect { habit, origin, subject: subject().into(), costs: Histogram::default(), began_at: Nanos(0) };
        SuspectId(self.all.find_or_add((habit, origin.site, key), new) as u32)
    }

    #[inline]
    pub fn charge(&mut self, id: SuspectId, cost: Nanos) {
        self.all[id.0 as usize].costs.add(cost);
    }

    /// Charges what a meter has gained between an occasion's start and its end.
    #[inline]
    pub fn meter(&mut self, id: SuspectId, reading: Nanos, begins: bool) {
        let began_at = std::mem::replace(&mut self.all[id.0 as usize].began_at, reading);
        if !begins {
            self.charge(id, reading - began_at);
        }
    }

    /// Charges a launch with the share of its time in which its shape left the device unused.
    #[inline]
    pub fn judge_launch(&mut self, command: &Command, launch: &Launch, kernel: usize, duration: Nanos) -> Option<()> {
        let (device, entry, range) = (command.queue.device.as_ref()?, &launch.kernel.entry, launch.range);
        let multiple = entry.on(device)?.preferred_multiple?.max(1);
        let units = device.compute_units?;
        let (items, local) = (range.global.items()?, range.local.items());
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
            self.charge(id, unused(local, local.checked_next_multiple_of(multiple)?));
        }
        Some(())
    }

    /// The advice that matters, with the largest saving first. `busy` is the device's time at work.
    pub fn advise(self, walked: &Walked, wall: &Wall, busy: Nanos) -> Vec<Advice> {
        let mut merged = BTreeMap::new();
        for suspect in self.all.into_values() {
            let site = walked.catalog.site(suspect.origin);
            let location = walked.backtrace(suspect.origin).swap_remove(0);
            let key = (suspect.habit, site.function.name, location.source_line(), suspect.subject.clone());
            let (_, _, costs) = merged.entry(key).or_insert((location, suspect.origin.time, Histogram::default()));
            costs.merge(&suspect.costs);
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
            format!("{count} {subject} are made after one from the same place was released, which takes {total}"),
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
