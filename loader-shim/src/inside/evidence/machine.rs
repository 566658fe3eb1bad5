//! Evidence about what the machine has, for a program that found no platform or no device.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;

use crate::inside::attach::driver::Driver;
use crate::inside::stacks::loaded;
use crate::inside::sys::errand::Errand;
use crate::inside::sys::guard::Quiet;
use crate::inside::wrap::{Call, Returned, slot};
use crate::vendors::Loader;

/// The machine does not change, and a program may ask in a loop. Two threads may both gather it,
/// so that neither waits for the other while it holds the dynamic linker's lock.
fn once(known: &OnceLock<Vec<Evidence>>, gather: impl FnOnce() -> Option<Vec<Evidence>>) -> Option<Vec<Evidence>> {
    if known.get().is_none() {
        let _ = known.set(gather()?);
    }
    known.get().cloned()
}

pub unsafe fn machine(driver: Driver, _call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    static KNOWN: OnceLock<Vec<Evidence>> = OnceLock::new();
    matches!(returned.status, CL_DEVICE_NOT_FOUND | CL_DEVICE_NOT_AVAILABLE | CL_INVALID_PLATFORM | CL_INVALID_DEVICE)
        .then_some(())?;
    // SAFETY: the handles come from the loader.
    once(&KNOWN, || unsafe {
        let device = |handle| {
            (
                handle,
                driver.answers(
                    slot::clGetDeviceInfo,
                    &[handle],
                    &[CL_DEVICE_NAME, CL_DEVICE_TYPE, CL_DEVICE_AVAILABLE],
                ),
            )
        };
        let platform = |handle| Evidence::Platform {
            handle,
            answers: driver.answers(slot::clGetPlatformInfo, &[handle], &[CL_PLATFORM_NAME]),
            devices: driver.devices(handle).into_iter().map(device).collect(),
        };
        Some(driver.list(slot::clGetPlatformIDs, &[])?.into_iter().map(platform).collect())
    })
}

pub unsafe fn vendors(_driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    static KNOWN: OnceLock<Vec<Evidence>> = OnceLock::new();
    if returned.status != CL_PLATFORM_NOT_FOUND_KHR {
        return None;
    }
    once(&KNOWN, || {
        let quiet = Quiet::new();
        let path = PathBuf::from(OsString::from_vec(loaded::containing(call.target.address())?.name.into_bytes()));
        let (mut vendors, loader) = Errand::run(&quiet, move || {
            let (loader, variable) = (Loader::read(&path)?, |name: &str| std::env::var(name).ok());
            let path = path.to_string_lossy().into_owned();
            Some((loader.vendors(variable), Evidence::Loader { path, ignored: loader.ignored(variable) }))
        })?;
        drop(quiet);
        for vendor in vendors.files.iter_mut().filter(|vendor| vendor.problem.is_none()) {
            // SAFETY: the loader has just loaded the same library, or tried to.
            vendor.problem = unsafe { crate::vendors::load(&vendor.library) }.err();
        }
        Some(vec![Evidence::Vendors(vendors), loader])
    })
}
