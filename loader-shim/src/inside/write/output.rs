//! Chooses the file that a process records into, and exports it at exit if its name asks for that.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cltrace_schema::settings::{self, Export, Placeholder};

use super::modules::executable;
use crate::inside::options::OPTIONS;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::message;
use crate::inside::sys::signals::SignalsBlocked;
use crate::trace_file::{Foreign, TraceFile};
use crate::{job, machine, unrecorded};

/// The trace, and the export to make of it. An error is the line to print.
pub fn open() -> Result<(TraceFile, Option<PathBuf>), String> {
    let run = &OPTIONS.run;
    let join = |path: &Path, foreign| match TraceFile::join(path, run.id, foreign) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            TraceFile::join(&settings::on_host(path, &machine::host_name()), run.id, foreign)
        }
        joined => joined,
    };
    let problem = |path: &Path, error| format!("cannot write {}, so nothing is recorded: {error}", path.display());

    if let Some(output) = &OPTIONS.output {
        let output = run.directory.join(settings::expand(output, placeholder));
        let (trace, export) = match Export::of(&output) {
            Some((_, trace)) => (trace, Some(output)),
            None => (output, None),
        };
        // Under `OPENCL_LAYERS` alone, each process of a tree takes itself for a run of its own.
        let foreign = if OPTIONS.has_launcher { Foreign::SetAside } else { Foreign::SetAsideOrJoin };
        return join(&trace, foreign).map(|file| (file, export)).map_err(|error| problem(&trace, error));
    }
    let program = program();
    let mut names = settings::default_outputs(&program).map(|name| run.directory.join(name));
    loop {
        let path = names.next().unwrap_or_default();
        match join(&path, Foreign::Refuse) {
            Ok(file) => return Ok((file, None)),
            Err(_) if path.exists() => {}
            Err(error) => return Err(problem(&path, error)),
        }
    }
}

/// Tells `cltrace record` why this process is not in the trace.
pub fn report_unrecorded(reason: &str) {
    if OPTIONS.has_launcher {
        let _ = unrecorded::send_reason(OPTIONS.run.id, &format!("{}: {reason}", program().display()));
    }
}

/// What a trace is named after when no output is given.
pub fn program() -> PathBuf {
    std::env::args_os().next().map_or_else(executable, PathBuf::from)
}

pub fn placeholder(placeholder: Placeholder) -> String {
    job::value_of(placeholder, std::process::id(), OPTIONS.job.as_ref())
}

/// Runs the command that lies beside `library`, or else the one on the path.
pub fn export(blocked: &SignalsBlocked, library: &Path, trace: &Path, output: &Path) {
    let beside = library.with_file_name("cltrace");
    let mut command = Command::new(if beside.exists() { beside } else { "cltrace".into() });
    command.arg("export").arg(trace).arg("-o").arg(output).arg("--in-turn");
    command.env_remove("LD_PRELOAD").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // Waiting fails in a program that ignores SIGCHLD, but only once the child has ended.
    let ran = IsolatedThread::run(blocked, move || {
        command.spawn().is_ok_and(|mut child| child.wait().map_or(true, |status| status.success()))
    });
    if !ran {
        let line = format!("cltrace export {:?} -o {:?}", trace.display(), output.display());
        message::say(blocked, &format!("the trace is complete; to export it, run: {line}"));
    }
}
