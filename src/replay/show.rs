//! The outcome of a replay as text.

use std::io::{self, Write};

use super::outcome::{KernelTime, LaunchOutcome, Mismatch, OclgrindReport, RunOutcome};
use crate::analyse::histogram::Spread;
use crate::model::numbers::{Comparison, ElementDifference};
use crate::present::style::{ERROR, GOOD, STRONG, Styled, WARNING};
use crate::present::table::write_table;
use crate::units::{Text, counted, listed};

pub fn write_run(out: &mut impl Write, outcome: &RunOutcome) -> io::Result<()> {
    if !outcome.kernels.is_empty() {
        write_kernels(out, outcome)?;
        writeln!(out)?;
    }
    outcome
        .differences
        .iter()
        .try_for_each(|difference| write_difference(out, difference, !outcome.against.is_empty()))?;
    write_reports(out, &outcome.reports)?;
    if let Some(failure) = &outcome.failure {
        writeln!(out, "{} {}, and did not in the recording", Styled(ERROR, "error:"), failure.message)?;
        failure.caller.iter().try_for_each(|caller| writeln!(out, "  at {}", caller.brief()))?;
        failure
            .build_log
            .iter()
            .flat_map(|log| log.lines())
            .try_for_each(|line| writeln!(out, "  {}", Text::from(line)))?;
        writeln!(out)?;
    }
    let against =
        if outcome.against.is_empty() { String::new() } else { format!(", against {}", listed(&outcome.against)) };
    let devices = if outcome.devices.is_empty() { "no device".to_owned() } else { listed(&outcome.devices) };
    writeln!(out, "{} on {devices}{against}", counted(outcome.calls, "call"))?;
    if outcome.failed_calls > 0 {
        writeln!(out, "left out: {} that failed in the recording", counted(outcome.failed_calls, "call"))?;
    }
    outcome
        .coverage
        .gaps()
        .iter()
        .try_for_each(|gap| writeln!(out, "{} {}", Styled(WARNING, "not seen:"), gap.text))?;
    writeln!(out, "{} {}", Styled(STRONG, "cltrace replay"), run_verdict(outcome))
}

pub fn run_verdict(outcome: &RunOutcome) -> String {
    let (results, what) = (&outcome.results, if outcome.against.is_empty() { "read" } else { "launch" });
    let all = counted(results.compared(), what);
    match (&outcome.failure, results.different, results.within_tolerance) {
        (Some(failure), ..) => format!("FAILED: {}", failure.message),
        _ if !outcome.reports.is_empty() => {
            format!("FAILED: Oclgrind reports {}", counted(outcome.reports.len(), "problem"))
        }
        (_, different @ 1.., _) => format!("FAILED: results differ in {different} of {all}"),
        _ if results.compared() == 0 => {
            format!("{}, but there was no {what} to compare", outcome.coverage.qualify("ran"))
        }
        (.., 0) => format!("{}: {all}, equal bit for bit", outcome.coverage.qualify("passed")),
        (.., close) => {
            format!("{}: {all}, {close} of them only within the tolerance", outcome.coverage.qualify("passed"))
        }
    }
}

fn write_kernels(out: &mut impl Write, outcome: &RunOutcome) -> io::Result<()> {
    let median = |spread: Option<Spread>| spread.map_or("-".to_owned(), |spread| spread.median_ns.to_string());
    let row = |kernel: &KernelTime| {
        let (base, new) = if outcome.against.is_empty() {
            (kernel.recorded, kernel.replayed)
        } else {
            (kernel.replayed, kernel.against)
        };
        let ratio = base
            .zip(new)
            .map_or("-".to_owned(), |(base, new)| format!("{:.2}", new.median_ns.share_of(base.median_ns)));
        let against = (!outcome.against.is_empty()).then(|| median(kernel.against));
        let times = [kernel.launches.to_string(), median(kernel.recorded), median(kernel.replayed)];
        times.into_iter().chain(against).chain([ratio, kernel.name.to_string()]).collect()
    };
    let headings = ["launches", "recorded", "replayed", "against", "ratio", "<kernel"];
    let headings =
        Vec::from_iter(headings.into_iter().filter(|heading| *heading != "against" || !outcome.against.is_empty()));
    writeln!(out, "{}", Styled(STRONG, "Median device time"))?;
    write_table(out, &headings, outcome.kernels.iter().map(row))
}

