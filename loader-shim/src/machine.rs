//! What both the shim and the command ask of the machine.

use std::ffi::CStr;
use std::hash::{BuildHasher, RandomState};

pub fn clock_nanos(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn monotonic_nanos() -> u64 {
    clock_nanos(libc::CLOCK_MONOTONIC)
}

/// An id that no other run or process has. It is never 0.
pub fn unique_id() -> u64 {
    // A forked child inherits the random state, so the pid and the time go in too.
    RandomState::new().hash_one((std::process::id(), monotonic_nanos())).max(1)
}

/// The same for all processes that share this kernel, and so its clocks and its page cache.
pub fn id() -> u64 {
    xxhash_rust::xxh3::xxh3_64(&std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default())
}

/// The fields of `/proc/PID/stat` from the third, the state, on. The name before them may hold anything.
pub fn process_status(pid: impl std::fmt::Display) -> Vec<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    String::from_utf8_lossy(fields).split_whitespace().map(str::to_owned).collect()
}

/// When the kernel started a process that has not ended, in clock ticks since boot.
pub fn start_of(pid: impl std::fmt::Display) -> Option<u64> {
    let fields = process_status(pid);
    fields.get(19).filter(|_| fields[0] != "Z")?.parse().ok()
}

/// The same for this process, or 0 where there is no `/proc`.
pub fn process_start() -> u64 {
    start_of("self").unwrap_or(0)
}

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length leaves the buffer's last byte 0.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

pub fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn thread_id() -> libc::pid_t {
    // SAFETY: the system call has no arguments. glibc has a function for it only since 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}
