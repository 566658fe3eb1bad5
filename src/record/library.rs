//! Puts the cdylib that the command carries where the dynamic linker can load it.

use std::env;
use std::ffi::CString;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use cltrace_loader_shim::trace_file::check_size_limit;
use cltrace_loader_shim::{LIBRARY, LIBRARY_HASH};

pub const FILE_NAME: &str = "libcltrace.so";

/// The library's path: where a package has put it, or else in the first folder that can safely hold it.
pub fn path() -> Result<PathBuf> {
    if let Some(path) = packaged() {
        return Ok(path);
    }
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    let from = |variable, name: &str| env::var_os(variable).map(|folder| Path::new(&folder).join(name));
    let temporary = format!("cltrace-{user}");
    let folders = [
        from("XDG_CACHE_HOME", "cltrace"),
        from("HOME", ".cache/cltrace"),
        from("XDG_RUNTIME_DIR", "cltrace"),
        from("TMPDIR", &temporary),
        Some(Path::new("/tmp").join(&temporary)),
        Some(Path::new("/var/tmp").join(&temporary)),
    ];
    let mut problems = Vec::new();
    for folder in folders.into_iter().flatten() {
        match extract(&folder, user) {
            Ok(path) => return Ok(path),
            Err(error) => problems.push(format!("{}: {error}", folder.display())),
        }
    }
    bail!("no folder can hold the library; set XDG_CACHE_HOME to one ({})", problems.join("; "))
}

fn packaged() -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    let path = command.ancestors().nth(2)?.join("lib/cltrace").join(FILE_NAME);
    // Use it only if it is as well protected as the command itself.
    let (library, command) = (path.parent()?.metadata().ok()?, command.metadata().ok()?);
    let is_as_safe = library.uid() == command.uid() && library.mode() & 0o002 == 0;
    (is_as_safe && can_be_preloaded(&path) && is_intact(&path)).then_some(path)
}

/// The linker splits `LD_PRELOAD` at a space or colon, and expands `$`.
fn can_be_preloaded(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
}

/// The modification time that an unpacked library is given. It is made from the library's hash, so it differs
/// between builds, and any later change to the file replaces it.
fn build_stamp() -> SystemTime {
    const YEAR_2001: u64 = 1_000_000_000;
    SystemTime::UNIX_EPOCH
        + Duration::from_secs(YEAR_2001 + xxhash_rust::xxh3::xxh3_64(LIBRARY_HASH.as_bytes()) % (YEAR_2001 / 2))
}

/// The file is compared only if it lacks the stamp, since reading it adds milliseconds to each run.
fn is_intact(path: &Path) -> bool {
    let present = path.metadata().ok().filter(|present| present.len() == LIBRARY.len() as u64);
    present.is_some_and(|present| {
        present.modified().ok() == Some(build_stamp()) || fs::read(path).is_ok_and(|bytes| bytes == LIBRARY)
    })
}

fn extract(base: &Path, user: u32) -> Result<PathBuf> {
    ensure!(can_be_preloaded(base), "the name is relative, or has a space, colon or $");
    DirBuilder::new().recursive(true).mode(0o755).create(base)?;
    let owner = base.symlink_metadata()?;
    ensure!(owner.is_dir() && owner.uid() == user && owner.mode() & 0o022 == 0, "others can write there");
    ensure!(allows_exec(base), "it is mounted noexec");

    let folder = base.join(LIBRARY_HASH);
    let path = folder.join(FILE_NAME);
    if !is_intact(&path) {
        check_size_limit(LIBRARY.len() as u64)?;
        DirBuilder::new().recursive(true).mode(0o755).create(&folder)?;
        let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile_in(&folder)?;
        file.write_all(LIBRARY)?;
        // The stamp must not reach the disk before the bytes. Some file systems support neither call.
        let _ = file.as_file().sync_data().and_then(|()| file.as_file().set_modified(build_stamp()));
        file.persist(&path)?;
    }
    // Under a plain preload, the library finds the command through this link. The link is optional.
    let _ = link_command(&folder);
    Ok(path)
}

fn link_command(folder: &Path) -> Result<()> {
    let (command, link) = (env::current_exe()?, folder.join("cltrace"));
    if !link.read_link().is_ok_and(|target| target == command) {
        tempfile::Builder::new().make_in(folder, |name| std::os::unix::fs::symlink(&command, name))?.persist(link)?;
    }
    Ok(())
}

fn allows_exec(folder: &Path) -> bool {
    let (Ok(name), mut status) = (CString::new(folder.as_os_str().as_bytes()), std::mem::MaybeUninit::uninit()) else {
        return false;
    };
    // SAFETY: `status` is read only after `statvfs` has filled it.
    unsafe {
        libc::statvfs(name.as_ptr(), status.as_mut_ptr()) != 0 || status.assume_init().f_flag & libc::ST_NOEXEC == 0
    }
}
