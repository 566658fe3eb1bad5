//! One thing that went wrong, as plain data.

use cltrace_schema::api::Function;
use cltrace_schema::names::status_name;
use serde::Serialize;

use super::rules::probes::ProbeKind;
use super::rules::resources::Notes;
use super::rules::{BuildLog, Cause, catalogue};
use super::suspects::{NextStep, Suspect};
use super::waits::Awaited;
use crate::model::value::Arguments;
use crate::read::Origin;
use crate::read::symbols::Location;
use crate::units::{Nanos, Text};
use crate::walk::Walked;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Failed,
    /// The process ended inside the call, or the trace did.
    InFlight,
    /// The process crashed with no call in flight.
    Crash,
    /// The process was stopped from outside, with no call in flight.
    Stopped,
    /// The process kept asking for the status of an event that did not complete.
    Polling,
    /// The driver accepted a call that the specification forbids.
    Misuse,
    /// A command, or a build with a callback, failed after its call had succeeded.
    FailedLater,
    /// The driver called the context's callback.
    Message,
    /// Every call succeeded, but the results can be wrong.
    Hazard,
}

/// The sorts of hazard: those that any trace shows, and then the sanitizer's.
pub const HAZARD_NAMES: [&str; 17] = [
    "race",
    "frame_returned",
    "never_awaited",
    "unwritten",
    "access_flags",
    "mapped",
    "never_unmapped",
    "stale_host_pointer",
    "out_of_bounds",
    "dangling_pointer",
    "shared_kernel",
    "overrun",
    "underrun",
    "read_only_changed",
    "host_memory_touched",
    "host_memory_changed",
    "first_nan",
];

/// What makes a finding of [`FindingKind::Hazard`].
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Hazard {
    /// One of [`HAZARD_NAMES`].
    pub name: &'static str,
    /// What is wrong, in one line. Hazards are grouped by it, so it holds no offset, size or number of an object.
    pub summary: Text,
    /// The trace does not prove it.
    pub is_possible: bool,
}

/// What became of the process, for a finding about its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessOutcome {
    Crash,
    /// It was stopped from outside.
    Hang,
    /// It ended without calling `exit`, for a reason that the trace does not hold.
    Vanished,
    Exited,
    Running,
    /// The trace has lost records, and the call's return may be among them.
    Unrecorded,
}

#[derive(Serialize, Clone)]
pub struct Finding {
    pub kind: FindingKind,
    /// It only asks what the driver can do.
    #[serde(skip)]
    pub is_probe: bool,
    pub hazard: Option<Hazard>,
    /// The second of two commands that make a hazard together.
    pub other: Option<RelatedCall>,
    /// The function. It is empty for an end between calls, and for a message.
    pub name: &'static str,
    /// `None` unless it failed, and for a function that fails by returning NULL.
    pub status: Option<i32>,
    pub status_name: Option<&'static str>,
    pub fate: Option<ProcessOutcome>,
    /// With a fate, which process ended and how, as a sentence.
    pub ending: Option<Text>,
    /// The trace does not hold the process's last calls.
    #[serde(skip)]
    pub is_unplaced: bool,
    /// The process crashed while cltrace's own code was running.
    pub is_in_tracer: bool,
    /// The kernel, the query or the polled event that it is about.
    pub subject: Option<Text>,
    pub is_injected: bool,
    /// It counts the failures past the limit of those that are examined. Their causes may differ.
    pub is_unexamined: bool,
    pub count: u64,
    /// The rest describes the first of them.
    pub command: Text,
    pub pid: u32,
    pub tid: u32,
    pub start_ns: Nanos,
    #[serde(serialize_with = "crate::model::value::serialize_fields")]
    pub args: Arguments,
    /// The rules that recorded values prove to be broken.
    pub causes: Vec<Explanation>,
    /// Where none is proven, what the specification allows for this function and status.
    pub possible_causes: Vec<&'static str>,
    pub notes: Vec<FindingNote>,
    /// Where a launch is suspected, the commands that narrow the fault down.
    pub next_steps: Vec<NextStep>,
    pub builds: Vec<BuildLog>,
    /// The index among the findings of the one that led to this one.
    pub follows: Option<usize>,
    pub backtrace: Vec<Location>,
}

#[derive(Serialize, Clone)]
pub struct Explanation {
    pub text: Text,
    pub help: Option<Text>,
}

#[derive(Serialize, Clone)]
pub struct FindingNote {
    pub text: Text,
    /// The call that the text leads up to.
    pub call: Option<RelatedCall>,
}

#[derive(Serialize, Clone)]
pub struct RelatedCall {
    /// The function. It is empty for a place in the program that is no call.
    pub name: &'static str,
    pub site: Location,
    pub start_ns: Nanos,
}

impl Finding {
    pub fn is_possible(&self) -> bool {
        self.hazard.as_ref().is_some_and(|hazard| hazard.is_possible)
    }

