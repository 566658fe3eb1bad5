//! `cltrace record`

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use cltrace_loader_shim::trace_file::follow_links;
use cltrace_loader_shim::unrecorded::Listener;
use cltrace_loader_shim::{machine, secrets, unrecorded};
use cltrace_schema::format::bytes::MAX_VARINT;
use cltrace_schema::format::facts::{Ending, Launch};
use cltrace_schema::settings;

use super::compact::walk_whole;
use super::export::export;
use super::log::follow_calls;
use super::progress::Progress;
use super::recording::Recording;
use crate::analyse::findings::Inspector;
use crate::analyse::leaks;
use crate::analyse::report::Reporter;
use crate::analyse::run::Run;
use crate::present::log::Log;
use crate::present::style::{ERROR, tell, warn};
use crate::present::summary::write_summary;
use crate::read::{Notice, Trace};
use crate::record::child::{Over, Running};
use crate::record::environment::Route;
use crate::record::output::{ExportTo, Output, Unwritable};
use crate::record::session::Session;
use crate::record::signals::Signals;
use crate::record::{child, environment, finish, library};
use crate::walk::Walk;
use crate::walk::filter::Filter;

/// The statuses with which a shell says that it could not run a program.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
/// Room for the facts of a run, without its command line.
const ENDING_SIZE: usize = 3 << 10;
/// How long to wait for processes that outlive the program. Most have had the same signal, or lost their input.
const GRACE_PERIOD: Duration = Duration::from_millis(200);

/// Run a program and its children, and record their OpenCL calls
#[derive(clap::Args)]
pub struct RecordArgs {
    #[command(flatten)]
    pub recording: Recording,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// An export has no command lines.
    #[arg(skip)]
    pub names_only_programs: bool,
}

/// How a program ended, and the files that it was recorded into.
pub struct Recorded {
    pub ending: Ending,
    pub files: Vec<PathBuf>,
    /// The pid and the name of each process that has outlived the program.
    pub left_running: Vec<(u32, String)>,
}

impl RecordArgs {
    pub fn run(self) -> Result<ExitCode> {
        Ok(self
            .record(Stdio::inherit(), GRACE_PERIOD)?
            .map_or_else(|status| status, |recorded| child::exit_as(recorded.ending)))
    }

    /// The inner error is the status for a program that cannot be run. Processes that outlive it get `grace_period` to end.
    pub fn record(&self, stdout: Stdio, grace_period: Duration) -> Result<Result<Recorded, ExitCode>> {
        let name = Path::new(&self.command[0]);
        // An old trace is replaced only for a program that exists.
        let Ok(program) = which::which(name) else {
            let (problem, status) = match (name.is_file(), name.components().count()) {
                (true, 1) => (format!("not found on the PATH; did you mean ./{}?", name.display()), NOT_FOUND),
                (true, _) => ("it is not executable".to_owned(), NOT_EXECUTABLE),
                (false, _) => ("not found".to_owned(), NOT_FOUND),
            };
            return Ok(Err(cannot_run(name, problem, status)));
        };
        let mut command = Command::new(&program);
        command.arg0(name).args(&self.command[1..]).stdout(stdout);
        let mut session = self.prepare(&mut command, name)?;

        let began = machine::monotonic_nanos();
        let timeout =
            self.recording.timeout.filter(|timeout| timeout.0 > 0).map(|timeout| Duration::from_nanos(timeout.0));
        let running = match Running::start(&mut command, timeout) {
            Ok(running) => running,
            Err(error) => return Ok(Err(cannot_run(name, error.to_string(), NOT_EXECUTABLE))),
        };
        let pid = running.pid();
        let Over { ending, left_running, signals } = wait(running, grace_period, session.as_mut(), self.recording.log);
        let launch = Launch {
            command: secrets::masked(&self.command),
            pid,
            began,
            ended: machine::monotonic_nanos(),
            ending,
            findings: Vec::new(),
            vendors: None,
        };
        if let Some(Err(error)) = session.as_mut().map(|session| self.conclude(session, launch, &program, signals)) {
            warn(format!("{error:#}"));
        }
        let files = session.map(|session| session.output.files()).unwrap_or_default();
        Ok(Ok(Recorded { ending, files, left_running }))
    }

    /// Sets the command up to be traced. Where the tracer cannot work, the program runs untraced.
    fn prepare(&self, command: &mut Command, program: &Path) -> Result<Option<Session>> {
        let Ok(library) = library::path().inspect_err(|error| warn(format!("nothing is recorded: {error}"))) else {
            return Ok(None);
        };
        let run = settings::Run {
            id: machine::unique_id(),
            began: machine::clock_nanos(libc::CLOCK_REALTIME),
            directory: std::env::current_dir().unwrap_or_default(),
        };
        // Inside another `cltrace record`, the variable names that one's trace.
        let inherited = outer_run().and_then(|_| std::env::var_os(settings::OUTPUT));
        let requested =
            self.recording.output.as_deref().filter(|output| Some(output.as_os_str()) != inherited.as_deref());
        let mut output = match Output::create(requested, program, run.id) {
            Err(error) if error.is::<Unwritable>() => {
                warn(error);
                return Ok(None);
            }
            output => output?,
        };
        output.reserve(ENDING_SIZE + self.command.iter().map(|word| word.len() + MAX_VARINT).sum::<usize>());
        environment::attach(command, &library, &[Route::Preload, Route::Layer]);
        command.env(settings::RUN, run.to_value()).env(settings::OUTPUT, &output.name).env(settings::LAUNCHER, "1");
        self.recording.pass_to(command);
        Ok(Some(Session { output, library, listener: Listener::new(run.id).ok(), messages: Vec::new() }))
    }

