//! Decides when a walk's state becomes a checkpoint. [`crate::read::checkpoint`] stores and loads it.

use cltrace_schema::format::block::BlockHeader;

use super::state::WalkStatus;
use crate::model::Model;
use crate::read::{Trace, checkpoint};

/// The fewest records between two checkpoints.
const MIN_INTERVAL: u64 = 1 << 19;
/// Large checkpoints are made less often, so that encoding them costs at most this many bytes for each record.
const MAX_BYTES_PER_RECORD: usize = 2;

/// What a checkpoint holds of a walk: how many records it has visited, and each process's model.
pub(super) type WalkState = (u64, Vec<Option<Model>>);

pub struct Checkpointer<'a> {
    trace: &'a Trace,
    /// Computed for the first checkpoint, since most traces are too short to get one.
    key: Option<Option<u64>>,
    /// The number of records after which the next one is due.
    due_at: u64,
}

impl Checkpointer<'_> {
    pub fn new(trace: &Trace) -> Checkpointer<'_> {
        Checkpointer { trace, key: None, due_at: MIN_INTERVAL }
    }

    /// The header and the payload of a checkpoint's block.
    pub fn make_if_due(&mut self, status: &WalkStatus) -> Option<(BlockHeader, Vec<u8>)> {
        let split = status.split_point.as_ref().filter(|_| status.records >= self.due_at)?;
        let key = (*self.key.get_or_insert_with(|| checkpoint::key(self.trace)))?;
        let (header, payload) = checkpoint::encode(key, split, status.catalog, &(status.records, status.models));
        self.due_at = status.records + MIN_INTERVAL.max((payload.len() / MAX_BYTES_PER_RECORD) as u64);
        Some((header, payload))
    }
}
