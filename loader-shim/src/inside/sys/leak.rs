//! Memory that is never freed. It stays reachable, so that a leak checker in the program is silent.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

#[repr(C)]
struct Leaked<T> {
    earlier: *mut (),
    value: T,
}

pub fn leak<T>(value: T) -> &'static mut T {
    static LATEST: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
    let leaked = Box::leak(Box::new(Leaked { earlier: std::ptr::null_mut(), value }));
    leaked.earlier = LATEST.swap(std::ptr::from_mut(leaked).cast(), Relaxed);
    // The list is never read, and must not be optimised away.
    std::hint::black_box(&LATEST);
    &mut leaked.value
}
