//! Finds and signals the descendants of this process, for `--timeout`.

use std::collections::BTreeSet;
use std::fs;

/// Makes orphaned descendants children of this process, so that they can still be found.
pub fn adopt_orphans() {
    // SAFETY: the call takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

/// Signals every living descendant but `spared`, and returns how many there were.
pub fn signal_descendants(signal: i32, spared: Option<u32>) -> usize {
    let parent_of = |pid: u32| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name before this may hold anything. A zombie's threads may live on, so it counts while it has any.
        let fields: Vec<_> =
            str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
        (*fields.first()? != "Z" || *fields.get(17)? != "1").then_some((pid, fields.get(1)?.parse::<u32>().ok()?))
    };
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let processes: Vec<_> = pids.filter(|pid| Some(*pid) != spared).filter_map(parent_of).collect();
    let mut family = BTreeSet::from([std::process::id()]);
    while let Some((child, _)) = processes.iter().find(|(pid, parent)| family.contains(parent) && !family.contains(pid))
    {
        family.insert(*child);
        // SAFETY: the call takes plain numbers.
        unsafe { libc::kill(*child as i32, signal) };
    }
    family.len() - 1
}