    fn conclude(&self, session: &mut Session, launch: Launch, program: &Path, signals: Signals) -> Result<()> {
        let is_supervised = session.output.file.is_some();
        let own = session.output.file.as_ref().map(|file| file.path().to_owned());
        let files = session.output.close(launch.pid)?;
        let mut trace = Trace::open(&files)?.with_libraries(&self.recording.libraries);
        let mut facts = session.facts(&trace, launch, program);
        trace.is_own_recording = true;
        trace.assume(&facts);
        // The ending is stored first. Reading and packing a long trace take time, and may be interrupted.
        let store = |path: &PathBuf| {
            let reserved = session.output.reserved.take_if(|_| own == Some(follow_links(path)));
            finish::append(path, session.output.run, &facts, reserved).is_ok()
        };
        if files.iter().map(store).filter(|is_stored| !is_stored).count() == 0 {
            facts.clear();
        }
        drop(signals);
        if let Some(outer) = outer_run().filter(|_| !trace.processes.is_empty()) {
            let reason =
                format!("{} ran under a second `cltrace record`, into {}", program.display(), files[0].display());
            let _ = unrecorded::send_reason(outer.id, &reason);
        }

        let output = &session.output;
        let (everything, mut summary) = (Filter::default(), Vec::new());
        let (walked, mut checkpoints) = if self.recording.quiet {
            walk_whole(&trace, &mut (), |_| Ok(()))?
        } else {
            let mut analyses = (Reporter::default(), Inspector::new(&trace, &Walk::whole()));
            let (walked, checkpoints) = walk_whole(&trace, &mut analyses, super::progress_bar())?;
            let (report, findings, leaks) =
                (analyses.0.finish(&walked), analyses.1.finish(&walked), leaks::find(&walked, &everything));
            write_summary(&mut summary, &Run::of(&walked), &report, &findings, &leaks, &files)?;
            (walked, checkpoints)
        };
        let notices = trace.notices();
        facts.extend(finish::symbols(&trace, &walked.catalog));
        // The models can be large, and compacting needs memory too.
        drop(walked);
        let complete = |path: &PathBuf| {
            let progress = (!self.recording.quiet).then(|| Progress::new("packing"));
            let show = |share| progress.iter().for_each(|progress| progress.show(share));
            finish::complete(path, output.run, &facts, &mut checkpoints, show)
        };
        let completed: Vec<_> = files.iter().map(complete).collect();
        let _ = anstream::stderr().write_all(&summary);
        // Without a supervisor, the process that stopped has said so itself.
        let is_worth_telling = |notice: &&Notice| match notice {
            Notice::Stopped { .. } => is_supervised,
            Notice::Untraced(_) => !self.recording.quiet,
            _ => true,
        };
        notices.iter().filter(is_worth_telling).for_each(warn);
        for (path, completed) in files.iter().zip(completed) {
            match completed {
                Ok(false) if !self.recording.quiet => warn(format!(
                    "a child of the program is still running, and goes on recording into {}",
                    path.display()
                )),
                Err(error) if notices.is_empty() => {
                    warn(format!("{} is whole, but has no symbols stored: {error:#}", path.display()))
                }
                _ => {}
            }
        }
        let export_to = |mut trace: Trace, path: &Path| {
            if self.names_only_programs {
                trace.forget_arguments();
            }
            export(&trace, &everything, path, None)
        };
        match &output.export {
            None => Ok(()),
            Some(ExportTo::File(path)) => export_to(trace, path),
            Some(ExportTo::EachTrace(extension)) => files.iter().try_for_each(|file| {
                let mut trace = Trace::open(std::slice::from_ref(file))?.with_libraries(&self.recording.libraries);
                trace.is_own_recording = true;
                export_to(trace, &file.with_extension(extension))
            }),
        }
    }
}

/// The run of the `cltrace record` that this one runs under, if any.
fn outer_run() -> Option<settings::Run> {
    std::env::var_os(settings::LAUNCHER).and_then(|_| settings::Run::parse(&std::env::var_os(settings::RUN)?))
}

fn cannot_run(program: &Path, problem: String, status: u8) -> ExitCode {
    tell(ERROR, "error:", format!("cannot run {}: {problem}", program.display()));
    ExitCode::from(status)
}

/// Waits for the program. Meanwhile it gathers what the run's processes say, stores the endings that it sees,
/// and prints the calls if `logs` says so.
fn wait(running: Running, grace_period: Duration, session: Option<&mut Session>, logs: bool) -> Over {
    let Some(Session { output, listener, messages, .. }) = session else {
        return running.wait(grace_period, |_, _| {});
    };
    let (has_ended, output) = (&AtomicBool::new(false), &*output);
    std::thread::scope(|scope| {
        if let Some(listener) = &listener {
            scope.spawn(|| *messages = listener.listen());
        }
        if logs {
            let goes_on = |trace: &mut Trace| {
                let goes_on = !has_ended.load(SeqCst);
                output.files().iter().try_for_each(|path| trace.add_file(path)).map(|()| goes_on)
            };
            let log = || Log::new(false, AutoStream::choice(&io::stderr()) != ColorChoice::Never);
            scope.spawn(move || follow_calls(io::stderr(), log(), &mut Trace::default(), &Filter::default(), goes_on));
        }
        let over = running.wait(grace_period, |pid, ending| output.store_ending(pid, ending));
        has_ended.store(true, SeqCst);
        listener.iter().for_each(Listener::close);
        over
    })
}
