//! The command's own use of OpenCL, through a loader that programs on this machine use.

pub mod loaders;

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use cltrace_loader_shim::opencl::{self, Dispatch, LoaderFunction};
use libloading::Library;
use loaders::InstalledLoader;

/// No loader's dispatch table is as long.
const SLOTS: usize = 256;

#[derive(Clone, Copy)]
pub struct SystemLoader(&'static Loaded);

struct Loaded {
    library: Library,
    /// By slot. Each is looked up when it is first called.
    addresses: [OnceLock<Option<usize>>; SLOTS],
}

impl SystemLoader {
    pub fn open() -> Result<SystemLoader> {
        SystemLoader::open_file(InstalledLoader::chosen().file.as_os_str())
    }

    /// Opens a library that exports OpenCL's functions.
    pub fn open_file(name: &OsStr) -> Result<SystemLoader> {
        // SAFETY: a loader's constructors are safe to run. It stays loaded, since drivers start threads.
        let library = unsafe { Library::new(name) }?;
        Ok(SystemLoader(Box::leak(Box::new(Loaded { library, addresses: [const { OnceLock::new() }; SLOTS] }))))
    }

    /// The loader's file.
    pub fn path(self) -> Option<PathBuf> {
        // SAFETY: the symbol is only taken as an address. Where `dladdr` succeeds, it names a file by a C string.
        let name = unsafe {
            let address = *self.0.library.get::<*const libc::c_void>(b"clGetPlatformIDs\0").ok()?;
            let mut info = std::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
        };
        Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
    }
}

impl Dispatch for SystemLoader {
    unsafe fn invoke(self, function: LoaderFunction, args: &[u64]) -> Option<u64> {
        // SAFETY: the symbol is only taken as an address.
        let find =
            || unsafe { self.0.library.get::<usize>(function.name.to_bytes_with_nul()) }.ok().map(|found| *found);
        // SAFETY: the caller vouches for the arguments.
        self.0.addresses[function.slot].get_or_init(find).map(|address| unsafe { opencl::call_address(address, args) })
    }
}
