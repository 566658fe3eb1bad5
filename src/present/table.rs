//! Tables as aligned text and as CSV.

use std::io::{self, Write};

use super::style::{STRONG, Styled};

/// A heading that starts with `<` is aligned left, with its cells.
pub fn write_table(
    out: &mut impl Write,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.insert(0, headings.iter().map(|heading| heading.trim_start_matches('<').to_owned()).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(200);
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    for (index, row) in rows.iter().enumerate() {
        let padded = |((cell, heading), width): ((&String, &&str), &usize)| match heading.starts_with('<') {
            true => format!("  {cell:<width$}"),
            false => format!("  {cell:>width$}"),
        };
        let line: String = row.iter().zip(headings).zip(&widths).map(padded).collect();
        match index {
            0 => writeln!(out, "{}", Styled(STRONG, line.trim_end()))?,
            _ => writeln!(out, "{}", line.trim_end())?,
        }
    }
    Ok(())
}

/// A cell that a spreadsheet would run as a formula gets an apostrophe in front.
pub fn write_csv(
    mut out: impl Write,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(headings)?;
    for row in rows {
        let is_formula = |cell: &str| cell.trim_start().starts_with(['=', '+', '-', '@']);
        csv.write_record(row.into_iter().map(|cell| if is_formula(&cell) { format!("'{cell}") } else { cell }))?;
    }
    out.write_all(&csv.into_inner().map_err(|error| error.into_error())?)
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
