//! Gives the program a wrapper in place of an extension function's address. Each platform has its
//! own function, and so gets its own stub.

use std::ffi::CStr;

use cltrace_schema::api::Element;
use cltrace_schema::cl::CL_DEVICE_EXTENSIONS_WITH_VERSION;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::facts::Fact;

use super::Hook;
use crate::inside::attach::driver::Driver;
use crate::inside::attach::{bindings, library};
use crate::inside::steer::markers;
use crate::inside::sys::guard::{Quiet, contained};
use crate::inside::wrap::memory::Memory;
use crate::inside::wrap::{Call, Returned, WRAPPERS, Wrapper, slot};
use crate::inside::write::process::Process;

#[derive(Default)]
pub struct ExtensionAddress;

impl Hook for ExtensionAddress {
    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        let [.., name] = *call.args else { return };
        let address = returned.result as usize;
        let _quiet = Quiet::new();
        if address == 0 && name != 0 {
            let name = Memory::unproven(call).string(name, 64);
            returned.result = name.and_then(|name| markers::function(&name)).map_or(0, |function| function as u64);
        }
        // A loader that hands out its own exports hands out the shim's, which already record.
        if address == 0 || name == 0 || library::is_own(address) {
            return;
        }
        // SAFETY: the driver found a function by this name, so it is a C string.
        let name = unsafe { CStr::from_ptr(name as *const _) };
        match wrapper_for(call, name).and_then(|wrapper| bindings::bind(wrapper.body as usize, address)) {
            Some(stub) => returned.result = stub as u64,
            None => {
                let function = name.to_string_lossy().into_owned();
                contained(|| Process::current()?.state(&Fact::Untraced { function }));
            }
        }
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
    let driver = Driver::beside(call)?;
    let mut platform = if let [platform, _] = *call.args { platform } else { 0 };
    // SAFETY: the platform has just answered for the program, or comes from the loader, and the
    // devices come from the platform.
    unsafe {
        if platform == 0 && driver.call(slot::clGetPlatformIDs, &[1, &raw mut platform as u64, 0]) != 0 {
            return None;
        }
        driver.devices(platform).into_iter().find_map(|device| {
            let list = driver.query(slot::clGetDeviceInfo, &[device, CL_DEVICE_EXTENSIONS_WITH_VERSION.into()])?;
            let is_it = |entry: &&[u8]| entry[4..].split(|byte| *byte == 0).next() == Some(extension.as_bytes());
            list.chunks_exact(Element::NameVersion.size()).find(is_it).map(|entry| word(&entry[..4]) as u32)
        })
    }
}
