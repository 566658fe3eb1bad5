//! What the trace says of one process.

use std::collections::BTreeSet;

use cltrace_schema::format::facts::{self, Module, Symbol};
use cltrace_schema::format::{Frame, ProcessId};
use rustc_hash::FxHashMap;

use super::clock::Clock;
use crate::units::Text;

#[derive(Default)]
pub struct Process {
    pub id: ProcessId,
    /// Empty when damage took the process's first facts.
    pub info: facts::Process,
    pub clock: Clock,
    pub modules: FxHashMap<u32, Module>,
    pub stacks: FxHashMap<u32, Vec<Frame>>,
    /// For a stack below an interpreter, the id of the native one and the script's frames.
    pub scripts: FxHashMap<u32, (u32, Vec<Symbol>)>,
    pub untraced: BTreeSet<Text>,
    /// The status that it passed to `exit`.
    pub exited: Option<i32>,
    /// Which of the trace's files holds it.
    pub file: usize,
}

impl Process {
    /// The value of one of the variables that steered its recording.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.info.steering.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// The program's name, with the rank in a parallel job.
    pub fn name(&self) -> Text {
        let program = self.info.command.first().and_then(|path| path.rsplit('/').next()).unwrap_or("unknown");
        self.info.rank.map_or_else(|| program.into(), |rank| format!("{program} (rank {rank})").into())
    }
}
