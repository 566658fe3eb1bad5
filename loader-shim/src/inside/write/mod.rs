//! Gets records into the file. Each thread has a `writer`, which fills a `stream` of its own; what
//! the threads share is in `process`.

mod activity;
pub mod output;
pub mod process;
mod stream;
pub mod writer;
