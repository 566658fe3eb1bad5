//! `record --replayable` and `replay`.
