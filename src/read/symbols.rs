//! Turns frames into functions, files and lines: from the symbols stored in the trace, or else from
//! the module's file, if it is still the one that was loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolized, Symbolizer};
use cltrace_schema::format::Frame;
use cltrace_schema::format::facts::{Build, Fact, Module, Symbol};
use parking_lot::Mutex;

use super::callers::file_name;
pub use super::location::Location;
use super::{Process, names};
use crate::units::Text;

#[derive(Default)]
pub struct Symbols {
    known: Mutex<BTreeMap<Module, Offsets>>,
}

/// `None` for an offset in a module that has changed.
type Offsets = BTreeMap<u64, Option<Vec<Symbol>>>;

impl Symbols {
    pub(super) fn store(&mut self, module: Module, offsets: Vec<(u64, Vec<Symbol>)>) {
        let known = self.known.get_mut().entry(module).or_default();
        known.extend(offsets.into_iter().map(|(offset, symbols)| (offset, Some(symbols))));
    }

    /// Everything that has been looked up, for storing in the trace.
    pub fn facts(&self) -> Vec<Fact> {
        let known = self.known.lock().clone();
        let found = |offsets: BTreeMap<_, Option<_>>| {
            offsets.into_iter().filter_map(|(offset, symbols)| Some((offset, symbols?))).collect()
        };
        known.into_iter().map(|(module, offsets)| Fact::Symbols { module, offsets: found(offsets) }).collect()
    }

    /// The lines of a backtrace, without the C library's start-up code below the program.
    pub fn backtrace(&self, process: &Process, frames: &[Frame]) -> Vec<Location> {
        let is_in =
            |test: fn(&Module) -> bool| move |frame: &&Frame| process.modules.get(&frame.module).is_some_and(test);
        // A layer sees the loader's frames, or its address in place of the call site.
        let frames = &frames[frames.iter().take_while(is_in(is_loader)).count()..];
        let below = match frames {
            [.., libc, _start] if is_in(is_c_library)(&libc) => {
                1 + frames.iter().rev().skip(1).take_while(is_in(is_c_library)).count()
            }
            _ => 0,
        };
        let frames = if below < frames.len() { &frames[..frames.len() - below] } else { frames };
        let locations: Vec<_> = frames.iter().flat_map(|frame| self.locate(process, *frame)).collect();
        if locations.is_empty() { vec![Location::default()] } else { locations }
    }

    fn locate(&self, process: &Process, frame: Frame) -> Vec<Location> {
        let bare = Location { offset: frame.offset, ..Location::default() };
        let Some(module) = process.modules.get(&frame.module) else { return vec![bare] };
        let mut known = self.known.lock();
        let offsets = known.entry(module.clone()).or_default();
        let symbols = offsets.entry(frame.offset).or_insert_with(|| look_up(module, frame.offset)).as_ref();
        // The kernel's own code, to which a signal handler returns on Arm, never had a file.
        let stale = symbols.is_none() && !module.path.ends_with(b"linux-vdso.so.1");
        let bare = Location { module: Some(Text::from_bytes(&module.path)), stale, ..bare };
        let Some(symbols) = symbols.filter(|symbols| !symbols.is_empty()) else { return vec![bare] };
        let located = |(index, symbol): (usize, &Symbol)| Location {
            function: Some(names::demangled(&symbol.function).as_ref().unwrap_or(&symbol.function).into()),
            file: symbol.file.as_ref().map(Text::from),
            line: symbol.line,
            inlined: index + 1 < symbols.len(),
            ..bare.clone()
        };
        symbols.iter().enumerate().map(located).collect()
    }
}

/// A script's frames replace the interpreter's, and the native frames above them that have no line numbers.
pub(super) fn below_script(native: Vec<Location>, script: &[Symbol]) -> Vec<Location> {
    if script.is_empty() {
        return native;
    }
    let is_interpreter = |module: &Text| file_name(module).trim_start_matches("lib").starts_with("python");
    let inner = native
        .into_iter()
        .take_while(|at| !at.module.as_ref().is_some_and(is_interpreter))
        .filter(|at| at.line.is_some());
    let located = |Symbol { function, file, line }: &Symbol| Location {
        function: Some(function.into()),
        file: file.as_ref().map(Text::from),
        line: *line,
        ..Location::default()
    };
    inner.chain(script.iter().map(located)).collect()
}

pub fn path_of(module: &Module) -> &Path {
    Path::new(OsStr::from_bytes(&module.path))
}

fn is_named(module: &Module, prefixes: &[&str]) -> bool {
    let name = path_of(module).file_name().unwrap_or_default().as_bytes();
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

fn is_loader(module: &Module) -> bool {
    is_named(module, &["libOpenCL.so", "libOpenCL-"])
}

fn is_c_library(module: &Module) -> bool {
    is_named(module, &["libc.so", "libc-2.", "libpthread", "ld-linux"])
}

fn is_unchanged(module: &Module) -> bool {
    let Some(metadata) = path_of(module).metadata().ok().filter(|metadata| metadata.is_file()) else {
        return false;
    };
    match &module.build {
        Build::Id(id) => {
            blazesym::helper::read_elf_build_id(path_of(module)).is_ok_and(|now| now.is_some_and(|now| *now == **id))
        }
        build => *build == Build::of_file(&metadata),
    }
}

fn look_up(module: &Module, offset: u64) -> Option<Vec<Symbol>> {
    thread_local! {
        static SYMBOLIZER: Symbolizer = Symbolizer::builder().enable_auto_reload(false).build();
        static UNCHANGED: std::cell::RefCell<BTreeSet<Module>> = Default::default();
    }
    if !UNCHANGED.with_borrow_mut(|unchanged| {
        unchanged.contains(module) || is_unchanged(module) && unchanged.insert(module.clone())
    }) {
        return None;
    }
    let mut elf = Elf::new(path_of(module));
    // The C library's lines are of no use here, and its debug file takes long to open.
    elf.debug_syms = !is_c_library(module);
    Some(SYMBOLIZER.with(|symbolizer| {
        // A return address lies just past its call.
        let found = symbolizer.symbolize_single(&Source::Elf(elf), Input::VirtOffset(offset.saturating_sub(1)));
        let Ok(Symbolized::Sym(outer)) = found else { return Vec::new() };
        let inlined = outer.inlined.iter().rev().map(|inner| symbol(&inner.name, inner.code_info.as_ref()));
        inlined.chain([symbol(&outer.name, outer.code_info.as_deref())]).collect()
    }))
}

fn symbol(function: &str, code: Option<&CodeInfo>) -> Symbol {
    let file = code.map(|code| code.to_path().to_string_lossy().into_owned());
    Symbol { function: function.to_owned(), file, line: code.and_then(|code| code.line) }
}
