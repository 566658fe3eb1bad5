//! Leaves the walk to the C++ runtime's unwinder, which needs a stack that is in order.

use std::ops::{ControlFlow, Range};

use super::StackFrame;

/// Visits this thread's frames, innermost first.
pub fn walk(_live: Range<usize>, mut visit: impl FnMut(StackFrame) -> ControlFlow<()>) {
    // SAFETY: on Linux this is `_Unwind_Backtrace`, which threads may call at once.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            frame.ip().is_null()
                || visit(StackFrame { address: frame.ip() as usize, location: 0, is_interrupted: false }).is_continue()
        });
    }
}
