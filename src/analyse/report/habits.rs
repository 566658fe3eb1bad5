//! Spots, in one process's calls, the habits that may cost it time. [`super::advice`] decides which of them matter.

use cltrace_schema::api::Kind;
use cltrace_schema::cl::CL_MEM_COPY_HOST_PTR;
use rustc_hash::FxHashMap;

use super::advice::{CandidateId, Candidates, Habit, Waste};
use crate::model::command::{Command, Direction, Work};
use crate::model::objects::Object;
use crate::read::CallPath;
use crate::units::{Bytes, Nanos};
use crate::walk::Step;

/// A transfer of no more than this is mostly overhead.
const TINY_TRANSFER: u64 = 4 << 10;
/// One thread hardly writes more bytes than this in a nanosecond.
const HOST_BYTES_PER_NANO: u64 = 16;
/// Past this many addresses or sizes, all are forgotten.
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Habits {
    launches_since_wait: u64,
    /// The direction of the latest command, if it was a tiny transfer.
    tiny_transfer: Option<Direction>,
    /// For each path that makes memory objects or queues, how many of their releases no creation has followed yet, and
    /// how long the latest took.
    released: FxHashMap<CallPath, (u64, Nanos)>,
    /// For each path that makes queues, how many commands had been enqueued before its latest.
    commands_before_queue: FxHashMap<CallPath, u64>,
    /// The time that the process has spent outside OpenCL.
    pub host_time: Nanos,
    /// By the host's address.
    transfers: FxHashMap<u64, LatestTransfer>,
    /// The suspect uploads whose time on the device is still to be charged, by their serial numbers. Each has
    /// the time of its call, if that waited for nothing else.
    uploads: FxHashMap<u64, (Habit, CandidateId, Nanos)>,
    /// By size, the time of the latest timed read.
    read_times: FxHashMap<u64, Nanos>,
}

/// The latest transfer to or from an address of the host.
struct LatestTransfer {
    direction: Direction,
    bytes: u64,
    host_time: Nanos,
}

impl Habits {
    /// Returns the candidate that is charged with the device's idle time in the wait.
    pub fn wait(&mut self, step: &Step, candidates: &mut Candidates) -> Option<CandidateId> {
        let follows_one_launch = std::mem::take(&mut self.launches_since_wait) == 1;
        follows_one_launch.then(|| candidates.find(Habit::WaitAfterEveryLaunch, step.origin(), 0, String::new))
    }

    pub fn release(&mut self, step: &Step, duration: Nanos) {
        if let Some(object) = step.model.objects.get(step.at(0))
            && (object.memory().is_some() || object.id.kind == Kind::Queue)
            && object.released == Some(step.origin())
            && let Some(made) = object.made
        {
            let (count, cost) = self.released.entry(made.path()).or_default();
            (*count, *cost) = (*count + 1, duration);
        }
    }

    pub fn create(&mut self, step: &Step, object: &Object, duration: Nanos, candidates: &mut Candidates) {
        let origin = step.origin();
        let release = self.released.get_mut(&origin.path()).filter(|(count, _)| *count > 0).map(|(count, cost)| {
            *count -= 1;
            *cost
        });
        if object.id.kind == Kind::Queue {
            // Queues that are made one after another, with no work between, are a pool.
            let before = self.commands_before_queue.insert(origin.path(), step.model.commands);
            if before.is_some_and(|before| before < step.model.commands) {
                let id = candidates.find(Habit::QueueChurn, origin, 0, String::new);
                candidates.charge(id, release.unwrap_or_default() + duration);
            }
            return;
        }
        let Some(memory) = object.memory() else { return };
        let copied = step.arg("host_ptr").filter(|_| memory.flags & CL_MEM_COPY_HOST_PTR != 0);
        let upload = copied.and_then(|address| self.transfer(step, address, Direction::Write, memory.size, candidates));
        if let Some((_, id)) = upload {
            candidates.charge(id, duration);
        }
        if let Some(release) = release {
            let id = candidates.find(Habit::BufferChurn, origin, 0, || format!("{}s", object.id.kind.name()));
            candidates.charge(id, release + duration);
        }
    }

    pub fn enqueue(&mut self, step: &Step, command: &Command, candidates: &mut Candidates) {
        let previous = self.tiny_transfer.take();
        match command.work {
            Work::Launch(_) => self.launches_since_wait += 1,
            Work::Transfer { direction, bytes: ..=TINY_TRANSFER } => {
                self.tiny_transfer = Some(direction);
                if previous == Some(direction) {
                    let subject = || format!("{} commands of at most 4 KiB", direction.name());
                    let id = candidates.find(Habit::TinyTransfers, command.origin, 0, subject);
                    candidates.charge(id, command.returned - step.start);
                }
            }
            Work::Transfer { direction: direction @ (Direction::Write | Direction::Read), bytes } => {
                let pointer = if direction == Direction::Write { "src_ptr" } else { "dst_ptr" };
                let address = step.arg("ptr").or_else(|| step.arg(pointer));
                let upload = address.and_then(|address| self.transfer(step, address, direction, bytes, candidates));
                let own_time = if self.launches_since_wait == 0 { command.returned - step.start } else { Nanos(0) };
                self.uploads.extend(upload.map(|(habit, id)| (command.id.serial, (habit, id, own_time))));
            }
            _ => {}
        }
    }

    /// Is given each transfer once its time is known. A round trip wastes the time of its read too.
    pub fn judge_transfer(&mut self, command: &Command, direction: Direction, bytes: u64) -> Option<Waste> {
        if self.read_times.len() >= MAX_REMEMBERED {
            self.read_times.clear();
        }
        self.read_times
            .extend(command.times().filter(|_| direction == Direction::Read).map(|times| (bytes, times.duration)));
        let (habit, candidate, if_untimed) = self.uploads.remove(&command.id.serial)?;
        let read = self.read_times.get(&bytes).filter(|_| habit == Habit::RoundTrip);
        Some(Waste { candidate, share: 1.0, besides: read.copied().unwrap_or_default(), if_untimed })
    }

    /// A trace holds no contents. But an upload is suspect if the host has had no time to rewrite the bytes since they
    /// were last read or uploaded.
    fn transfer(
        &mut self,
        step: &Step,
        address: u64,
        direction: Direction,
        bytes: u64,
        candidates: &mut Candidates,
    ) -> Option<(Habit, CandidateId)> {
        if self.transfers.len() >= MAX_REMEMBERED {
            self.transfers.clear();
        }
        let last = self.transfers.insert(address, LatestTransfer { direction, bytes, host_time: self.host_time })?;
        let is_suspect = direction == Direction::Write
            && bytes == last.bytes
            && bytes > TINY_TRANSFER
            && (self.host_time - last.host_time).0 < bytes / HOST_BYTES_PER_NANO;
        let habit = if last.direction == Direction::Read { Habit::RoundTrip } else { Habit::RepeatedUpload };
        is_suspect.then(|| (habit, candidates.find(habit, step.origin(), 0, || Bytes(bytes).to_string())))
    }
}
