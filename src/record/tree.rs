//! The descendants of this process: finds them, and learns how the orphans among them end.

use std::collections::BTreeSet;
use std::fs;

use cltrace_loader_shim::machine;
use cltrace_schema::format::facts::Ending;

/// Makes orphaned descendants children of this process, so that they can still be found and waited for.
pub fn adopt_orphans() {
    // SAFETY: the call takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

/// A child that has ended, and how.
pub fn reap() -> Option<(u32, Ending)> {
    let mut status = 0;
    // SAFETY: `status` is valid for writes.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
    Ending::of_wait_status(status).filter(|_| pid > 0).map(|ending| (pid as u32, ending))
}

/// Whether this process has a child, without a look at every process of the machine.
pub fn has_children() -> bool {
    let mut info = std::mem::MaybeUninit::zeroed();
    // SAFETY: `info` is valid for writes.
    unsafe { libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) == 0 }
}

/// Every living descendant other than `except`, each after its parent.
pub fn descendants(except: Option<u32>) -> Vec<u32> {
    let parent_of = |pid: u32| {
        let fields = machine::process_status(pid);
        // A zombie's threads may live on, so it counts while it has any.
        (fields.first()? != "Z" || fields.get(17)? != "1").then_some((pid, fields.get(1)?.parse::<u32>().ok()?))
    };
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let processes: Vec<_> = pids.filter(|pid| Some(*pid) != except).filter_map(parent_of).collect();
    let (mut family, mut found) = (BTreeSet::from([std::process::id()]), Vec::new());
    while let Some((child, _)) = processes.iter().find(|(pid, parent)| family.contains(parent) && !family.contains(pid))
    {
        family.insert(*child);
        found.push(*child);
    }
    found
}

pub fn signal(pid: u32, signal: i32) {
    // SAFETY: the call takes plain numbers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// The name of a living process's program.
pub fn name(pid: u32) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/comm")).unwrap_or_default()).trim_end().to_owned()
}
