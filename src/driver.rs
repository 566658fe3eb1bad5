//! The command's own use of OpenCL, through the loader that any program would find.

use std::ffi::CStr;
use std::path::PathBuf;

use anyhow::{Result, bail};
use libloading::Library;

use crate::units::Status;

pub struct OpenCl {
    library: &'static Library,
}

impl OpenCl {
    pub fn open() -> Result<OpenCl> {
        // SAFETY: a loader's constructors are safe to run. It stays loaded, since drivers start threads.
        Ok(OpenCl { library: Box::leak(Box::new(unsafe { Library::new("libOpenCL.so.1") }?)) })
    }

    /// Where the loader lies.
    pub fn path(&self) -> Option<PathBuf> {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        maps.lines()
            .filter_map(|line| line.find('/').map(|start| &line[start..]))
            .find(|path| path.contains("/libOpenCL"))
            .map(PathBuf::from)
    }

    /// Calls a function, and returns what is in its result register.
    ///
    /// # Safety
    /// `args` are valid arguments of the function.
    pub unsafe fn call(&self, name: &str, args: &[u64]) -> Result<u64> {
        type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
        let [a, b, c, d, e, f, g, h, i, j, k, l] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        // SAFETY: the caller's promise. The function takes integers, and ignores those past its own.
        unsafe { Ok(self.library.get::<Function>(name.as_bytes())?(a, b, c, d, e, f, g, h, i, j, k, l)) }
    }

    /// Calls a function that returns a status.
    ///
    /// # Safety
    /// As for [`OpenCl::call`].
    pub unsafe fn check(&self, name: &str, args: &[u64]) -> Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { self.call(name, args) }? as i32 {
            0 => Ok(()),
            status => bail!("{name} failed with {}", Status(status)),
        }
    }

    /// Calls a function that makes an object.
    ///
    /// # Safety
    /// `leading` are valid arguments of the function, up to `errcode_ret`.
    pub unsafe fn create(&self, name: &str, leading: &[u64]) -> Result<u64> {
        let mut status = 0i32;
        // SAFETY: the caller's promise.
        let handle = unsafe { self.call(name, &[leading, &[&raw mut status as u64]].concat()) }?;
        if status == 0 { Ok(handle) } else { bail!("{name} failed with {}", Status(status)) }
    }

    /// Calls a function that lists handles, such as `clGetDeviceIDs`.
    ///
    /// # Safety
    /// `leading` are valid arguments of the function, up to `num_entries`.
    pub unsafe fn list(&self, name: &str, leading: &[u64]) -> Result<Vec<u64>> {
        let (mut handles, mut count) = (vec![0u64; 256], 0u32);
        let outputs = [handles.len() as u64, handles.as_mut_ptr() as u64, &raw mut count as u64];
        // SAFETY: the caller's promise, and the outputs are as large as is stated.
        unsafe { self.check(name, &[leading, &outputs].concat()) }?;
        handles.truncate(count as usize);
        Ok(handles)
    }

    /// Calls a `clGet*Info` function for a string.
    ///
    /// # Safety
    /// `leading` are valid arguments of the function, up to and including `param_name`.
    pub unsafe fn text(&self, name: &str, leading: &[u64]) -> Result<String> {
        let mut size = 0u64;
        // SAFETY: the caller's promise, and the outputs are as large as is stated.
        unsafe {
            self.check(name, &[leading, &[0, 0, &raw mut size as u64]].concat())?;
            let mut bytes = vec![0u8; size as usize + 1];
            self.check(name, &[leading, &[size, bytes.as_mut_ptr() as u64, 0]].concat())?;
            Ok(CStr::from_bytes_until_nul(&bytes)?.to_string_lossy().into_owned())
        }
    }
}
