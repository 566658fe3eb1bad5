//! The device's time, by kernel and by kind of transfer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::analyse::FxIndexMap;
use crate::analyse::histogram::{Histogram, Spread};
use crate::model::command::{Command, Direction, Launch, NdRange, Timing};
use crate::units::{Bytes, Nanos, Text};

/// The largest transfer of each class of size. The last class has no limit.
const SIZE_CLASSES: [u64; 4] = [4 << 10, 64 << 10, 1 << 20, 16 << 20];

#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct Counts {
    pub total: u64,
    pub timed: u64,
    /// Left out by `--device-timing`.
    pub skipped: u64,
    /// Their times could not be read, or made no sense.
    pub unread: u64,
    pub failed: u64,
}

#[derive(Serialize)]
pub struct DeviceTime {
    pub count: u64,
    pub timed: u64,
    /// Only a sample was timed, and the total has estimates for the rest.
    pub is_estimate: bool,
    /// The time by which first launches were slower than the second, since the driver compiled. The total lacks it.
    pub compiling_ns: Nanos,
    #[serde(flatten)]
    pub time: Spread,
    /// The upper end and the count of each bar of a histogram.
    pub histogram: Vec<(Nanos, u64)>,
    pub first_start_ns: Nanos,
}

#[derive(Serialize)]
pub struct KernelRow {
    pub name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_size: Option<NdRange>,
    #[serde(flatten)]
    pub device: DeviceTime,
    /// Of the time of all kernels.
    pub share: f64,
    /// The median time from being queued to starting.
    pub queue_wait_ns: Nanos,
    /// The most that a work-group or a work-item used.
    pub local_bytes: Option<Bytes>,
    pub private_bytes: Option<Bytes>,
}

#[derive(Serialize)]
pub struct TransferRow {
    pub direction: Direction,
    pub size: String,
    pub bytes: Bytes,
    #[serde(flatten)]
    pub device: DeviceTime,
    pub bytes_per_second: Option<f64>,
}

/// Stands for a row of either table.
#[derive(Clone, Copy, Hash)]
pub enum RowId {
    Kernel(usize),
    /// With its class of size.
    Transfer(Direction, usize),
}

#[derive(Default)]
struct TimeTotals {
    counts: Counts,
    durations: Histogram,
    estimated: Nanos,
    compiling: Nanos,
    first_start: Option<Nanos>,
}

#[derive(Default)]
struct KernelTotals {
    name: Text,
    totals: TimeTotals,
    waits: Histogram,
    local: Option<u64>,
    private: Option<u64>,
}

#[derive(Default)]
pub struct CommandTotals {
    pub counts: Counts,
    /// By a hash of the name, and by the work size if each has its own row.
    kernels: FxIndexMap<(u64, Option<NdRange>), KernelTotals>,
    /// With all their bytes, and the bytes of those that were timed.
    transfers: BTreeMap<(Direction, usize), (TimeTotals, u64, u64)>,
}

impl Counts {
    pub fn add(&mut self, timing: &Timing) {
        self.total += 1;
        *match timing {
            Timing::Timed(_) => &mut self.timed,
            Timing::Skipped => &mut self.skipped,
            Timing::Unread => &mut self.unread,
            Timing::Failed(_) => &mut self.failed,
        } += 1;
    }
}

impl TimeTotals {
    fn add(&mut self, command: &Command) {
        self.counts.add(&command.timing);
        self.first_start = Some(self.first_start.map_or(command.origin.time, |first| first.min(command.origin.time)));
        if let Some(times) = command.times() {
            self.durations.add(times.duration);
        }
    }

    fn summary(&self) -> DeviceTime {
        let (Counts { total, timed, skipped, .. }, time) = (self.counts, self.durations.spread());
        DeviceTime {
            count: total,
            timed,
            is_estimate: skipped > 0 && timed > 0,
            compiling_ns: self.compiling,
            time: Spread { total_ns: time.total_ns + self.estimated - self.compiling, ..time },
            histogram: self.durations.bars(),
            first_start_ns: self.first_start.unwrap_or_default(),
        }
    }
}

