//! Times commands on the device. The tracer holds an event for each command, and reads the finished
//! ones in batches at the program's own synchronisation points. It never flushes or waits.

mod callback;
mod commands;
mod events;
mod hiding;
mod profiling;
mod queue;
mod queues;
mod sampling;

pub use callback::EventCallback;
pub use commands::{Command, Finish, WaitForEvents};
pub use hiding::{CollectBeforeRelease, CountQuery, EventInfo, ProfilingInfo, QueueInfo};
pub use profiling::{CreateQueue, ReleaseQueue, RetainQueue, SetQueueProperty};
pub use sampling::KernelNames;
