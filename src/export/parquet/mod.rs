//! A Parquet table with one row for each call, joined with its command.

mod columns;

use std::io::Write;

use anyhow::{Result, anyhow};
use cltrace_schema::names::status_name;
use columns::ColumnType::{Boolean, Code, Json, Label, Number, Timestamp};
use columns::{Column, ColumnType, RowBatch, TableWriter};

use crate::model::command::{Command, Times, Work};
use crate::output::threads::both;
use crate::present::json;
use crate::present::log::{write_args, write_kernel_args};
use crate::present::row::{CallRow, RowBuilder};
use crate::read::Trace;
use crate::units::Nanos;
use crate::walk::filter::Filter;
use crate::walk::lookahead::Lookahead;
use crate::walk::state::WalkStatus;
use crate::walk::{EachCall, Step, Walk, Walked};

/// All that a row of the table is made from.
struct JoinedCall<'a> {
    step: &'a Step<'a>,
    row: &'a CallRow,
    command: Option<&'a Command>,
    times: Option<Times>,
}

type AddValue = fn(&mut Column, &JoinedCall);

const COLUMNS: [(&str, ColumnType, AddValue); 24] = [
    ("name", Label, |column, call| column.add_label(Some(call.row.function.name))),
    ("status", Code, |column, call| column.add_number(call.row.status.map(i64::from))),
    ("status_name", Label, |column, call| {
        column.add_label(call.row.status.filter(|_| call.row.function.has_status()).and_then(status_name))
    }),
    ("host", Label, |column, call| column.add_label(Some(&call.step.process().info.host))),
    ("rank", Code, |column, call| column.add_number(call.step.process().info.rank.map(i64::from))),
    ("pid", Code, |column, call| column.add_number(Some(call.row.thread.pid.into()))),
    ("tid", Code, |column, call| column.add_number(Some(call.row.thread.tid.into()))),
    ("start_time", Timestamp, |column, call| {
        column.add_number(Some(call.step.trace.unix_origin().saturating_add_unsigned(call.row.start.0) / 1000))
    }),
    ("start_ns", Number, |column, call| column.add_number(Some(nanos(call.row.start)))),
    ("duration_ns", Number, |column, call| column.add_number(call.row.duration.map(nanos))),
    ("args", Json, |column, call| {
        column.add_text(Some(call.row), |out, row| json::object(out, |out| write_args(out, row)))
    }),
    ("site", Label, |column, call| column.add_label(Some(&call.row.site))),
    ("caller", Label, |column, call| column.add_label(Some(&call.row.caller))),
    ("result", Label, |column, call| column.add_text(call.row.result.as_ref(), |out, result| result.append_to(out))),
    ("queue", Label, |column, call| {
        column.add_text(call.command, |out, command| _ = write!(out, "{}", command.queue.id))
    }),
    ("kernel_name", Label, |column, call| column.add_label(call.row.kernel.as_ref().map(|kernel| &**kernel.name))),
    ("kernel_args", Json, |column, call| {
        column.add_text(call.row.kernel.as_ref(), |out, kernel| json::object(out, |out| write_kernel_args(out, kernel)))
    }),
    ("work_items", Number, |column, call| column.add_number(call.command.and_then(work_items).map(number))),
    ("bytes", Number, |column, call| column.add_number(call.row.bytes.map(number))),
    ("device_queued_ns", Number, |column, call| column.add_number(call.times.map(|times| nanos(times.queued)))),
    ("device_start_ns", Number, |column, call| column.add_number(call.times.map(|times| nanos(times.start)))),
    ("device_duration_ns", Number, |column, call| column.add_number(call.times.map(|times| nanos(times.duration)))),
    ("injected", Boolean, |column, call| column.add_number(Some(call.row.is_injected.into()))),
    ("backtrace", Json, |column, call| {
        column.add_text(call.row.backtrace.as_ref(), |out, backtrace| backtrace.write(out, json::append))
    }),
];

fn number(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn nanos(time: Nanos) -> i64 {
    number(time.0)
}

fn work_items(command: &Command) -> Option<u64> {
    if let Work::Launch(launch) = &command.work { launch.range.global.items() } else { None }
}

/// One thread gathers the rows, and another encodes and compresses them.
pub fn write<'t>(
    out: impl Write + Send,
    trace: &'t Trace,
    filter: &Filter,
    show_progress: impl FnMut(&WalkStatus) -> Result<()>,
) -> Result<Walked<'t>> {
    let mut table = TableWriter::new(out, &COLUMNS.map(|(name, ty, _)| (name, ty)))?;
    let (sender, batches) = crossbeam_channel::bounded(0);
    let gather = move || {
        let (mut rows, mut lookahead) = (RowBuilder::new(usize::MAX), Lookahead::new(trace, filter));
        let mut batch = RowBatch::new(COLUMNS.len());
        let send = |batch: RowBatch| sender.send(batch).map_err(|_| anyhow!("the file cannot be written"));
        let add = |step: &Step| {
            let (row, times) = (rows.row(step), lookahead.times_of(step)?);
            let call = JoinedCall { step, row, command: step.model.enqueued(), times };
            batch.0.iter_mut().zip(&COLUMNS).for_each(|(column, (.., add_value))| add_value(column, &call));
            if batch.is_full() { send(std::mem::replace(&mut batch, RowBatch::new(COLUMNS.len()))) } else { Ok(()) }
        };
        let walked = Walk::of(trace, filter).run_pipelined(trace, &mut EachCall(add), show_progress)?;
        if batch.rows() > 0 {
            send(batch)?;
        }
        anyhow::Ok(walked)
    };
    // If writing fails, that is the error.
    let (walked, ()) = both(|| Ok(gather()), || batches.into_iter().try_for_each(|batch| table.write(batch)))?;
    let walked = walked?;
    table.finish("cltrace.warnings", super::caveats(&walked).join("\n"))?;
    Ok(walked)
}
