//! Gets records into the trace file. Each thread has a `writer`, which fills a `stream` of its own. What the threads
//! share is in `recording`.

mod activity;
pub mod data;
mod fork;
mod modules;
pub mod notes;
pub mod output;
pub mod recording;
mod stream;
pub mod thread;
pub mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Once};

use recording::Recording;

use super::options::OPTIONS;
use super::sys::signals::KeepErrno;

/// The most that is stored of one blob.
pub const MAX_BLOB: usize = 512 << 20;

/// The recording has stopped, and the user has been told why.
pub struct Stopped;

/// Sets the library up. Another library's constructor may call OpenCL before this library's has run.
pub fn prepare() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        super::sys::prepare();
        LazyLock::force(&OPTIONS);
        fork::prepare();
    });
}

/// Runs a slow path. It leaves `errno` alone. A panic stops the recording, not the program, and gives the default
/// value. If the process dies meanwhile, the trace shows that the tracer's own code was running.
#[inline]
pub fn guarded<T: Default>(work: impl FnOnce() -> T) -> T {
    let _errno = KeepErrno::new();
    let _busy = Recording::attached().map(|recording| recording.activity.mark());
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let _ = catch_unwind(Recording::stop_for_panic);
        T::default()
    })
}
