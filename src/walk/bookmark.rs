//! Places from which a walk can go on. A bookmark is kept in memory, and a checkpoint in the trace.

use cltrace_schema::format::block::BlockHeader;

use crate::model::Model;
use crate::model::command::Command;
use crate::read::{Catalog, Moment, Place, Trace, checkpoint};

/// The fewest records between two checkpoints. Where checkpoints are large they are rarer, so that they
/// take no more than a few bytes for each record before they are compressed.
const MIN_STRIDE: u64 = 1 << 19;
const BYTES_PER_RECORD: usize = 2;

/// A place in a walk, with the models as they were there.
pub struct Bookmark {
    pub(super) place: Place,
    pub(super) models: Vec<Option<Model>>,
}

impl Bookmark {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let of_model = |model: &Model| {
            model.objects.bytes() + 32 * model.allocations.len() + size_of::<Command>() * model.backlog.count()
        };
        self.place.bytes() + self.models.iter().flatten().map(of_model).sum::<usize>()
    }
}

/// A walk between two parcels.
pub struct Pause<'a> {
    /// The share of the trace that is done.
    pub progress: f64,
    pub(super) moment: Option<Moment>,
    pub(super) catalog: &'a Catalog,
    pub(super) records: u64,
    pub(super) models: &'a [Option<Model>],
}

/// What a checkpoint holds of a walk: how many records it has visited, and its models.
pub(super) type Stored = (u64, Vec<Option<Model>>);

/// Chooses the pauses of a walk that become checkpoints.
pub struct Checkpoints<'a> {
    trace: &'a Trace,
    stamp: Option<u64>,
    next: u64,
}

impl Checkpoints<'_> {
    pub fn new(trace: &Trace) -> Checkpoints<'_> {
        Checkpoints { trace, stamp: None, next: MIN_STRIDE }
    }

    /// The header and the payload of a block, if one is due.
    pub fn take(&mut self, pause: &Pause) -> Option<(BlockHeader, Vec<u8>)> {
        let moment = pause.moment.as_ref().filter(|_| pause.records >= self.next)?;
        let stamp = *self.stamp.get_or_insert_with(|| checkpoint::stamp(self.trace));
        let (header, payload) = checkpoint::encode(stamp, moment, pause.catalog, &(pause.records, pause.models));
        self.next = pause.records + MIN_STRIDE.max((payload.len() / BYTES_PER_RECORD) as u64);
        Some((header, payload))
    }
}
