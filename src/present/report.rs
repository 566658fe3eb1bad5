//! The report as text and as CSV.

use std::io::{self, Write};

use super::style::{HELP, STRONG, Styled, WARNING};
use super::table::{percent, write_csv, write_table};
use crate::analyse::histogram::Spread;
use crate::analyse::report::advice::Advice;
use crate::analyse::report::annotations::RangeRow;
use crate::analyse::report::builds::BuildRow;
use crate::analyse::report::commands::{Counts, DeviceTime, KernelRow, TransferRow};
use crate::analyse::report::functions::{FunctionRow, Profile};
use crate::analyse::report::wall::Wall;
use crate::analyse::report::{QueueRow, Report};
use crate::analyse::run::Run;
use crate::units::{Bytes, Nanos, counted, listed};

const CALL_HEADINGS: [&str; 10] =
    ["<function", "count", "failures", "total", "share", "mean", "median", "p99", "max", "<call site"];
const BAR_WIDTH: f64 = 30.0;

/// `top` limits the rows of each long table.
pub fn write_text(out: &mut impl Write, run: &Run, report: &Report, top: usize) -> io::Result<()> {
    let profile = &report.profile;
    writeln!(out, "{} {}", Styled(STRONG, &run.command), run.ending)?;
    writeln!(out, "{}", totals(run, profile))?;
    run.write_caveats(out)?;
    if profile.calls == 0 {
        return run.write_findings(out);
    }
    write_steering(out, run, report)?;
    if !report.devices.is_empty() {
        writeln!(out, "on {}; peak device memory {}", listed(&report.devices), report.peak_memory_bytes)?;
    }
    commands_line(&report.commands).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    write_wall(out, &report.wall, run.processes)?;
    if !report.advice.is_empty() {
        writeln!(out, "\n{}", Styled(STRONG, "Advice"))?;
        report.advice.iter().take(top).try_for_each(|advice| write_advice(out, advice))?;
    }
    section(
        out,
        "Ranges",
        &["count", "total", "median", "p99", "max", "<range"],
        report.ranges.iter().map(range_cells),
        top,
    )?;
    let kernel_headings =
        ["count", "total", "share", "median", "p99", "max", "in queue", "local", "private", "<kernel"];
    section(out, "Kernels", &kernel_headings, report.kernels.iter().map(kernel_cells), top)?;
    section(
        out,
        "Transfers",
        &["<direction", "<size", "count", "bytes", "total", "median", "bandwidth"],
        report.transfers.iter().map(transfer_cells),
        usize::MAX,
    )?;
    section(
        out,
        "Builds",
        &["<program", "builds", "total", "<kernels", "<call site"],
        report.builds.iter().map(build_cells),
        top,
    )?;
    section(
        out,
        "Queues",
        &["<queue", "pid", "commands", "busy", "idle", "<device"],
        report.queues.iter().map(queue_cells),
        top,
    )?;
    section(out, "By function", &CALL_HEADINGS[..9], profile.functions.iter().map(call_cells), usize::MAX)?;
    section(out, "By call site", &CALL_HEADINGS, profile.sites.iter().map(call_cells), top)
}

pub fn write_steering(out: &mut impl Write, run: &Run, report: &Report) -> io::Result<()> {
    run.steering_line().iter().try_for_each(|line| writeln!(out, "{}", Styled(WARNING, line)))?;
    report.interventions.iter().try_for_each(|line| writeln!(out, "  it {line}"))
}

