//! The tables of a report for ranges, kernels, transfers, builds, queues and functions.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::section::{TableRow, Top, marked, or_dash, write_section};
use crate::analyse::FxIndexMap;
use crate::analyse::histogram::Spread;
use crate::analyse::report::Report;
use crate::analyse::report::annotations::RangeRow;
use crate::analyse::report::builds::BuildRow;
use crate::analyse::report::commands::{DeviceTime, KernelRow, TransferRow};
use crate::analyse::report::functions::{FunctionRow, Profile};
use crate::analyse::report::queues::QueueRow;
use crate::present::table::{percent, write_wrapped};
use crate::units::{Bytes, Nanos, listed};

/// A row with less than this share of the time is tiny.
const TINY_SHARE: f64 = 0.001;
/// A GPU's stamps overstate a kernel that is shorter than this by a tenth or more.
const SHORT_KERNEL: Nanos = Nanos(20_000);
/// Timing this many short kernels slows a program noticeably.
const MANY_LAUNCHES: u64 = 1000;

impl DeviceTime {
    /// One of its times, or a dash when none was read.
    fn cell(&self, time: Nanos) -> String {
        or_dash((self.timed > 0).then_some(time))
    }

    fn total_cell(&self) -> String {
        marked(self.is_estimate, self.cell(self.time.total_ns))
    }
}

pub fn write_ranges(out: &mut impl Write, ranges: &[RangeRow], top: Top) -> io::Result<()> {
    let cells = |RangeRow { name, count, time, .. }: &RangeRow| {
        let times = [time.total_ns, time.median_ns, time.p99_ns, time.max_ns].map(|time| time.to_string());
        [name.to_string(), count.to_string()].into_iter().chain(times).collect::<Vec<_>>()
    };
    write_section(out, "Ranges", &["<range", "count", "total", "median", "p99", "max"], ranges.iter().map(cells), top)
}

pub fn write_kernels(out: &mut impl Write, report: &Report, top: Top) -> io::Result<()> {
    let row = |row: &KernelRow| {
        let (device, Spread { median_ns, p99_ns, max_ns, .. }) = (&row.device, row.device.time);
        let name = row.work_size.map_or(row.name.to_string(), |size| format!("{} {size}", row.name));
        let share = or_dash((device.timed > 0).then(|| percent(row.share)));
        let mut cells = vec![name, device.count.to_string(), device.total_cell(), share];
        cells.extend([median_ns, p99_ns, max_ns, row.queue_wait_ns].map(|time| device.cell(time)));
        cells.extend([row.local_bytes, row.private_bytes].map(or_dash));
        TableRow { cells, is_tiny: device.timed > 0 && row.share < TINY_SHARE }
    };
    let headings = ["<kernel", "count", "total", "share", "median", "p99?", "max", "in queue", "local", "private?"];
    write_section(out, "Kernels", &headings, report.kernels.iter().map(row), top)?;
    kernel_notes(report).iter().try_for_each(|note| write_wrapped(out, "  note: ", "    ", note))
}

/// What a reader must know to trust the times of kernels.
pub fn kernel_notes(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let compiled = || report.kernels.iter().filter(|row| row.device.compiling_ns > Nanos(0));
    if compiled().next().is_some() {
        notes.push(format!(
            "the totals leave out {} by which first launches of {} were slower than the second, as when a driver compiles",
            compiled().map(|row| row.device.compiling_ns).sum::<Nanos>(),
            listed(compiled().map(|row| &row.name))
        ));
    }
    let short = || {
        let has_gpu = report.queues.iter().any(|queue| !queue.is_on_cpu);
        let times = report.kernels.iter().map(|row| &row.device);
        times.filter(move |times| has_gpu && times.timed > 0 && times.time.median_ns < SHORT_KERNEL)
    };
    if short().next().is_some() {
        notes.push(format!(
            "a GPU's own stamps add some microseconds to each launch that is timed, so they overstate a kernel of under \
            {SHORT_KERNEL}"
        ));
    }
    if short().any(|times| times.timed >= MANY_LAUNCHES && !times.is_estimate) {
        notes.push("timing every launch of such a kernel slows the program: --device-timing auto does not".to_owned());
    }
    notes
}