impl CommandTotals {
    /// Returns a number that stands for the kernel's row.
    pub fn add_launch(&mut self, command: &Command, launch: &Launch, by_size: bool) -> usize {
        let entry = &launch.kernel.entry;
        let slot = self.kernels.entry((entry.hash, by_size.then_some(launch.range)));
        let number = slot.index();
        let kernel = slot.or_insert_with(|| KernelTotals { name: entry.name.clone(), ..KernelTotals::default() });
        kernel.totals.add(command);
        if let Some(times) = command.times() {
            kernel.waits.add(times.start - times.queued);
        }
        if let Some(on_device) = command.queue.device.as_ref().and_then(|device| entry.on(device)) {
            let passed =
                entry.local_arguments(&launch.kernel.arguments).fold(0, |sum: u64, (_, size)| sum.saturating_add(size));
            kernel.local = kernel.local.max(on_device.local_bytes.map(|own| own.saturating_add(passed)));
            kernel.private = kernel.private.max(on_device.private_bytes);
        }
        number
    }

    pub fn add_transfer(&mut self, command: &Command, direction: Direction, bytes: u64) -> RowId {
        let class = SIZE_CLASSES.partition_point(|limit| *limit < bytes);
        let (totals, all, timed) = self.transfers.entry((direction, class)).or_default();
        totals.add(command);
        *all = all.saturating_add(bytes);
        *timed = timed.saturating_add(command.times().map_or(0, |_| bytes));
        RowId::Transfer(direction, class)
    }

    pub fn add_estimate(&mut self, row: RowId, time: Nanos) {
        self.times_of(row).estimated += time;
    }

    pub fn add_compiling(&mut self, row: RowId, time: Nanos) {
        self.times_of(row).compiling += time;
    }

    fn times_of(&mut self, row: RowId) -> &mut TimeTotals {
        match row {
            RowId::Kernel(number) => &mut self.kernels[number].totals,
            RowId::Transfer(direction, class) => &mut self.transfers.entry((direction, class)).or_default().0,
        }
    }

    /// The most time first.
    pub fn kernel_rows(&self) -> Vec<KernelRow> {
        let row = |((_, work_size), kernel): (&(u64, Option<NdRange>), &KernelTotals)| {
            let KernelTotals { name, totals, waits, local, private } = kernel;
            let (device, queue_wait_ns) = (totals.summary(), waits.spread().median_ns);
            KernelRow {
                name: name.clone(),
                work_size: *work_size,
                device,
                share: 0.0,
                queue_wait_ns,
                local_bytes: local.map(Bytes),
                private_bytes: private.map(Bytes),
            }
        };
        let mut rows: Vec<_> = self.kernels.iter().map(row).collect();
        let total = rows.iter().map(|row| row.device.time.total_ns).sum();
        rows.iter_mut().for_each(|row| row.share = row.device.time.total_ns.share_of(total));
        rows.sort_by_key(|row| (Reverse((row.device.time.total_ns, row.device.count)), row.device.first_start_ns));
        rows
    }

    pub fn transfer_rows(&self) -> Vec<TransferRow> {
        let row =
            |(&(direction, class), (totals, bytes, timed_bytes)): (&(Direction, usize), &(TimeTotals, u64, u64))| {
                let whole = |limit: u64| {
                    if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) }
                };
                let size = SIZE_CLASSES.get(class).map_or_else(
                    || format!("over {}", whole(SIZE_CLASSES[class - 1])),
                    |limit| format!("up to {}", whole(*limit)),
                );
                // A map moves nothing where the host shares the device's memory.
                let seconds = Some(totals.durations.total().0 as f64 / 1e9)
                    .filter(|seconds| *seconds > 0.0 && direction != Direction::Map);
                TransferRow {
                    direction,
                    size,
                    bytes: Bytes(*bytes),
                    device: totals.summary(),
                    bytes_per_second: seconds.map(|seconds| *timed_bytes as f64 / seconds),
                }
            };
        self.transfers.iter().map(row).collect()
    }
}
