//! The one line that the shim may print.

use std::mem::MaybeUninit;
use std::sync::LazyLock;

use super::isolated_thread::IsolatedThread;
use super::signals::SignalsBlocked;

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

/// Prints on stderr, unless the program has since put a file of its own there. The isolated thread's
/// descriptors cannot change between the check and the write, and a SIGPIPE ends with that thread.
pub fn say(blocked: &SignalsBlocked, text: &str) {
    let line = format!("cltrace: {text}\n");
    IsolatedThread::run(blocked, move || {
        if stderr_identity() == *STDERR_AT_LOAD {
            // SAFETY: the pointer and the length are those of `line`.
            unsafe { libc::write(2, line.as_ptr().cast(), line.len()) };
        }
    });
}
