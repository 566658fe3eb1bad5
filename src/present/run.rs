//! What ran, and how it ended.

use std::ffi::CStr;
use std::io::{self, Write};

use cltrace_schema::format::facts::Ending;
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
        let (ending, is_abrupt) =
            match (launch.map(|launch| (launch.ending, launch.ended.saturating_sub(launch.began))), exits) {
                (Some((Ending::Exited(status), _)), _) => (format!("exited with status {status}"), false),
                (Some((Ending::Signalled(signal), _)), _) => {
                    (format!("was killed by signal {signal} ({})", signal_name(signal)), true)
                }
                (Some((Ending::TimedOut, nanos)), _) => {
                    (format!("was stopped by --timeout after {}", Nanos(nanos)), true)
                }
                _ if trace.has_writers() => ("is still running".to_owned(), false),
                (_, Some(exits)) if !exits.is_empty() => (
                    format!("exited with status {}", exits.into_iter().find(|status| *status != 0).unwrap_or(0)),
                    false,
                ),
                _ => ("ended without calling exit, as far as the trace shows".to_owned(), true),
            };
        let findings = trace.launches.iter().flat_map(|launch| &launch.findings).map(Text::from).collect();
        let notices = trace.notices().iter().map(|notice| notice.to_string().into()).collect();
        Run { command, processes: trace.processes.len(), ending, is_abrupt, findings, notices }
    }

    /// Says why a run may have recorded no call, if it recorded none.
    pub fn write_findings(&self, out: &mut impl Write) -> io::Result<()> {
        self.findings.iter().filter(|_| self.processes == 0).try_for_each(|finding| writeln!(out, "  {finding}"))
    }
}

fn signal_name(signal: i32) -> String {
    // SAFETY: `strsignal` returns a C string for any number, and it is copied at once.
    unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy().into_owned()
}
