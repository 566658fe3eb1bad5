//! One command: what was enqueued, and when the device ran it.

use std::fmt::{self, Display};
use std::rc::Rc;

use cltrace_schema::api::Function;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::Model;
use super::detail::{Event, Queue};
use super::kernel::{Argument, Kernel};
use super::memory::product;
use super::objects::ObjectId;
use super::role::{Enqueue, Task};
use crate::read::stored::{BySite, Shared};
use crate::read::{Call, Origin, stored};
use crate::units::Nanos;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CommandId {
    /// The number of its queue.
    pub queue: u64,
    /// Counts the commands of a process, from 1.
    pub serial: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Command {
    pub id: CommandId,
    #[serde(deserialize_with = "stored::process")]
    pub process: usize,
    #[serde(with = "As::<Shared>")]
    pub queue: Rc<Queue>,
    /// The call that enqueued it, the call's thread, and when it returned.
    #[serde(with = "As::<BySite>")]
    pub function: &'static Function,
    pub origin: Origin,
    #[serde(deserialize_with = "stored::thread")]
    pub thread: usize,
    pub returned: Nanos,
    pub is_blocking: bool,
    pub has_event: bool,
    pub work: Work,
    /// The call's second and third arguments, which name any memory objects of a transfer.
    operands: [u64; 2],
    pub waits: Vec<Dependency>,
    /// The earliest time at which the program or the tracer knew that it was over. `None` while it is unfinished.
    pub deadline: Option<Nanos>,
    pub timing: Timing,
    /// Its call passed the filter. No call before a checkpoint does.
    #[serde(skip)]
    pub is_admitted: bool,
}

/// A command is large and is moved several times, so it is boxed.
pub(crate) type BoxedCommand = Box<Command>;

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    Launch(Launch),
    Transfer { direction: Direction, bytes: u64 },
    Other,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: Kernel,
    pub range: NdRange,
}

/// A launch's work sizes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct NdRange {
    pub global: Sizes,
    pub local: Sizes,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Sizes {
    /// NULL, or all zeros.
    #[default]
    Auto,
    /// Unused dimensions are 0.
    Given([u64; 3]),
    /// What an argument points to is stored when its call returns, and this call never did.
    NotRecorded,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Write,
    Read,
    Copy,
    Fill,
    Map,
}

/// An event in a wait list.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Dependency {
    pub address: u64,
    pub event: ObjectId,
    /// `None` for a user event.
    pub command: Option<CommandId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    /// The tracer did not time it, because of `--device-timing`.
    Skipped,
    /// Its times were never read, or made no sense.
    Unread,
    /// It ended with this negative status.
    Failed(i32),
    Timed(Times),
}

/// On the run's time axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Times {
    pub queued: Nanos,
    pub submitted: Nanos,
    pub start: Nanos,
    pub end: Nanos,
    /// The driver's own figure. A drifting clock can make it a little more than `end - start`.
    pub duration: Nanos,
}

impl Command {
    #[inline]
    pub(super) fn enqueued_by(call: &Call, enqueue: Enqueue, queue: Rc<Queue>, model: &Model) -> Command {
        let work = match enqueue.task {
            Task::Kernel => match model.objects.get(call.at(1)).and_then(|object| object.kernel()) {
                Some(kernel) => Work::Launch(Launch { kernel: kernel.clone(), range: NdRange::of(call) }),
                None => Work::Other,
            },
            Task::Transfer { direction, amount } => Work::Transfer {
                direction: direction.unwrap_or_else(|| direction_between_pointers(call, model)),
                bytes: bytes_moved(call, amount.into(), model),
            },
            Task::FreesPointers | Task::Other => Work::Other,
        };
        let wait_list = enqueue.wait_list.map(usize::from).filter(|at| call.at(*at) != 0);
        Command {
            id: CommandId { queue: queue.id.number, serial: model.commands },
            process: call.site.process,
            queue,
            function: call.function(),
            origin: call.origin(),
            thread: call.thread.number,
            returned: call.end.unwrap_or(call.start),
            is_blocking: enqueue.blocking.is_some_and(|at| call.at(at.into()) != 0),
            has_event: call.at(enqueue.event.into()) != 0,
            work,
            operands: [call.at(1), call.at(2)],
            waits: wait_list.map_or_else(Vec::new, |at| Dependency::listed(call, at, model)),
            deadline: None,
            timing: Timing::Skipped,
            is_admitted: true,
        }
    }

    /// Its kernel's name, or the command's own, such as `ReadBuffer`.
    pub fn name(&self) -> &str {
        match &self.work {
            Work::Launch(launch) => &launch.kernel.entry.name,
            _ => self.function.name.trim_start_matches("clEnqueue"),
        }
    }

    /// Whether it is given the memory object that has this address now, and had it at the enqueue.
    pub(super) fn uses(&self, memory: u64) -> bool {
        let is_it = |argument: &Argument| matches!(argument, Argument::Object { address, .. } if *address == memory);
        match &self.work {
            Work::Launch(launch) => launch.kernel.arguments.iter().any(is_it),
            _ => self.operands.contains(&memory),
        }
    }

