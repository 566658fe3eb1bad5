//! Finds the drivers that ICD loaders are told of, and why one is of no use.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::{fs, io};

use cltrace_schema::format::evidence::{Vendor, Vendors};

const DEFAULT_FOLDER: &str = "/etc/OpenCL/vendors";

/// Reads the vendor files, given the value of each variable. It loads no library.
pub fn list(variable: impl Fn(&str) -> Option<String>) -> Vendors {
    let set = |name: &'static str| Some((name, variable(name).filter(|value| !value.is_empty())?));
    let chosen = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().find_map(set);
    let folder = Path::new(chosen.as_ref().map_or(DEFAULT_FOLDER, |(_, value)| value));
    let is_icd = |path: &Path| path.extension().is_some_and(|extension| extension == "icd");
    let read = |file: PathBuf| vendor(&file.to_string_lossy(), fs::read(&file));

    let named = variable("OCL_ICD_FILENAMES").unwrap_or_default();
    let mut files: Vec<_> =
        named.split_terminator(':').map(|name| vendor("OCL_ICD_FILENAMES", Ok(name.into()))).collect();
    let mut problem = None;
    match fs::read_dir(folder) {
        Ok(entries) => {
            let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(|path| is_icd(path)).collect();
            paths.sort();
            files.extend(paths.into_iter().map(read));
        }
        // ocl-icd also takes one vendor file, or one library, in place of the folder.
        Err(_) if is_icd(folder) => files.push(read(Path::new(DEFAULT_FOLDER).join(folder))),
        Err(_) if folder.is_file() => {
            files.push(vendor("OCL_ICD_VENDORS", Ok(folder.to_string_lossy().as_bytes().into())))
        }
        Err(error) => problem = Some(error.to_string()),
    }
    Vendors {
        folder: folder.to_string_lossy().into_owned(),
        variable: chosen.as_ref().map(|(name, _)| (*name).to_owned()),
        problem,
        files,
    }
}

fn vendor(file: &str, contents: io::Result<Vec<u8>>) -> Vendor {
    let library = String::from_utf8_lossy(contents.as_deref().unwrap_or_default()).trim_end_matches('\n').to_owned();
    let problem = match (
        contents,
        library.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}'),
    ) {
        (Err(error), _) => Some(error.to_string()),
        (_, "") => Some("the file is empty".to_owned()),
        (_, clean) if clean != library => {
            Some("the name has a space, a carriage return or a byte-order mark around it".to_owned())
        }
        _ => None,
    };
    Vendor { file: file.to_owned(), library, problem }
}

/// Loads a driver, and leaves it loaded.
///
/// # Safety
/// The library's constructors run.
pub unsafe fn load(library: &str) -> Result<(), String> {
    let name = CString::new(library).map_err(|error| error.to_string())?;
    // SAFETY: the caller's promise. `dlerror` gives a C string after a failure.
    unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY);
        if handle.is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned());
        }
        let entry = libc::dlsym(handle, c"clGetExtensionFunctionAddress".as_ptr());
        libc::dlerror();
        if entry.is_null() { Err("it is not an OpenCL driver".to_owned()) } else { Ok(()) }
    }
}
