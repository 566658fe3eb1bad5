//! How busy each queue was.

use cltrace_schema::cl::{CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU};
use serde::Serialize;

use super::commands::Counts;
use crate::analyse::FxIndexMap;
use crate::model::command::Command;
use crate::model::objects::ObjectId;
use crate::units::{Nanos, Text};

#[derive(Serialize)]
pub struct QueueRow {
    pub pid: u32,
    pub queue: ObjectId,
    pub device: Option<Text>,
    pub commands: Counts,
    /// How many of the commands that were not timed have an estimate, which the two times include.
    pub estimated: u64,
    /// Between the start of its first command and the end of its last.
    pub busy_ns: Nanos,
    pub idle_ns: Nanos,
    #[serde(skip)]
    pub is_on_cpu: bool,
    #[serde(skip)]
    load: Load,
}

#[derive(Default)]
struct Load {
    /// How many of its commands have been running since `since`.
    depth: i32,
    since: Option<Nanos>,
}

#[derive(Default)]
pub struct Queues(FxIndexMap<(usize, u64), QueueRow>);

impl Queues {
    /// Counts a command, and returns a number that stands for its queue.
    pub fn add(&mut self, command: &Command, pid: u32) -> u32 {
        let entry = self.0.entry((command.process, command.id.queue));
        let (number, device) = (entry.index(), command.queue.device.as_ref());
        let new = || QueueRow {
            pid,
            queue: command.queue.id,
            device: device.map(|device| device.name.clone()),
            commands: Counts::default(),
            estimated: 0,
            busy_ns: Nanos(0),
            idle_ns: Nanos(0),
            is_on_cpu: device
                .and_then(|device| device.answers.number(CL_DEVICE_TYPE))
                .is_none_or(|kind| kind & CL_DEVICE_TYPE_CPU != 0),
            load: Load::default(),
        };
        entry.or_insert_with(new).commands.add(&command.timing);
        number as u32
    }

    pub fn get(&mut self, number: u32) -> &mut QueueRow {
        &mut self.0[number as usize]
    }

    pub fn rows(self) -> Vec<QueueRow> {
        let mut rows: Vec<_> = self.0.into_values().collect();
        rows.sort_by_key(|row| (row.pid, row.queue));
        rows
    }
}

impl QueueRow {
    /// One of its commands starts or ends. These come in order of time.
    pub fn change(&mut self, time: Nanos, starts: bool) {
        let elapsed = time - self.load.since.replace(time).unwrap_or(time);
        *(if self.load.depth > 0 { &mut self.busy_ns } else { &mut self.idle_ns }) += elapsed;
        self.load.depth += if starts { 1 } else { -1 };
    }
}
