//! The command's own use of OpenCL, through the loader that any program would find.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use cltrace_loader_shim::opencl::{self, Dispatch, LoaderFunction};
use libloading::Library;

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
        SystemLoader::open_file("libOpenCL.so.1".as_ref())
    }

    /// Opens a library that exports OpenCL's functions.
    pub fn open_file(name: &OsStr) -> Result<SystemLoader> {
        // SAFETY: a loader's constructors are safe to run. It stays loaded, since drivers start threads.
        let library = unsafe { Library::new(name) }?;
        Ok(SystemLoader(Box::leak(Box::new(Loaded { library, addresses: [const { OnceLock::new() }; SLOTS] }))))
    }

    /// The loader's file.
    pub fn path(self) -> Option<PathBuf> {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        maps.lines()
            .filter_map(|line| line.find('/').map(|start| &line[start..]))
            .find(|path| path.contains("/libOpenCL"))
            .map(PathBuf::from)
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
