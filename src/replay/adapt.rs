//! Fits the calls that make objects and build programs to this machine, and applies the user's edits to them.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use cltrace_schema::cl::*;
use tempfile::TempDir;

use super::calls;
use super::data::Data;
use super::device::LocalDevice;
use super::op::{Arg, Op, OpDetail};
use crate::analyse::programs::key;
use crate::export::files::{self, Files};
use crate::model::program::Program;

/// A new buffer up to this size gets its zeros from host memory.
const MAX_COPIED_ZEROS: u64 = 256 << 10;

#[derive(Default)]
pub struct Edits {
    /// A folder of sources and options, as `extract` writes it.
    pub overrides: Option<PathBuf>,
    /// These take the place of each build's options.
    pub options: Option<String>,
    /// These are added.
    pub more_options: Option<String>,
    /// Whether a file of the folder has differed from the recording.
    pub has_overridden: Cell<bool>,
}

/// A call as the driver gets it. The folder has the files that a build includes.
pub struct Adapted {
    pub op: Op,
    _includes: Option<TempDir>,
}

impl Edits {
    /// `None` if the call stays as it is.
    pub fn adapt(&self, op: &Op, device: &LocalDevice) -> Result<Option<Adapted>> {
        let (program, is_from_source) = match &op.detail {
            OpDetail::Program(program) | OpDetail::Build(program) => (program, false),
            OpDetail::Binary(Some(program)) if !device.is(op.device.as_deref()) => (program, true),
            // That is quicker than a fill and a wait.
            OpDetail::Blank(window) if window.image.is_none() && window.size() <= MAX_COPIED_ZEROS => {
                let mut op = Op { detail: OpDetail::None, ..op.clone() };
                op.set("flags", Arg::Number(op.number("flags").unwrap_or(0) | CL_MEM_COPY_HOST_PTR));
                op.set("host_ptr", Arg::Source(Data::of(vec![0; window.size() as usize])));
                return Ok(Some(Adapted { op, _includes: None }));
            }
            _ if op.name() == "clCreateCommandQueue" => {
                let supported = device.number(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES);
                let properties = op.number("properties").unwrap_or(0) & supported | CL_QUEUE_PROFILING_ENABLE;
                let mut op = op.clone();
                op.set("properties", Arg::Number(properties));
                return Ok(Some(Adapted { op, _includes: None }));
            }
            _ => return Ok(None),
        };
        match (op.object("context"), op.result, op.object("program")) {
            (Some(context), Some(name), _) if op.arg("options").is_none() => {
                let own = program.source().map_or(&[][..], |source| &source.bytes);
                let edited =
                    self.read(&format!("{}.cl", key(program, None)))?.filter(|edited| edited != without_bom(own));
                self.has_overridden.set(self.has_overridden.get() || edited.is_some());
                let op = calls::create_from_source(context, name, edited.as_deref().unwrap_or(own));
                Ok(Some(Adapted { op, _includes: None }))
            }
            (.., Some(name)) => self
                .adapt_build(if is_from_source { calls::build(name, program) } else { op.clone() }, program)
                .map(Some),
            // A link takes none of a compiler's options.
            _ => Ok(None),
        }
    }

    fn adapt_build(&self, mut op: Op, program: &Rc<Program>) -> Result<Adapted> {
        let own = options_of(&op);
        let file = self.read(&format!("{}.options", key(program, program.build.as_deref())))?;
        let one_line = |text: &str| text.trim().replace("\r\n", " ").replace('\n', " ");
        let edited = file.map(|text| one_line(&String::from_utf8_lossy(&text))).filter(|text| *text != one_line(&own));
        self.has_overridden.set(self.has_overridden.get() || edited.is_some());
        let mut options = self.options.clone().or(edited).unwrap_or_else(|| own.clone());
        options.extend(self.more_options.iter().map(|more| format!(" {more}")));

        // Drivers cache builds by their options, so those stay as they are while the files do.
        let includes = if are_in_place(program) { None } else { Some(tempfile::tempdir()?) };
        if let Some(folder) = includes.as_ref().map(TempDir::path) {
            for (name, bytes) in included_files(program) {
                let path = folder.join(name);
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes))?;
            }
            options = with_includes_in(folder, program, options);
        }
        if options != own {
            op.set("options", Arg::String(options.into()));
        }
        Ok(Adapted { op, _includes: includes })
    }

    /// The file in the folder whose name has this ending.
    fn read(&self, ending: &str) -> Result<Option<Vec<u8>>> {
        let Some(folder) = &self.overrides else { return Ok(None) };
        let has_ending = |entry: &fs::DirEntry| {
            entry.file_name().to_str().is_some_and(|name| name.ends_with(ending) && !name.starts_with('.'))
        };
        let mut entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?.flatten();
        entries.find(has_ending).map(|entry| read_source(&entry.path())).transpose()
    }
}

pub fn read_source(path: &Path) -> Result<Vec<u8>> {
    Ok(without_bom(&fs::read(path).with_context(|| format!("cannot read {}", path.display()))?).to_vec())
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

pub fn options_of(build: &Op) -> String {
    match build.arg("options") {
        Some(Arg::String(options)) => String::from_utf8_lossy(options).into_owned(),
        _ => String::new(),
    }
}

/// Whether this machine has each included file where the recording had it.
fn are_in_place(program: &Program) -> bool {
    let mut files = program.build.iter().flat_map(|build| &build.includes).filter_map(|(_, file)| file.as_ref());
    files.all(|file| {
        let path = Path::new(file.path.as_deref().unwrap_or_default());
        path.metadata().is_ok_and(|found| found.is_file() && found.len() == file.bytes.len() as u64)
            && fs::read(path).is_ok_and(|bytes| bytes == file.bytes)
    })
}

/// The files that a program's build includes, by paths that stay inside a folder. Of several with one name, the first
/// is the one that a compiler takes.
pub fn included_files(program: &Program) -> Files {
    let includes = program.build.iter().flat_map(|build| build.includes.iter().rev());
    includes.filter_map(|(name, file)| Some((files::inside(name), file.as_ref()?.bytes.clone()))).collect()
}

/// Makes a build find its [`included_files`] in `folder`. An absolute name can come from a macro in the options.
pub fn with_includes_in(folder: &Path, program: &Program, options: String) -> String {
    let names = program.build.iter().flat_map(|build| &build.includes).map(|(name, _)| Path::new(&**name));
    let mut parents =
        Vec::from_iter(names.filter(|name| name.is_absolute()).filter_map(|name| name.parent()?.to_str()));
    parents.sort_unstable();
    parents.dedup();
    let moved = |options: String, parent: &str| {
        options.replace(&format!("={parent}"), &format!("={}", folder.join(files::inside(parent)).display()))
    };
    format!("-I {} {}", folder.display(), parents.into_iter().filter(|parent| *parent != "/").fold(options, moved))
}
