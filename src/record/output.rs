//! Decides which file or files a recording goes to, and finds them again afterwards.

use std::ffi::{CString, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cltrace_loader_shim::trace_file::{Appender, Foreign, Mapping, TraceFile, overwritten};
use cltrace_loader_shim::{job, machine};
use cltrace_schema::format::block::BLOCK_HEADER_SIZE;
use cltrace_schema::format::facts::{Ended, Ending, Fact};
use cltrace_schema::settings::{self, Export, Placeholder};

use crate::read;
use crate::read::Trace;

const SPLIT_HELP: &str = "put %r in the name to give each rank of a job its own file";

pub struct Output {
    /// The trace's name as the shim takes it, with placeholders.
    pub name: OsString,
    pub export: Option<ExportTo>,
    /// Held for the whole run when there is one file, so that it counts as being written.
    pub file: Option<TraceFile>,
    /// Space reserved in that file for the run's ending, so that it can be stored on a full disk.
    pub reserved: Option<Mapping>,
    pub run: u64,
}

/// The trace cannot be written. The program runs all the same.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}, so nothing is recorded: {error}", .path.display())]
pub struct Unwritable {
    path: PathBuf,
    error: io::Error,
}

pub enum ExportTo {
    /// One file for the whole run.
    File(PathBuf),
    /// A file beside each trace, with this extension.
    EachTrace(&'static str),
}

impl ExportTo {
    /// A table is read from many files as well as from one. The ranks of a job each have a `record` of their own,
    /// which must not write the same file.
    fn new(requested: &Path, format: Export) -> ExportTo {
        let named = |text: &str| settings::expand(requested.as_os_str(), |_| text.to_owned());
        let is_split = named("all") != named("");
        match Export::ALL.into_iter().find(|(other, _)| *other == format) {
            Some((_, ending)) if is_split && (format == Export::Parquet || job::of_environment().is_some()) => {
                ExportTo::EachTrace(&ending[1..])
            }
            _ => ExportTo::File(named("all")),
        }
    }
}

impl Output {
    pub fn create(requested: Option<&Path>, program: &Path, run: u64) -> Result<Output> {
        let Some(requested) = requested else { return Ok(Output::unused_name(program, run)?) };
        let (name, export) = match Export::of(requested) {
            Some((format, trace)) => (trace, Some(ExportTo::new(requested, format))),
            None => (requested.to_owned(), None),
        };
        let mut is_split = false;
        let path = settings::expand(name.as_os_str(), |_| {
            is_split = true;
            String::new()
        });
        if is_split {
            return Ok(Output { name: name.into(), export, file: None, reserved: None, run });
        }
        if let Some(rank) = another_rank_in(&path) {
            bail!("{} is the trace of rank {rank}, so it is not overwritten; {SPLIT_HELP}", path.display());
        }
        match Output::single(path, run, Foreign::Replace) {
            Err(Unwritable { path, error }) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{} is not a trace, so it is not overwritten; remove it, or choose another name", path.display())
            }
            Err(Unwritable { path, error }) if error.kind() == ErrorKind::ResourceBusy => {
                bail!(
                    "{} is in use by another run, so it is not overwritten; choose another name, or {SPLIT_HELP}",
                    path.display()
                )
            }
            created => Ok(Output { export, ..created? }),
        }
    }

    fn unused_name(program: &Path, run: u64) -> Result<Output, Unwritable> {
        let mut names = settings::default_outputs(program).map(PathBuf::from);
        loop {
            match Output::single(
                names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default(),
                run,
                Foreign::Refuse,
            ) {
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {}
                created => return created,
            }
        }
    }

    fn single(path: PathBuf, run: u64, foreign: Foreign) -> Result<Output, Unwritable> {
        let file = TraceFile::join(&path, run, foreign).map_err(|error| Unwritable { path: path.clone(), error })?;
        file.set_supervised(true);
        Ok(Output { name: settings::escape(&path), export: None, file: Some(file), reserved: None, run })
    }

    /// The files of this run so far, with those that other machines have put beside them.
    pub fn files(&self) -> Vec<PathBuf> {
        // NUL is in no name, so it can stand for a placeholder.
        let name = settings::expand(&self.name, |_: Placeholder| "\0".to_owned());
        let mut files: Vec<_> =
            [settings::on_host(&name, "\0"), name].iter().flat_map(|name| candidates(name)).collect();
        files.sort();
        files.dedup();
        files.retain(|path| read::file::TraceFile::open(path).is_ok_and(|file| file.header.run == self.run));
        files
    }

    /// The name that a process with this pid gives its trace.
    fn name_for(&self, pid: u32) -> PathBuf {
        settings::expand(&self.name, |placeholder| job::value_of(placeholder, pid, job::of_environment().as_ref()))
    }

    /// `size` is about that of the facts that will be stored.
    pub fn reserve(&mut self, size: usize) {
        self.reserved = self.file.as_ref().and_then(|file| file.claim(BLOCK_HEADER_SIZE + size).ok());
    }

    /// Stops holding the file, and returns the files of the run. If there is none, it makes the one that the program
    /// with this pid would have made, so that an earlier run's file is not mistaken for this one's.
    pub fn close(&mut self, pid: u32) -> Result<Vec<PathBuf>, Unwritable> {
        let foreign = if self.file.is_some() { Foreign::Refuse } else { Foreign::SetAside };
        match self.file.take() {
            Some(file) if file.is_in_place() => file.set_supervised(false),
            _ => self.reserved = None,
        }
        let files = self.files();
        if !files.is_empty() {
            return Ok(files);
        }
        let path = self.name_for(pid);
        match TraceFile::join(&path, self.run, foreign) {
            Ok(_) => Ok(vec![path]),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Unwritable { path, error: overwritten() }),
            Err(error) => Err(Unwritable { path, error }),
        }
    }

    /// Stores how a process has ended, if it may be in a trace. A full disk only leaves that unknown.
    pub fn store_ending(&self, pid: u32, ending: Ending) {
        let (time, witness) = (machine::monotonic_nanos(), std::process::id());
        let fact = Fact::Ended(Ended { pid, time, ending, witness, was_signalled_by_witness: false });
        let paths = self.file.as_ref().map_or_else(|| self.files(), |file| vec![file.path().to_owned()]);
        for path in paths.into_iter().filter_map(|path| CString::new(path.into_os_string().into_vec()).ok()) {
            if let Ok(trace) = Appender::open(&path)
                && trace.may_hold(self.run, machine::id(), pid)
            {
                let _ = trace.append(&fact);
            }
        }
    }
}

/// The rank that wrote an existing trace, if it is not this process's rank. That rank may have ended already.
fn another_rank_in(path: &Path) -> Option<u32> {
    let job = job::of_environment()?;
    Trace::open(&[path.to_owned()]).ok()?.launcher_ranks().find(|rank| *rank != job.rank)
}

/// The paths that may be `pattern` with any text in place of each NUL.
fn candidates(pattern: &Path) -> Vec<PathBuf> {
    pattern.components().fold(vec![PathBuf::new()], |folders, component| {
        let parts: Vec<_> = component.as_os_str().as_bytes().split(|byte| *byte == 0).collect();
        let within = |folder: PathBuf| match parts[..] {
            [first, .., last] => {
                let names = fs::read_dir(Path::new(".").join(&folder))
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.file_name());
                let fits = |name: &OsString| name.as_bytes().starts_with(first) && name.as_bytes().ends_with(last);
                names.filter(fits).map(|name| folder.join(name)).collect()
            }
            _ => vec![folder.join(component)],
        };
        folders.into_iter().flat_map(within).collect()
    })
}
