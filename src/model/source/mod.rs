//! Reads what programs are made of: OpenCL C, and what compilers say about it.
//!
//! A [`Compilation`] goes through `preprocess`, is cut into declarations by `outline`, and becomes a [`Unit`] that
//! knows each kernel's parameters, and from `usage` what it does with them. What any step cannot be sure of stays
//! unknown in the next.

mod attributes;
mod declarations;
pub mod diagnostics;
mod expression;
mod outline;
pub mod parameter;
mod preprocess;
mod records;
mod scope;
#[cfg(test)]
mod tests;
pub mod token;
pub mod types;
mod unit;
pub mod usage;

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
pub use unit::Unit;
use usage::Usage;

use crate::read::Trace;
use crate::units::Text;

/// How many files are kept after their programs have gone.
const KEPT: usize = 16;
/// The most that is kept of units, as [`Unit::size`] counts it.
const MAX_CACHED: usize = 1 << 19;

/// A program's source, or a file that it includes.
#[derive(Serialize, Deserialize)]
pub struct SourceFile {
    /// `None` for a program's own source.
    pub path: Option<Text>,
    pub bytes: Vec<u8>,
    /// The blobs that it is joined from.
    pub keys: Vec<u64>,
    pub hash: u64,
    /// False if the trace lacks a part of it.
    pub is_whole: bool,
}

impl SourceFile {
    pub fn new(path: Option<Text>, bytes: Vec<u8>, keys: Vec<u64>) -> SourceFile {
        let hash = xxhash_rust::xxh3::xxh3_64(&bytes);
        SourceFile { path, bytes, keys, hash, is_whole: true }
    }

    /// Whether the word is in it, outside comments and strings.
    pub fn has_word(&self, word: &str) -> bool {
        preprocess::has_word(&self.bytes, word)
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

/// A name in an `#include`, with the file if the trace holds it.
pub type Include = (Text, Option<Rc<SourceFile>>);

/// All that one run of the compiler was given.
pub struct Compilation<'a> {
    pub source: &'a SourceFile,
    pub options: &'a str,
    /// Those that were passed to `clCompileProgram`.
    pub headers: &'a [Include],
    /// Those that the recorder has looked for on disk.
    pub includes: &'a [Include],
    /// `CL_DEVICE_ADDRESS_BITS`, if all the devices agree.
    pub address_bits: Option<u64>,
}

impl<'a> Compilation<'a> {
    /// With no includes, for an unknown device.
    pub fn new(source: &'a SourceFile, options: &'a str) -> Compilation<'a> {
        Compilation { source, options, headers: &[], includes: &[], address_bits: None }
    }

    /// Programs build one source, and make its kernels, again and again. So results are kept.
    pub fn unit(&self) -> Rc<Unit> {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        (self.source.hash, self.source.is_whole, self.options, self.headers.len(), self.address_bits).hash(&mut hasher);
        for (name, file) in self.headers.iter().chain(self.includes) {
            (name, file.as_ref().map(|file| (&file.path, file.hash, file.is_whole))).hash(&mut hasher);
        }
        UNITS.with_borrow_mut(|cache| {
            if cache.size > MAX_CACHED {
                *cache = UnitCache::default();
            }
            let read = || {
                let unit = Unit::read(self);
                cache.size += unit.size();
                Rc::new(unit)
            };
            cache.units.entry(hasher.digest128()).or_insert_with(read).clone()
        })
    }

    pub fn usage(&self, kernel: &str, parameters: usize) -> Option<Rc<Usage>> {
        self.unit().usage(self, kernel, parameters)
    }

    /// The bytes in all its inputs.
    fn size(&self) -> usize {
        let files = self.headers.iter().chain(self.includes).filter_map(|(_, file)| file.as_deref());
        files.chain([self.source]).fold(self.options.len(), |size, file| size.saturating_add(file.bytes.len()))
    }
}

/// By a hash of all that they were compiled from.
#[derive(Default)]
struct UnitCache {
    units: FxHashMap<u128, Rc<Unit>>,
    size: usize,
}

thread_local! {
    /// A unit can be far larger than its source, so programs do not each keep their own.
    static UNITS: RefCell<UnitCache> = RefCell::default();
}

/// Shares each file between the programs that are made from it.
#[derive(Default, Clone)]
pub struct Sources(Rc<RefCell<SourceCache>>);

#[derive(Default)]
struct SourceCache {
    files: FxHashMap<(Option<Text>, Vec<u64>), Weak<SourceFile>>,
    latest: std::collections::VecDeque<Rc<SourceFile>>,
}

impl Sources {
    pub fn file(&self, trace: &Trace, path: Option<Text>, keys: &[u64]) -> Rc<SourceFile> {
        /// A hostile trace can list one large blob a million times.
        const MAX_BYTES: usize = 512 << 20;
        let SourceCache { files, latest } = &mut *self.0.borrow_mut();
        if files.len() == files.capacity() {
            files.retain(|_, file| file.strong_count() > 0);
        }
        let known = files.entry((path.clone(), keys.to_vec())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let (mut bytes, mut found) = (Vec::new(), 0);
            for blob in keys.iter().filter_map(|key| trace.blob(*key)) {
                found += 1;
                // Some programs count the terminator in a string's length.
                let text = blob.strip_suffix(b"\0").unwrap_or(&blob);
                bytes.extend(&text[..text.len().min(MAX_BYTES - bytes.len())]);
            }
            let is_whole = found == keys.len() && bytes.len() < MAX_BYTES;
            let file = Rc::new(SourceFile { is_whole, ..SourceFile::new(path, bytes, keys.to_vec()) });
            *known = Rc::downgrade(&file);
            latest.truncate(KEPT - 1);
            latest.push_front(file.clone());
            file
        })
    }
}

/// The identifiers and the numbers in a text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
}