    /// Whether it is the program's fault beyond doubt, and no mere warning.
    pub fn is_error(&self) -> bool {
        match self.kind {
            FindingKind::Failed | FindingKind::Crash | FindingKind::Stopped | FindingKind::FailedLater => true,
            FindingKind::InFlight | FindingKind::Polling => {
                matches!(self.fate, Some(ProcessOutcome::Crash | ProcessOutcome::Hang | ProcessOutcome::Vanished))
            }
            FindingKind::Misuse | FindingKind::Message => false,
            FindingKind::Hazard => !self.is_possible(),
        }
    }
}

/// A finding whose source lines are not looked up yet.
#[derive(Clone)]
pub struct Draft {
    pub kind: FindingKind,
    pub hazard: Option<Hazard>,
    pub other: Option<Origin>,
    pub origin: Origin,
    pub process: usize,
    pub thread: usize,
    pub status: Option<i32>,
    pub fate: Option<ProcessOutcome>,
    pub is_unplaced: bool,
    pub is_in_tracer: bool,
    pub subject: Option<Text>,
    pub is_injected: bool,
    pub is_unexamined: bool,
    pub count: u64,
    pub args: Arguments,
    /// Which rules are broken, and how.
    pub rules: Vec<usize>,
    pub causes: Vec<Cause>,
    pub notes: Notes,
    pub suspect: Option<Suspect>,
    pub builds: Vec<BuildLog>,
    pub probe: Option<ProbeKind>,
    /// For a call in flight, what it waits for.
    pub awaited: Option<Awaited>,
}

impl Draft {
    pub fn new(kind: FindingKind, origin: Origin, process: usize, thread: usize) -> Draft {
        Draft {
            kind,
            hazard: None,
            other: None,
            origin,
            process,
            thread,
            status: None,
            fate: None,
            is_unplaced: false,
            is_in_tracer: false,
            subject: None,
            is_injected: false,
            is_unexamined: false,
            count: 0,
            args: Arguments::default(),
            rules: Vec::new(),
            causes: Vec::new(),
            notes: Notes::new(),
            suspect: None,
            builds: Vec::new(),
            probe: None,
            awaited: None,
        }
    }

    pub fn of_hazard(hazard: Hazard, origin: Origin, process: usize, thread: usize) -> Draft {
        debug_assert!(HAZARD_NAMES.contains(&hazard.name), "{}", hazard.name);
        Draft { hazard: Some(hazard), ..Draft::new(FindingKind::Hazard, origin, process, thread) }
    }

    pub fn finish(self, walked: &Walked) -> Finding {
        let (trace, process) = (walked.trace, &walked.trace.processes[self.process]);
        let is_only_one = if trace.launches.is_empty() {
            trace.processes.len() == 1
        } else {
            process.is_launched && trace.launches.len() == 1
        };
        let who = if is_only_one { "the program".into() } else { process.label() };
        let function = walked.catalog.site(self.origin).function;
        let is_about_a_call = !matches!(self.kind, FindingKind::Crash | FindingKind::Stopped | FindingKind::Message);
        let status_name = self.status.and_then(status_name);
        let possible = status_name.and_then(catalogue::entry).filter(|_| self.causes.is_empty() && !self.is_injected);
        let name_of = |function: &'static Function| if function.is_note() { "" } else { function.name };
        let related = |origin: Origin| RelatedCall {
            name: name_of(walked.catalog.site(origin).function),
            site: walked.caller(origin),
            start_ns: origin.time,
        };
        let notes = self.causes.iter().flat_map(|cause| &cause.notes).chain(&self.notes);
        Finding {
            is_probe: false,
            kind: self.kind,
            hazard: self.hazard,
            other: self.other.map(related),
            name: if is_about_a_call { name_of(function) } else { "" },
            status: self.status,
            status_name,
            fate: self.fate,
            ending: self.fate.map(|_| format!("{} {}", &*who, process.end).into()),
            is_unplaced: self.is_unplaced,
            is_in_tracer: self.is_in_tracer,
            subject: self.subject,
            is_injected: self.is_injected,
            is_unexamined: self.is_unexamined,
            count: self.count,
            command: process.command(),
            pid: process.info.pid,
            tid: walked.catalog.threads[self.thread].tid,
            start_ns: self.origin.time,
            args: self.args,
            notes: notes.map(|(text, origin)| FindingNote { text: text.into(), call: origin.map(related) }).collect(),
            causes: self
                .causes
                .iter()
                .map(|cause| Explanation { text: (&cause.text).into(), help: cause.help.as_ref().map(Text::from) })
                .collect(),
            possible_causes: possible.map(|entry| entry.causes_in(function.name)).unwrap_or_default(),
            next_steps: self.suspect.map(|suspect| suspect.next_steps(trace, process)).unwrap_or_default(),
            builds: self.builds,
            follows: None,
            backtrace: if is_about_a_call { walked.backtrace(self.origin) } else { Vec::new() },
        }
    }
}
