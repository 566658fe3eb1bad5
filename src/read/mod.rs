//! From files to calls in order of time.
//!
//! [`file`] finds the blocks, [`Trace`] gathers the facts, and [`Calls`] merges the streams. A trace
//! may come from a bug report, so nothing here trusts it.

mod batch;
mod blobs;
mod call;
pub mod callers;
mod calls;
mod catalog;
pub mod checkpoint;
mod clock;
mod cursor;
pub mod endings;
pub mod file;
mod location;
mod missing;
mod names;
mod notice;
pub mod pipeline;
mod process;
pub mod stored;
pub mod symbols;
mod trace;

pub use batch::CallSlice;
pub use call::{Call, CallPath, Origin};
pub use calls::{Calls, SplitPoint, StreamPositions};
pub use catalog::{Catalog, Site, Thread};
pub use endings::End;
pub use notice::Notice;
pub use process::{Process, command_line};
pub use trace::Trace;
