//! The contract between the traced process and the `cltrace` command: the API table, the names of
//! OpenCL's constants, the recording settings and the trace format.

#![forbid(unsafe_code)]

pub mod api;
pub mod format;
pub mod names;
pub mod properties;
pub mod settings;
