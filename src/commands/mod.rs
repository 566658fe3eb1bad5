//! The command line. Each subcommand has a file of its own.

mod doctor;
mod errors;
mod explain;
mod export;
mod leaks;
mod library_path;
mod log;
mod record;
mod report;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::analyse::filter::Filter;
use crate::launch::probe::{self, Probe};
use crate::present::style::{ERROR, tell, warn};
use crate::read::Trace;
use crate::units::Text;

/// Bad usage, or input that cannot be read.
const UNUSABLE: u8 = 2;

/// Traces an unmodified OpenCL program: what it called, why a call failed, and where the time went
#[derive(Parser)]
#[command(name = "cltrace", version, max_term_width = 100, after_help = "Start with: cltrace record -- ./your-program")]
pub enum Cli {
    Record(record::Record),
    Report(report::Report),
    Log(log::Log),
    Errors(errors::Errors),
    Leaks(leaks::Leaks),
    Explain(explain::Explain),
    Export(export::Export),
    /// Check this machine's OpenCL loader, drivers and devices, and try tracing them
    Doctor,
    /// Print the path of the library, for LD_PRELOAD or OPENCL_LAYERS
    LibraryPath,
    #[command(subcommand, hide = true)]
    Probe(Probe),
}

/// What every reader takes.
#[derive(clap::Args)]
struct Input {
    /// The trace. Several are read as one run
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

impl Input {
    /// Opens the traces, and says afterwards what was wrong with them.
    fn read<T>(&self, work: impl FnOnce(&mut Trace, &Filter) -> Result<T>) -> Result<T> {
        let mut trace = Trace::open(&self.traces)?;
        let result = work(&mut trace, &self.filter)?;
        trace.notices().into_iter().for_each(warn);
        Ok(result)
    }
}

/// Runs `write` on stdout, with styles only where they are wanted.
fn print(write: impl FnOnce(&mut BufWriter<anstream::Stdout>) -> io::Result<()>) -> Result<ExitCode> {
    let mut out = BufWriter::new(anstream::stdout());
    write(&mut out).and_then(|()| out.flush())?;
    Ok(ExitCode::SUCCESS)
}

pub fn main() -> ExitCode {
    let result = match Cli::parse() {
        Cli::Record(record) => record.run(),
        Cli::Report(report) => report.run(),
        Cli::Log(log) => log.run(),
        Cli::Errors(errors) => errors.run(),
        Cli::Leaks(leaks) => leaks.run(),
        Cli::Explain(explain) => explain.run(),
        Cli::Export(export) => export.run(),
        Cli::Doctor => doctor::run(),
        Cli::LibraryPath => library_path::run(),
        Cli::Probe(probe) => probe::answer(probe).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        // The reader has seen enough, as in `cltrace log | head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        tell(ERROR, "error:", Text::from(format!("{error:#}")));
        ExitCode::from(UNUSABLE)
    })
}
