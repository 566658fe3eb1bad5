//! From files to calls in order of time.
//!
//! [`file`] finds the blocks, [`Trace`] gathers the facts, and [`Calls`] merges the streams. A trace
//! may come from a bug report, so nothing here trusts it.

mod batch;
mod blobs;
mod call;
mod calls;
mod catalog;
pub mod checkpoint;
mod clock;
mod cursor;
pub mod endings;
pub mod file;
mod missing;
mod notice;
pub mod pipeline;
mod process;
pub mod stored;
pub mod symbols;
mod trace;

pub use batch::CallSlice;
pub use call::{Call, Origin};
pub use calls::{Calls, SplitPoint, StreamPositions};
pub use catalog::{Catalog, Site, Thread};
pub use endings::End;
pub use notice::Notice;
pub use process::{Process, command_line};
pub use trace::Trace;
