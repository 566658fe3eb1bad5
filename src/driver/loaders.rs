//! The ICD loaders that programs on this machine use: the system's, conda's, and the one in pyopencl's wheel.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cltrace_loader_shim::vendors::{self, PYOPENCL_HOME};

use super::SystemLoader;

/// Names the loader that the command is to open.
const VARIABLE: &str = "CLTRACE_LOADER";
/// Imports nothing from the working folder, nor pyopencl itself.
const FIND_PYOPENCL: &str = "import sys; sys.path = [folder for folder in sys.path if folder]; import importlib.util; \
    sys.stdout.write(importlib.util.find_spec('pyopencl').submodule_search_locations[0])";

pub struct InstalledLoader {
    /// A path, or a name that the dynamic linker looks for.
    pub file: PathBuf,
    /// Which programs use it.
    pub users: &'static str,
}

impl InstalledLoader {
    /// The one that this process opens.
    pub fn chosen() -> InstalledLoader {
        named_by_user().unwrap_or_else(|| InstalledLoader { file: "libOpenCL.so.1".into(), users: "the system" })
    }

    /// The chosen one first. Unless the user has named that, the others follow, and are looked for only when asked for.
    pub fn all() -> impl Iterator<Item = InstalledLoader> {
        let others = [of_conda, of_pyopencl].into_iter().filter(|_| named_by_user().is_none());
        [InstalledLoader::chosen()].into_iter().chain(others.filter_map(|find| find()))
    }

    /// The first that is told of a driver. No driver is loaded to find that out.
    pub fn with_drivers() -> InstalledLoader {
        let has_drivers = |loader: &InstalledLoader| {
            let Ok(opened) = SystemLoader::open_file(loader.file.as_os_str()) else { return false };
            let known = opened.path().and_then(|path| vendors::Loader::read(&path));
            known.is_none_or(|known| !known.vendors(|name| loader.variable(name)).files.is_empty())
        };
        InstalledLoader::all().find(has_drivers).unwrap_or_else(InstalledLoader::chosen)
    }

    /// A variable as the programs have it that use this loader.
    pub fn variable(&self, name: &str) -> Option<String> {
        let home = self.pyopencl_home().filter(|_| name == PYOPENCL_HOME);
        home.map(|home| home.to_string_lossy().into_owned()).or_else(|| env::var(name).ok())
    }

    /// Makes it the chosen one in a child that is this command again.
    pub fn pass_to(&self, command: &mut Command) {
        command.env(VARIABLE, &self.file);
        if let Some(home) = self.pyopencl_home() {
            // The loader opens the drivers beside it by name, and only pyopencl's own module has an RPATH to them.
            let mut search = home.join(".libs").into_os_string();
            if let Some(others) = env::var_os("LD_LIBRARY_PATH").filter(|others| !others.is_empty()) {
                search.extend([":".as_ref(), others.as_os_str()]);
            }
            command.env(PYOPENCL_HOME, home).env("LD_LIBRARY_PATH", search);
        }
    }

    fn pyopencl_home(&self) -> Option<&Path> {
        self.file.parent().filter(|folder| folder.ends_with("pyopencl/.libs"))?.parent()
    }
}

fn named_by_user() -> Option<InstalledLoader> {
    let file = env::var_os(VARIABLE).filter(|file| !file.is_empty())?;
    Some(InstalledLoader { file: file.into(), users: VARIABLE })
}

fn of_conda() -> Option<InstalledLoader> {
    let file = Path::new(&env::var_os("CONDA_PREFIX")?).join("lib/libOpenCL.so.1");
    file.exists().then_some(InstalledLoader { file, users: "the conda environment" })
}

/// It asks the Python on the path, and then the one into whose environment this command is installed.
fn of_pyopencl() -> Option<InstalledLoader> {
    let pythons = [Some("python3".into()), env::current_exe().ok().map(|command| command.with_file_name("python3"))];
    pythons.into_iter().flatten().find_map(|python: PathBuf| {
        let answer = Command::new(python).args(["-c", FIND_PYOPENCL]).stdin(Stdio::null()).output().ok()?;
        let home = Some(Path::new(OsStr::from_bytes(&answer.stdout))).filter(|home| home.is_absolute())?;
        let mut files = home.join(".libs").read_dir().ok()?.flatten().map(|entry| entry.path());
        Some(InstalledLoader { file: files.find(|file| is_loader(file))?, users: "pyopencl" })
    })
}

pub fn is_loader(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libOpenCL"))
}
