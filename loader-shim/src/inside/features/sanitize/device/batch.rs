//! The checks whose results share one table and one read, and the notes that come of them.

use std::sync::Arc;

use cltrace_schema::format::calls::Cell;
use zerocopy::IntoBytes;

use super::chain::Chain;
use super::tools::{CheckResult, Output, TABLE_RESULTS, Table, Tools};
use crate::inside::api::note;
use crate::inside::features::sanitize::allocation::{Allocation, GUARD_BYTES, Region};
use crate::inside::features::sanitize::order::{Progress, next_number};
use crate::inside::features::sanitize::skipped::Skipped;
use crate::inside::write::notes;
use crate::opencl::Result;

pub struct Batch {
    pub tools: Arc<Tools>,
    pub table: Table,
    /// How many of the table's results are taken.
    pub used: u32,
    /// Each with the latest launch before it.
    pub checks: Vec<(u64, Check)>,
}

pub enum Check {
    Guards(Arc<Allocation>, Output),
    /// The second of two scans. It has seen this version of the allocation's writes.
    Scan {
        first: FirstScan,
        second: Output,
        version: u64,
    },
    /// There is nothing more for the launches so far.
    Done,
}

/// A scan of a region before launches, which a second one after them is compared with.
pub struct FirstScan {
    pub region: Region,
    pub purpose: Purpose,
    pub output: Output,
    /// That of the allocation's writes.
    pub version: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    ReadOnly,
    Nans { parameter: u64 },
}

impl Batch {
    pub fn new(tools: Arc<Tools>, chain: &Chain) -> Result<Batch> {
        Ok(Batch { table: tools.take_table(chain)?, tools, used: 0, checks: Vec::new() })
    }

    /// Room for `count` results in a row.
    pub fn reserve(&mut self, count: usize) -> Output {
        let index = self.used;
        self.used += count as u32;
        assert!(self.used as usize <= TABLE_RESULTS, "a table is fetched before it can overflow");
        Output { buffer: self.table.buffer(), index, tag: next_number() as u32 | 1 << 31 }
    }

    /// Writes the notes. Unless the read `has_succeeded`, nothing is known.
    ///
    /// # Safety
    /// The table's fetch has ended.
    pub unsafe fn report(mut self, queue: &Progress, has_succeeded: bool) {
        for (launch, check) in self.checks {
            // SAFETY: the caller's promise.
            let mut result = |output| has_succeeded.then(|| unsafe { self.table.result(output) }).flatten();
            let after = [launch, queue.queue_number];
            let outcome = match check {
                Check::Guards(allocation, output) => {
                    result(output).map(|found| report_guards(after, &allocation, found))
                }
                Check::Scan { first, second, version } => {
                    let is_undisturbed = first.region.allocation.with(|state| state.writes.follow(version, queue));
                    result(first.output).zip(result(second)).map(|results| match is_undisturbed {
                        true => report_scans(after, &first, results),
                        false => Skipped::Contents.note(),
                    })
                }
                Check::Done => {
                    notes::write_plain(note::SANITIZE_CHECKED, &[after]);
                    continue;
                }
            };
            if outcome.is_none() {
                Skipped::DriverFailed.note();
            }
        }
        self.tools.put_table(self.table);
    }
}

/// A guard is never repaired, so each is reported once.
fn report_guards([launch, queue]: [u64; 2], allocation: &Allocation, result: CheckResult) {
    let guards =
        [(result[1], result[2]), (result[3], result[4])].map(|(first, last)| (u64::from(first), u64::from(last)));
    let is_filled = guards.map(|(first, last)| first < 4 && last >= GUARD_BYTES - 4);
    // No overrun looks like this. The guards were never filled, or the driver has not kept them.
    if is_filled == [true, true] {
        return Skipped::DriverFailed.note();
    }
    for (side, (first, last)) in guards.into_iter().enumerate() {
        let (is_new, has_been_mapped) = allocation.with(|state| {
            state.is_filled = true;
            let is_damaged = first <= last && state.abandoned.is_none();
            (is_damaged && !std::mem::replace(&mut state.is_damaged[side], true), state.has_been_mapped)
        });
        if is_new {
            let start = if side == 0 { GUARD_BYTES.wrapping_neg() } else { allocation.size };
            let reaches_edge = if side == 0 { first < 4 } else { last >= GUARD_BYTES - 4 };
            let (first, last) = (start.wrapping_add(first), start.wrapping_add(last));
            let flags = [reaches_edge, has_been_mapped || allocation.is_svm()].map(u64::from);
            let args = [launch, queue, allocation.number, allocation.size, first, last, flags[0], flags[1]];
            notes::write(note::SANITIZE_OVERRUN, &args, &[], 0);
        }
    }
}

fn report_scans([launch, queue]: [u64; 2], first: &FirstScan, (before, after): (CheckResult, CheckResult)) {
    let allocation = &first.region.allocation;
    match first.purpose {
        Purpose::ReadOnly if before[1] != after[1] && allocation.with(|state| state.abandoned.is_none()) => {
            notes::write(note::SANITIZE_READ_ONLY_CHANGED, &[launch, queue, allocation.number], &[], 0)
        }
        Purpose::ReadOnly => {}
        Purpose::Nans { parameter } => {
            let firsts = [!after[5], !after[6], !after[7]];
            let cells = [&before[2..5], &after[2..5], &firsts].map(|counts| Cell::Bytes(counts.as_bytes()));
            notes::write(note::SANITIZE_NANS, &[launch, queue, allocation.number, parameter, 1, 1, 1], &cells, 0);
        }
    }
}
