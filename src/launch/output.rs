//! Decides which file or files a recording goes to, and finds them again afterwards.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cltrace_loader_shim::trace_file::{Foreign, TraceFile};
use cltrace_schema::settings::{self, Export, Placeholder};

use crate::read;

pub struct Output {
    /// The trace's name as the shim takes it, with placeholders.
    pub name: OsString,
    pub export: Option<PathBuf>,
    /// Held for the whole run when there is one file, so that it counts as being written.
    pub file: Option<TraceFile>,
    pub run: u64,
}

/// The trace cannot be written. The program runs all the same.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}, so nothing is recorded: {error}", .path.display())]
pub struct Unwritable {
    path: PathBuf,
    error: io::Error,
}

impl Output {
    pub fn create(requested: Option<&Path>, program: &Path, run: u64) -> Result<Output> {
        let Some(requested) = requested else { return Ok(Output::unused_name(program, run)?) };
        let (name, export) = match Export::of(requested) {
            Some((_, trace)) => (trace, Some(settings::expand(requested.as_os_str(), |_| "all".to_owned()))),
            None => (requested.to_owned(), None),
        };
        let mut is_split = false;
        let path = settings::expand(name.as_os_str(), |_| {
            is_split = true;
            String::new()
        });
        if is_split {
            return Ok(Output { name: name.into(), export, file: None, run });
        }
        // A process may still have an old trace mapped, so it is replaced and never truncated.
        if path.metadata().is_ok_and(|old| old.is_file() && old.len() > 0) {
            if !read::file::is_trace(&path) {
                bail!("{} is not a trace, so it is not overwritten; remove it, or choose another name", path.display());
            }
            fs::remove_file(&path).map_err(|error| Unwritable { path: path.clone(), error })?;
        }
        Ok(Output { export, ..Output::single(path, run)? })
    }

    fn unused_name(program: &Path, run: u64) -> Result<Output, Unwritable> {
        let mut names = (0..).map(|attempt| PathBuf::from(settings::default_output(program, attempt)));
        loop {
            match Output::single(names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default(), run) {
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {}
                created => return created,
            }
        }
    }

    fn single(path: PathBuf, run: u64) -> Result<Output, Unwritable> {
        let file =
            TraceFile::join(&path, run, Foreign::Refuse).map_err(|error| Unwritable { path: path.clone(), error })?;
        file.set_supervised(true);
        Ok(Output { name: settings::escape(&path), export: None, file: Some(file), run })
    }

    /// The files of this run so far, with those that other machines have put beside them.
    pub fn files(&self) -> Vec<PathBuf> {
        // NUL is in no name, so it can stand for a placeholder until the rest is escaped.
        let name = settings::expand(&self.name, |_: Placeholder| "\0".to_owned());
        let patterns = [settings::on_host(&name, "\0"), name].map(|name| {
            let parts: Vec<_> = name.to_string_lossy().split('\0').map(glob::Pattern::escape).collect();
            parts.join("?*")
        });
        let matches = patterns.iter().filter_map(|pattern| glob::glob(pattern).ok()).flatten().flatten();
        let own = self.file.as_ref().map(|file| file.path().to_owned());
        let mut files: Vec<_> = own.into_iter().chain(matches).collect();
        files.sort();
        files.dedup();
        files.retain(|path| read::file::TraceFile::open(path).is_ok_and(|file| file.header.run == self.run));
        files
    }
}
