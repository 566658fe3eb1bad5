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
    #[error("calls to {0} are not in the trace: cltrace does not know this extension function")]
    Untraced(Text),
}

impl Notice {
    /// Whether the trace lacks calls that the program made.
    pub fn is_loss(&self) -> bool {
        matches!(self, Notice::Cut { .. } | Notice::Stopped { .. } | Notice::Damaged { .. })
    }
}
