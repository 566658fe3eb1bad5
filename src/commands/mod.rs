//! The command line. Each subcommand has a file of its own.

mod baseline;
mod check;
mod compact;
mod diff;
mod doctor;
mod errors;
mod explain;
mod export;
mod extract;
mod leaks;
mod library_path;
mod log;
mod manuals;
mod progress;
mod record;
mod recording;
mod replay;
mod report;
mod repro;
mod view;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use progress::progress_bar;

use crate::doctor::probe;
use crate::doctor::probe::Probe;
use crate::present::style::{ERROR, tell, warn};
use crate::read::callers::Libraries;
use crate::read::{Notice, Trace};
use crate::units::Text;
use crate::walk::filter::Filter;
use crate::walk::{Analysis, Walk, Walked};

/// The exit status for bad usage, or input that cannot be read.
const UNUSABLE: u8 = 2;

/// Traces an unmodified OpenCL program: what it called, why a call failed, and where the time went
#[derive(Parser)]
#[command(name = "cltrace", version, max_term_width = 100, after_help = "Start with: cltrace record -- ./your-program")]
pub enum Cli {
    Record(record::RecordArgs),
    Report(report::ReportArgs),
    Log(log::LogArgs),
    Errors(errors::ErrorsArgs),
    Leaks(leaks::LeaksArgs),
    Explain(explain::ExplainArgs),
    View(view::ViewArgs),
    Export(export::ExportArgs),
    Diff(diff::DiffArgs),
    Baseline(baseline::BaselineArgs),
    Check(check::CheckArgs),
    Extract(extract::ExtractArgs),
    Replay(replay::ReplayArgs),
    Repro(repro::ReproArgs),
    Compact(compact::CompactArgs),
    /// Check this machine's OpenCL loader, drivers and devices, and try tracing them
    Doctor,
    /// Print the path of the library, for LD_PRELOAD or OPENCL_LAYERS
    LibraryPath,
    #[command(hide = true)]
    Manuals(manuals::ManualsArgs),
    #[command(subcommand, hide = true)]
    Probe(Probe),
}

#[derive(clap::Args)]
struct Traces {
    /// The trace. Several are read as one run
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    libraries: Libraries,
}

impl Traces {
    /// Opens the traces, runs `work`, and then warns of any damage that it met.
    fn read<T>(&self, work: impl FnOnce(&mut Trace) -> Result<T>) -> Result<T> {
        let mut trace = Trace::open(&self.traces)?.with_libraries(&self.libraries);
        let result = work(&mut trace)?;
        trace.notices().into_iter().filter(Notice::is_warning).for_each(warn);
        Ok(result)
    }
}

/// The arguments that most subcommands share.
#[derive(clap::Args)]
struct Input {
    #[command(flatten)]
    traces: Traces,
    #[command(flatten)]
    filter: Filter,
}

impl Input {
    fn read<T>(&self, work: impl FnOnce(&mut Trace, &Filter) -> Result<T>) -> Result<T> {
        self.traces.read(|trace| work(trace, &self.filter))
    }
}

/// Walks the part of a trace that the filter needs.
fn walk<'t>(trace: &'t Trace, filter: &Filter, analysis: &mut impl Analysis) -> Result<Walked<'t>> {
    Walk::of(trace, filter).run_pipelined(trace, analysis, progress_bar())
}

/// The status of a command that compares or checks.
fn verdict(holds: bool) -> ExitCode {
    if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Runs `write` on stdout, with styles only where they are wanted. A closed pipe does not change the exit status.
fn print(write: impl FnOnce(&mut BufWriter<anstream::Stdout>) -> io::Result<()>) -> Result<ExitCode> {
    let mut out = BufWriter::new(anstream::stdout());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Cli::Record(record) => record.run(),
            Cli::Report(report) => report.run(),
            Cli::Log(log) => log.run(),
            Cli::Errors(errors) => errors.run(),
            Cli::Leaks(leaks) => leaks.run(),
            Cli::Explain(explain) => explain.run(),
            Cli::View(view) => view.run(),
            Cli::Export(export) => export.run(),
            Cli::Diff(diff) => diff.run(),
            Cli::Baseline(baseline) => baseline.run(),
            Cli::Check(check) => check.run(),
            Cli::Extract(extract) => extract.run(),
            Cli::Replay(replay) => replay.run(),
            Cli::Repro(repro) => repro.run(),
            Cli::Compact(compact) => compact.run(),
            Cli::Doctor => doctor::run(),
            Cli::LibraryPath => library_path::run(),
            Cli::Manuals(manuals) => manuals.run(),
            Cli::Probe(probe) => probe::answer(probe).map(|()| ExitCode::SUCCESS),
        }
    }
}

pub fn main() -> ExitCode {
    Cli::parse().run().unwrap_or_else(|error| {
        // The reader has seen enough, as in `cltrace log | head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        tell(ERROR, "error:", Text::from(format!("{error:#}")));
        ExitCode::from(UNUSABLE)
    })
}
