//! Keeps the time that checks take to a share of the wall time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::machine::clock_nanos;

/// For the commands that check the device's memory, and for watching the host's.
pub static DEVICE: Budget = Budget::new(50, 8_000_000);
pub static HOST: Budget = Budget::new(100, 50_000_000);

/// About what one small command costs a program on a GPU.
pub const COMMAND_NANOS: u64 = 5000;

/// Each launch asks, and this clock is several times as quick to read. Its steps are small beside a bucket.
fn now() -> u64 {
    clock_nanos(libc::CLOCK_MONOTONIC_COARSE)
}

/// A token bucket, which is full at first. Work may overdraw it.
pub struct Budget {
    /// It gains one nanosecond in so many.
    divisor: u64,
    capacity_nanos: u64,
    /// When it will be full again.
    full_at: AtomicU64,
}

impl Budget {
    const fn new(divisor: u64, capacity_nanos: u64) -> Budget {
        Budget { divisor, capacity_nanos, full_at: AtomicU64::new(0) }
    }

    fn has_spent_less_than(&self, nanos: u64) -> bool {
        self.full_at.load(Relaxed) < now() + nanos * self.divisor
    }

    pub fn has_some(&self) -> bool {
        self.has_spent_less_than(self.capacity_nanos)
    }

    /// The second half is kept for the checks that matter most.
    pub fn has_plenty(&self) -> bool {
        self.has_spent_less_than(self.capacity_nanos / 2)
    }

    pub fn spend(&self, nanos: u64) {
        self.full_at.fetch_max(now(), Relaxed);
        self.full_at.fetch_add(nanos * self.divisor, Relaxed);
    }
}
