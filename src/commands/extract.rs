//! `cltrace extract`

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::{Traces, print};
use crate::analyse::captures::Captures;
use crate::analyse::programs::Programs;
use crate::export::files;
use crate::export::files::Files;
use crate::output::{Destination, FileAccess};
use crate::present::style::warn;
use crate::units::counted;
use crate::walk::filter::Filter;

/// Write each program's source, options and build log, and each captured launch's memory
#[derive(clap::Args)]
pub struct ExtractArgs {
    /// The folder to write into. `record --override` builds what you edit there
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Overwrite existing files that have other contents
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    traces: Traces,
}

impl ExtractArgs {
    pub fn run(self) -> Result<ExitCode> {
        self.traces.read(|trace| {
            let mut analyses = (Programs::default(), Captures::default());
            super::walk(trace, &Filter::default(), &mut analyses)?;
            let (programs, captures, mut files) = (analyses.0.all, analyses.1.0, Files::new());
            files::add_programs(&mut files, &programs, trace);
            for capture in &captures {
                files::add_capture(&mut files, capture, trace)?;
                capture.refusal().into_iter().for_each(warn);
            }
            write(&self.output, &files, self.force)?;
            print(|out| {
                files.keys().try_for_each(|path| writeln!(out, "{}", self.output.join(path).display()))?;
                writeln!(out, "{} in {}", counted(files.len(), "file"), self.output.display())
            })
        })
    }
}

/// Unless `overwrites` is set, nothing is written if one of the files exists with other contents. No link inside the folder is followed.
pub fn write(folder: &Path, files: &Files, overwrites: bool) -> Result<()> {
    for (name, bytes) in files {
        let mut inner = name.ancestors().filter(|part| !part.as_os_str().is_empty()).map(|part| folder.join(part));
        if let Some(link) = inner.find(|path| path.is_symlink()) {
            bail!("{} is a link, so nothing is written", link.display());
        }
        let path = folder.join(name);
        if !overwrites
            && path.symlink_metadata().is_ok_and(|old| !old.is_file() || fs::read(&path).ok().as_ref() != Some(bytes))
        {
            bail!(
                "{} is there already and differs, so nothing is written; choose another folder, or pass --force",
                path.display()
            );
        }
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    files.iter().try_for_each(|(name, bytes)| {
        let path = folder.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Destination::new(&path, &[])?.write(FileAccess::Private, |mut file| Ok(file.write_all(bytes)?))
    })
}
