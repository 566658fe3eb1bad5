//! The report as text and as CSV.

mod callers;
mod csv;
mod section;
mod tables;

use std::io::{self, Write};

pub use csv::write_as_csv;
pub use section::Top;
pub use tables::kernel_notes;

use super::style::{HELP, STRONG, Styled, WARNING};
use super::table::{percent, write_wrapped};
use crate::analyse::report::Report;
use crate::analyse::report::advice::{Advice, MIN_SAVING};
use crate::analyse::report::callers::CallerRow;
use crate::analyse::report::commands::Counts;
use crate::analyse::report::functions::Profile;
use crate::analyse::report::wall::Wall;
use crate::analyse::run::Run;
use crate::units::{counted, listed};

const BAR_WIDTH: f64 = 30.0;

/// `tree` takes the place of the table of callers, if it is given.
pub fn write_text(
    out: &mut impl Write,
    run: &Run,
    report: &Report,
    callers: &[CallerRow],
    tree: Option<&[CallerRow]>,
    top: Top,
) -> io::Result<()> {
    let profile = &report.profile;
    write_wrapped(out, "", "  ", &format!("{} {}", Styled(STRONG, &run.command), run.ending))?;
    write_wrapped(out, "", "  ", &totals(run, profile))?;
    run.write_caveats(out)?;
    if profile.calls == 0 {
        return run.write_findings(out);
    }
    write_steering(out, run, report)?;
    if !report.devices.is_empty() {
        let line = format!("on {}; peak device memory {}", listed(&report.devices), report.peak_memory_bytes);
        write_wrapped(out, "", "  ", &line)?;
    }
    commands_line(&report.commands).iter().try_for_each(|line| write_wrapped(out, "", "  ", line))?;
    write_wall(out, &report.wall, run.processes)?;
    write_all_advice(out, run, report, top)?;
    match tree {
        Some(roots) => callers::write_tree(out, roots, top)?,
        None => callers::write_table(out, callers, top)?,
    }
    callers::write_peak(out, callers, report.peak_memory_bytes, top)?;
    tables::write_ranges(out, &report.ranges, top)?;
    tables::write_kernels(out, report, top)?;
    tables::write_transfers(out, &report.transfers, top)?;
    tables::write_builds(out, &report.builds, top)?;
    tables::write_queues(out, &report.queues, top)?;
    tables::write_functions(out, profile, top)
}

pub fn write_steering(out: &mut impl Write, run: &Run, report: &Report) -> io::Result<()> {
    run.steering_line().iter().try_for_each(|line| writeln!(out, "{}", Styled(WARNING, line)))?;
    report.interventions.iter().try_for_each(|line| writeln!(out, "  it {line}"))
}

pub fn totals(run: &Run, profile: &Profile) -> String {
    let processes = if run.processes > 1 { format!(" in {} processes", run.processes) } else { String::new() };
    match profile.calls {
        0 => run.coverage.qualify("no OpenCL calls"),
        calls => {
            let counts = format!("{}{processes}, {} failed", counted(calls, "OpenCL call"), profile.failures);
            format!("{}; {} in calls over {}", run.coverage.qualify(counts), profile.total_ns, profile.span_ns)
        }
    }
}

/// Says how many commands have no times, and why.
pub fn commands_line(counts: &Counts) -> Option<String> {
    let skipped = if counts.timed > 0 { "not sampled, so totals marked ~ are estimates" } else { "not timed" };
    let parts = [
        (counts.timed, "timed"),
        (counts.failed, "failed"),
        (counts.unread, "with times that could not be read"),
        (counts.skipped, skipped),
    ];
    let parts: Vec<_> =
        parts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    (counts.total > 0).then(|| format!("{}: {}", counted(counts.total, "command"), parts.join(", ")))
}

fn write_wall(out: &mut impl Write, wall: &Wall, processes: usize) -> io::Result<()> {
    let summed = if processes > 1 { ", summed over the processes" } else { "" };
    writeln!(out, "\n{}: {} from the first call to the last{summed}", Styled(STRONG, "Wall time"), wall.total_ns)?;
    for (label, time) in wall.parts() {
        let share = time.share_of(wall.total_ns).min(1.0);
        writeln!(
            out,
            "{}",
            format!(
                "  {label:<28}  {time:>7}  {:>6}  {}",
                percent(share),
                "#".repeat((share * BAR_WIDTH).round() as usize)
            )
            .trim_end()
        )?;
    }
    Ok(())
}

fn write_all_advice(out: &mut impl Write, run: &Run, report: &Report, top: Top) -> io::Result<()> {
    writeln!(out, "\n{}", Styled(STRONG, "Advice"))?;
    report.advice.iter().take(top.rows()).try_for_each(|advice| write_advice(out, advice))?;
    match report.advice.len() {
        0 => write_wrapped(out, "  ", "    ", &no_advice(run, report)),
        count if count > top.rows() => writeln!(out, "  and {} more: --top {count} shows all", count - top.rows()),
        _ => Ok(()),
    }
}

pub fn no_advice(run: &Run, report: &Report) -> String {
    let lacks_times = report.commands.total > 0 && report.commands.timed == 0;
    let blind_spot = if lacks_times { "; some habits cannot be seen without device times" } else { "" };
    let verdict = run.coverage.qualify("no advice");
    format!("{verdict}: no habit that cltrace knows costs {MIN_SAVING} and a twentieth of the time{blind_spot}")
}

pub fn write_advice(out: &mut impl Write, advice: &Advice) -> io::Result<()> {
    let saving = format!("could save {} ({})", advice.saving_ns, percent(advice.share));
    let headline = format!("{} at {}, in {}", Styled(STRONG, saving), advice.site.brief(), advice.function);
    write_wrapped(out, "  ", "      ", &headline)?;
    write_wrapped(out, "    ", "    ", &advice.evidence.to_string())?;
    write_wrapped(out, "    ", "      ", &format!("{} {}", Styled(HELP, "help:"), advice.help))
}
