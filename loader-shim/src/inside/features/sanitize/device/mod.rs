//! Checks the device's memory with kernels of the sanitizer's own, in the program's queues. Nothing here waits for a
//! command, except briefly at exit.

mod batch;
mod chain;
mod checks;
mod context;
mod launch;
mod queue;
mod tools;

pub use context::{Context, answer_context_query, change_context_references};
pub use launch::launch;
pub use queue::{Queue, after_wait, before_wait, change_queue_references, check_now, collect, end_scans_of};
