//! The one line that the shim may print.

use std::mem::MaybeUninit;
use std::sync::LazyLock;

use super::errand::Errand;
use super::guard::Quiet;

static STDERR_AT_LOAD: LazyLock<Option<(u64, u64)>> = LazyLock::new(stderr_identity);

pub fn prepare() {
    LazyLock::force(&STDERR_AT_LOAD);
}

fn stderr_identity() -> Option<(u64, u64)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` is read only after `fstat` has filled it.
    unsafe { (libc::fstat(2, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
        .map(|status| (status.st_dev, status.st_ino))
}

/// Prints on stderr, unless the program has since put a file of its own there. The errand's table
/// cannot change between the check and the write, and a SIGPIPE ends with its thread.
pub fn say(quiet: &Quiet, text: &str) {
    let line = format!("cltrace: {text}\n");
    Errand::run(quiet, move || {
        if stderr_identity() == *STDERR_AT_LOAD {
            // SAFETY: the pointer and the length are those of `line`.
            unsafe { libc::write(2, line.as_ptr().cast(), line.len()) };
        }
    });
}
