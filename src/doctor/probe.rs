//! Probes the machine's OpenCL set-up. A broken driver can crash or hang whoever loads it, so each
//! probe runs in a child process, which is this command again.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use cltrace_loader_shim::opencl::OpenCl;
use cltrace_loader_shim::vendors;
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Vendors;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::driver::SystemLoader;
use crate::driver::loaders::InstalledLoader;

const TIMEOUT: Duration = Duration::from_secs(30);

/// What the child is to look at.
#[derive(clap::Subcommand)]
pub enum Probe {
    Loader,
    Vendor { library: String },
    Platforms,
}

#[derive(Serialize, Deserialize)]
pub struct Platform {
    pub name: String,
    pub version: String,
    pub devices: Vec<String>,
}

/// The child's side. Drivers print on stdout, so the answer goes to the file that is its stdin.
pub fn answer(probe: Probe) -> Result<()> {
    fn reply(result: Result<impl Serialize>) -> Result<()> {
        Ok(fs::write("/proc/self/fd/0", serde_json::to_vec(&result.map_err(|error| format!("{error:#}")))?)?)
    }
    match probe {
        Probe::Loader => reply(SystemLoader::open().map(|loader| loader.path().unwrap_or_default())),
        // SAFETY: this process is there to take whatever the library's constructors do.
        Probe::Vendor { library } => reply(unsafe { vendors::load(&library) }.map_err(|problem| anyhow!(problem))),
        Probe::Platforms => reply(SystemLoader::open().and_then(list_platforms)),
    }
}

fn list_platforms(cl: SystemLoader) -> Result<Vec<Platform>> {
    // SAFETY: the handles come from the loader.
    unsafe {
        let device = |device| {
            let text = |query| cl.get_device_info(device, query).text();
            Ok(format!("{}, driver {}", text(CL_DEVICE_NAME)?, text(CL_DRIVER_VERSION)?))
        };
        let platform = |platform| {
            let devices = cl.get_device_ids(platform, CL_DEVICE_TYPE_ALL).unwrap_or_default();
            Ok(Platform {
                name: cl.get_platform_info(platform, CL_PLATFORM_NAME).text()?,
                version: cl.get_platform_info(platform, CL_PLATFORM_VERSION).text()?,
                devices: devices.into_iter().map(device).collect::<Result<_>>()?,
            })
        };
        cl.get_platform_ids()?.into_iter().map(platform).collect()
    }
}

fn ask<T: DeserializeOwned>(loader: &InstalledLoader, args: &[&str], prepare: impl FnOnce(&mut Command)) -> Result<T> {
    let mut reply = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(env::current_exe()?);
    command.arg("probe").args(args).stdin(reply.reopen()?).stdout(Stdio::null()).stderr(Stdio::null());
    loader.pass_to(&mut command);
    prepare(&mut command);
    let (mut child, began) = (command.spawn()?, Instant::now());
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if began.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_micros(500)),
            None => {
                child.kill()?;
                bail!("it hangs");
            }
        }
    };
    let mut text = String::new();
    reply.rewind().and_then(|()| reply.read_to_string(&mut text))?;
    let result: Result<T, String> =
        serde_json::from_str(&text).ok().with_context(|| format!("it crashes ({status})"))?;
    result.map_err(|problem| anyhow!(problem))
}

/// The loader's file, if it loads.
pub fn path(loader: &InstalledLoader) -> Result<PathBuf> {
    ask(loader, &["loader"], |_| {})
}

/// `prepare` may set the child's environment.
pub fn platforms(loader: &InstalledLoader, prepare: impl FnOnce(&mut Command)) -> Result<Vec<Platform>> {
    ask(loader, &["platforms"], prepare)
}

/// The drivers that the loader at `path` is told of, given the value of each variable, and whether each loads. There are
/// none, and no folder, where its way to find them is unknown.
pub fn vendors(loader: &InstalledLoader, path: &Path, variable: impl Fn(&str) -> Option<String>) -> Vendors {
    let mut found = vendors::Loader::read(path).map(|loader| loader.vendors(variable)).unwrap_or_default();
    for vendor in found.files.iter_mut().filter(|vendor| vendor.problem.is_none()) {
        let loaded = ask::<()>(loader, &["vendor", "--", &vendor.library], |_| {});
        vendor.problem = loaded.err().map(|error| error.to_string());
    }
    found
}
