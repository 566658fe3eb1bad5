//! The clock that times calls: the processor's counter where the kernel trusts it, and
//! `CLOCK_MONOTONIC` elsewhere. The trace holds pairs of both, and the reader converts. Either makes one to a few
//! ticks in a nanosecond, though it may advance in steps of many.

use std::sync::LazyLock;

use cltrace_schema::format::{ClockPair, Ticks};

use super::arch;
use crate::machine::monotonic_nanos;

/// The counter when the library loaded, which gives even a short trace a long baseline.
static AT_LOAD: LazyLock<ClockPair> = LazyLock::new(|| Clock::Counter.pair());

pub fn prepare() {
    LazyLock::force(&AT_LOAD);
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Clock {
    Counter,
    Monotonic,
}

impl Clock {
    pub fn choose() -> Clock {
        let source = std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        if source.is_ok_and(|source| source.trim() == arch::COUNTER_SOURCE) { Clock::Counter } else { Clock::Monotonic }
    }

    #[inline(always)]
    pub fn now(self) -> Ticks {
        Ticks(if self == Clock::Counter { arch::counter() } else { monotonic_nanos() })
    }

    /// The tightest of a few tries, since the thread may be interrupted between two readings.
    pub fn pair(self) -> ClockPair {
        let attempt = |_| {
            let (before, nanos, after) = (self.now().0, monotonic_nanos(), self.now().0);
            let ticks = if self == Clock::Counter { before.midpoint(after) } else { nanos };
            (after.wrapping_sub(before), ClockPair { ticks: Ticks(ticks), nanos })
        };
        (0..3).map(attempt).min().unwrap_or_default().1
    }

    pub fn origin(self) -> ClockPair {
        if self == Clock::Counter { *AT_LOAD } else { ClockPair { ticks: Ticks(AT_LOAD.nanos), ..*AT_LOAD } }
    }
}
