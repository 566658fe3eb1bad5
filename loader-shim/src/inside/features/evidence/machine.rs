//! Evidence about what the machine has, for a program that found no platform or no device.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;

use super::answers;
use crate::inside::api::{Call, Returned};
use crate::inside::driver::Driver;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::loaded;
use crate::inside::sys::signals::SignalsBlocked;
use crate::opencl::OpenCl;
use crate::vendors::Loader;

/// The machine does not change, and a program may ask in a loop. Two threads may both gather it,
/// so that neither waits for the other while it holds the dynamic linker's lock.
fn once(known: &OnceLock<Vec<Evidence>>, gather: impl FnOnce() -> Option<Vec<Evidence>>) -> Option<Vec<Evidence>> {
    if known.get().is_none() {
        let _ = known.set(gather()?);
    }
    known.get().cloned()
}

pub unsafe fn platforms(driver: Driver, _call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    const DEVICE: [u32; 3] = [CL_DEVICE_NAME, CL_DEVICE_TYPE, CL_DEVICE_AVAILABLE];
    static KNOWN: OnceLock<Vec<Evidence>> = OnceLock::new();
    if ![CL_DEVICE_NOT_FOUND, CL_DEVICE_NOT_AVAILABLE, CL_INVALID_PLATFORM, CL_INVALID_DEVICE]
        .contains(&returned.status)
    {
        return None;
    }
    // SAFETY: the handles come from the loader.
    once(&KNOWN, || unsafe {
        let device = |handle| (handle, answers(&DEVICE, |query| driver.get_device_info(handle, query)));
        let platform = |handle| Evidence::Platform {
            handle,
            answers: answers(&[CL_PLATFORM_NAME], |query| driver.get_platform_info(handle, query)),
            devices: driver.get_device_ids(handle, CL_DEVICE_TYPE_ALL).into_iter().flatten().map(device).collect(),
        };
        Some(driver.get_platform_ids().ok()?.into_iter().map(platform).collect())
    })
}

pub unsafe fn vendors(_driver: Driver, call: &Call, returned: &Returned) -> Option<Vec<Evidence>> {
    static KNOWN: OnceLock<Vec<Evidence>> = OnceLock::new();
    if returned.status != CL_PLATFORM_NOT_FOUND_KHR {
        return None;
    }
    once(&KNOWN, || {
        let blocked = SignalsBlocked::new();
        let path = PathBuf::from(OsString::from_vec(loaded::containing(call.target.address())?.name.into_bytes()));
        let (mut vendors, loader) = IsolatedThread::run(&blocked, move || {
            let (loader, variable) = (Loader::read(&path)?, |name: &str| std::env::var(name).ok());
            let path = path.to_string_lossy().into_owned();
            Some((loader.vendors(variable), Evidence::Loader { path, ignored: loader.ignored(variable) }))
        })?;
        drop(blocked);
        for vendor in vendors.files.iter_mut().filter(|vendor| vendor.problem.is_none()) {
            // SAFETY: the loader has just loaded the same library, or tried to.
            vendor.problem = unsafe { crate::vendors::load(&vendor.library) }.err();
        }
        Some(vec![Evidence::Vendors(vendors), loader])
    })
}
