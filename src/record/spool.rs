//! Holds a trace's checkpoints in a file beside it until it is compacted.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use cltrace_schema::format::block::{BlockHeader, MAX_PAYLOAD};

use super::compact::pack;

pub struct Spool<'a> {
    /// Until the first block comes.
    trace: Option<&'a Path>,
    pub file: Option<File>,
}

impl Spool<'_> {
    pub fn beside(trace: Option<&Path>) -> Spool<'_> {
        Spool { trace, file: None }
    }

    /// If the disk is full, all its blocks are given up, to leave the room to the trace.
    pub fn add(&mut self, (header, payload): (BlockHeader, Vec<u8>)) {
        let create = || tempfile::tempfile_in(self.trace.take()?.canonicalize().ok()?.parent()?).ok();
        let file = self.file.take().or_else(create);
        let write = |mut file: &File| anyhow::Ok(file.write_all(&pack(header, &payload)?)?);
        self.file = file.filter(|file| payload.len() > MAX_PAYLOAD || write(file).is_ok());
    }
}