pub fn write_transfers(out: &mut impl Write, transfers: &[TransferRow], top: Top) -> io::Result<()> {
    let cells = |row: &TransferRow| {
        vec![
            row.direction.name().to_owned(),
            row.size.clone(),
            row.device.count.to_string(),
            row.bytes.to_string(),
            row.device.total_cell(),
            row.device.cell(row.device.time.median_ns),
            or_dash(row.bytes_per_second.map(|rate| format!("{}/s", Bytes(rate as u64)))),
        ]
    };
    let mut rows: Vec<_> = transfers.iter().collect();
    rows.sort_by_key(|row| Reverse((row.device.time.total_ns, row.bytes)));
    let headings = ["<direction", "<size", "count", "bytes", "total", "median", "bandwidth"];
    write_section(out, "Transfers", &headings, rows.into_iter().map(cells), top)
}

/// Programs with the same kernels from the same line share a row.
pub fn write_builds(out: &mut impl Write, builds: &[BuildRow], top: Top) -> io::Result<()> {
    let mut groups: FxIndexMap<_, Vec<&BuildRow>> = FxIndexMap::default();
    for row in builds {
        let kernels = match &row.kernels[..] {
            _ if row.failures == row.count => "(failed)".to_owned(),
            [first, rest @ ..] if rest.len() > 1 => format!("{first} +{}", rest.len()),
            few => listed(few),
        };
        groups.entry((row.site.brief(), kernels)).or_default().push(row);
    }
    let total = |rows: &[&BuildRow]| rows.iter().map(|row| row.total_ns).sum::<Nanos>();
    groups.sort_by_cached_key(|_, rows| Reverse(total(rows)));
    let cells = |((caller, kernels), rows): ((_, String), Vec<&BuildRow>)| {
        let (first, count) = (rows.iter().map(|row| row.program).min(), rows.iter().map(|row| row.count).sum::<u64>());
        vec![format!("{caller}"), or_dash(first), count.to_string(), total(&rows).to_string(), kernels]
    };
    let headings = ["<caller", "<program", "builds", "total", "<kernels"];
    write_section(out, "Builds", &headings, groups.into_iter().map(cells), top)
}

pub fn write_queues(out: &mut impl Write, queues: &[QueueRow], top: Top) -> io::Result<()> {
    let commands: u64 = queues.iter().map(|row| row.commands.total).sum();
    let row = |row: &QueueRow| {
        // With commands missing, the gaps between the others may not be idle time.
        let is_known = row.commands.timed + row.estimated > 0 && row.commands.skipped == row.estimated;
        let time = |time| or_dash(is_known.then(|| marked(row.estimated > 0, time)));
        let counts = [row.queue.to_string(), row.pid.to_string(), row.commands.total.to_string()];
        let cells = counts.into_iter().chain([time(row.busy_ns), time(row.idle_ns), or_dash(row.device.as_ref())]);
        TableRow { cells: cells.collect(), is_tiny: row.commands.total * 100 < commands }
    };
    let headings = ["<queue", "pid", "commands", "busy", "idle", "<device"];
    write_section(out, "Queues", &headings, queues.iter().map(row), top)
}

pub fn write_functions(out: &mut impl Write, profile: &Profile, top: Top) -> io::Result<()> {
    let row = |row: &FunctionRow| {
        let Spread { total_ns, mean_ns, median_ns, p99_ns, max_ns } = row.time;
        let mut cells: Vec<_> = row.site.iter().map(|site| site.brief().to_string()).collect();
        cells.extend([row.name.to_owned(), row.count.to_string(), row.failures.to_string()]);
        cells.extend([total_ns.to_string(), percent(row.share)]);
        let times: &[Nanos] = if row.site.is_some() { &[median_ns] } else { &[mean_ns, median_ns, p99_ns, max_ns] };
        cells.extend(times.iter().map(Nanos::to_string));
        TableRow { cells, is_tiny: row.share < TINY_SHARE && row.failures == 0 && row.count * 20 < profile.calls }
    };
    let headings = ["<function", "count", "failures", "total", "share", "mean?", "median", "p99", "max"];
    write_section(out, "By function", &headings, profile.functions.iter().map(row), top)?;
    let headings = ["<caller", "<function", "count", "failures", "total", "share", "median?"];
    write_section(out, "By call site", &headings, profile.sites.iter().map(row), top)
}
