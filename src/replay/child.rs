//! Runs the work that calls a driver in a child process. A replay may well crash, and that is then a result to report.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::oclgrind::ReportLog;
use crate::driver::loaders::InstalledLoader;
use crate::read::End;

/// The folder through which a child gets its traces and gives its answer.
const FOLDER: &str = "CLTRACE_REPLAY_CHILD";

pub enum Answer<T> {
    Done(T),
    /// The message of an error.
    Refused(String),
    /// How the child ended.
    Crashed(String),
}

/// Runs this command again, for these traces. There, [`serve`] does the work.
pub fn ask<T: DeserializeOwned>(traces: &[PathBuf], stdout: Stdio) -> Result<Answer<T>> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let list = Vec::from_iter(traces.iter().map(|path| path.as_os_str().as_bytes()));
    std::fs::write(folder.path().join("traces"), list.join(&0))?;
    let mut command = Command::new(std::env::current_exe()?);
    InstalledLoader::with_drivers().pass_to(&mut command);
    let status = command.args(std::env::args_os().skip(1)).env(FOLDER, folder.path()).stdout(stdout).status()?;
    let answer = std::fs::read(folder.path().join("answer")).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    Ok(match (answer, status.signal()) {
        (Some(Ok(done)), _) => Answer::Done(done),
        (Some(Err(message)), _) => Answer::Refused(message),
        (None, Some(signal)) => Answer::Crashed(format!("the replay {}", End::Crashed(signal))),
        (None, None) => Answer::Crashed(format!("the replay ended early, with {status}")),
    })
}

/// In a child, does the work and ends the process. Elsewhere it does nothing.
///
/// # Safety
/// The process has no other thread.
pub unsafe fn serve<T: Serialize>(work: impl FnOnce(Vec<PathBuf>) -> Result<T>) -> Result<()> {
    let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) else { return Ok(()) };
    // SAFETY: the caller's promise, and `prctl` takes plain numbers.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        ReportLog::prepare(folder.join("oclgrind.log"));
    }
    let list = std::fs::read(folder.join("traces"))?;
    let traces = list.split(|byte| *byte == 0).map(|path| OsStr::from_bytes(path).into()).collect();
    let answer = work(traces).map_err(|error| format!("{error:#}"));
    std::fs::write(folder.join("answer"), serde_json::to_vec(&answer)?)?;
    // SAFETY: these have no preconditions. Kernels print through the C library. A driver's own clean-up is left out,
    // since it may wait for a command that never ends.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(0)
    }
}
