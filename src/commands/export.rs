//! `cltrace export`

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use cltrace_schema::settings;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::Input;
use crate::analyse::filter::Filter;
use crate::analyse::walk::Walk;
use crate::present::chrome::Chrome;
use crate::read::Trace;

/// Write a trace for Chrome's or Perfetto's viewer
#[derive(clap::Args)]
pub struct Export {
    /// The file to write. Its ending chooses the format: .json or .json.gz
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
        let _turn =
            self.in_turn.then(|| File::open(folder_of(&self.output)).inspect(|folder| _ = folder.lock()));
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
            settings::Export::Chrome => write_chrome(trace, filter, file.as_file())?,
            settings::Export::ChromeGzip => {
                let mut compressor = GzEncoder::new(file.as_file(), Compression::fast());
                write_chrome(trace, filter, &mut compressor)?;
                compressor.finish()?;
            }
        }
        anyhow::Ok(drop(file.persist(output)?))
    };
    write().with_context(|| format!("cannot export to {}", output.display()))
}

fn write_chrome(trace: &Trace, filter: &Filter, out: impl Write) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 18, out);
    let mut chrome = Chrome::begin(&mut out, trace)?;
    let catalog = Walk::new(filter).all(trace, |call, objects| Ok(chrome.add(call, objects)?))?;
    chrome.finish(trace, &catalog)?;
    Ok(out.flush()?)
}
