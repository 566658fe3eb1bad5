//! Ways to use the system that the program cannot notice.

pub mod clock;
pub mod errand;
pub mod fork;
pub mod guard;
mod heap;
mod keep;
pub mod lock;
pub mod message;
pub mod trouble;
pub mod truncation;

pub use keep::keep;

/// `None` when there is no memory for so many, where `vec!` would end the process.
pub fn zeros(count: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(count).ok()?;
    bytes.resize(count, 0);
    Some(bytes)
}

/// Answers a `clGet*Info` query with `bytes`, and returns its status.
///
/// # Safety
/// `value` is null or has room for `size` bytes, and `size_ret` is null or writable.
pub unsafe fn answer(bytes: &[u8], size: usize, value: *mut u8, size_ret: *mut usize) -> i32 {
    if !value.is_null() && size < bytes.len() {
        return cltrace_schema::cl::CL_INVALID_VALUE;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if !value.is_null() {
            value.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        if !size_ret.is_null() {
            size_ret.write_unaligned(bytes.len());
        }
    }
    0
}
