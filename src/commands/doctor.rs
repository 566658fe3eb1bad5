//! `cltrace doctor`

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use cltrace_loader_shim::vendors::Loader;
use cltrace_schema::format::evidence::Vendors;
use cltrace_schema::settings;

use crate::analyse::findings::rules::help_without_vendor_files;
use crate::doctor::probe;
use crate::driver::loaders::InstalledLoader;
use crate::present::style::{ERROR, GOOD, STRONG, Styled};
use crate::read::Trace;
use crate::record::environment::Route;
use crate::record::{environment, library};
use crate::units::{Text, counted};
use crate::walk::{EachCall, Step, Walk};

struct Checklist {
    out: anstream::Stdout,
}

impl Checklist {
    fn heading(&mut self, heading: impl Display) -> io::Result<()> {
        writeln!(self.out, "{}", Styled(STRONG, heading))
    }

    fn good(&mut self, line: impl Display) -> io::Result<()> {
        writeln!(self.out, "  {}  {}", Styled(GOOD, "ok  "), Text::from(line.to_string()))
    }

    fn bad(&mut self, line: impl Display) -> io::Result<()> {
        writeln!(self.out, "  {}  {}", Styled(ERROR, "FAIL"), Text::from(line.to_string()))
    }

    fn note(&mut self, line: impl Display) -> io::Result<()> {
        writeln!(self.out, "        {}", Text::from(line.to_string()))
    }
}

/// Exits with 1 unless some loader has a device and cltrace can trace it.
pub fn run() -> Result<ExitCode> {
    let list = &mut Checklist { out: anstream::stdout() };
    let (mut any_works, mut checked) = (false, Vec::new());
    for loader in InstalledLoader::all() {
        let loader = &loader;
        let path = probe::path(loader);
        if path.as_ref().is_ok_and(|path| checked.contains(&Some(path.clone()))) {
            continue;
        }
        if !checked.is_empty() {
            writeln!(list.out)?;
        }
        check_loader(list, loader.users, &path)?;
        if let Ok(path) = &path {
            check_vendors(list, loader, path)?;
            let has_device = check_platforms(list, loader)?;
            any_works |= check_tracing(list, loader, has_device)? && has_device;
        }
        checked.push(path.ok());
    }
    Ok(if any_works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check_loader(list: &mut Checklist, users: &str, loader: &Result<PathBuf>) -> io::Result<()> {
    list.heading(format!("Loader of {users}"))?;
    match loader {
        Ok(path) => list.good(path.display())?,
        Err(error) => {
            list.bad(error)?;
            list.note("help: install an ICD loader (Debian: ocl-icd-libopencl1)")?;
        }
    }
    let known = loader.as_deref().ok().and_then(Loader::read);
    let ignored = known.map(|loader| loader.ignored(|name| env::var(name).ok())).unwrap_or_default();
    for (name, value) in settings::LOADER_VARIABLES.into_iter().filter_map(|name| Some((name, env::var(name).ok()?))) {
        let remark = if ignored.iter().any(|other| other == name) { " (this loader ignores it)" } else { "" };
        list.note(format!("{name}={value}{remark}"))?;
    }
    Ok(())
}

fn check_vendors(list: &mut Checklist, loader: &InstalledLoader, path: &Path) -> io::Result<()> {
    list.heading("Vendor files")?;
    let vendors = probe::vendors(loader, path, |name| loader.variable(name));
    if vendors == Vendors::default() {
        return list.note("not checked: cltrace cannot tell where this loader looks for drivers");
    }
    if let Some(problem) = &vendors.problem {
        let place = vendors.variable.as_ref().map_or(String::new(), |variable| format!(", which {variable} names"));
        list.bad(format!("{}{place}: {problem}", vendors.folder))?;
    } else if vendors.files.is_empty() {
        list.bad(format!("no .icd file in {}", vendors.folder))?;
    }
    if vendors.files.is_empty() {
        list.note(format!("help: {}", help_without_vendor_files(&vendors)))?;
    }
    vendors.files.iter().try_for_each(|vendor| match &vendor.problem {
        None => list.good(format!("{}: {} loads", vendor.file, vendor.library)),
        Some(problem) => list.bad(format!("{}: {:?}: {problem}", vendor.file, vendor.library)),
    })
}

fn check_platforms(list: &mut Checklist, loader: &InstalledLoader) -> io::Result<bool> {
    list.heading("Platforms and devices")?;
    let platforms = match probe::platforms(loader, |_| {}) {
        Ok(platforms) => platforms,
        Err(error) => {
            list.bad(error)?;
            return Ok(false);
        }
    };
    for platform in &platforms {
        match &platform.devices[..] {
            [] => list.bad(format!("{} ({}) has no device", platform.name, platform.version))?,
            _ => list.good(format!("{} ({})", platform.name, platform.version))?,
        }
        platform.devices.iter().try_for_each(|device| list.note(device))?;
    }
    Ok(platforms.iter().any(|platform| !platform.devices.is_empty()))
}

fn check_tracing(list: &mut Checklist, loader: &InstalledLoader, has_device: bool) -> Result<bool> {
    list.heading("Self-test")?;
    let library = library::path()?;
    let [preloaded, layered, both] = [&[Route::Preload][..], &[Route::Layer], &[Route::Preload, Route::Layer]]
        .map(|routes| traced_calls(loader, &library, routes));
    let (preloaded, layered, both) = (preloaded?, layered?, both?);
    match preloaded {
        0 => list.note("LD_PRELOAD: no call recorded from a program that opens the loader at run time")?,
        calls => list.good(format!("LD_PRELOAD: {} recorded", counted(calls, "call")))?,
    }
    match layered {
        0 if !has_device => list.note("OPENCL_LAYERS: not known, since some loaders load layers only with a driver")?,
        0 => list.note("OPENCL_LAYERS: this loader loaded no layer; `cltrace record` does not need one")?,
        calls => {
            list.good(format!("OPENCL_LAYERS: this loader supports layers; {} recorded", counted(calls, "call")))?
        }
    }
    let works = both > 0 && both == preloaded.max(layered);
    let line = format!("cltrace record: {} recorded, with {}", counted(both, "call"), library.display());
    if works { list.good(line) } else { list.bad(line) }?;
    Ok(works)
}

/// How many calls are recorded when the platforms are listed.
fn traced_calls(loader: &InstalledLoader, library: &Path, routes: &[Route]) -> Result<u64> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("self-test.cltrace");
    // A machine without a platform fails here, and that call is recorded too.
    let _ = probe::platforms(loader, |command| {
        environment::attach(command, library, routes);
        command.env(settings::OUTPUT, settings::escape(&path));
    });
    let mut calls = 0;
    if path.exists() {
        Walk::whole().all(
            &Trace::open(&[path])?,
            &mut EachCall(|_: &Step| {
                calls += 1;
                Ok(())
            }),
        )?;
    }
    Ok(calls)
}
