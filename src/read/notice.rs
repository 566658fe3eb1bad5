//! What a reader must tell the user about the trace itself.

use std::path::PathBuf;

use crate::units::{Bytes, Text, counted};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Notice {
    #[error("{} is cut: it ends {missing} early, and the calls in that part are missing", .path.display())]
    Cut { path: PathBuf, missing: Bytes },
    #[error("{} is cut short, because recording stopped before the program did: {reason}", .path.display())]
    Stopped { path: PathBuf, reason: String },
    #[error("{} is damaged in {}: the records there are missing", .path.display(), counted(*.places, "place"))]
    Damaged { path: PathBuf, places: usize },
    #[error("{} holds records that only a newer cltrace can show", .path.display())]
    Newer { path: PathBuf },
    #[error("calls to {0} are not in the trace: the program got its address, and cltrace has no wrapper for it")]
    Untraced(Text),
    #[error("a part of the run is not in the trace: {0}")]
    Unrecorded(Text),
    #[error("only {count} of the run's {total} files are read, and not {names}")]
    MissingFiles { count: usize, total: usize, names: String },
    #[error("the traces lack {count} of a job's {size} ranks, the first being rank {first}")]
    MissingRanks { first: u32, count: usize, size: u32 },
    #[error("{} holds only the latest run with that output: read {earlier} too, or delete it", .path.display())]
    SetAside { path: PathBuf, earlier: Text },
}

impl Notice {
    /// Whether every reader warns of it. That an earlier run exists matters only to a verdict.
    pub fn is_warning(&self) -> bool {
        !matches!(self, Notice::SetAside { .. })
    }

    /// Whether the trace lacks calls that the program made.
    pub fn is_loss(&self) -> bool {
        matches!(self, Notice::Cut { .. } | Notice::Stopped { .. } | Notice::Damaged { .. })
    }
}
