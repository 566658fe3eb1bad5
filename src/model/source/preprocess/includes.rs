//! Finds the file that an `#include` means, among those that the trace holds.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::source::{Compilation, SourceFile};

/// The recorder stores no more files for one build. If it has stopped, the one that the compiler took may be missing.
const MAX_STORED: usize = 256;

#[derive(Clone, Copy)]
pub struct IncludeLocation<'a> {
    pub file: &'a SourceFile,
    /// It is one of the headers that `clCompileProgram` was given, and its path is its name there.
    pub is_embedded: bool,
}

impl<'a> IncludeLocation<'a> {
    fn folder(self) -> Option<&'a Path> {
        Path::new(&**self.file.path.as_ref()?).parent()
    }
}

pub struct Search<'a> {
    embedded: FxHashMap<&'a Path, Option<&'a SourceFile>>,
    on_disk: FxHashMap<&'a Path, &'a SourceFile>,
    /// The names that the recorder could not store, from some place at least.
    missing: FxHashSet<&'a str>,
    /// Those of `-I`, and the bytes in all their paths.
    folders: Vec<PathBuf>,
    folder_bytes: usize,
}

impl<'a> Search<'a> {
    pub fn new(compilation: &Compilation<'a>, folders: Vec<PathBuf>) -> Search<'a> {
        // Of two headers with one name, the first counts.
        let embedded = compilation.headers.iter().rev().map(|(name, file)| (Path::new(&**name), file.as_deref()));
        let stored = if compilation.includes.len() < MAX_STORED { compilation.includes } else { &[] };
        let with_path = |file: &'a SourceFile| Some((Path::new(&**file.path.as_ref()?), file));
        Search {
            embedded: embedded.collect(),
            on_disk: stored.iter().filter_map(|(_, file)| with_path(file.as_deref()?)).collect(),
            missing: stored.iter().filter(|(_, file)| file.is_none()).map(|(name, _)| &**name).collect(),
            folder_bytes: folders.iter().map(|folder| folder.as_os_str().len()).sum(),
            folders,
        }
    }

    /// The bytes of the paths that [`Search::find`] may try.
    pub fn cost(&self, name: &str, includer: IncludeLocation) -> usize {
        let beside = includer.folder().map_or(0, |folder| folder.as_os_str().len());
        (self.folders.len() + 1).saturating_mul(name.len() + 1).saturating_add(self.folder_bytes + beside)
    }

    /// `None` if the file is not stored, or if drivers could take different files.
    pub fn find(&self, name: &str, is_quoted: bool, includer: IncludeLocation<'a>) -> Option<IncludeLocation<'a>> {
        let embedded =
            |path: &Path| Some(self.embedded.get(path)?.map(|file| IncludeLocation { file, is_embedded: true }));
        let on_disk = |path: &Path| Some(Some(IncludeLocation { file: self.on_disk.get(path)?, is_embedded: false }));
        let beside = includer.folder().filter(|_| is_quoted).map(|folder| folder.join(name));
        let beside = beside.and_then(|path| if includer.is_embedded { embedded(&path) } else { on_disk(&path) });
        let given = embedded(name.as_ref());
        if given.is_none() && self.missing.contains(name) {
            return None;
        }
        // Some drivers look in the working folder before those of `-I`, some after them, and some never.
        let rivals = match [beside, given] {
            [None, None] => {
                [self.folders.iter().find_map(|folder| on_disk(&folder.join(name))), on_disk(name.as_ref())]
            }
            near => near,
        };
        let mut rivals = rivals.into_iter().flatten();
        let first = rivals.next()??;
        rivals.all(|other| other.is_some_and(|other| other.file.hash == first.file.hash)).then_some(first)
    }
}
