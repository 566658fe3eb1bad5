//! `cltrace export`

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use cltrace_schema::settings;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::Input;
use crate::analyse::filter::Filter;
use crate::analyse::timeline::Timeline;
use crate::analyse::walk::Walk;
use crate::present::export::chrome::Chrome;
use crate::present::export::perfetto::Perfetto;
use crate::present::pipe::Pipe;
use crate::read::Trace;

/// Write a trace for Chrome's or Perfetto's viewer
#[derive(clap::Args)]
pub struct Export {
    /// The file to write. Its ending chooses the format: .json or .json.gz (Chrome), or .pftrace (Perfetto)
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Wait for other exports into the same folder, so that the last one read is the last one written
    #[arg(long, hide = true)]
    in_turn: bool,
    #[command(flatten)]
    input: Input,
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        let _turn = self.in_turn.then(|| File::open(folder_of(&self.output)).inspect(|folder| _ = folder.lock()));
        self.input.read(|trace, filter| export(trace, filter, &self.output))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

/// The file appears whole or not at all, and is as private as the trace.
pub fn export(trace: &Trace, filter: &Filter, output: &Path) -> Result<()> {
    let write = || {
        let endings = settings::Export::ALL.map(|(_, ending)| ending).join(", ");
        let (format, _) =
            settings::Export::of(output).with_context(|| format!("the name must end in one of {endings}"))?;
        let file = tempfile::Builder::new().prefix(".cltrace").tempfile_in(folder_of(output))?;
        match format {
            settings::Export::ChromeGzip => {
                let mut compressor = GzEncoder::new(file.as_file(), Compression::fast());
                Pipe::run(&mut compressor, |pipe| write_chrome(trace, filter, pipe))?;
                compressor.finish()?;
            }
            settings::Export::Chrome => Pipe::run(file.as_file(), |pipe| write_chrome(trace, filter, pipe))?,
            settings::Export::Perfetto => Pipe::run(file.as_file(), |pipe| write_perfetto(trace, filter, pipe))?,
        }
        anyhow::Ok(drop(file.persist(output)?))
    };
    write().with_context(|| format!("cannot export to {}", output.display()))
}

fn write_chrome(trace: &Trace, filter: &Filter, pipe: &mut Pipe) -> Result<()> {
    let mut timeline = Timeline::new(Chrome::begin(pipe, trace));
    let walked = Walk::new(filter).all(trace, &mut timeline)?;
    timeline.canvas.finish(&walked)
}

fn write_perfetto(trace: &Trace, filter: &Filter, pipe: &mut Pipe) -> Result<()> {
    let mut timeline = Timeline::new(Perfetto::begin(pipe, trace)?);
    let walked = Walk::new(filter).all(trace, &mut timeline)?;
    timeline.canvas.finish(&walked)
}
