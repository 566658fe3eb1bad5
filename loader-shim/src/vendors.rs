//! Finds the drivers that an ICD loader is told of, and why one is of no use.
//!
//! A loader's folder is fixed when it is built, and each release reads its own set of variables. No call tells
//! either, so both are taken from the strings in the loader's file.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cltrace_schema::format::evidence::{Vendor, Vendors};

const VENDORS: &str = "OCL_ICD_VENDORS";
const VENDOR_PATH: &str = "OPENCL_VENDOR_PATH";
const FILENAMES: &str = "OCL_ICD_FILENAMES";
/// pyopencl sets this for the loader in its wheel, which also takes the drivers in `.libs` there.
pub const PYOPENCL_HOME: &str = "PYOPENCL_HOME";
/// Loaders take less than a megabyte.
const MAX_LOADER_BYTES: u64 = 16 << 20;

/// How a loader looks for drivers.
pub struct Loader {
    /// Its built-in folder.
    folder: String,
    /// Those of the variables that name drivers which it reads.
    variables: Vec<&'static str>,
}

impl Loader {
    /// `None` for a file that does not name exactly one folder of vendor files.
    pub fn read(path: &Path) -> Option<Loader> {
        let mut bytes = Vec::new();
        fs::File::open(path).ok()?.take(MAX_LOADER_BYTES).read_to_end(&mut bytes).ok()?;
        Loader::from_bytes(&bytes)
    }

    fn from_bytes(bytes: &[u8]) -> Option<Loader> {
        let strings = || bytes.split(|byte| *byte == 0);
        let folders: BTreeSet<_> = strings()
            .filter(|string| string.ends_with(b"/vendors") || string.ends_with(b"/vendors/"))
            .filter_map(|string| str::from_utf8(&string[string.iter().position(|byte| *byte == b'/')?..]).ok())
            .collect();
        let is_read = |name: &&str| strings().any(|string| string.ends_with(name.as_bytes()));
        let variables = [VENDORS, VENDOR_PATH, FILENAMES, PYOPENCL_HOME].into_iter().filter(is_read).collect();
        folders.first().filter(|_| folders.len() == 1).map(|folder| Loader { folder: (*folder).to_owned(), variables })
    }

    /// The variables that are set to name drivers, and that this loader does not read.
    pub fn ignored(&self, variable: impl Fn(&str) -> Option<String>) -> Vec<String> {
        let is_ignored = |name: &&str| !self.variables.contains(name) && variable(name).is_some();
        [VENDORS, VENDOR_PATH, FILENAMES].into_iter().filter(is_ignored).map(str::to_owned).collect()
    }

    /// Reads the vendor files, given the value of each variable. It loads no library.
    pub fn vendors(&self, variable: impl Fn(&str) -> Option<String>) -> Vendors {
        // Only ocl-icd has that variable. It alone takes an empty value for none.
        let is_ocl_icd = self.variables.contains(&VENDOR_PATH);
        let value =
            |name| variable(name).filter(|value| self.variables.contains(&name) && !(is_ocl_icd && value.is_empty()));
        let chosen = [VENDORS, VENDOR_PATH].into_iter().find_map(|name| Some((name, value(name)?)));
        let (variable, folder) = chosen.map_or((None, self.folder.clone()), |(name, folder)| (Some(name), folder));

        let named = value(FILENAMES).unwrap_or_default();
        let mut files: Vec<_> = named.split_terminator(':').map(|name| vendor(FILENAMES, Ok(name.into()))).collect();
        let (path, takes_one_driver) = (Path::new(&folder), is_ocl_icd && variable == Some(VENDORS));
        let mut problem = None;
        match fs::read_dir(path) {
            // NVIDIA's loader puts nothing between the folder and a file's name.
            Ok(_) if self.folder.ends_with('/') && !folder.ends_with('/') && !is_ocl_icd => {
                problem = Some("this loader needs a slash at the end".to_owned())
            }
            Ok(entries) => {
                files.extend(read_vendors(entries));
                files.extend(value(PYOPENCL_HOME).into_iter().flat_map(|home| bundled_with_pyopencl(&home)));
            }
            Err(_) if takes_one_driver && is_icd(path) => {
                let in_folder = Path::new(&value(VENDOR_PATH).unwrap_or_else(|| self.folder.clone())).join(path);
                let is_there = !folder.contains('/') && in_folder.exists();
                files.push(read_vendor(if is_there { in_folder } else { path.to_owned() }));
            }
            Err(_) if takes_one_driver && (path.is_file() || folder.contains(".so")) => {
                files.push(vendor(VENDORS, Ok(folder.as_bytes().into())))
            }
            Err(error) => problem = Some(error.to_string()),
        }
        Vendors { folder, variable: variable.map(str::to_owned), problem, files }
    }
}

fn is_icd(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "icd")
}

fn read_vendors(folder: fs::ReadDir) -> impl Iterator<Item = Vendor> {
    let paths: BTreeSet<_> = folder.flatten().map(|entry| entry.path()).filter(|path| is_icd(path)).collect();
    paths.into_iter().map(read_vendor)
}

/// pyopencl makes the linker find their libraries in the same folder.
fn bundled_with_pyopencl(home: &str) -> Vec<Vendor> {
    let folder = Path::new(home).join(".libs");
    let located = |vendor: Vendor| match folder.join(&vendor.library) {
        path if path.is_file() => Vendor { library: path.to_string_lossy().into_owned(), ..vendor },
        _ => vendor,
    };
    fs::read_dir(&folder).into_iter().flat_map(read_vendors).map(located).collect()
}

fn read_vendor(file: PathBuf) -> Vendor {
    vendor(&file.to_string_lossy(), fs::read(&file))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_names_no_folder_or_two_is_no_known_loader() {
        assert!(Loader::from_bytes(b"OCL_ICD_VENDORS\0").is_none());
        assert!(Loader::from_bytes(b"/a/vendors\0/b/vendors\0").is_none());
        assert_eq!(Loader::from_bytes(b"\x01\x02/a b/vendors\0\0\0/a b/vendors\0").unwrap().folder, "/a b/vendors");
    }
}
