//! Looks at the machine's OpenCL set-up. A broken driver can crash or hang whoever loads it, so each
//! look happens in a child process, which is this command again.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::opencl::OpenCl;

const PATIENCE: Duration = Duration::from_secs(30);
const CL_PLATFORM_VERSION: u64 = 0x901;
const CL_PLATFORM_NAME: u64 = 0x902;
const CL_DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;
const CL_DEVICE_NAME: u64 = 0x102B;
const CL_DRIVER_VERSION: u64 = 0x102D;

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

/// A file that names a driver, and why that driver is of no use.
pub struct Vendor {
    pub file: PathBuf,
    pub library: String,
    pub problem: Option<String>,
}

/// The child's side. Drivers print on stdout, so the answer goes to the file that is its stdin.
pub fn answer(probe: Probe) -> Result<()> {
    fn reply(result: Result<impl Serialize>) -> Result<()> {
        Ok(fs::write("/proc/self/fd/0", serde_json::to_vec(&result.map_err(|error| format!("{error:#}")))?)?)
    }
    match probe {
        Probe::Loader => reply(OpenCl::open().map(|loader| loader.path().unwrap_or_default())),
        Probe::Vendor { library } => reply(load_vendor(&library)),
        Probe::Platforms => reply(OpenCl::open().and_then(|loader| list_platforms(&loader))),
    }
}

fn load_vendor(library: &str) -> Result<()> {
    // SAFETY: this process is there to take whatever the library's constructors do, and calls nothing in it.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(library)?));
        library
            .get::<*const ()>(b"clGetExtensionFunctionAddress")
            .map(drop)
            .map_err(|_| anyhow!("it is not an OpenCL driver"))
    }
}

fn list_platforms(loader: &OpenCl) -> Result<Vec<Platform>> {
    // SAFETY: the handles come from the loader, and each query takes one of that kind.
    unsafe {
        let device = |device| {
            Ok(format!(
                "{}, driver {}",
                loader.text("clGetDeviceInfo", &[device, CL_DEVICE_NAME])?,
                loader.text("clGetDeviceInfo", &[device, CL_DRIVER_VERSION])?
            ))
        };
        let platform = |platform| {
            let devices = loader.list("clGetDeviceIDs", &[platform, CL_DEVICE_TYPE_ALL]).unwrap_or_default();
            Ok(Platform {
                name: loader.text("clGetPlatformInfo", &[platform, CL_PLATFORM_NAME])?,
                version: loader.text("clGetPlatformInfo", &[platform, CL_PLATFORM_VERSION])?,
                devices: devices.into_iter().map(device).collect::<Result<_>>()?,
            })
        };
        loader.list("clGetPlatformIDs", &[])?.into_iter().map(platform).collect()
    }
}

fn ask<T: DeserializeOwned>(args: &[&str], prepare: impl FnOnce(&mut Command)) -> Result<T> {
    let mut reply = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(env::current_exe()?);
    command.arg("probe").args(args).stdin(reply.reopen()?).stdout(Stdio::null()).stderr(Stdio::null());
    prepare(&mut command);
    let (mut child, began) = (command.spawn()?, Instant::now());
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_micros(500)),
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

/// The loader that a program without an RPATH gets.
pub fn loader() -> Result<PathBuf> {
    ask(&["loader"], |_| {})
}

/// `prepare` may set the child's environment.
pub fn platforms(prepare: impl FnOnce(&mut Command)) -> Result<Vec<Platform>> {
    ask(&["platforms"], prepare)
}

/// Where loaders look for vendor files, given the value of each variable.
pub fn vendor_folder(variable: impl Fn(&str) -> Option<String>) -> PathBuf {
    let chosen = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"]
        .into_iter()
        .find_map(|name| variable(name).filter(|value| !value.is_empty()));
    chosen.unwrap_or("/etc/OpenCL/vendors".to_owned()).into()
}

/// The drivers that loaders are told of, given the value of each variable, and whether each loads.
pub fn vendors(variable: impl Fn(&str) -> Option<String>) -> Vec<Vendor> {
    let folder = vendor_folder(&variable);
    let is_icd = |path: &Path| path.extension().is_some_and(|extension| extension == "icd");
    let mut files: Vec<_> = fs::read_dir(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| is_icd(path))
        .collect();
    files.sort();
    let mut named: Vec<_> = variable("OCL_ICD_FILENAMES")
        .iter()
        .flat_map(|list| list.split(':'))
        .map(|name| ("OCL_ICD_FILENAMES".into(), Ok(name.to_owned())))
        .collect();
    // ocl-icd also takes one vendor file, or one library, in place of the folder.
    if is_icd(&folder) {
        files.push(Path::new("/etc/OpenCL/vendors").join(&folder));
    } else if folder.is_file() {
        named.push(("OCL_ICD_VENDORS".into(), Ok(folder.to_string_lossy().into_owned())));
    }
    let read = |file: PathBuf| {
        (
            file.clone(),
            fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned()),
        )
    };
    let check = |(file, library): (PathBuf, std::io::Result<String>)| match library {
        Err(error) => Vendor { file, library: String::new(), problem: Some(error.to_string()) },
        Ok(library) => {
            let problem = match library
                .trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}')
            {
                "" => Some("the file is empty".to_owned()),
                clean if clean != library => {
                    Some("the name has a space, a carriage return or a byte-order mark around it".to_owned())
                }
                _ => ask::<()>(&["vendor", "--", &library], |_| {}).err().map(|error| error.to_string()),
            };
            Vendor { file, library, problem }
        }
    };
    named.into_iter().chain(files.into_iter().map(read)).map(check).collect()
}
