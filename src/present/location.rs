//! Call sites and backtraces as text.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::read::symbols::Location;
use crate::units::Text;

/// C++ names can run to thousands of characters, which must not push every line's file that far out.
const MAX_NAME_COLUMN: usize = 40;

impl Location {
    /// `file:line`, or else the module and the offset in it.
    pub fn place(&self) -> Text {
        static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => {
                let path = Path::new(&**file);
                let path = path.strip_prefix(&*HERE).ok().filter(|_| HERE.parent().is_some()).unwrap_or(path);
                format!("{}:{line}", path.display()).into()
            }
            (_, _, Some(module)) => {
                let note = if self.stale { " (no symbols: the file is gone or has changed)" } else { "" };
                format!("{}+{:#x}{note}", module.rsplit('/').next().unwrap_or(module), self.offset).into()
            }
            _ if self.offset == 0 => "unknown".into(),
            _ => format!("{:#x} (generated code)", self.offset).into(),
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.function {
            Some(function) => write!(f, "{function} {}", self.place()),
            None => self.place().fmt(f),
        }
    }
}

pub fn write_backtrace(out: &mut impl Write, indent: &str, backtrace: &[Location]) -> io::Result<()> {
    let names: Vec<_> =
        backtrace.iter().map(|at| at.function.as_ref().map_or("??".to_owned(), Text::to_string)).collect();
    let width =
        names.iter().map(|name| name.chars().count()).filter(|width| *width <= MAX_NAME_COLUMN).max().unwrap_or(0);
    for (index, (name, location)) in names.iter().zip(backtrace).enumerate() {
        let (lead, note) = (if index == 0 { "at" } else { "  " }, if location.inlined { " (inlined)" } else { "" });
        writeln!(out, "{indent}{lead} {name:width$}  {}{note}", location.place())?;
    }
    Ok(())
}
