//! The devices of this machine, and which one stands in for a recorded device.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cltrace_loader_shim::opencl::{Handle, OpenCl};
use cltrace_schema::cl::*;

use super::oclgrind;
use crate::driver::SystemLoader;
use crate::model::detail::Device;
use crate::units::{Text, listed};

pub struct LocalDevice {
    pub cl: SystemLoader,
    pub platform: Handle,
    pub handle: Handle,
    pub name: Text,
    extensions: String,
}

/// The first of the devices stands in for any whose name none of them has.
#[derive(Clone)]
pub struct DeviceChoice(Vec<Rc<LocalDevice>>);

impl LocalDevice {
    /// The answer to a query whose value is a number, or 0.
    pub fn number(&self, query: u32) -> u64 {
        // SAFETY: the loader has listed the device.
        let answer = unsafe { self.cl.get_device_info(self.handle, query) }.array::<u8>();
        answer.ok().filter(|bytes| bytes.len() <= 8).map_or(0, |bytes| cltrace_schema::format::bytes::word(&bytes))
    }

    pub fn takes_il(&self) -> bool {
        // SAFETY: the loader has listed the device.
        unsafe { self.cl.get_device_info(self.handle, CL_DEVICE_IL_VERSION) }.text().is_ok_and(|text| !text.is_empty())
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.split_whitespace().any(|extension| extension == name)
    }

    pub fn is(&self, recorded: Option<&Device>) -> bool {
        recorded.is_some_and(|recorded| recorded.name == self.name)
    }
}

impl DeviceChoice {
    /// `wanted` is a device's number, or a part of its name or of its platform's.
    pub fn new(wanted: Option<&str>) -> Result<DeviceChoice> {
        let cl = match wanted.filter(|wanted| oclgrind::is_meant(wanted)) {
            Some(_) => SystemLoader::open_file(oclgrind::library()?.as_os_str())?,
            None => SystemLoader::open()?,
        };
        let devices = devices_of(cl);
        ensure!(!devices.is_empty(), "this machine has no OpenCL device; `cltrace doctor` says why");
        let Some(wanted) = wanted.map(str::to_lowercase) else {
            return Ok(DeviceChoice(devices.into_iter().map(|(device, _)| device).collect()));
        };
        let by_number = wanted.parse().ok().and_then(|number: usize| devices.get(number));
        let by_name = || devices.iter().find(|(device, _)| device.name.to_lowercase().contains(&wanted));
        let found =
            by_number.or_else(by_name).or_else(|| devices.iter().find(|(_, platform)| platform.contains(&wanted)));
        let all = devices.iter().enumerate().map(|(number, (device, _))| format!("device {number} ({})", device.name));
        let (device, _) = found.with_context(|| format!("no such device; this machine has {}", listed(all)))?;
        Ok(DeviceChoice(vec![device.clone()]))
    }

    pub fn pick(&self, recorded: Option<&Device>) -> &Rc<LocalDevice> {
        self.0.iter().find(|device| device.is(recorded)).unwrap_or(&self.0[0])
    }

    pub fn is_oclgrind(&self) -> bool {
        self.0.iter().all(|device| oclgrind::is_meant(&device.name))
    }
}

/// Each with its platform's name and suffix, such as `pocl`, in lower case.
fn devices_of(cl: SystemLoader) -> Vec<(Rc<LocalDevice>, String)> {
    let mut devices = Vec::new();
    // SAFETY: the handles come from the loader.
    unsafe {
        for platform in cl.get_platform_ids().unwrap_or_default() {
            let names = [CL_PLATFORM_NAME, CL_PLATFORM_ICD_SUFFIX_KHR]
                .map(|query| cl.get_platform_info(platform, query).text().unwrap_or_default());
            for handle in cl.get_device_ids(platform, CL_DEVICE_TYPE_ALL).unwrap_or_default() {
                let [name, extensions] = [CL_DEVICE_NAME, CL_DEVICE_EXTENSIONS]
                    .map(|query| cl.get_device_info(handle, query).text().unwrap_or_default());
                let device = LocalDevice { cl, platform, handle, name: name.trim().into(), extensions };
                devices.push((Rc::new(device), names.join(" ").to_lowercase()));
            }
        }
    }
    devices
}
