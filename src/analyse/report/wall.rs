//! Splits a process's wall time by what it was doing. Where threads do different things at once, the
//! time goes to the first that applies, in the order of [`Wall`]'s fields.

use serde::Serialize;

use super::advice::{CandidateId, Candidates};
use super::queues::Queues;
use crate::analyse::reorder::ReorderBuffer;
use crate::units::Nanos;

/// From the start of the first call to the end of the last, summed over processes.
#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct Wall {
    pub total_ns: Nanos,
    pub building_ns: Nanos,
    /// Loading drivers, and making contexts.
    pub start_up_ns: Nanos,
    /// Drivers finish compiling a kernel when it is first launched.
    pub first_launch_ns: Nanos,
    pub waiting_busy_ns: Nanos,
    /// Waiting while a command that has no times was unfinished.
    pub waiting_untimed_ns: Nanos,
    pub waiting_idle_ns: Nanos,
    pub other_calls_ns: Nanos,
    /// The tracer's own work between calls.
    pub tracer_ns: Nanos,
    pub outside_ns: Nanos,
    /// Between the calls that are kept while the recording is paused.
    pub paused_ns: Nanos,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Building,
    StartingUp,
    /// In the call that first launches a kernel.
    Launching,
    Waiting,
    /// In a long gap between two calls.
    Away,
    /// The tracer works between two calls.
    Tracing,
    /// The device runs a command, by its times or by an estimate.
    Busy,
    /// A kernel's first launch is enqueued and has not begun.
    Preparing,
    /// A command that has no times is unfinished.
    Untimed,
}

/// The start or the end of an activity.
#[derive(Clone, Copy)]
struct Boundary {
    activity: Activity,
    opens: bool,
    /// The queue that is busy, or the candidate that is charged with the idle time of a wait or an absence.
    tag: Option<u32>,
}

#[derive(Default)]
pub struct WallSplitter {
    first: Option<Nanos>,
    /// The latest end of a call, and the time in any call up to then.
    until: Nanos,
    in_calls: Nanos,
    boundaries: ReorderBuffer<Boundary>,
    now: Nanos,
    /// How many of each activity are going on at `now`.
    depths: [i32; 9],
    wall: Wall,
    /// The time in which the device was busy, and in which it was idle while the program was away.
    pub busy: Nanos,
    idle_while_away: Nanos,
}

impl WallSplitter {
    /// Counts a call, and returns the time before it in which no call ran.
    #[inline]
    pub fn call(&mut self, start: Nanos, end: Nanos, is_paused: bool) -> Nanos {
        if self.first.is_none() {
            (self.first, self.until) = (Some(start), start);
        }
        let gap = start - self.until;
        self.in_calls += end - start.max(self.until);
        self.until = self.until.max(end);
        if is_paused {
            self.wall.paused_ns += gap;
            return Nanos(0);
        }
        gap
    }

    pub fn add(&mut self, activity: Activity, start: Nanos, end: Nanos, tag: Option<u32>) {
        self.boundaries.push(start, Boundary { activity, opens: true, tag });
        self.boundaries.push(end.max(start), Boundary { activity, opens: false, tag });
    }

    /// For work of the tracer's that came in pieces too short to place.
    pub fn add_tracer_time(&mut self, time: Nanos) {
        self.wall.tracer_ns += time;
    }

    pub fn first(&self) -> Nanos {
        self.first.unwrap_or_default()
    }

    pub fn until(&self) -> Nanos {
        self.until
    }

    /// Adds up the time until `horizon`, before which nothing more will be added.
    pub fn sweep(&mut self, horizon: Nanos, queues: &mut Queues, candidates: &mut Candidates) {
        let WallSplitter { boundaries, now, depths, wall, busy, idle_while_away, .. } = self;
        for (time, Boundary { activity, opens, tag }) in boundaries.drain(horizon) {
            let (elapsed, is) =
                (time - std::mem::replace(now, time), |activity: Activity| depths[activity as usize] > 0);
            *busy += if is(Activity::Busy) { elapsed } else { Nanos(0) };
            match () {
                _ if is(Activity::Building) => wall.building_ns += elapsed,
                _ if is(Activity::StartingUp) => wall.start_up_ns += elapsed,
                _ if is(Activity::Launching) => wall.first_launch_ns += elapsed,
                _ if is(Activity::Waiting) && is(Activity::Busy) => wall.waiting_busy_ns += elapsed,
                _ if is(Activity::Waiting) && is(Activity::Preparing) => wall.first_launch_ns += elapsed,
                _ if is(Activity::Waiting) && is(Activity::Untimed) => wall.waiting_untimed_ns += elapsed,
                _ if is(Activity::Waiting) => wall.waiting_idle_ns += elapsed,
                _ if is(Activity::Tracing) => wall.tracer_ns += elapsed,
                _ if is(Activity::Busy) || is(Activity::Untimed) || is(Activity::Preparing) => {}
                _ if is(Activity::Away) => *idle_while_away += elapsed,
                _ => {}
            }
            depths[activity as usize] += if opens { 1 } else { -1 };
            match (activity, tag) {
                (Activity::Busy, Some(queue)) => queues.get(queue).change(time, opens),
                (Activity::Away, Some(candidate)) => {
                    candidates.track_idle(CandidateId(candidate), *idle_while_away, opens)
                }
                (_, Some(candidate)) => candidates.track_idle(CandidateId(candidate), wall.waiting_idle_ns, opens),
                (_, None) => {}
            }
        }
    }

    pub fn add_to(&self, all: &mut Wall) {
        let (own, total) = (&self.wall, self.until - self.first.unwrap_or(self.until));
        let waiting = own.waiting_busy_ns + own.waiting_untimed_ns + own.waiting_idle_ns;
        let named = own.building_ns + own.start_up_ns + own.first_launch_ns + waiting;
        let between_calls = total - self.in_calls - own.paused_ns;
        all.total_ns += total;
        all.building_ns += own.building_ns;
        all.start_up_ns += own.start_up_ns;
        all.first_launch_ns += own.first_launch_ns;
        all.waiting_busy_ns += own.waiting_busy_ns;
        all.waiting_untimed_ns += own.waiting_untimed_ns;
        all.waiting_idle_ns += own.waiting_idle_ns;
        all.other_calls_ns += self.in_calls - named;
        all.tracer_ns += own.tracer_ns.min(between_calls);
        all.outside_ns += between_calls - own.tracer_ns;
        all.paused_ns += own.paused_ns;
    }
}

impl Wall {
    /// The time that is the program's own, and that a longer run would have more of.
    pub fn steady_ns(&self) -> Nanos {
        self.total_ns - self.start_up_ns - self.building_ns - self.first_launch_ns - self.tracer_ns
    }

    /// Each part with its label, in the order in which they are shown. The rare ones are left out at 0.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, Nanos)> {
        let rare = |label, time: Nanos| (time.0 > 0).then_some((label, time));
        let parts = [
            Some(("starting up", self.start_up_ns)),
            Some(("building programs", self.building_ns)),
            Some(("first launch of each kernel", self.first_launch_ns)),
            Some(("waiting for a busy device", self.waiting_busy_ns)),
            rare("waiting for untimed commands", self.waiting_untimed_ns),
            Some(("waiting with the device idle", self.waiting_idle_ns)),
            Some(("other OpenCL calls", self.other_calls_ns)),
            Some(("outside OpenCL", self.outside_ns)),
            rare("cltrace's own work", self.tracer_ns),
            rare("recording paused", self.paused_ns),
        ];
        parts.into_iter().flatten()
    }
}
