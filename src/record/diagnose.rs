//! Says why a run may have recorded no call, and what to do.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cltrace_schema::format::evidence::Vendors;
use cltrace_schema::format::facts::{Ending, Launch};
use object::elf::{DT_NEEDED, FileHeader64, PT_INTERP};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache};

use crate::doctor::probe;
use crate::driver::loaders::{InstalledLoader, is_loader};
use crate::read::symbols::path_of;
use crate::read::{CallSlice, Calls, Trace};
use crate::units::listed;

/// Programs that run their command in a container, in a sandbox or on another machine, out of the tracer's reach.
const ISOLATING_LAUNCHERS: [&str; 12] = [
    "docker",
    "podman",
    "nerdctl",
    "kubectl",
    "apptainer",
    "singularity",
    "flatpak",
    "bwrap",
    "firejail",
    "ssh",
    "sbatch",
    "systemd-run",
];

/// `untraced` are the programs that the run has started without the tracer's variables.
pub fn findings(program: &Path, ending: Ending, untraced: &[&Path]) -> Vec<String> {
    if let Some(reason) = why_not_preloadable(program) {
        return vec![format!("{} {reason}", program.display())];
    }
    if let Some(launcher) = ISOLATING_LAUNCHERS.into_iter().find(|name| program.ends_with(name)) {
        return vec![
            format!("{launcher} runs its program in another place, which the tracer does not reach"),
            format!("help: put `cltrace record` after {launcher} and its options, right in front of the program"),
        ];
    }
    if !untraced.is_empty() {
        let names = listed(untraced.iter().map(|program| program.display()));
        return vec![
            format!("the run started {names} without cltrace's variables, so any calls from there are not recorded"),
            "help: pass LD_PRELOAD and CLTRACE_* on, or put `cltrace record` right in front of that program".to_owned(),
        ];
    }
    let lines: &[&str] = match InstalledLoader::all().any(|loader| probe::path(&loader).is_ok()) {
        false => &[
            "no OpenCL loader was found: libOpenCL.so.1 does not load",
            "help: install one (Debian: ocl-icd-libopencl1) and a driver, then run `cltrace doctor`",
        ],
        true if ending != Ending::Exited(0) => &["the program failed before it made an OpenCL call that cltrace saw"],
        true => &[
            "the program may not have reached its OpenCL code: many use it only with a flag or a setting",
            "or it hands the work to a process that cltrace is not in: a running server, a container, sudo or ssh",
            "help: put `cltrace record` in front of that process; `cltrace doctor` checks the machine",
        ],
    };
    lines.iter().map(|line| (*line).to_owned()).collect()
}

/// What keeps the dynamic linker from preloading anything into the program.
fn why_not_preloadable(program: &Path) -> Option<&'static str> {
    let file = File::open(program).ok()?;
    if file.metadata().ok()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 {
        return Some("is set-user-id or set-group-id, so the system ignores preloads; trace a copy without that bit");
    }
    let data = &ReadCache::new(file);
    if FileKind::parse(data).ok()? == FileKind::Elf32 {
        return Some("is a 32-bit program, and cltrace traces only 64-bit ones");
    }
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let is_dynamic =
        header.program_headers(endian, data).ok()?.iter().any(|segment| segment.p_type(endian) == PT_INTERP);
    (!is_dynamic).then_some("is statically linked, so no library can be preloaded; link it dynamically")
}

/// Whether the program names a loader among the libraries that it needs.
pub fn is_linked_to_opencl(program: &Path) -> bool {
    let search = || {
        let data = &ReadCache::new(File::open(program).ok()?);
        let header = FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, data).ok()?;
        let (entries, strings) = sections.dynamic(endian, data).ok()??;
        let strings = sections.strings(endian, data, strings).ok()?;
        let needed = entries.iter().filter(|entry| entry.tag(endian) == DT_NEEDED);
        Some(
            needed
                .filter_map(|entry| strings.get(entry.val32(endian)?).ok())
                .any(|name| name.starts_with(b"libOpenCL")),
        )
    };
    search().unwrap_or(false)
}

/// Whether the program ended inside its first call, in which a loader loads every driver.
pub fn died_loading_drivers(trace: &Trace, launch: &Launch) -> bool {
    let is_first_call = |calls: &mut CallSlice| {
        Err(calls.next().is_some_and(|call| call.end.is_none() && call.function().name == "clGetPlatformIDs"))
    };
    launch.ending != Ending::Exited(0) && Calls::default().visit(trace, false, is_first_call) == Err(true)
}

/// The drivers that the program's loader is told of, given the variables that the program had.
pub fn vendors(trace: &Trace) -> Option<Vendors> {
    let process = trace.processes.first()?;
    let mut paths = process.modules.values().map(path_of);
    let own =
        paths.find(|path| is_loader(path)).map(|path| InstalledLoader { file: path.into(), users: "the program" });
    let loader = own.unwrap_or_else(InstalledLoader::chosen);
    let variable = |name: &str| Some(process.info.environment.iter().find(|(key, _)| key == name)?.1.clone());
    Some(probe::vendors(&loader, &probe::path(&loader).ok()?, variable))
}
