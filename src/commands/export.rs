//! `cltrace export`

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use cltrace_schema::settings;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::Input;
use super::progress::Progress;
use crate::analyse::timeline::Timeline;
use crate::export::chrome::Chrome;
use crate::export::parquet;
use crate::export::perfetto::Perfetto;
use crate::output::pipe::{self, Pipe};
use crate::output::{Destination, FileAccess, folder_of};
use crate::present::style::warn;
use crate::read::Trace;
use crate::view::snapshot;
use crate::walk::filter::Filter;

/// Write a trace for Chrome's or Perfetto's viewer, as a table for SQL, or as cltrace's own viewer in one file
#[derive(clap::Args)]
pub struct ExportArgs {
    /// The file to write. Its extension chooses the format: .json or .json.gz (Chrome), .pftrace (Perfetto), .parquet (a row for each call), or .html (the viewer)
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The format, where the name does not give it, as with /dev/stdout
    #[arg(long, value_parser = settings::Export::ALL.map(|(_, ending)| &ending[1..]))]
    format: Option<String>,
    /// Lock the output's folder, so that of several exports the one that reads last also writes last
    #[arg(long, hide = true)]
    in_turn: bool,
    #[command(flatten)]
    input: Input,
}

impl ExportArgs {
    pub fn run(self) -> Result<ExitCode> {
        let _lock = self.in_turn.then(|| File::open(folder_of(&self.output)).inspect(|folder| _ = folder.lock()));
        self.input.read(|trace, filter| export(trace, filter, &self.output, self.format.as_deref()))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// `format` is an extension without its dot, for a name that has none.
pub fn export(trace: &Trace, filter: &Filter, output: &Path, format: Option<&str>) -> Result<()> {
    let endings = settings::Export::ALL.map(|(_, ending)| ending).join(", ");
    let (format, _) = format
        .map_or_else(|| settings::Export::of(output), |name| settings::Export::of(format!("x.{name}").as_ref()))
        .with_context(|| {
            format!("cannot write {}: the name must end in one of {endings}, or pass --format", output.display())
        })?;
    Destination::new(output, &[])?.write(FileAccess::Private, |file| match format {
        settings::Export::ChromeGzip => {
            let mut gzip = GzEncoder::new(file, Compression::fast());
            pipe::run(&mut gzip, |pipe| write_chrome(trace, filter, pipe))?;
            Ok(gzip.try_finish()?)
        }
        settings::Export::Html => {
            let progress = Progress::new("reading");
            snapshot::write(file, trace, filter, |share| progress.show(share))
        }
        settings::Export::Parquet => {
            parquet::write(file, trace, filter, super::progress_bar())?.hints.iter().for_each(warn);
            Ok(())
        }
        settings::Export::Chrome => pipe::run(file, |pipe| write_chrome(trace, filter, pipe)),
        settings::Export::Perfetto => pipe::run(file, |pipe| write_perfetto(trace, filter, pipe)),
    })
}

fn write_chrome(trace: &Trace, filter: &Filter, pipe: &mut Pipe) -> Result<()> {
    let mut timeline = Timeline::new(Chrome::begin(pipe, trace));
    let walked = super::walk(trace, filter, &mut timeline)?;
    walked.hints.iter().for_each(warn);
    timeline.canvas.finish(&walked)
}

fn write_perfetto(trace: &Trace, filter: &Filter, pipe: &mut Pipe) -> Result<()> {
    let mut timeline = Timeline::new(Perfetto::begin(pipe, trace)?);
    let walked = super::walk(trace, filter, &mut timeline)?;
    walked.hints.iter().for_each(warn);
    timeline.canvas.finish(&walked)
}