    /// `None` unless it is a transfer.
    pub fn bytes(&self) -> Option<u64> {
        if let Work::Transfer { bytes, .. } = self.work { Some(bytes) } else { None }
    }

    pub fn times(&self) -> Option<Times> {
        if let Timing::Timed(times) = self.timing { Some(times) } else { None }
    }
}

impl Dependency {
    pub fn on(address: u64, model: &Model) -> Option<Dependency> {
        let object = model.objects.get(address)?;
        let command = if let Event::Command { id, .. } = object.event()? { Some(*id) } else { None };
        Some(Dependency { address, event: object.id, command })
    }

    pub fn listed(call: &Call, index: usize, model: &Model) -> Vec<Dependency> {
        call.handles(index).filter_map(|address| Dependency::on(address, model)).collect()
    }
}

impl NdRange {
    pub fn of(call: &Call) -> NdRange {
        match call.args.len() {
            // `clEnqueueTask` has no sizes.
            ..=5 => NdRange { global: Sizes::Given([1, 0, 0]), local: Sizes::Given([1, 0, 0]) },
            _ => NdRange { global: Sizes::at(call, 4), local: Sizes::at(call, 5) },
        }
    }

    /// As a part of a sentence.
    pub fn describe(&self) -> String {
        match self.global {
            Sizes::NotRecorded => "work sizes that were not recorded".to_owned(),
            _ => format!("global size {} and local size {}", self.global, self.local),
        }
    }
}

impl Sizes {
    /// The first three in the array that an argument points to.
    #[inline]
    fn at(call: &Call, index: usize) -> Sizes {
        match call.cell(index) {
            _ if call.at(index) == 0 => Sizes::Auto,
            Cell::Bytes(array) => {
                let sizes =
                    std::array::from_fn(|axis| array.as_chunks().0.get(axis).copied().map_or(0, u64::from_le_bytes));
                if sizes == [0; 3] { Sizes::Auto } else { Sizes::Given(sizes) }
            }
            _ if call.end.is_none() => Sizes::NotRecorded,
            _ => Sizes::Auto,
        }
    }

    /// One size for each dimension, or none if they are not known.
    pub fn used(&self) -> &[u64] {
        let Sizes::Given(sizes) = self else { return &[] };
        &sizes[..sizes.iter().rposition(|size| *size != 0).map_or(0, |last| last + 1)]
    }

    /// `None` when no size was given.
    pub fn items(&self) -> Option<u64> {
        Some(self.used()).filter(|used| !used.is_empty()).map(product)
    }
}

impl Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if *self == Sizes::NotRecorded {
            return f.write_str("unknown");
        }
        let Some((first, rest)) = self.used().split_first() else { return f.write_str("auto") };
        write!(f, "{first}")?;
        rest.iter().try_for_each(|size| write!(f, "x{size}"))
    }
}

impl Display for NdRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.global, self.local)
    }
}

impl Serialize for NdRange {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => (self.global, self.local).serialize(serializer),
        }
    }
}

impl Direction {
    pub fn name(self) -> &'static str {
        ["write", "read", "copy", "fill", "map"][self as usize]
    }
}

fn direction_between_pointers(call: &Call, model: &Model) -> Direction {
    match ["src_ptr", "dst_ptr"].map(|name| call.arg(name).and_then(|address| model.allocation_at(address)).is_some()) {
        [false, true] => Direction::Write,
        [true, false] => Direction::Read,
        _ => Direction::Copy,
    }
}

fn bytes_moved(call: &Call, amount: usize, model: &Model) -> u64 {
    let Cell::Bytes(region) = call.cell(amount) else {
        return if call.function().params[amount].pointee.is_some() { 0 } else { call.at(amount) };
    };
    let pixel =
        [1, 2].into_iter().find_map(|at| model.objects.get(call.at(at))?.memory()?.image.as_ref()?.format.size());
    region.chunks_exact(8).map(word).fold(pixel.unwrap_or(1), u64::saturating_mul)
}

#[cfg(test)]
impl Command {
    /// A command of thread 0, whose enqueue took the nanoseconds in `call`. Only queue 1 is in order.
    pub(super) fn example(queue: u64, serial: u64, call: std::ops::Range<u64>) -> Command {
        Command {
            id: CommandId { queue, serial },
            process: 0,
            queue: Rc::new(if queue == 1 { Queue { properties: 0, ..Queue::unknown() } } else { Queue::unknown() }),
            function: &cltrace_schema::api::rows()[0].function,
            origin: Origin { site: 0, stack: 0, time: Nanos(call.start) },
            thread: 0,
            returned: Nanos(call.end),
            is_blocking: false,
            has_event: false,
            work: Work::Other,
            operands: [0; 2],
            waits: Vec::new(),
            deadline: None,
            timing: Timing::Skipped,
            is_admitted: true,
        }
    }
}
