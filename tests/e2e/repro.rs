//! The C programs that `repro` writes.