fn write_difference(out: &mut impl Write, difference: &Mismatch, is_launch: bool) -> io::Result<()> {
    let Mismatch { function, caller, memory, kernel, launch, parameter, count, comparison } = difference;
    let launch = kernel.as_ref().zip(*launch).zip(parameter.as_ref());
    let launch = launch.map(|((kernel, nth), parameter)| format!("launch {kernel}:{nth}, parameter {parameter}"));
    let share = format!("in {} of {}", comparison.mismatches, counted(comparison.elements, "element"));
    let label = Styled(ERROR, "differs:");
    match (is_launch, launch) {
        (true, Some(launch)) => writeln!(out, "{label} {launch}, {share}")?,
        (_, launch) => {
            let again = if *count > 1 { format!(", the first of {count} from there") } else { String::new() };
            writeln!(out, "{label} {function} of {memory}, {share}{again}")?;
            launch.iter().try_for_each(|launch| writeln!(out, "    last written by {launch}"))?;
        }
    }
    write_elements(out, comparison)?;
    writeln!(out, "    at {}\n", caller.brief())
}

fn write_elements(out: &mut impl Write, comparison: &Comparison) -> io::Result<()> {
    let Comparison { first, largest, captured_nans, replayed_nans, .. } = comparison;
    for (label, found) in [("first", first), ("largest", largest)] {
        if let Some(ElementDifference { index, captured, replayed }) = found {
            writeln!(out, "    {label}: [{index}] was {captured:?} and is {replayed:?}")?;
        }
    }
    if captured_nans + replayed_nans > 0 {
        writeln!(out, "    NaNs: {captured_nans} captured, {replayed_nans} replayed")?;
    }
    Ok(())
}

fn write_reports(out: &mut impl Write, reports: &[OclgrindReport]) -> io::Result<()> {
    for OclgrindReport { lines, count } in reports {
        let again = if *count > 1 { format!(", and {} more like it", count - 1) } else { String::new() };
        writeln!(out, "{} {}{again}", Styled(ERROR, "oclgrind:"), lines[0])?;
        lines[1..].iter().try_for_each(|line| writeln!(out, "    {line}"))?;
        writeln!(out)?;
    }
    Ok(())
}

pub fn write_launch(out: &mut impl Write, outcome: &LaunchOutcome) -> io::Result<()> {
    let LaunchOutcome { kernel, device, repeats, time, host_time, outputs, reference, reports, .. } = outcome;
    reports.iter().try_for_each(|reports| write_reports(out, reports))?;
    let label = if time.is_some() { "" } else { "the driver gives no device times; on the host, " };
    let Spread { median_ns, mean_ns, max_ns, .. } = time.as_ref().unwrap_or(host_time);
    let runs = counted(*repeats, "run");
    match reports {
        Some(reports) => writeln!(out, "{kernel} on {device}: {} in {runs}", counted(reports.len(), "problem"))?,
        None => {
            writeln!(out, "{kernel} on {device}: {label}median {median_ns}, mean {mean_ns}, max {max_ns} over {runs}")?
        }
    }
    reference.iter().try_for_each(|device| writeln!(out, "compared with the recorded kernel, run on {device}:"))?;
    if outputs.is_none() && reports.is_none() {
        writeln!(out, "nothing to compare with: the captured launch failed or never ended")?;
    }
    for (name, comparison @ Comparison { elements, unequal, mismatches, .. }) in outputs.iter().flatten() {
        match (unequal, mismatches) {
            (0, _) => writeln!(out, "  {name}: {}, {}", Styled(GOOD, "equal"), counted(*elements, "element"))?,
            (_, 0) => {
                let verdict = Styled(GOOD, "within the tolerance");
                writeln!(out, "  {name}: {verdict}, {unequal} of {elements} elements are not equal")?
            }
            _ => writeln!(out, "  {name}: {}, in {mismatches} of {elements} elements", Styled(ERROR, "differs"))?,
        }
        write_elements(out, comparison)?;
    }
    Ok(())
}
