//! Tables as aligned text and as CSV.

use std::io::{self, Write};

use regex_lite::Regex;

use super::style::{STRONG, Styled};

/// The columns that a report fills.
pub const WIDTH: usize = 100;
/// A column of text is not narrowed past this.
const MIN_COLUMN: usize = 16;

/// A heading that starts with `<` is aligned left, with its cells.
pub fn write_table(
    out: &mut impl Write,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.insert(0, headings.iter().map(|heading| heading.trim_start_matches('<').to_owned()).collect());
    let widths: Vec<_> = widths(headings, &rows).into_iter().map(|width| width.min(200)).collect();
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

/// Like [`write_table`], within [`WIDTH`]. To fit, it drops columns whose headings end with `?`, from the right, and
/// then cuts the middle out of the longest texts.
pub fn write_fitted_table(out: &mut impl Write, headings: &[&str], mut rows: Vec<Vec<String>>) -> io::Result<()> {
    let is_too_wide = |widths: &[usize]| widths.iter().map(|width| width + 2).sum::<usize>() > WIDTH;
    let mut optional: Vec<_> = (0..headings.len()).filter(|column| headings[*column].ends_with('?')).collect();
    let mut headings: Vec<_> = headings.iter().map(|heading| heading.trim_end_matches('?')).collect();
    while is_too_wide(&widths(&headings, &rows))
        && let Some(column) = optional.pop()
    {
        headings.remove(column);
        rows.iter_mut().for_each(|row| _ = row.remove(column));
    }
    let headings = &headings;
    let mut widths: Vec<_> = widths(headings, &rows).into_iter().map(|width| width.min(WIDTH)).collect();
    while is_too_wide(&widths) {
        let texts = widths.iter_mut().zip(headings).filter(|(_, heading)| heading.starts_with('<'));
        match texts.map(|(width, _)| width).max() {
            Some(widest) if *widest > MIN_COLUMN => *widest -= 1,
            _ => break,
        }
    }
    let fitted = |row: Vec<String>| row.iter().zip(&widths).map(|(cell, width)| elided(cell, *width)).collect();
    write_table(out, headings, rows.into_iter().map(fitted))
}

fn widths(headings: &[&str], rows: &[Vec<String>]) -> Vec<usize> {
    let width = |(column, heading): (usize, &&str)| {
        rows.iter().map(|row| row[column].chars().count()).fold(heading.trim_start_matches('<').len(), usize::max)
    };
    headings.iter().enumerate().map(width).collect()
}

/// Keeps more of the start, where a place has its file and line.
fn elided(text: &str, width: usize) -> String {
    let characters: Vec<_> = text.chars().collect();
    if characters.len() <= width {
        return text.to_owned();
    }
    let tail = width / 4;
    let (start, end) = (&characters[..width - tail - 2], &characters[characters.len() - tail..]);
    format!("{}..{}", String::from_iter(start), String::from_iter(end))
}

/// Writes a paragraph within [`WIDTH`]. Its first line begins with `first`, and the others with `rest`.
pub fn write_wrapped(out: &mut impl Write, first: &str, rest: &str, text: &str) -> io::Result<()> {
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(rest).break_words(false);
    // A no-break space keeps a number and its unit on one line.
    let amount = Regex::new(r"(\d) ([num]?s|[KMGT]?i?B)\b").expect("the pattern is valid");
    let text = amount.replace_all(text, "$1\u{a0}$2");
    let lines = textwrap::fill(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation));
    writeln!(out, "{}", lines.replace('\u{a0}', " "))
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

/// A half rounds up, as it does in times and sizes.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", (1000.0 * share).round() / 10.0)
}
