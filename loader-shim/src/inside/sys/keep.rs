//! Memory that is never freed. It stays reachable, so that a leak checker in the program is silent.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

#[repr(C)]
struct Kept<T> {
    earlier: *mut (),
    value: T,
}

pub fn keep<T>(value: T) -> &'static mut T {
    static LATEST: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
    let kept = Box::leak(Box::new(Kept { earlier: std::ptr::null_mut(), value }));
    kept.earlier = LATEST.swap(std::ptr::from_mut(kept).cast(), Relaxed);
    // The list is never read, and must not be optimised away.
    std::hint::black_box(&LATEST);
    &mut kept.value
}
