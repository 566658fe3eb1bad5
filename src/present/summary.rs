//! What `record` prints when the program has ended.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::PathBuf;

use super::failures::write_failure;
use super::report::totals;
use super::run::Run;
use super::style::{STRONG, Styled};
use super::table::{percent, write_table};
use crate::analyse::failures::Failure;
use crate::analyse::profile::{Profile, Row};
use crate::units::counted;

const TOP: usize = 5;

pub fn write_summary(
    out: &mut impl Write,
    run: &Run,
    profile: &Profile,
    failures: &[Failure],
    files: &[PathBuf],
) -> io::Result<()> {
    writeln!(out, "\n{} {} {}", Styled(STRONG, "cltrace:"), run.command, run.ending)?;
    writeln!(out, "{}", totals(run, profile))?;
    if profile.calls == 0 {
        return run.write_findings(out);
    }
    for failure in failures.iter().take(TOP) {
        writeln!(out)?;
        write_failure(out, failure)?;
    }
    if failures.len() > TOP {
        writeln!(out, "\nand {}", counted(failures.len() - TOP, "more error"))?;
    }

    let mut by_count: Vec<_> = profile.functions.iter().collect();
    by_count.sort_by_key(|row| Reverse(row.count));
    let cells = |(slow, frequent): (&Row, &Row)| {
        let time = [slow.name.to_owned(), slow.time.total_ns.to_string(), percent(slow.share)];
        time.into_iter().chain([format!("  {}", frequent.name), frequent.count.to_string()]).collect()
    };
    writeln!(out)?;
    let rows = profile.functions.iter().zip(by_count).take(TOP).map(cells);
    write_table(out, &["<by time", "total", "share", "<  by count", "calls"], rows)?;

    let quoted =
        |file: &PathBuf| shlex::try_quote(&file.to_string_lossy()).map(Into::into).unwrap_or_default();
    let traces = files.iter().map(quoted).collect::<Vec<String>>().join(" ");
    let errors =
        (!failures.is_empty()).then(|| (format!("errors {traces}"), "every failure, with its backtrace"));
    let steps = errors.into_iter().chain([
        (format!("report {traces}"), "where the time went"),
        (format!("log {traces}"), "every call, with its arguments"),
        (format!("export {traces} -o trace.json"), "a timeline for ui.perfetto.dev"),
    ]);
    writeln!(out)?;
    write_table(
        out,
        &["<next", "<"],
        steps.map(|(command, purpose)| vec![format!("cltrace {command}"), purpose.to_owned()]),
    )
}
