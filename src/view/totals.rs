//! The totals of a range of time. They are those of `report --from --to`, with its estimates.

use anyhow::Result;
use serde::Serialize;

use crate::analyse::report::Reporter;
use crate::analyse::report::commands::DeviceTime;
use crate::analyse::report::functions::FunctionRow;
use crate::read::Trace;
use crate::units::{Nanos, Text};
use crate::walk::Walk;
use crate::walk::filter::Filter;

#[derive(Serialize)]
pub struct Total {
    name: Text,
    on_device: bool,
    count: u64,
    failures: u64,
    /// `None` for commands of which none was timed.
    total_ns: Option<Nanos>,
    is_estimate: bool,
}

pub fn totals(trace: &Trace, filter: &Filter, from: Nanos, to: Nanos) -> Result<Vec<Total>> {
    let (from, to) = (filter.from.max(Some(from)), Some(filter.to.map_or(to, |end| end.min(to))));
    let (filter, mut reporter) = (Filter { from, to, ..filter.clone() }, Reporter::default());
    let walked = Walk::of(trace, &filter).run_pipelined(trace, &mut reporter, |_| Ok(()))?;
    let report = reporter.finish(&walked);
    let of_calls = |row: &FunctionRow| Total {
        name: row.name.into(),
        on_device: false,
        count: row.count,
        failures: row.failures,
        total_ns: Some(row.time.total_ns),
        is_estimate: false,
    };
    let of_commands = |name: Text, device: &DeviceTime| Total {
        name,
        on_device: true,
        count: device.count,
        failures: 0,
        total_ns: (device.timed > 0).then_some(device.time.total_ns),
        is_estimate: device.is_estimate,
    };
    let kernels = report.kernels.iter().map(|row| of_commands(row.name.clone(), &row.device));
    let transfers = report.transfers.iter();
    let transfers =
        transfers.map(|row| of_commands(format!("{}, {}", row.direction.name(), row.size).into(), &row.device));
    Ok(report.profile.functions.iter().map(of_calls).chain(kernels).chain(transfers).collect())
}
