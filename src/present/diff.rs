//! The difference between two runs as text.

use std::io::{self, Write};

use anstyle::Style;
use anyhow::Result;

use super::log::CallText;
use super::style::{FAINT, GOOD, REMOVED, STRONG, Styled};
use super::table::write_table;
use crate::analyse::compare::diff::{Change, DiffLine, Difference, Side, TimeChange, Verdict};
use crate::analyse::compare::explain;
use crate::analyse::compare::explain::{Describer, ValueChange};
use crate::read::Trace;
use crate::units::{Nanos, counted};
use crate::walk::filter::Filter;
use crate::walk::{EachCall, Step, Walk};

const MAX_TOTALS: usize = 30;
const MAX_TIMES: usize = 8;

/// Reads a run again to give its rows their text. The comparison does not keep the calls, as they are too many.
pub fn fill_in(mut rows: Vec<&mut DiffLine>, trace: &Trace, describer: &Describer) -> Result<()> {
    let starts = || rows.iter().filter_map(|row| Some(row.call?.1));
    let filter = Filter {
        from: starts().min(),
        to: Some(starts().max().map_or(Nanos(0), |last| last + Nanos(1))),
        ..Filter::default()
    };
    let wanted: rustc_hash::FxHashSet<_> = rows.iter().filter_map(|row| row.call).collect();
    let mut texts = CallText::default();
    let fill = |step: &Step| {
        let call = (step.thread.number, step.start);
        if wanted.contains(&call) {
            let (text, call_row) = texts.of(step);
            let site = &**call_row.caller;
            for row in rows.iter_mut().filter(|row| row.call == Some(call)) {
                (row.text, row.site) = (text.clone(), Some(site.clone()));
                if row.side != Side::Both {
                    row.fields = describer.fields(step);
                }
            }
        }
        Ok(())
    };
    // In a damaged trace, the threads may be numbered differently than in its checkpoints.
    let walk = if trace.has_loss() { Walk::new(&filter) } else { Walk::of(trace, &filter) };
    walk.all(trace, &mut EachCall(fill)).map(drop)
}

/// Finds the values that differ in each pair of rows, once both runs have filled theirs in.
pub fn add_changes(rows: &mut [DiffLine]) {
    for index in 1..rows.len() {
        if rows[index].changes.is_some() {
            rows[index].changes = Some(explain::changes(&rows[index - 1].fields, &rows[index].fields));
        }
    }
}

pub fn write_text(out: &mut impl Write, difference: &Difference) -> io::Result<()> {
    let Difference { verdict, coverage, totals, results, launches, calls, times, notes, .. } = difference;
    let verdict = match verdict {
        Verdict::Same => format!("{}.", coverage.qualify("The two runs behave the same")),
        Verdict::Different => "The two runs behave differently.".to_owned(),
        Verdict::Inconclusive => "The two runs cannot be compared in full.".to_owned(),
    };
    writeln!(out, "{}", Styled(STRONG, verdict))?;
    notes.iter().try_for_each(|note| writeln!(out, "{} {note}", Styled(STRONG, "note:")))?;
    if launches.equal + launches.different > 0 {
        writeln!(out, "\n{}", Styled(STRONG, "Results"))?;
        results.iter().try_for_each(|first| writeln!(out, "  {first}"))?;
        let compared = counted(launches.equal + launches.different, "launch");
        writeln!(out, "  {compared} compared: {} equal, {} different", launches.equal, launches.different)?;
    }
    if !totals.is_empty() {
        writeln!(out, "\n{}", Styled(STRONG, "Totals"))?;
        let cells = |Change { what, a, b, site }: &Change| {
            vec![
                a.to_string(),
                b.to_string(),
                what.to_string(),
                site.as_ref().map(ToString::to_string).unwrap_or_default(),
            ]
        };
        write_table(out, &["A", "B", "<what", "<where"], totals.iter().take(MAX_TOTALS).map(cells))?;
        if totals.len() > MAX_TOTALS {
            writeln!(out, "  and {} more: --json has all", totals.len() - MAX_TOTALS)?;
        }
    }
    for (number, rows) in calls.iter().enumerate() {
        let thread = if calls.len() > 1 { format!(", part {}", number + 1) } else { String::new() };
        writeln!(out, "\n{}", Styled(STRONG, format!("Calls that differ{thread} (- is A, + is B)")))?;
        rows.iter().try_for_each(|row| write_row(out, row))?;
    }
    if !coverage.is_whole() {
        writeln!(out, "\n{}", Styled(STRONG, "Not compared"))?;
        coverage.gaps().iter().try_for_each(|gap| writeln!(out, "  {}", gap.text))?;
    }
    writeln!(out, "\n{}", Styled(STRONG, "Times (for information only)"))?;
    let cells = |TimeChange { what, a_ns, b_ns, is_significant }: &TimeChange| {
        let change =
            if a_ns.0 == 0 { "-".to_owned() } else { format!("{:+.0}%", 100.0 * (b_ns.share_of(*a_ns) - 1.0)) };
        vec![
            a_ns.to_string(),
            b_ns.to_string(),
            change,
            what.to_string(),
            if *is_significant { "significant" } else { "" }.to_owned(),
        ]
    };
    let shown = times
        .iter()
        .enumerate()
        .filter(|(index, time)| *index < MAX_TIMES || time.is_significant)
        .map(|(_, time)| time);
    write_table(out, &["A", "B", "change", "<what", "<"], shown.map(cells))
}

fn write_row(out: &mut impl Write, row: &DiffLine) -> io::Result<()> {
    let (sign, style) = match row.side {
        Side::Both => (' ', Style::new()),
        Side::A => ('-', REMOVED),
        Side::B => ('+', GOOD),
    };
    // A call that both runs make is context, and its name is enough.
    let text = if row.side == Side::Both && row.site.is_some() {
        row.text.split('(').next().unwrap_or_default().into()
    } else {
        row.text.clone()
    };
    let indent = if row.is_in_loop { "    " } else { "" };
    write!(out, "{}", Styled(style, format!("{sign} {indent}{text}")))?;
    row.site.as_ref().map_or(Ok(()), |site| write!(out, "  {}", Styled(FAINT, format!("at {site}"))))?;
    writeln!(out)?;
    match row.changes.as_deref() {
        Some([]) => writeln!(out, "    {indent}it is given another object, or one that was made differently"),
        changes => changes.into_iter().flatten().try_for_each(|ValueChange { what, a, b }| {
            writeln!(out, "    {indent}{what}: {} in A, {} in B", Styled(REMOVED, a), Styled(GOOD, b))
        }),
    }
}
