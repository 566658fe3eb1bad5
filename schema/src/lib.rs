//! The contract between the traced process and the `cltrace` command: the API table, the names of
//! OpenCL's constants, the recording settings and the trace format.

#![forbid(unsafe_code)]

pub mod api;
pub mod format;
pub mod image;
pub mod names;
pub mod properties;
pub mod settings;

/// OpenCL's constants, under the names that the specification gives them.
#[allow(non_upper_case_globals)]
pub mod cl {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
