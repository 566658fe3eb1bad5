//! Gives the program a wrapper in place of an extension function's address. Each platform has its
//! own function, and so gets its own stub.

use std::ffi::CStr;

use cltrace_schema::api::Element;
use cltrace_schema::cl::{CL_DEVICE_EXTENSIONS_WITH_VERSION, CL_DEVICE_TYPE_ALL};
use cltrace_schema::format::bytes::word;

use super::{WRAPPERS, Wrapper};
use crate::inside::api::{Call, Returned};
use crate::inside::driver::Driver;
use crate::inside::features::{Hook, markers};
use crate::inside::sys::library;
use crate::inside::sys::memory::Memory;
use crate::inside::sys::signals::SignalsBlocked;
use crate::opencl::OpenCl;

#[derive(Default)]
pub struct ExtensionAddress;

impl Hook for ExtensionAddress {
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let [.., name] = *call.args else { return };
        let address = returned.result as usize;
        let _blocked = SignalsBlocked::new();
        if address == 0 && name != 0 {
            let name = Memory::unproven(call.args).string(name, 64);
            returned.result = name.and_then(|name| markers::function(&name)).map_or(0, |function| function as u64);
        }
        // A loader that hands out its own exports hands out the shim's, which already record.
        if address == 0 || name == 0 || library::is_own(address) {
            return;
        }
        // SAFETY: the driver found a function by this name, so it is a C string.
        let name = unsafe { CStr::from_ptr(name as *const _) };
        returned.result = super::stub_for(wrapper_for(call, name), name, address) as u64;
    }
}

/// Of the rows with this name, the one for the platform's version of the extension.
fn wrapper_for(call: &Call, name: &CStr) -> Option<&'static Wrapper> {
    let mut named = WRAPPERS.iter().filter(|wrapper| wrapper.plan.name == name);
    let is_older = |(extension, limit)| extension_version(call, extension).is_some_and(|version| version < limit);
    let older = named.clone().find(|wrapper| wrapper.plan.before.is_some_and(is_older));
    older.or_else(|| named.find(|wrapper| wrapper.plan.before.is_none()))
}

fn extension_version(call: &Call, extension: &str) -> Option<u32> {
    let driver = Driver::of(call)?;
    // SAFETY: the platform has just answered for the program, or comes from the loader, and the
    // devices come from the platform.
    unsafe {
        let platform = match *call.args {
            [platform @ (1..), _] => platform,
            _ => *driver.get_platform_ids().ok()?.first()?,
        };
        driver.get_device_ids(platform, CL_DEVICE_TYPE_ALL).ok()?.into_iter().find_map(|device| {
            let list: Vec<u8> = driver.get_device_info(device, CL_DEVICE_EXTENSIONS_WITH_VERSION).array().ok()?;
            let is_it = |entry: &&[u8]| entry[4..].split(|byte| *byte == 0).next() == Some(extension.as_bytes());
            list.chunks_exact(Element::NameVersion.size()).find(is_it).map(|entry| word(&entry[..4]) as u32)
        })
    }
}
