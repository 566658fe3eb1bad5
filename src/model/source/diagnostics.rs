//! Finds the compiler's messages in a build log, and the source lines that they are about.

use std::rc::Rc;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Serialize;

use super::SourceFile;
use crate::units::Text;

/// No more of a log's lines are searched for errors, nor for warnings, and no more of each line.
const MAX_LINES: usize = 5000;
const MAX_LINE: usize = 2000;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Diagnostic {
    pub is_error: bool,
    pub message: Text,
    /// `None` for the program's own source.
    pub file: Option<Text>,
    pub line: usize,
    pub column: Option<usize>,
    /// `None` when the trace does not hold the file.
    pub source_line: Option<Text>,
}

/// PoCL puts the severity first, other drivers built on Clang put the location first, and the older ones
/// of AMD and Arm write `"file", line 3:`.
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    let severity = "(?:fatal |catastrophic )?(error|warning)";
    let location = r#""?([^"]*?)"?(?::|, line |\()(\d+)(?:[:,](\d+))?\)?(?: <Spelling=[^>]*>)?"#;
    Regex::new(&format!(r"^(?:{severity}: )?{location}: (?:{severity}(?: #?\d+)?: )?(.+)$"))
        .expect("the pattern is valid")
});

/// `files` are the program's source and those of its includes that the trace holds. `missing` are the
/// names of the other includes.
pub fn parse(log: &str, files: &[&Rc<SourceFile>], missing: &[&str]) -> Vec<Diagnostic> {
    let texts: Vec<_> = files.iter().map(|file| (file.path.as_ref(), file.text())).collect();
    let lines: Vec<_> =
        texts.iter().map(|(_, text)| std::cell::LazyCell::new(move || text.lines().collect::<Vec<_>>())).collect();
    // Drivers give the source a temporary name. After a `#line`, the numbers are no longer its own.
    let own = texts.iter().position(|(path, text)| path.is_none() && !text.lines().any(sets_line_number));
    let diagnostic = |line: &str| {
        let parts = MESSAGE.captures(line.trim())?;
        let is_error = parts.get(1).or(parts.get(5))?.as_str() == "error";
        let (named, line) = (&parts[2], parts[3].parse::<usize>().ok()?);
        let is_named = |path: &str| path.rsplit('/').next() == named.rsplit('/').next();
        let included = texts.iter().enumerate().filter(|(_, (path, _))| path.is_some_and(|path| is_named(path)));
        let included = included
            .max_by_key(|(_, (path, _))| path.is_some_and(|path| named.ends_with(path.trim_start_matches("./"))));
        let is_header = named.ends_with(".h") || missing.iter().any(|name| is_named(name));
        let found = included.map(|(index, _)| index).or(own.filter(|_| !is_header));
        Some(Diagnostic {
            is_error,
            message: parts[6].into(),
            file: found.map_or(Some(named.into()), |index| texts[index].0.cloned()),
            line,
            column: parts.get(4).and_then(|column| column.as_str().parse().ok()),
            source_line: found.and_then(|index| lines[index].get(line.checked_sub(1)?)).map(Text::from),
        })
    };
    // Each severity has its own allowance, so that no number of warnings hides the first error.
    let mut searched = [0; 2];
    let is_allowed = |(is_error, _): &(bool, &str)| {
        searched[usize::from(*is_error)] += 1;
        searched[usize::from(*is_error)] <= MAX_LINES
    };
    candidates(log).filter(is_allowed).filter_map(|(_, line)| diagnostic(line)).collect()
}

/// `#line 7`, or `# 7` as a preprocessor writes it.
fn sets_line_number(line: &str) -> bool {
    let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
    directive.starts_with("line") || directive.starts_with(|first: char| first.is_ascii_digit())
}

/// Whether the log may have errors beyond those that [`parse`] finds.
pub fn has_more_errors(log: &str) -> bool {
    candidates(log).filter(|(is_error, _)| *is_error).nth(MAX_LINES).is_some()
}

/// The start of each line that may be a message, and whether it may be an error.
fn candidates(log: &str) -> impl Iterator<Item = (bool, &str)> {
    log.lines().filter_map(|line| {
        let start = &line[..line.floor_char_boundary(MAX_LINE)];
        let is_error = start.contains("error:")
            || start.contains("error #")
            || start.contains("error ") && !start.contains("warning");
        (is_error || start.contains("warning")).then_some((is_error, start))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendors_form_leads_to_its_line() {
        let source = Rc::new(SourceFile::new(None, "one\r\ntwo\r\n".into(), Vec::new()));
        let header = Rc::new(SourceFile::new(Some("inc/taps.h".into()), "tap\n".into(), Vec::new()));
        for (log, line) in [
            ("error: /cache/tempfile_Ab.cl:2:7: bad thing", Some("two")),
            ("error: /cache/t.cl:2:7 <Spelling=/x/y.h:1:1>: bad thing", Some("two")),
            ("<kernel>:2:7: error: bad thing\n  two\n  ^", Some("two")),
            ("1:1:7: fatal error: bad thing", Some("one")),
            ("\"/tmp/OCL1.cl\", line 2: error: bad thing", Some("two")),
            ("In file included from <kernel>:1:\n./inc/taps.h:1:2: error: bad thing", Some("tap")),
            ("/usr/include/other.h:1:2: error: bad thing", None),
            ("<kernel>:9:1: error: bad thing", None),
        ] {
            let found = parse(log, &[&source, &header], &[]);
            let seen: Vec<_> =
                found.iter().map(|found| (found.is_error, &*found.message, found.source_line.as_deref())).collect();
            assert_eq!(seen, [(true, "bad thing", line)], "{log}");
        }
    }

    #[test]
    fn the_first_error_is_found_after_any_number_of_warnings_and_on_a_long_line() {
        let warnings = "<kernel>:1:1: warning: unused variable 'error'\n".repeat(2 * MAX_LINES);
        let log = format!("{warnings}<kernel>:7:1: error: {}\n<kernel>:8:1: error: second", "é".repeat(MAX_LINE));
        let errors: Vec<_> =
            parse(&log, &[], &[]).iter().filter(|found| found.is_error).map(|found| found.line).collect();
        assert_eq!((errors, has_more_errors(&log)), (vec![7, 8], false));
        assert!(has_more_errors(&"<kernel>:1:1: error: again\n".repeat(MAX_LINES + 1)));
    }
}
