//! Return addresses, and the modules that they lie in. Symbols are the reader's job.

mod frames;
pub mod loaded;
pub mod modules;
pub mod python;
pub mod unwind;
