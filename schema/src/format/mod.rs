//! The trace format, as docs/trace-format.md describes it: a header, then blocks of calls, facts,
//! blobs and data.

pub mod block;
pub mod bytes;
pub mod calls;
pub mod data;
pub mod decode;
pub mod encode;
pub mod evidence;
pub mod facts;
pub mod header;
pub mod record;

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A reading of a process's own clock: the processor's counter, or nanoseconds where that is unfit.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, FromBytes, IntoBytes, Immutable,
)]
#[repr(transparent)]
pub struct Ticks(pub u64);

impl Ticks {
    pub const MAX: Ticks = Ticks(u64::MAX);

    /// How many ticks it lies after `earlier`, or 0 if it lies before.
    #[inline]
    pub fn since(self, earlier: Ticks) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A launch without a `sanitize_launch` note repeats one of the last so many that its kernel and queue have a note for.
pub const MAX_REPEATABLE: usize = 8;

/// Tells apart the processes in a trace. A pid cannot: `exec` keeps it and the system reuses it.
pub type ProcessId = u64;

/// One moment on two clocks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClockPair {
    pub ticks: Ticks,
    /// `CLOCK_MONOTONIC`.
    pub nanos: u64,
}

/// A return address, as an offset in one of the process's modules.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    /// 0 when the address lies in no module, as in generated code.
    pub module: u32,
    /// The address without the module's load bias.
    pub offset: u64,
}

/// The key of a blob. It is never 0 or [`calls::INJECTED`].
pub fn blob_key(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes).max(2)
}

/// The bytes do not follow the format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("malformed record")]
pub struct Malformed;
