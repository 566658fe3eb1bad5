//! What `record` prints when the program has ended.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::PathBuf;

use super::findings::{Said, possible_hazards_line, probes_line, write_finding};
use super::report::{totals, write_advice, write_steering};
use super::style::{STRONG, Styled};
use super::table::{percent, write_table};
use crate::analyse::findings::Findings;
use crate::analyse::leaks::Leak;
use crate::analyse::report::Report;
use crate::analyse::report::functions::FunctionRow;
use crate::analyse::run::Run;
use crate::units::counted;

const TOP: usize = 5;

pub fn write_summary(
    out: &mut impl Write,
    run: &Run,
    report: &Report,
    findings: &Findings,
    leaks: &[Leak],
    files: &[PathBuf],
) -> io::Result<()> {
    let (profile, failures) = (&report.profile, &findings.errors);
    writeln!(out, "\n{} {} {}", Styled(STRONG, "cltrace:"), run.command, run.ending)?;
    writeln!(out, "{}", totals(run, profile))?;
    run.write_caveats(out)?;
    if profile.calls == 0 {
        return run.write_findings(out);
    }
    write_steering(out, run, report)?;
    probes_line(&findings.probes).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    possible_hazards_line(&findings.possible_hazards).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    // A crash is shown even if many failures come before it.
    let death = failures.iter().rposition(|finding| finding.fate.is_some() && finding.is_error());
    let shown: Vec<_> =
        failures.iter().enumerate().filter(|(index, _)| *index < TOP || death == Some(*index)).collect();
    let said = &mut Said::default();
    for (_, finding) in &shown {
        writeln!(out)?;
        write_finding(out, finding, failures, said)?;
    }
    if failures.len() > shown.len() {
        writeln!(out, "\nand {}", counted(failures.len() - shown.len(), "more finding"))?;
    }
    let growth = leaks.first().filter(|leak| leak.is_growth && leak.is_proven);
    if let Some(leak) = growth {
        writeln!(out)?;
        super::leaks::write_leak(out, leak)?;
    }
    if let Some(advice) = report.advice.first() {
        writeln!(out)?;
        write_advice(out, advice)?;
    }
    if let more @ 1.. = report.advice.len().saturating_sub(1) {
        writeln!(out, "\nand {} of advice", counted(more, "more piece"))?;
    }

    let mut by_count: Vec<_> = profile.functions.iter().collect();
    by_count.sort_by_key(|row| Reverse(row.count));
    let cells = |(slow, frequent): (&FunctionRow, &FunctionRow)| {
        let time = [slow.name.to_owned(), slow.time.total_ns.to_string(), percent(slow.share)];
        time.into_iter().chain([format!("  {}", frequent.name), frequent.count.to_string()]).collect()
    };
    writeln!(out)?;
    let rows = profile.functions.iter().zip(by_count).take(TOP).map(cells);
    write_table(out, &["<by time", "total", "share", "<  by count", "calls"], rows)?;

    let quoted = |file: &PathBuf| shlex::try_quote(&file.to_string_lossy()).map(Into::into).unwrap_or_default();
    let traces = files.iter().map(quoted).collect::<Vec<String>>().join(" ");
    let errors = (!failures.is_empty()).then(|| (format!("errors {traces}"), "every failure, explained"));
    let leaks = growth.map(|_| (format!("leaks {traces}"), "every object that was never released"));
    let steps = errors.into_iter().chain(leaks).chain([
        (format!("report {traces}"), "where the time went"),
        (format!("log {traces}"), "every call, with its arguments"),
        (format!("view {traces}"), "the timeline, in a browser"),
    ]);
    writeln!(out)?;
    write_table(
        out,
        &["<next", "<"],
        steps.map(|(command, purpose)| vec![format!("cltrace {command}"), purpose.to_owned()]),
    )
}
