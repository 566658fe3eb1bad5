//! Asks the processor for memory before it is read. A miss takes as long as a thousand instructions where the
//! last cache is full, as it is on a shared machine, and with these the misses overlap the work.

use std::rc::Rc;

pub const LINE: usize = 64;

/// The lines that `count` bytes lie in, which is at least one. The address may be any.
#[inline(always)]
pub fn bytes<T>(start: *const T, count: usize) {
    (0..count).step_by(LINE).chain([count - 1]).for_each(|offset| line(start.wrapping_byte_add(offset)));
}

/// The first `count` bytes of a shared value, and the counts before them.
#[inline(always)]
pub fn shared<T: ?Sized>(value: &Rc<T>, count: usize) {
    bytes(Rc::as_ptr(value).cast::<usize>().wrapping_sub(2), 2 * size_of::<usize>() + count);
}

#[inline(always)]
pub fn line<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast())
    };
}

/// For a line that is read once, and so should not push others out of the cache.
#[inline(always)]
pub fn passing<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `line`.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_NTA }>(_address.cast())
    };
}
