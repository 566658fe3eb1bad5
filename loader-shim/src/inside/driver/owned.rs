//! A reference to an OpenCL object that the tracer holds.

use super::Driver;
use crate::opencl::{Handle, Result};

/// It is released when it is dropped, which calls the driver. So it must not be dropped under a lock.
pub struct Owned {
    pub handle: Handle,
    release: unsafe fn(Driver, Handle) -> Result<()>,
}

impl Owned {
    /// # Safety
    /// The caller has a reference to `handle` and gives it up, and `release` is the function for its kind.
    pub unsafe fn new(handle: Handle, release: unsafe fn(Driver, Handle) -> Result<()>) -> Owned {
        Owned { handle, release }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        let _ = Driver::known().map(|driver| unsafe { (self.release)(driver, self.handle) });
    }
}
