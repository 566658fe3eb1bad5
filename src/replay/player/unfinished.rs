//! The commands that may still be running. Each keeps its memory alive, and a launch is timed when it has ended.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use cltrace_loader_shim::opencl::OpenCl;
use cltrace_schema::cl::*;
use rustc_hash::FxHashMap;

use super::object::{HostMemory, LocalObject};
use crate::analyse::histogram::Histogram;
use crate::model::Stamps;
use crate::units::{Nanos, Text};

/// A replay waits for its writes rather than hold more of their data than this.
const MAX_BYTES: u64 = 256 << 20;
/// Timing a launch can cost more than running it. So after this many of a kernel, only one in `SAMPLE` is timed.
const ALWAYS_TIMED: u64 = 1000;
const SAMPLE: u64 = 17;

pub struct RunningCommand {
    pub event: Rc<LocalObject>,
    pub source: Option<HostMemory>,
    pub _objects: Vec<Rc<LocalObject>>,
    /// For a launch that is timed, its kernel and when it was enqueued.
    pub timed: Option<(Text, Instant)>,
}

#[derive(Default)]
pub struct KernelTimes {
    pub launches: u64,
    /// Empty where the driver gives no real times.
    pub times: Histogram,
}

#[derive(Default)]
pub struct Unfinished {
    commands: VecDeque<RunningCommand>,
    bytes: u64,
    pub kernels: FxHashMap<Text, KernelTimes>,
    /// Times every launch.
    pub times_all: bool,
}

impl Unfinished {
    /// Counts a launch, and returns whether to time it.
    pub fn count_launch(&mut self, kernel: &Text) -> bool {
        let launches = &mut self.kernels.entry(kernel.clone()).or_default().launches;
        *launches += 1;
        self.times_all || *launches <= ALWAYS_TIMED || launches.is_multiple_of(SAMPLE)
    }

    pub fn add(&mut self, command: RunningCommand) {
        self.bytes += command.source.as_ref().map_or(0, HostMemory::size);
        self.commands.push_back(command);
    }

    /// Drops the oldest commands that have ended. With `may_wait`, it waits for some if they hold too much.
    pub fn collect(&mut self, may_wait: bool) {
        while let Some(command) = self.commands.front() {
            let (cl, event) = (command.event.context.device.cl, command.event.handle);
            // SAFETY: the command holds the event.
            let status = unsafe {
                if may_wait && self.bytes > MAX_BYTES {
                    let _ = cl.wait_for_events(&[event]);
                }
                cl.get_event_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS).value::<i32>()
            };
            let Some(command) = self.commands.pop_front_if(|_| status.is_ok_and(|status| status <= CL_COMPLETE)) else {
                return;
            };
            self.bytes -= command.source.as_ref().map_or(0, HostMemory::size);
            let Some((kernel, enqueued)) = command.timed else { continue };
            // SAFETY: the command still holds the event.
            let [start, end] = [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END]
                .map(|query| unsafe { cl.get_event_profiling_info(event, query) }.value().unwrap_or(0));
            if (Stamps { queued: start, submitted: start, start, end })
                .make_sense(Nanos(enqueued.elapsed().as_nanos() as u64))
            {
                self.kernels.entry(kernel).or_default().times.add(Nanos(end - start));
            }
        }
    }
}

impl Drop for Unfinished {
    /// A command that has not ended may still use its memory.
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.commands));
    }
}
