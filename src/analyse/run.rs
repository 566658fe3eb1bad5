//! What ran, and how it ended.

use std::collections::BTreeSet;
use std::ffi::CStr;

use cltrace_schema::format::facts::Ending;
use cltrace_schema::settings::steering;
use serde::Serialize;

use crate::read::Trace;
use crate::units::{Nanos, Text};

#[derive(Serialize)]
pub struct Run {
    pub command: Text,
    pub processes: usize,
    pub ending: String,
    /// It was killed, or ended without calling `exit`.
    pub is_abrupt: bool,
    /// The exit status, where the run has one.
    pub status: Option<i32>,
    /// The flags that changed what the program did, and those that left calls out.
    pub changed_by: BTreeSet<Text>,
    pub narrowed_by: BTreeSet<Text>,
    /// Those of them that kept the recording to a stretch of time.
    #[serde(skip)]
    timed_by: BTreeSet<Text>,
    /// Why there may be no calls.
    pub findings: Vec<Text>,
    pub notices: Vec<Text>,
}

impl Run {
    pub fn of(trace: &Trace) -> Run {
        let of_launch = trace.launches.first().map(|launch| &launch.command);
        let words = of_launch.or(trace.processes.first().map(|process| &process.info.command)).into_iter().flatten();
        let command =
            words.map(|word| shlex::try_quote(word).unwrap_or(word.into())).collect::<Vec<_>>().join(" ").into();
        // Of a job's several launches, the one that went wrong matters.
        let launch = trace.launches.iter().max_by_key(|launch| launch.ending != Ending::Exited(0));
        let exits: Option<Vec<_>> = trace.processes.iter().map(|process| process.exited).collect();
        let status = match launch.map(|launch| launch.ending) {
            Some(Ending::Exited(status)) => Some(status),
            None if !trace.has_writers() => exits
                .filter(|exits| !exits.is_empty())
                .map(|exits| exits.into_iter().find(|status| *status != 0).unwrap_or(0)),
            _ => None,
        };
        let is_running = launch.is_none() && trace.has_writers();
        let ending =
            match (status, launch.map(|launch| (launch.ending, Nanos(launch.ended.saturating_sub(launch.began))))) {
                (Some(status), _) => format!("exited with status {status}"),
                (_, Some((Ending::Signalled(signal), _))) => {
                    format!("was killed by signal {signal} ({})", signal_name(signal))
                }
                (_, Some((_, time))) => format!("was stopped by --timeout after {time}"),
                _ if is_running => "is still running".to_owned(),
                _ => "ended without calling exit, as far as the trace shows".to_owned(),
            };
        let (is_abrupt, changed_by, narrowed_by) =
            (status.is_none() && !is_running, flags(trace, &steering::CHANGING), flags(trace, &steering::NARROWING));
        let findings = trace.launches.iter().flat_map(|launch| &launch.findings).map(Text::from).collect();
        let notices = trace.notices().iter().map(|notice| notice.to_string().into()).collect();
        Run {
            command,
            processes: trace.processes.len(),
            ending,
            is_abrupt,
            status,
            changed_by,
            narrowed_by,
            timed_by: flags(trace, &[steering::DELAY, steering::DURATION]),
            findings,
            notices,
        }
    }

    /// Why its counts say nothing of the whole program, if the recording covered only a stretch of time.
    pub fn window(&self) -> Option<String> {
        self.timed_by.first().map(|flag| format!("was recorded with {flag}, so its counts depend on timing"))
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

fn signal_name(signal: i32) -> String {
    // SAFETY: `strsignal` returns a C string for any number, and it is copied at once.
    unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy().into_owned()
}
