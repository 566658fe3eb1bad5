//! `cltrace library-path`

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use crate::record::library;

pub fn run() -> anyhow::Result<ExitCode> {
    std::io::stdout().write_all(&[library::path()?.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
