//! A failed build's errors, shown on the recorded source lines.

use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::analyse::findings::rules::BuildLog;
use crate::model::source::diagnostics::Diagnostic;
use crate::units::{Text, counted, listed};

const MAX_ERRORS: usize = 5;
const MAX_LOG_LINES: usize = 20;

pub fn write_build_log(out: &mut impl Write, build: &BuildLog) -> io::Result<()> {
    writeln!(out, "  build log of {}, with the options \"{}\":", build.device, build.options)?;
    let errors: Vec<_> = build.diagnostics.iter().filter(|diagnostic| diagnostic.is_error).collect();
    for error in errors.iter().take(MAX_ERRORS) {
        snippet(error).lines().try_for_each(|line| writeln!(out, "    {line}"))?;
    }
    let lines = if errors.is_empty() { build.log.lines().count() } else { 0 };
    build
        .log
        .lines()
        .take(lines.min(MAX_LOG_LINES))
        .try_for_each(|line| writeln!(out, "    {}", Text::from(line.replace('\t', " "))))?;
    let rest =
        [(errors.len().saturating_sub(MAX_ERRORS), "more error"), (lines.saturating_sub(MAX_LOG_LINES), "more line")];
    if let Some((count, what)) = rest.into_iter().find(|(count, _)| *count > 0) {
        writeln!(out, "    and {}: `cltrace extract` writes the whole log", counted(count, what))?;
    }
    match &build.missing_includes[..] {
        [] => Ok(()),
        names => writeln!(out, "    included, and not found for the trace: {}", listed(names)),
    }
}

fn snippet(error: &Diagnostic) -> String {
    let file = error.file.as_ref().map_or("source".to_owned(), Text::to_string);
    let Some(line) = &error.source_line else {
        return format!("{file}:{}: {} (the trace does not hold this line)", error.line, error.message);
    };
    // Compilers count a column in bytes, and escaping moves it.
    let shown = |text: &str| Text::from(text.replace('\t', "    ")).to_string();
    let column = line.floor_char_boundary(
        error.column.map_or(line.len() - line.trim_start().len(), |column| column.saturating_sub(1)),
    );
    let (before, rest) = (shown(&line[..column]), shown(&line[column..]));
    let word = rest.find(|character: char| !character.is_alphanumeric() && character != '_').unwrap_or(rest.len());
    let span = before.len()..before.len() + rest.ceil_char_boundary(word.max(1));
    let source = Snippet::source(before + &rest).line_start(error.line).path(file);
    let group = Group::with_level(Level::ERROR)
        .element(source.annotation(AnnotationKind::Primary.span(span).label(error.message.to_string())));
    Renderer::styled().render(&[group])
}
