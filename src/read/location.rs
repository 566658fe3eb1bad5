//! A place in a program: a function, with its file and line or its module and offset.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Serialize;

use super::callers::file_name;
use super::names;
use crate::units::Text;

/// In a table, a longer position loses its folders, and a longer function and module lose their offset.
const MAX_BRIEF_POSITION: usize = 26;

/// One line of a backtrace. An inlined function has a line of its own.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Location {
    pub function: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    /// `None` when no module holds the address.
    pub module: Option<Text>,
    pub offset: u64,
    pub inlined: bool,
    /// The module is gone or has been rebuilt, so its symbols would mislead.
    pub stale: bool,
    /// It lies in a wrapper or a library, and is not the user's own.
    #[serde(rename = "library")]
    pub is_library: bool,
}

impl Location {
    /// `file:line`, or else the module and the offset in it.
    pub fn position(&self) -> Text {
        static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => {
                let path = Path::new(&**file);
                let path = path.strip_prefix(&*HERE).ok().filter(|_| HERE.parent().is_some()).unwrap_or(path);
                format!("{}:{line}", path.display()).into()
            }
            (_, _, Some(module)) => {
                let note = if self.stale { " (no symbols: the file is gone or has changed)" } else { "" };
                format!("{}+{:#x}{note}", file_name(module), self.offset).into()
            }
            _ if self.offset == 0 => "unknown".into(),
            _ => format!("{:#x} (generated code)", self.offset).into(),
        }
    }

    /// Its function, without the types that a C++ name holds.
    pub fn short_name(&self) -> Option<Text> {
        self.function.as_ref().map(|function| names::shortened(function).into())
    }

    /// The name of its source file, or else of its module, without the folders.
    pub fn file_name(&self) -> &str {
        self.file.as_ref().or(self.module.as_ref()).map_or("unknown", |path| file_name(path))
    }

    /// Its position, as short as a table needs it.
    pub fn brief_position(&self) -> Text {
        let position = Location { stale: false, ..self.clone() }.position();
        if position.len() <= MAX_BRIEF_POSITION { position } else { file_name(&position).into() }
    }

    /// For a table: its position, and then its function. Without a line, the function says more and comes first.
    pub fn brief(&self) -> Text {
        match (self.short_name(), self.line) {
            (None, _) => self.brief_position(),
            (Some(name), Some(_)) => format!("{} {}", &*self.brief_position(), &*name).into(),
            (Some(name), None) if name.len() + self.file_name().len() > MAX_BRIEF_POSITION => {
                format!("{} {}", &*name, self.file_name()).into()
            }
            (Some(name), None) => format!("{} {}", &*name, &*self.brief_position()).into(),
        }
    }

    /// The same for all the copies that inlining and unrolling make of one line.
    pub fn source_line(&self) -> Location {
        Location { offset: if self.line.is_some() { 0 } else { self.offset }, inlined: false, ..self.clone() }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.short_name() {
            Some(function) => write!(f, "{function} {}", self.position()),
            None => self.position().fmt(f),
        }
    }
}
