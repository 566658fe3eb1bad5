//! The library that runs inside a traced process.
//!
//! With the private `inside` feature this crate is that library. Without it, it holds the library's
//! bytes for the `cltrace` command. Both sides use [`trace_file`] to add to a trace, and [`opencl`] to call a driver.

#[cfg(not(all(
    target_os = "linux",
    target_pointer_width = "64",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("cltrace needs Linux on x86-64 or aarch64");

#[cfg(feature = "inside")]
mod inside;
pub mod job;
pub mod machine;
pub mod opencl;
pub mod ranges;
pub mod secrets;
pub mod trace_file;
pub mod unrecorded;
pub mod vendors;

/// The cdylib.
#[cfg(not(feature = "inside"))]
pub static LIBRARY: &[u8] = include_bytes!(env!("CLTRACE_LIBRARY"));

/// A hash of [`LIBRARY`], in hexadecimal.
#[cfg(not(feature = "inside"))]
pub const LIBRARY_HASH: &str = env!("CLTRACE_LIBRARY_HASH");
