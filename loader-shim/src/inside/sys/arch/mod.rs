//! The entry points, which need the processor's help to learn their call site.
//!
//! Every route ends in a row's `body`, which takes the call's own arguments as 64-bit words and two
//! more as floats: the return address and the target. No OpenCL function passes a float, so these
//! travel in registers of their own and the real arguments stay where they are.

#[cfg_attr(all(target_arch = "x86_64", not(feature = "portable")), path = "x86_64.rs")]
#[cfg_attr(not(all(target_arch = "x86_64", not(feature = "portable"))), path = "portable.rs")]
mod this;

pub(crate) use this::*;
