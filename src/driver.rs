//! The command's own use of OpenCL, through the loader that any program would find.

use std::path::PathBuf;

use anyhow::Result;
use cltrace_loader_shim::opencl::{self, Dispatch, LoaderFunction};
use libloading::Library;

#[derive(Clone, Copy)]
pub struct SystemLoader(&'static Library);

impl SystemLoader {
    pub fn open() -> Result<SystemLoader> {
        // SAFETY: a loader's constructors are safe to run. It stays loaded, since drivers start threads.
        Ok(SystemLoader(Box::leak(Box::new(unsafe { Library::new("libOpenCL.so.1") }?))))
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
        // SAFETY: the symbol is only taken as an address, and the caller vouches for the arguments.
        unsafe { Some(opencl::call_address(*self.0.get::<usize>(function.name.to_bytes_with_nul()).ok()?, args)) }
    }
}
