//! `cltrace record`

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use clap::builder::FalseyValueParser;
use cltrace_loader_shim::machine;
use cltrace_schema::api::rows;
use cltrace_schema::format::facts::{Ending, Launch};
use cltrace_schema::settings::{self, Patterns};

use super::export::export;
use super::log::print_calls;
use crate::analyse::filter::{self, Filter};
use crate::analyse::findings::Inspector;
use crate::analyse::leaks;
use crate::analyse::report::Reporter;
use crate::analyse::walk::Walk;
use crate::launch::child::{self, Running};
use crate::launch::environment::{self, Route};
use crate::launch::output::{Output, Unwritable};
use crate::launch::{diagnose, finish, library, probe};
use crate::present::log::Log;
use crate::present::run::Run;
use crate::present::style::{ERROR, tell, warn};
use crate::present::summary::write_summary;
use crate::read::{Catalog, Notice, Trace};
use crate::units::Nanos;

/// The statuses with which a shell says that it could not run a program.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a program and its children, and record their OpenCL calls
#[derive(clap::Args)]
pub struct Record {
    /// The trace to write [default: PROGRAM.cltrace]. %p, %h and %r give a file for each pid, host or
    /// rank. A name that `export` takes, such as x.json, records x.cltrace and exports it
    #[arg(short, long, value_name = "FILE", env = settings::OUTPUT)]
    output: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long, env = settings::QUIET, value_parser = FalseyValueParser::new())]
    quiet: bool,
    /// Print calls on stderr as they return
    #[arg(long, env = settings::LOG, value_parser = FalseyValueParser::new())]
    log: bool,
    /// End the program and its children after this long, and exit with status 124
    #[arg(long, value_name = "SECS", env = settings::TIMEOUT, value_parser = filter::time)]
    timeout: Option<Nanos>,
    /// Take backtraces of these functions too, such as 'clCreate*'. Failing calls always get one
    #[arg(long, value_name = "NAMES", env = settings::BACKTRACE, value_parser = known_functions, value_delimiter = ',')]
    backtrace: Vec<String>,
    /// Which commands to time on the device: on, off, or a sample such as 1/16 of each kernel
    #[arg(long, value_name = "WHICH", env = settings::DEVICE_TIMING, default_value = "on", value_parser = |text: &str| settings::device_timing(text).map(|_| text.to_owned()))]
    device_timing: String,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn known_functions(pattern: &str) -> Result<String, String> {
    let names = || rows().iter().map(|row| row.function.name);
    let patterns = Patterns::new(pattern);
    if pattern.is_empty() || names().any(|name| patterns.matches(name)) {
        return Ok(pattern.to_owned());
    }
    let nearest = names().min_by_key(|name| strsim::levenshtein(name, pattern)).unwrap_or_default();
    Err(format!("no OpenCL function matches; the nearest is {nearest}"))
}

impl Record {
    pub fn run(self) -> Result<ExitCode> {
        let name = Path::new(&self.command[0]);
        // An old trace is replaced only for a program that exists.
        let Ok(program) = which::which(name) else {
            let (problem, status) = match (name.is_file(), name.components().count()) {
                (true, 1) => (format!("not found on the PATH; did you mean ./{}?", name.display()), NOT_FOUND),
                (true, _) => ("it is not executable".to_owned(), NOT_EXECUTABLE),
                (false, _) => ("not found".to_owned(), NOT_FOUND),
            };
            return Ok(cannot_run(name, problem, status));
        };
        let mut command = Command::new(&program);
        command.arg0(name).args(&self.command[1..]);
        let mut output = self.prepare(&mut command, name)?;

        let began = machine::monotonic_nanos();
        let timeout = self.timeout.filter(|timeout| timeout.0 > 0).map(|timeout| Duration::from_nanos(timeout.0));
        let running = match Running::start(&mut command, timeout) {
            Ok(running) => running,
            Err(error) => return Ok(cannot_run(name, error.to_string(), NOT_EXECUTABLE)),
        };
        let pid = running.pid();
        let ending = wait(running, output.as_ref().filter(|_| self.log))?;
        let command = self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let launch = Launch {
            command,
            pid,
            began,
            ended: machine::monotonic_nanos(),
            ending,
            findings: Vec::new(),
            vendors: None,
        };
        if let Some(Err(error)) = output.as_mut().map(|output| self.conclude(output, launch, &program)) {
            warn(format!("{error:#}"));
        }
        Ok(child::exit_as(ending))
    }

