//! Backtraces as text. They begin at the user's own line, and libraries and recursion take a line each.

use std::io::{self, Write};

use super::style::{FAINT, Styled};
use crate::read::callers::caller_index;
use crate::read::symbols::Location;
use crate::units::{Text, counted, shortened};

/// A longer name does not widen the column.
const MAX_NAME_COLUMN: usize = 40;
const MAX_NAME: usize = 60;
/// Recursion through more functions than this is not folded.
const MAX_CYCLE: usize = 8;

enum Line<'a> {
    Frame(&'a Location),
    Folded(String),
}

pub fn write_backtrace(out: &mut impl Write, indent: &str, backtrace: &[Location]) -> io::Result<()> {
    let (called, frames) = backtrace.split_at(caller_index(backtrace));
    if let Some(entry) = called.last() {
        let more = Some(called.len() - 1).filter(|more| *more > 0);
        let more = more.map(|more| format!(", and {}", counted(more, "inner frame"))).unwrap_or_default();
        writeln!(out, "{indent}{}", Styled(FAINT, format!("in {}{more}", label(entry))))?;
    }
    let lines = fold(frames);
    let names = lines.iter().filter_map(|line| if let Line::Frame(frame) = line { Some(name(frame)) } else { None });
    let width = names.map(|name| name.chars().count()).filter(|width| *width <= MAX_NAME_COLUMN).max().unwrap_or(0);
    lines.iter().enumerate().try_for_each(|(index, line)| match line {
        Line::Frame(frame) => {
            let (lead, note) = (if index == 0 { "at" } else { "  " }, if frame.inlined { " (inlined)" } else { "" });
            writeln!(out, "{indent}{lead} {:width$}  {}{note}", name(frame), frame.position())
        }
        Line::Folded(text) => writeln!(out, "{indent}   {}", Styled(FAINT, format!("... {text}"))),
    })
}

fn name(frame: &Location) -> String {
    frame.short_name().map_or("??".to_owned(), |name| Text::from(shortened(&name, MAX_NAME)).to_string())
}

fn label(frame: &Location) -> String {
    format!("{} ({})", name(frame), Text::from(shortened(frame.file_name(), MAX_NAME_COLUMN)))
}

/// Libraries are folded only in a backtrace that has the user's own frames to show.
fn fold(mut frames: &[Location]) -> Vec<Line<'_>> {
    let folds_libraries = frames.first().is_some_and(|caller| !caller.is_library);
    let mut lines = Vec::new();
    while let Some(first) = frames.first() {
        let in_library = frames.iter().take_while(|frame| frame.is_library && folds_libraries).count();
        let taken = if in_library > 1 {
            lines.push(Line::Folded(format!("{in_library} library frames, from {}", label(&frames[in_library - 1]))));
            in_library
        } else if let Some((length, turns)) = recursion(frames) {
            lines.extend(frames[..length].iter().map(Line::Frame));
            let what = if length == 1 { "that frame".to_owned() } else { format!("those {length} frames") };
            lines.push(Line::Folded(format!("{what} {} more times", turns - 1)));
            length * turns
        } else {
            lines.push(Line::Frame(first));
            1
        };
        frames = &frames[taken..];
    }
    lines
}

/// The length of the shortest cycle with which the frames begin, and how often it comes, if that is three times or more.
fn recursion(frames: &[Location]) -> Option<(usize, usize)> {
    let lines = |cycle: &[Location]| cycle.iter().map(Location::source_line).collect::<Vec<_>>();
    (1..=MAX_CYCLE.min(frames.len())).find_map(|length| {
        let first = lines(&frames[..length]);
        let turns = frames.chunks_exact(length).take_while(|cycle| lines(cycle) == first).count();
        (turns >= 3).then_some((length, turns))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_and_recursion_are_folded() {
        let frame = |name: &str| Location {
            function: Some(name.into()),
            file: Some("a.c".into()),
            line: Some(1),
            is_library: name.starts_with("lib"),
            ..Location::default()
        };
        let frames: Vec<_> = "lib1 lib2 leaf odd even odd even odd even lib3 lib4 main".split(' ').map(frame).collect();
        let mut out = Vec::new();
        write_backtrace(&mut out, "", &frames).unwrap();
        let text = anstream::adapter::strip_str(str::from_utf8(&out).unwrap()).to_string();
        let expected = [
            "in lib2 (a.c), and 1 inner frame",
            "at leaf  a.c:1",
            "   odd   a.c:1",
            "   even  a.c:1",
            "   ... those 2 frames 2 more times",
            "   ... 2 library frames, from lib4 (a.c)",
            "   main  a.c:1",
        ];
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }
}
