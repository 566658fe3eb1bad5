//! Walks the calling thread's native frames.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "other.rs")]
mod this;

pub use this::walk;

#[derive(Clone, Copy)]
pub struct StackFrame {
    /// The return address.
    pub address: usize,
    /// Where it lies on the stack, or 0.
    pub location: usize,
    /// A signal has interrupted its function, which has made no call.
    pub is_interrupted: bool,
}
