//! All that is specific to a processor, with one file for each.
//!
//! Every route ends in a row's `body`, which takes the call's own arguments as 64-bit words and two
//! more as floats: the return address and the target. No OpenCL function passes a float, so these
//! travel in registers of their own and the real arguments stay where they are.
//!
//! `linker_hook!` interposes a function of the dynamic linker. Its `$route` gets three arguments and then the caller's
//! address, and returns the function that answers, which gets the same four. The hook ends in a jump, so the C library
//! still sees the real caller, on whom `RTLD_NEXT`, `RTLD_DEFAULT` and the search for a library depend.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod this;

pub(crate) use this::*;

/// Where a signal's frame holds the state of the function that it interrupted.
pub struct SignalContext {
    /// The start of the registers, which lie in DWARF's order.
    pub registers: u64,
    pub next_instruction: u64,
}
