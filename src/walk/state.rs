//! The state of a walk that is under way.

use crate::model::Model;
use crate::model::command::Command;
use crate::read::{Catalog, SplitPoint, StreamPositions};

/// A copy of a walk's state in memory, from which it can go on later.
pub struct ResumePoint {
    pub(super) positions: StreamPositions,
    pub(super) models: Vec<Option<Model>>,
}

impl ResumePoint {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let of_model = |model: &Model| {
            model.objects.bytes() + 32 * model.allocations.len() + size_of::<Command>() * model.backlog.count()
        };
        self.positions.bytes() + self.models.iter().flatten().map(of_model).sum::<usize>()
    }
}

/// What a walk on two threads reports after each chunk of calls.
pub struct WalkStatus<'a> {
    /// The share of the trace that is done.
    pub progress: f64,
    pub(super) split_point: Option<SplitPoint>,
    pub(super) catalog: &'a Catalog,
    pub(super) records: u64,
    pub(super) models: &'a [Option<Model>],
}
