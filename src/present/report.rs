//! The report as text and as CSV.

use std::io::{self, Write};

use super::run::Run;
use super::style::{STRONG, Styled};
use super::table::{percent, write_csv, write_table};
use crate::analyse::profile::{Profile, Row};
use crate::units::counted;

const HEADINGS: [&str; 10] =
    ["<function", "count", "failures", "total", "share", "mean", "median", "p99", "max", "<call site"];

/// `top` limits the rows of each long table.
pub fn write_text(out: &mut impl Write, run: &Run, profile: &Profile, top: usize) -> io::Result<()> {
    writeln!(out, "{} {}", Styled(STRONG, &run.command), run.ending)?;
    writeln!(out, "{}", totals(run, profile))?;
    if profile.calls == 0 {
        return run.write_findings(out);
    }
    writeln!(out, "\n{}", Styled(STRONG, "By function"))?;
    write_table(out, &HEADINGS[..9], profile.functions.iter().map(cells))?;
    writeln!(out, "\n{}", Styled(STRONG, "By call site"))?;
    write_table(out, &HEADINGS, profile.sites.iter().take(top).map(cells))?;
    write_remainder(out, profile.sites.len(), top)
}

pub fn write_remainder(out: &mut impl Write, rows: usize, top: usize) -> io::Result<()> {
    if rows > top { writeln!(out, "  and {} more: --top {rows} shows all", rows - top) } else { Ok(()) }
}

pub fn totals(run: &Run, profile: &Profile) -> String {
    let processes =
        if run.processes > 1 { format!(" in {} processes", run.processes) } else { String::new() };
    match profile.calls {
        0 => "no OpenCL calls".to_owned(),
        calls => format!(
            "{}{processes}, {} failed; {} in calls over {}",
            counted(calls, "OpenCL call"),
            profile.failures,
            profile.total_ns,
            profile.span_ns
        ),
    }
}

fn cells(row: &Row) -> Vec<String> {
    let counts = [
        row.name.to_owned(),
        row.count.to_string(),
        row.failures.to_string(),
        row.time.total_ns.to_string(),
        percent(row.share),
    ];
    let times =
        [row.time.mean_ns, row.time.median_ns, row.time.p99_ns, row.time.max_ns].map(|time| time.to_string());
    counts.into_iter().chain(times).chain(row.site.as_ref().map(ToString::to_string)).collect()
}

/// All tables as one, with each row's table in the first column.
pub fn write_as_csv(out: impl Write, profile: &Profile) -> io::Result<()> {
    let headings = [
        "table",
        "name",
        "detail",
        "count",
        "failures",
        "share",
        "total_ns",
        "mean_ns",
        "median_ns",
        "p99_ns",
        "max_ns",
    ];
    let cells = |table: &str, row: &Row| {
        let detail = row.site.as_ref().map(ToString::to_string).unwrap_or_default();
        let start = [
            table.to_owned(),
            row.name.to_owned(),
            detail,
            row.count.to_string(),
            row.failures.to_string(),
            format!("{:.6}", row.share),
        ];
        let times =
            [row.time.total_ns, row.time.mean_ns, row.time.median_ns, row.time.p99_ns, row.time.max_ns];
        start.into_iter().chain(times.map(|time| time.0.to_string())).collect()
    };
    let functions = profile.functions.iter().map(|row| cells("function", row));
    write_csv(out, &headings, functions.chain(profile.sites.iter().map(|row| cells("site", row))))
}
