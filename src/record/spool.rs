//! Holds a run's checkpoints in a temporary file until its trace is compacted, and chooses those that the trace gets.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use cltrace_schema::format::block::{BlockHeader, MAX_PAYLOAD};

use super::compact::pack;
use crate::read::Trace;

/// Checkpoints add at most this many percent to the size of a compacted trace.
const MAX_PERCENT: u64 = 5;

#[derive(Default)]
pub struct Spool {
    /// The temporary file is made beside this trace file, when the first checkpoint comes.
    beside: Option<PathBuf>,
    file: Option<File>,
    /// Where each checkpoint lies in `file`, in order of time.
    checkpoints: Vec<Range<u64>>,
    /// How many of the run's files are still to be compacted, and the bytes in those that have been.
    files_left: usize,
    compacted_bytes: u64,
}

impl Spool {
    pub fn new(trace: &Trace) -> Spool {
        let beside = trace.files.first().map(|file| file.path.clone());
        Spool { beside, files_left: trace.files.len(), ..Spool::default() }
    }

    /// If the disk is full, all checkpoints are dropped, to leave the space to the trace.
    pub fn add(&mut self, header: BlockHeader, payload: &[u8]) {
        if let Some(trace) = self.beside.take() {
            self.file = trace.canonicalize().ok().and_then(|path| tempfile::tempfile_in(path.parent()?).ok());
        }
        let Some(file) = self.file.as_mut().filter(|_| payload.len() <= MAX_PAYLOAD) else { return };
        let mut write = || {
            let start = file.stream_position()?;
            file.write_all(&pack(header, payload)?)?;
            anyhow::Ok(start..file.stream_position()?)
        };
        match write() {
            Ok(range) => self.checkpoints.push(range),
            Err(_) => self.file = None,
        }
    }

    /// Is called at the end of each compacted file, which has `length` bytes so far. The run's last file gets the
    /// checkpoints, since only then is the size of the whole trace known. Returns how many bytes it has added.
    pub(super) fn append_to(&mut self, out: &mut impl Write, length: u64) -> io::Result<u64> {
        self.files_left = self.files_left.saturating_sub(1);
        self.compacted_bytes += length;
        let Some(file) = self.file.take_if(|_| self.files_left == 0) else { return Ok(0) };
        let chosen = choose(&self.checkpoints, self.compacted_bytes * MAX_PERCENT / 100);
        for range in &chosen {
            let mut block = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut block, range.start)?;
            out.write_all(&block)?;
        }
        Ok(total_size(&chosen))
    }
}

fn total_size(checkpoints: &[Range<u64>]) -> u64 {
    checkpoints.iter().map(|range| range.end - range.start).sum()
}

/// As many checkpoints as fit in `budget` bytes, spread evenly over the trace.
fn choose(all: &[Range<u64>], budget: u64) -> Vec<Range<u64>> {
    let spread = |count: usize| (1..=count).map(|nth| all[nth * all.len() / (count + 1)].clone()).collect::<Vec<_>>();
    (1..=all.len()).rev().map(spread).find(|chosen| total_size(chosen) <= budget).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checkpoints_that_fit_are_spread_evenly() {
        let all: Vec<_> = (0..7).map(|index| 100 * index..100 * (index + 1)).collect();
        let indices = |budget| choose(&all, budget).iter().map(|range| range.start / 100).collect::<Vec<_>>();
        assert_eq!(indices(700), [0, 1, 2, 3, 4, 5, 6]);
        assert_eq!(indices(399), [1, 3, 5]);
        assert_eq!(indices(100), [3]);
        assert!(indices(99).is_empty());
    }
}
