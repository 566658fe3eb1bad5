//! Reads what programs are made of: OpenCL C, and what compilers say about it.

mod declarations;
pub mod diagnostics;
mod outline;
pub mod parameter;
pub mod types;

use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};

use declarations::Declarations;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::read::Trace;
use crate::units::Text;

/// How many files are kept with what was parsed from them, after their programs have gone.
const KEPT: usize = 16;

/// A program's source, or a file that it includes.
#[derive(Serialize, Deserialize)]
pub struct SourceFile {
    /// `None` for a program's own source.
    pub path: Option<Text>,
    pub bytes: Vec<u8>,
    /// The blobs that it is joined from.
    pub keys: Vec<u64>,
    pub hash: u64,
    #[serde(skip)]
    declarations: OnceCell<Declarations>,
}

impl SourceFile {
    pub fn new(path: Option<Text>, bytes: Vec<u8>, keys: Vec<u64>) -> SourceFile {
        SourceFile { path, hash: xxhash_rust::xxh3::xxh3_64(&bytes), bytes, keys, declarations: OnceCell::new() }
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    fn declarations(&self) -> &Declarations {
        self.declarations.get_or_init(|| Declarations::new(&self.text()))
    }
}

/// Shares each file between the programs that are made from it.
#[derive(Default, Clone)]
pub struct Sources(Rc<RefCell<Known>>);

#[derive(Default)]
struct Known {
    files: FxHashMap<(Option<Text>, Vec<u64>), Weak<SourceFile>>,
    latest: std::collections::VecDeque<Rc<SourceFile>>,
}

impl Sources {
    pub fn file(&self, trace: &Trace, path: Option<Text>, keys: &[u64]) -> Rc<SourceFile> {
        /// A hostile trace can list one large blob a million times.
        const MAX_BYTES: usize = 512 << 20;
        let Known { files, latest } = &mut *self.0.borrow_mut();
        if files.len() == files.capacity() {
            files.retain(|_, file| file.strong_count() > 0);
        }
        let known = files.entry((path.clone(), keys.to_vec())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let mut bytes = Vec::new();
            for blob in keys.iter().filter_map(|key| trace.blob(*key)) {
                // Some programs count the terminator in a string's length.
                let text = blob.strip_suffix(b"\0").unwrap_or(&blob);
                bytes.extend(&text[..text.len().min(MAX_BYTES - bytes.len())]);
            }
            let file = Rc::new(SourceFile::new(path, bytes, keys.to_vec()));
            *known = Rc::downgrade(&file);
            latest.truncate(KEPT - 1);
            latest.push_front(file.clone());
            file
        })
    }
}

/// Whether the character can be a part of an identifier.
fn is_in_word(character: impl Into<char>) -> bool {
    let character = character.into();
    character.is_ascii_alphanumeric() || character == '_'
}

/// The identifiers and the numbers in a text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !is_in_word(character))
}