    /// Sets the command up to be traced. Where the tracer cannot work, the program runs untraced.
    fn prepare(&self, command: &mut Command, program: &Path) -> Result<Option<Output>> {
        let Ok(library) = library::path().inspect_err(|error| warn(format!("nothing is recorded: {error}"))) else {
            return Ok(None);
        };
        let run = settings::Run { id: machine::unique_id(), directory: std::env::current_dir().unwrap_or_default() };
        let output = match Output::create(self.output.as_deref(), program, run.id) {
            Err(error) if error.is::<Unwritable>() => {
                warn(error);
                return Ok(None);
            }
            output => output?,
        };
        environment::attach(command, &library, &[Route::Preload, Route::Layer]);
        command
            .env(settings::RUN, run.to_value())
            .env(settings::OUTPUT, &output.name)
            .env(settings::DEVICE_TIMING, &self.device_timing)
            .env(settings::BACKTRACE, self.backtrace.join(","));
        Ok(Some(output))
    }

    fn conclude(&self, output: &mut Output, mut launch: Launch, program: &Path) -> Result<()> {
        let files = output.files();
        let is_supervised = output.file.take().inspect(|file| file.set_supervised(false)).is_some();
        let mut trace = Trace::open(&files)?;
        if trace.processes.is_empty() && trace.notices().is_empty() {
            launch.findings = diagnose::findings(program);
        }
        if diagnose::died_loading_drivers(&trace, &launch) {
            launch.vendors = Some(probe::vendors(|name| diagnose::loader_variable(&trace, name)));
        }
        trace.launches.push(launch.clone());

        let everything = Filter::default();
        let mut summary = Vec::new();
        let catalog = if self.quiet {
            Catalog::of_whole(&trace)
        } else {
            let mut analyses = (Reporter::default(), Inspector::new(&trace));
            let walked = Walk::new(&everything).all(&trace, &mut analyses)?;
            let (report, findings, leaks) =
                (analyses.0.finish(&walked), analyses.1.finish(&walked), leaks::find(&walked, &everything));
            write_summary(&mut summary, &Run::of(&trace), &report, &findings, &leaks, &files)?;
            walked.catalog
        };
        let notices = trace.notices();
        let facts = finish::closing_facts(&trace, &catalog, launch);
        let completed: Vec<_> = files.iter().map(|path| finish::complete(path, output.run, &facts)).collect();
        let _ = anstream::stderr().write_all(&summary);
        // Without a supervisor, the process that stopped has said so itself.
        let is_news = |notice: &&Notice| if notice.is_loss() { is_supervised } else { !self.quiet };
        notices.iter().filter(is_news).for_each(warn);
        for (path, completed) in files.iter().zip(completed) {
            match completed {
                Ok(false) if !self.quiet => warn(format!(
                    "a child of the program is still running, and goes on recording into {}",
                    path.display()
                )),
                Err(error) if notices.is_empty() => {
                    warn(format!("{} is whole, but has no symbols stored: {error:#}", path.display()))
                }
                _ => {}
            }
        }
        output.export.as_ref().map_or(Ok(()), |path| export(&trace, &everything, path))
    }
}

fn cannot_run(program: &Path, problem: String, status: u8) -> ExitCode {
    tell(ERROR, "error:", format!("cannot run {}: {problem}", program.display()));
    ExitCode::from(status)
}

/// Waits for the program, and meanwhile prints the calls that go to `logged`.
fn wait(running: Running, logged: Option<&Output>) -> io::Result<Ending> {
    let has_ended = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        if let Some(output) = logged {
            let goes_on = |trace: &mut Trace| {
                let goes_on = !has_ended.load(SeqCst);
                output.files().iter().try_for_each(|path| trace.add_file(path)).map(|()| goes_on)
            };
            let log = Log::new(false, AutoStream::choice(&io::stderr()) != ColorChoice::Never);
            scope.spawn(move || print_calls(io::stderr(), log, &mut Trace::default(), &Filter::default(), goes_on));
        }
        let ending = running.wait();
        has_ended.store(true, SeqCst);
        ending
    })
}