fn section(
    out: &mut impl Write,
    title: &str,
    headings: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    top: usize,
) -> io::Result<()> {
    let count = rows.len();
    if count > 0 {
        writeln!(out, "\n{}", Styled(STRONG, title))?;
        write_table(out, headings, rows.take(top))?;
    }
    if count > top { writeln!(out, "  and {} more: --top {count} shows all", count - top) } else { Ok(()) }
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

pub fn write_advice(out: &mut impl Write, advice: &Advice) -> io::Result<()> {
    writeln!(
        out,
        "  {} {}",
        Styled(STRONG, format!("could save {} ({}):", advice.saving_ns, percent(advice.share))),
        advice.evidence
    )?;
    writeln!(out, "    {} {}", Styled(HELP, "help:"), advice.help)?;
    writeln!(out, "    {} at {}", advice.function, advice.site)
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

impl DeviceTime {
    /// One of its times, or a dash when none was read.
    fn cell(&self, time: Nanos) -> String {
        or_dash((self.timed > 0).then_some(time))
    }

    fn total_cell(&self) -> String {
        format!("{}{}", if self.is_estimate { "~" } else { "" }, self.cell(self.time.total_ns))
    }
}

fn range_cells(row: &RangeRow) -> Vec<String> {
    let times = [row.time.total_ns, row.time.median_ns, row.time.p99_ns, row.time.max_ns].map(|time| time.to_string());
    [row.count.to_string()].into_iter().chain(times).chain([row.name.to_string()]).collect()
}

fn kernel_cells(row: &KernelRow) -> Vec<String> {
    let (device, Spread { median_ns, p99_ns, max_ns, .. }) = (&row.device, row.device.time);
    let name = row.work_size.map_or(row.name.to_string(), |size| format!("{} {size}", row.name));
    let times = [median_ns, p99_ns, max_ns, row.queue_wait_ns].map(|time| device.cell(time));
    let start =
        [device.count.to_string(), device.total_cell(), or_dash((device.timed > 0).then(|| percent(row.share)))];
    start.into_iter().chain(times).chain([or_dash(row.local_bytes), or_dash(row.private_bytes), name]).collect()
}

fn transfer_cells(row: &TransferRow) -> Vec<String> {
    let (device, bandwidth) = (&row.device, row.bytes_per_second.map(|rate| format!("{}/s", Bytes(rate as u64))));
    vec![
        row.direction.name().to_owned(),
        row.size.clone(),
        device.count.to_string(),
        row.bytes.to_string(),
        device.total_cell(),
        device.cell(device.time.median_ns),
        or_dash(bandwidth),
    ]
}

fn build_cells(row: &BuildRow) -> Vec<String> {
    let kernels = match &row.kernels[..] {
        _ if row.failures == row.count => "(failed)".to_owned(),
        [first, rest @ ..] if rest.len() > 1 => format!("{first} and {} more", rest.len()),
        few => listed(few),
    };
    vec![row.program.to_string(), row.count.to_string(), row.total_ns.to_string(), kernels, row.site.to_string()]
}

fn queue_cells(row: &QueueRow) -> Vec<String> {
    // With commands missing, the gaps between the others may not be idle time.
    let time = |time| or_dash((row.commands.timed > 0 && row.commands.skipped == 0).then_some(time));
    vec![
        row.queue.to_string(),
        row.pid.to_string(),
        row.commands.total.to_string(),
        time(row.busy_ns),
        time(row.idle_ns),
        or_dash(row.device.as_ref()),
    ]
}

fn call_cells(row: &FunctionRow) -> Vec<String> {
    let counts = [
        row.name.to_owned(),
        row.count.to_string(),
        row.failures.to_string(),
        row.time.total_ns.to_string(),
        percent(row.share),
    ];
    let times = [row.time.mean_ns, row.time.median_ns, row.time.p99_ns, row.time.max_ns].map(|time| time.to_string());
    counts.into_iter().chain(times).chain(row.site.as_ref().map(ToString::to_string)).collect()
}

/// Columns that do not apply to its table stay empty.
#[derive(Default)]
struct CsvRow {
    table: &'static str,
    name: String,
    detail: String,
    count: Option<u64>,
    failures: Option<u64>,
    share: Option<f64>,
    total: Nanos,
    spread: Option<Spread>,
    bytes: Option<Bytes>,
    is_estimate: bool,
}

impl CsvRow {
    fn of_calls(table: &'static str, row: &FunctionRow) -> CsvRow {
        let (name, detail) = (row.name.to_owned(), row.site.as_ref().map(ToString::to_string).unwrap_or_default());
        CsvRow {
            table,
            name,
            detail,
            count: Some(row.count),
            failures: Some(row.failures),
            share: Some(row.share),
            total: row.time.total_ns,
            spread: Some(row.time),
            ..CsvRow::default()
        }
    }

    fn of_commands(table: &'static str, name: String, detail: String, device: &DeviceTime) -> CsvRow {
        CsvRow {
            table,
            name,
            detail,
            count: Some(device.count),
            total: device.time.total_ns,
            spread: Some(device.time),
            is_estimate: device.is_estimate,
            ..CsvRow::default()
        }
    }

    fn cells(self) -> Vec<String> {
        let number = |number: Option<u64>| number.map(|number| number.to_string()).unwrap_or_default();
        let share = self.share.map(|share| format!("{share:.6}")).unwrap_or_default();
        let spread = self.spread.map_or([None; 4], |time| {
            [time.mean_ns, time.median_ns, time.p99_ns, time.max_ns].map(|time| Some(time.0))
        });
        let start = [
            self.table.to_owned(),
            self.name,
            self.detail,
            number(self.count),
            number(self.failures),
            share,
            self.total.0.to_string(),
        ];
        start
            .into_iter()
            .chain(spread.map(number))
            .chain([number(self.bytes.map(|bytes| bytes.0)), self.is_estimate.to_string()])
            .collect()
    }
}

/// All tables as one, with each row's table in the first column.
pub fn write_as_csv(out: impl Write, run: &Run, report: &Report) -> io::Result<()> {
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
        "bytes",
        "is_estimate",
    ];
    let mut rows: Vec<_> = report.profile.functions.iter().map(|row| CsvRow::of_calls("function", row)).collect();
    rows.extend(report.profile.sites.iter().map(|row| CsvRow::of_calls("site", row)));
    rows.extend(report.kernels.iter().map(|row| {
        let size = row.work_size.map(|size| size.to_string()).unwrap_or_default();
        CsvRow { share: Some(row.share), ..CsvRow::of_commands("kernel", row.name.to_string(), size, &row.device) }
    }));
    rows.extend(report.transfers.iter().map(|row| CsvRow {
        bytes: Some(row.bytes),
        ..CsvRow::of_commands("transfer", row.direction.name().to_owned(), row.size.clone(), &row.device)
    }));
    rows.extend(report.builds.iter().map(|row| CsvRow {
        table: "build",
        name: row.program.to_string(),
        detail: row.options.to_string(),
        count: Some(row.count),
        failures: Some(row.failures),
        total: row.total_ns,
        ..CsvRow::default()
    }));
    rows.extend(report.ranges.iter().map(|row| CsvRow {
        table: "range",
        name: row.name.to_string(),
        count: Some(row.count),
        total: row.time.total_ns,
        spread: Some(row.time),
        ..CsvRow::default()
    }));
    rows.extend(report.wall.parts().map(|(label, total)| CsvRow {
        table: "wall",
        name: label.to_owned(),
        share: Some(total.share_of(report.wall.total_ns)),
        total,
        ..CsvRow::default()
    }));
    rows.extend(run.coverage.gaps().iter().map(|gap| CsvRow {
        table: "gap",
        name: gap.kind.name(),
        detail: gap.text.to_string(),
        ..CsvRow::default()
    }));
    write_csv(out, &headings, rows.into_iter().map(CsvRow::cells))
}
