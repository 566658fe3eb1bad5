//! A file that takes its name only once it is whole, and leaves nothing behind if the command is interrupted.

use std::ffi::{CString, c_char, c_int};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use cltrace_loader_shim::machine;

use super::folder_of;

/// The temporary name of the one file that is being staged, for the signal handler.
static TEMPORARY_NAME: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());

pub struct Staged {
    pub file: File,
    path: PathBuf,
    temporary: PathBuf,
    /// It was opened with `O_TMPFILE`, so even SIGKILL leaves nothing behind. NFS does not support that.
    is_unnamed: bool,
}

impl Staged {
    /// The umask applies to `mode`.
    pub fn beside(path: &Path, mode: u32) -> io::Result<Staged> {
        let temporary = folder_of(path).join(format!(".cltrace{:016x}", machine::unique_id()));
        remove_on_signal(&temporary)?;
        let mut options = File::options();
        options.read(true).write(true).mode(mode);
        let unnamed = options.clone().custom_flags(libc::O_TMPFILE).open(folder_of(path)).ok();
        let unnamed = unnamed.filter(|file| link_to(file).exists());
        let is_unnamed = unnamed.is_some();
        let file = unnamed.map_or_else(|| options.create_new(true).open(&temporary), Ok)?;
        Ok(Staged { file, path: path.to_owned(), temporary, is_unnamed })
    }

    pub fn commit(self) -> io::Result<()> {
        if self.is_unnamed {
            let (link, temporary) = (c_string(&link_to(&self.file))?, c_string(&self.temporary)?);
            // SAFETY: both paths are C strings.
            if unsafe {
                libc::linkat(libc::AT_FDCWD, link.as_ptr(), libc::AT_FDCWD, temporary.as_ptr(), libc::AT_SYMLINK_FOLLOW)
            } != 0
            {
                return Err(io::Error::last_os_error());
            }
        }
        fs::rename(&self.temporary, &self.path)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn c_string(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn remove_on_signal(temporary: &Path) -> io::Result<()> {
    extern "C" fn remove_and_die(signal: c_int) {
        // SAFETY: these calls are safe in a handler, and the name is a C string that is never freed.
        unsafe {
            libc::unlink(TEMPORARY_NAME.load(SeqCst));
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    // The previous name is leaked, since a handler on another thread may be reading it.
    TEMPORARY_NAME.store(c_string(temporary)?.into_raw(), SeqCst);
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
            // SAFETY: the handler has the right type. A signal that was ignored, as under `nohup`, stays so.
            unsafe {
                if libc::signal(signal, remove_and_die as *const () as libc::sighandler_t) == libc::SIG_IGN {
                    libc::signal(signal, libc::SIG_IGN);
                }
            }
        }
    });
    Ok(())
}
