//! What ran, how it ended, and how much of it was seen.

use std::collections::BTreeSet;

use cltrace_schema::settings::steering;
use serde::Serialize;

use crate::read::{End, Process, Trace, command_line};
use crate::units::Text;
use crate::walk::Walked;
use crate::walk::coverage::Coverage;

#[derive(Serialize)]
pub struct Run {
    /// Of several programs, this is the one that ended worst.
    pub command: Text,
    pub ending: String,
    /// The exit status, where the run has one.
    pub status: Option<i32>,
    /// It was killed, or ended without calling `exit`.
    pub is_abrupt: bool,
    #[serde(skip)]
    pub end: End,
    pub processes: usize,
    /// Those that called OpenCL.
    pub each_process: Vec<ProcessRun>,
    pub coverage: Coverage,
    /// The flags that changed what the program did, and those that could leave calls out.
    pub changed_by: BTreeSet<Text>,
    pub narrowed_by: BTreeSet<Text>,
    /// Why there may be no calls.
    pub findings: Vec<Text>,
    pub notices: Vec<Text>,
}

#[derive(Serialize)]
pub struct ProcessRun {
    pub pid: u32,
    pub rank: Option<u32>,
    pub command: Text,
    pub ending: String,
    pub status: Option<i32>,
    /// It crashed, or was stopped before it was done.
    pub is_abrupt: bool,
    #[serde(skip)]
    pub label: Text,
    /// The run's own `command` and `ending` say the same.
    #[serde(skip)]
    is_the_run: bool,
}

impl Run {
    pub fn of(walked: &Walked) -> Run {
        let trace = walked.trace;
        let launched = trace.launches.values().map(|launch| (&launch.command, End::of_launch(launch)));
        let unlaunched = trace.processes.iter().filter(|process| trace.launch_of(process.file).is_none());
        let programs = launched.chain(unlaunched.map(|process| (&process.info.command, process.end)));
        let nothing = if trace.is_live() { End::Running } else { End::Unknown };
        let (words, end) = programs
            .rev()
            .max_by_key(|(_, end)| severity(*end))
            .map_or((&[][..], nothing), |(words, end)| (words, end));
        let command = command_line(words);
        let each = |process: &Process| ProcessRun {
            pid: process.info.pid,
            rank: process.info.rank,
            command: process.command(),
            ending: process.end.to_string(),
            status: status_of(process.end),
            is_abrupt: process.end.is_abrupt(),
            label: process.label(),
            is_the_run: process.end == end
                && (process.is_launched && trace.launches.len() == 1 || process.command() == command),
        };
        Run {
            ending: end.to_string(),
            status: status_of(end).or(end.is_intended().then_some(0)),
            is_abrupt: end.is_abrupt() || end == End::Unknown,
            end,
            processes: trace.processes.len(),
            each_process: trace.processes.iter().map(each).collect(),
            coverage: walked.coverage.clone(),
            changed_by: flags(trace, &steering::CHANGING),
            narrowed_by: flags(trace, &steering::NARROWING),
            findings: trace.launches.values().flat_map(|launch| &launch.findings).map(Text::from).collect(),
            notices: trace.notices().iter().map(|notice| notice.to_string().into()).collect(),
            command,
        }
    }

    /// The processes that ended abruptly, where the run's own ending does not say so.
    pub fn other_deaths(&self) -> impl Iterator<Item = &ProcessRun> {
        self.each_process.iter().filter(|process| process.is_abrupt && !process.is_the_run)
    }
}

fn status_of(end: End) -> Option<i32> {
    if let End::Exited(status) = end { Some(status) } else { None }
}

fn severity(end: End) -> u8 {
    match end {
        End::Replaced | End::Dismissed(_) => 0,
        End::Exited(0) => 1,
        End::Unknown => 2,
        End::Exited(_) => 3,
        End::Running => 4,
        End::Killed(_) | End::TimedOut(_) => 5,
        End::Vanished => 6,
        End::Crashed(_) => 7,
    }
}

/// The flags that stand for those of `variables` that were set.
fn flags(trace: &Trace, variables: &[&str]) -> BTreeSet<Text> {
    let set = trace
        .processes
        .iter()
        .flat_map(|process| &process.info.steering)
        .filter(|(name, _)| variables.contains(&name.as_str()));
    set.map(|(name, value)| steering::flag(name, value).into()).collect()
}
