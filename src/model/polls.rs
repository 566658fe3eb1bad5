//! The events whose status the program keeps asking for.

use serde::{Deserialize, Serialize};

use super::command::Dependency;
use crate::read::{Call, Origin, stored};
use crate::units::Nanos;

/// The queries of one event that have all got the same answer, which is not `CL_COMPLETE`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Poll {
    pub event: Dependency,
    pub status: i32,
    pub count: u64,
    pub since: Nanos,
    /// The latest query, and its thread.
    pub origin: Origin,
    #[serde(deserialize_with = "stored::thread")]
    pub thread: usize,
}

impl Poll {
    /// `earlier` is the poll of the event at the same address.
    pub(super) fn after(earlier: Option<Poll>, event: Dependency, status: i32, query: &Call) -> Poll {
        let earlier = earlier.filter(|earlier| (earlier.event.event, earlier.status) == (event.event, status));
        let (count, since) =
            earlier.map_or((1, query.start), |earlier| (earlier.count.saturating_add(1), earlier.since));
        Poll { event, status, count, since, origin: query.origin(), thread: query.thread.number }
    }
}
