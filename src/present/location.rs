//! Backtraces as text.

use std::io::{self, Write};

use crate::read::symbols::Location;
use crate::units::Text;

/// A longer name does not widen the column, since C++ names can have thousands of characters.
const MAX_NAME_COLUMN: usize = 40;

pub fn write_backtrace(out: &mut impl Write, indent: &str, backtrace: &[Location]) -> io::Result<()> {
    let names: Vec<_> =
        backtrace.iter().map(|at| at.function.as_ref().map_or("??".to_owned(), Text::to_string)).collect();
    let width =
        names.iter().map(|name| name.chars().count()).filter(|width| *width <= MAX_NAME_COLUMN).max().unwrap_or(0);
    for (index, (name, location)) in names.iter().zip(backtrace).enumerate() {
        let (lead, note) = (if index == 0 { "at" } else { "  " }, if location.inlined { " (inlined)" } else { "" });
        writeln!(out, "{indent}{lead} {name:width$}  {}{note}", location.position())?;
    }
    Ok(())
}
