//! A recording that is under way, and the facts about the run that only `record` knows.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cltrace_loader_shim::job;
use cltrace_loader_shim::unrecorded::{Listener, Message};
use cltrace_schema::format::facts::{Fact, Launch};

use super::diagnose;
use super::output::Output;
use crate::read::Trace;

pub struct Session {
    pub output: Output,
    pub library: PathBuf,
    pub listener: Option<Listener>,
    /// What processes have sent to the listener, each with its pid.
    pub messages: Vec<(u32, Message)>,
}

impl Session {
    pub fn facts(&self, trace: &Trace, mut launch: Launch, program: &Path) -> Vec<Fact> {
        let reasons = self.unrecorded(trace);
        if trace.processes.is_empty() && trace.notices().is_empty() && reasons.is_empty() {
            let untraced = self.messages.iter().filter_map(|(_, message)| match message {
                Message::Untraced(program) if which::which(program).is_ok() => Some(program.as_path()),
                _ => None,
            });
            let untraced: Vec<_> = untraced.collect::<BTreeSet<_>>().into_iter().collect();
            launch.findings = diagnose::findings(program, launch.ending, &untraced);
        }
        if diagnose::died_loading_drivers(trace, &launch) {
            launch.vendors = diagnose::vendors(trace);
        }
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let names: Vec<_> = trace.files.iter().map(|file| name(&file.path)).collect();
        let mut facts = vec![Fact::Launch(launch)];
        facts.extend(job::of_environment().map(Fact::Job));
        facts.extend(reasons.into_iter().map(|reason| Fact::Unrecorded { reason }));
        facts.extend((names.len() > 1).then_some(Fact::Files { names }));
        facts
    }

    /// Why processes that use OpenCL are not in the trace.
    fn unrecorded(&self, trace: &Trace) -> Vec<String> {
        // A process may have found another route to the tracer after all.
        let recorded: BTreeSet<_> = trace.processes.iter().map(|process| process.info.pid).collect();
        let absent = self.messages.iter().filter(|(pid, _)| !recorded.contains(pid));
        let messages: BTreeSet<_> = absent.map(|(_, message)| message).collect();
        let reason = |message: &Message| {
            match message {
            Message::Attached => (!trace.has_loss()).then(|| "the file was deleted, moved or truncated during the run".to_owned()),
            Message::Reason(reason) => Some(reason.clone()),
            Message::Untraced(program) => diagnose::is_linked_to_opencl(&which::which(program).ok()?).then(|| {
                format!(
                    "{} is linked to OpenCL, and was started without cltrace's variables; pass LD_PRELOAD and CLTRACE_* on to it",
                    program.display()
                )
            }),
        }
        };
        let removed = (!self.library.exists()).then(|| {
            format!(
                "{} was removed during the run, so any program that began later ran untraced",
                self.library.display()
            )
        });
        messages.into_iter().filter_map(reason).chain(removed).collect()
    }
}
