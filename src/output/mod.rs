//! Writes the files that a command makes. It follows links, writes into a pipe or a terminal, and never replaces a
//! trace, an input or a device. A regular file appears whole or not at all.

pub mod pipe;
mod staged;
pub(crate) mod threads;

use std::fs::{self, File, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cltrace_loader_shim::trace_file::{follow_links, is_descriptor};
pub use staged::Staged;

use crate::read::file::is_trace;

/// Who may read a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileAccess {
    /// Only its owner, as with a trace.
    Private,
    /// As for the file that it replaces, or else as the umask says.
    Shared,
}

/// A path that has been checked as safe to write.
pub struct Destination {
    given: PathBuf,
    /// Where the links lead.
    path: PathBuf,
    old: Option<Metadata>,
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

impl Destination {
    /// `inputs` are the files that the command reads, besides traces.
    pub fn new(given: &Path, inputs: &[&Path]) -> Result<Destination> {
        let destination =
            Destination { given: given.to_owned(), path: follow_links(given), old: given.metadata().ok() };
        let check = |old: &Metadata| {
            let is_same = |input: &&Path| {
                input.metadata().is_ok_and(|input| (input.dev(), input.ino()) == (old.dev(), old.ino()))
            };
            ensure!(!old.is_dir(), "it is a folder");
            ensure!(!old.file_type().is_block_device(), "it is a block device");
            ensure!(!old.is_file() || !is_trace(given), "it is a trace, so it is not overwritten");
            ensure!(!old.is_file() || !inputs.iter().any(is_same), "this command reads it, so it is not overwritten");
            Ok(())
        };
        destination.old.iter().try_for_each(check).with_context(|| destination.failure())?;
        Ok(destination)
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.given.display())
    }

    /// Whether it is a pipe, a device or an open descriptor, which is written into and not replaced.
    pub fn is_stream(&self) -> bool {
        is_descriptor(&self.path) || self.old.as_ref().is_some_and(|old| !old.is_file())
    }

    pub fn write(&self, access: FileAccess, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        if self.is_stream() {
            return self.append(write);
        }
        let attempt = || {
            let staged = Staged::beside(&self.path, if access == FileAccess::Private { 0o600 } else { 0o666 })?;
            if let Some(old) = self.old.as_ref().filter(|_| access == FileAccess::Shared) {
                // Some file systems have no modes to set.
                let _ = staged.file.set_permissions(fs::Permissions::from_mode(old.mode()));
            }
            write(&staged.file)?;
            ensure!(!is_trace(&self.path), "a trace has been written there in the meantime");
            Ok(staged.commit()?)
        };
        attempt().with_context(|| self.failure())
    }

    pub fn append(&self, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        let attempt = || write(&File::options().create(true).append(true).open(&self.path)?);
        attempt().with_context(|| self.failure())
    }
}
