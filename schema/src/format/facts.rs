//! Facts: what a trace holds besides calls. Each is a [`super::record`].
//!
//! Old traces must stay readable, so variants and fields keep their order and their types. A new
//! fact is a new variant at the end, which older readers skip.

use serde::{Deserialize, Serialize};

use super::evidence::Vendors;
use super::{ClockPair, Frame, ProcessId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    Process(Process),
    Clock(ClockPair),
    Module {
        id: u32,
        module: Module,
    },
    /// Return addresses, innermost first.
    Stack {
        id: u32,
        frames: Vec<Frame>,
    },
    /// The program got the address of an extension function that the API table lacks.
    Untraced {
        function: String,
    },
    /// The process called `exit` or `_exit`.
    Exited {
        status: i32,
    },
    Launch(Launch),
    /// What each of these offsets in a module stands for, innermost inlined function first.
    Symbols {
        module: Module,
        offsets: Vec<(u64, Vec<Symbol>)>,
    },
    /// The stack `native`, below these frames of an interpreter, innermost first.
    ScriptStack {
        id: u32,
        native: u32,
        frames: Vec<Symbol>,
    },
    Lifetime(Lifetime),
    Ended(Ended),
    /// The process with this pid and this [`Lifetime::started`] began another program, by `exec`.
    Executed {
        pid: u32,
        started: u64,
        /// `CLOCK_MONOTONIC`, in nanoseconds.
        time: u64,
    },
    Job(Job),
    /// `cltrace record` knows that a process of the run is not in the trace, for this reason.
    Unrecorded {
        reason: String,
    },
    /// The names of the files that `cltrace record` left of the run, where there are several.
    Files {
        names: Vec<String>,
    },
    /// The trace of an earlier run had this file's name, and was given this one, in the same folder.
    SetAside {
        name: Vec<u8>,
    },
    /// The process changes these bytes in place. One is not 0 while a thread runs a slow path of the tracer.
    Busy {
        flags: Vec<u8>,
    },
    /// Why the recording stopped, where an `errno` cannot say it.
    Stopped {
        reason: String,
    },
    /// Each call that enqueues, creates, builds or waits has a stack, for its caller. `backtrace` has the patterns of the
    /// functions whose stacks the user has asked to see.
    Callers {
        backtrace: String,
    },
}

/// What ties a process to the facts about its beginning and its end.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Lifetime {
    /// When the kernel started it, in clock ticks since boot. `exec` keeps this, and a reused pid does not.
    pub started: u64,
    /// When it made its first call, in nanoseconds of `CLOCK_MONOTONIC`.
    pub first_call: u64,
    /// The tracer sees each way in which it can exit, so it was killed if the trace has none.
    pub sees_exit: bool,
    /// When it got its copy of the objects of [`Process::forked_from`], in nanoseconds of `CLOCK_MONOTONIC`.
    pub forked_at: Option<u64>,
}

/// How a process ended, as its parent or `cltrace record` saw it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub pid: u32,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    pub ending: Ending,
    /// The pid of the process that saw it.
    pub witness: u32,
    /// The witness had sent it a signal.
    pub was_signalled_by_witness: bool,
}

/// A rank's position in a parallel job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// A hash of the name that its launcher gave the job, or 0.
    pub id: u64,
    pub rank: u32,
    /// The number of ranks.
    pub size: Option<u32>,
}

/// The first fact of each process that made a call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    /// The traced process whose objects this one inherited through `fork`.
    pub forked_from: Option<ProcessId>,
    pub host: String,
    /// Processes with the same value share `CLOCK_MONOTONIC`.
    pub machine: u64,
    /// `CLOCK_REALTIME` less `CLOCK_MONOTONIC`, in nanoseconds.
    pub realtime_offset: i64,
    pub rank: Option<u32>,
    pub command: Vec<String>,
    /// Those of [`crate::settings::LOADER_VARIABLES`] and [`crate::settings::BUILD_VARIABLES`] that were set.
    pub environment: Vec<(String, String)>,
    /// One command in this many is timed on the device, or none if it is 0. The largest number stands for `auto`.
    pub device_timing: u32,
    /// Those of the variables in [`crate::settings::steering`] that change the program or narrow its trace.
    pub steering: Vec<(String, String)>,
}

/// An executable or a shared library.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Module {
    pub path: Vec<u8>,
    pub build: Build,
}

/// Tells whether a file is still the one that was loaded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Build {
    #[default]
    Unknown,
    Id(Vec<u8>),
    /// For a module without a build id.
    File {
        size: u64,
        modified_nanos: i64,
    },
}

impl Build {
    pub fn of_file(metadata: &std::fs::Metadata) -> Build {
        use std::os::unix::fs::MetadataExt;
        let modified_nanos = metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec());
        Build::File { size: metadata.len(), modified_nanos }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Symbol {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// What `cltrace record` ran, and how it ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    pub pid: u32,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub began: u64,
    pub ended: u64,
    pub ending: Ending,
    /// What the launcher found out about a run that recorded no call.
    pub findings: Vec<String>,
    /// The drivers, each tried in a process of its own, when the program died while a loader loaded them.
    pub vendors: Option<Vendors>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
}

impl Ending {
    /// The ending in a status from `wait`. `None` for a process that has only stopped or continued.
    pub fn of_wait_status(status: i32) -> Option<Ending> {
        use std::os::unix::process::ExitStatusExt;
        let status = std::process::ExitStatus::from_raw(status);
        status.code().map(Ending::Exited).or(status.signal().map(Ending::Signalled))
    }
}
