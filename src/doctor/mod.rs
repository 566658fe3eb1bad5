//! Checks the machine's OpenCL set-up.

pub mod probe;
