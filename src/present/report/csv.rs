//! All tables of a report as one CSV table.

use std::io::{self, Write};

use crate::analyse::histogram::Spread;
use crate::analyse::report::Report;
use crate::analyse::report::callers::CallerRow;
use crate::analyse::report::commands::DeviceTime;
use crate::analyse::report::functions::FunctionRow;
use crate::analyse::run::Run;
use crate::present::table::write_csv;
use crate::units::{Bytes, Nanos};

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
    /// A caller's device time, launches and bytes at the peak.
    of_caller: Option<[u64; 3]>,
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
            .chain(self.of_caller.map_or([None; 3], |numbers| numbers.map(Some)).map(number))
            .collect()
    }
}

/// All tables as one, with each row's table in the first column.
pub fn write_as_csv(out: impl Write, run: &Run, report: &Report, callers: &[CallerRow]) -> io::Result<()> {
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
        "device_ns",
        "launches",
        "peak_bytes",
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
    rows.extend(callers.iter().map(|CallerRow { name, function, costs, .. }| CsvRow {
        table: "caller",
        name: name.to_string(),
        detail: (*function).to_owned(),
        count: Some(costs.calls),
        total: costs.host_ns,
        bytes: Some(costs.bytes),
        is_estimate: costs.is_estimate,
        of_caller: Some([costs.device_ns.0, costs.launches, costs.peak_bytes.0]),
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
