//! One table of a report, with its title, and without the rows that say little.

use std::io::{self, Write};

use crate::present::style::{STRONG, Styled};
use crate::present::table::write_fitted_table;

const DEFAULT_ROWS: usize = 20;
/// So many rows are shown even if they are tiny.
const MIN_ROWS: usize = 8;

/// The most rows in a table, if the user has said. By default, tiny rows are left out too.
#[derive(Clone, Copy)]
pub struct Top(pub Option<usize>);

pub struct TableRow {
    pub cells: Vec<String>,
    pub is_tiny: bool,
}

impl Top {
    pub fn rows(self) -> usize {
        self.0.unwrap_or(DEFAULT_ROWS)
    }
}

impl From<Vec<String>> for TableRow {
    fn from(cells: Vec<String>) -> TableRow {
        TableRow { cells, is_tiny: false }
    }
}

/// A table without rows is left out.
pub fn write_section(
    out: &mut impl Write,
    title: &str,
    headings: &[&str],
    rows: impl ExactSizeIterator<Item = impl Into<TableRow>>,
    top: Top,
) -> io::Result<()> {
    let count = rows.len();
    let is_shown = |(index, row): &(usize, TableRow)| top.0.is_some() || *index < MIN_ROWS || !row.is_tiny;
    let shown: Vec<_> =
        rows.map(Into::into).enumerate().filter(is_shown).map(|(_, row)| row.cells).take(top.rows()).collect();
    write_rows(out, title, headings, shown, count)
}

/// `count` is the number of rows that there are in all.
pub fn write_rows(
    out: &mut impl Write,
    title: &str,
    headings: &[&str],
    shown: Vec<Vec<String>>,
    count: usize,
) -> io::Result<()> {
    let more = count - shown.len();
    if count > 0 {
        writeln!(out, "\n{}", Styled(STRONG, title))?;
        write_fitted_table(out, headings, shown)?;
    }
    if more > 0 { writeln!(out, "  and {more} more: --top {count} shows all") } else { Ok(()) }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// A `~` marks an estimate.
pub fn marked(is_estimate: bool, value: impl std::fmt::Display) -> String {
    format!("{}{value}", if is_estimate { "~" } else { "" })
}
