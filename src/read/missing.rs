//! Finds the parts of a run that are known to exist, and are not among the files that are read.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use cltrace_schema::format::facts::Job;

use super::file::is_trace;
use super::{Notice, Trace};
use crate::units::{Text, listed};

/// What the files say of the rest of their runs. A `usize` is the index of a file.
#[derive(Default)]
pub(super) struct ExpectedParts {
    pub unrecorded: BTreeSet<Text>,
    /// By run.
    pub files: BTreeMap<u64, Vec<String>>,
    /// The ranks that `cltrace record` itself was.
    pub ranks: Vec<Job>,
    pub set_aside: Vec<(usize, Vec<u8>)>,
}

impl Trace {
    /// The ranks of a parallel job that `cltrace record` was when it made these files.
    pub fn launcher_ranks(&self) -> impl Iterator<Item = u32> {
        self.expected.ranks.iter().map(|job| job.rank)
    }

    pub(super) fn missing(&self) -> impl Iterator<Item = Notice> {
        let unrecorded = self.expected.unrecorded.iter().cloned().map(Notice::Unrecorded);
        unrecorded.chain(self.missing_files()).chain(self.missing_ranks()).chain(self.earlier_runs())
    }

    fn missing_files(&self) -> impl Iterator<Item = Notice> {
        self.expected.files.iter().filter_map(|(run, names)| {
            let own = || self.files.iter().enumerate().filter(|(_, file)| file.header.run == *run);
            let read: BTreeSet<_> = own().filter_map(|(_, file)| file.path.file_name()).collect();
            let absent = names.iter().filter(|name| !read.contains(OsStr::new(name))).map(Text::from);
            let count = own().filter(|(index, _)| !self.copies.contains(index)).count();
            (count < names.len()).then(|| Notice::MissingFiles { count, total: names.len(), names: listed(absent) })
        })
    }

    /// Where one `cltrace record` has run the whole job, it has listed the files, and a rank may rightly have none.
    fn missing_ranks(&self) -> impl Iterator<Item = Notice> {
        let unlaunched = self.processes.iter().filter(|process| self.launch_of(process.file).is_none());
        let mut jobs: BTreeMap<_, BTreeSet<u32>> = BTreeMap::new();
        for job in unlaunched.filter_map(|process| process.job.as_ref()).chain(&self.expected.ranks) {
            jobs.entry((job.id, job.size)).or_default().insert(job.rank);
        }
        jobs.into_iter().filter(|_| !self.is_own_recording).filter_map(|((_, size), ranks)| {
            let size = size.or(ranks.last()?.checked_add(1))?;
            let first = (0..size).find(|rank| !ranks.contains(rank))?;
            Some(Notice::MissingRanks { first, count: size as usize - ranks.range(..size).count(), size })
        })
    }

    /// Without `cltrace record`, nothing says whether two programs with one output belong together.
    fn earlier_runs(&self) -> impl Iterator<Item = Notice> {
        self.expected.set_aside.iter().filter(|(file, _)| self.launch_of(*file).is_none()).filter_map(|(file, name)| {
            let path = &self.files[*file].path;
            let earlier = path.with_file_name(OsStr::from_bytes(name));
            let is_read = self.files.iter().any(|file| file.path.file_name() == earlier.file_name());
            let is_beside = earlier.parent() == path.parent() && is_trace(&earlier);
            (is_beside && !is_read)
                .then(|| Notice::SetAside { path: path.clone(), earlier: earlier.to_string_lossy().into() })
        })
    }
}
