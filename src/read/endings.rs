//! Works out how each process ended, from what it said itself and what its parent or `cltrace record` saw.

use std::ffi::CStr;
use std::fmt::{self, Display};

use cltrace_loader_shim::machine;
use cltrace_schema::format::facts::{Ended, Ending, Launch};
use rustc_hash::FxHashMap;

use super::{Process, Trace};
use crate::units::Nanos;

/// The signals with which a process's own instructions end it.
const FAULTS: [i32; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
/// The status with which `timeout` says that it has stopped its child.
pub const TIMED_OUT: u8 = 124;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum End {
    Exited(i32),
    /// It began another program, by `exec`.
    Replaced,
    Crashed(i32),
    /// This signal stopped it before it was done.
    Killed(i32),
    /// Its parent ended it with this signal and carried on, as a pool does with its workers.
    Dismissed(i32),
    /// `--timeout` stopped it, after this long.
    TimedOut(Option<Nanos>),
    Running,
    /// It is gone, and did not exit. Nothing saw which signal ended it.
    Vanished,
    /// It is gone, and may have exited unseen.
    #[default]
    Unknown,
}

impl End {
    pub fn of_launch(launch: &Launch) -> End {
        match launch.ending {
            Ending::Exited(status) => End::Exited(status),
            Ending::Signalled(signal) if FAULTS.contains(&signal) => End::Crashed(signal),
            Ending::Signalled(signal) => End::Killed(signal),
            Ending::TimedOut => End::TimedOut(Some(Nanos(launch.ended.saturating_sub(launch.began)))),
        }
    }

    /// Whether the process is known to have ended as its program meant it to.
    pub fn is_intended(self) -> bool {
        matches!(self, End::Exited(_) | End::Replaced | End::Dismissed(_))
    }

    /// Whether it is known not to have.
    pub fn is_abrupt(self) -> bool {
        matches!(self, End::Crashed(_) | End::Killed(_) | End::TimedOut(_) | End::Vanished)
    }
}

/// It follows the name of the process.
impl Display for End {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            End::Exited(status) => write!(f, "exited with status {status}"),
            End::Replaced => f.write_str("began another program with exec"),
            End::Crashed(signal) | End::Killed(signal) => write!(f, "was killed by {}", signal_name(signal)),
            End::Dismissed(signal) => write!(f, "was ended by its parent, with {}", signal_name(signal)),
            End::TimedOut(Some(time)) => write!(f, "was stopped by --timeout after {time}"),
            End::TimedOut(None) => f.write_str("was stopped by --timeout"),
            End::Running => f.write_str("is still running"),
            End::Vanished => f.write_str("ended without calling exit, as in a crash"),
            End::Unknown => f.write_str("ended without calling exit, as far as the trace shows"),
        }
    }
}

fn signal_name(signal: i32) -> String {
    // SAFETY: `strsignal` returns a C string for any number, and it is copied at once.
    format!("signal {signal} ({})", unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy())
}

/// What is known of a pid's ending from outside its own records.
#[derive(Clone, Copy)]
pub(super) enum EndReport {
    Ended(Ended),
    Executed { started: u64 },
}

/// A pid, with the run and the machine in which it means one process at a time.
pub(super) type Pid = (u64, u64, u32);

/// The reports on each pid, each with its time.
pub(super) type EndReports = FxHashMap<Pid, Vec<(u64, EndReport)>>;

impl Trace {
    pub(super) fn pid_in(&self, file: usize, pid: u32) -> Pid {
        let header = &self.files[file].header;
        (header.run, header.machine, pid)
    }

    /// What `cltrace record` ran to make this file.
    pub fn launch_of(&self, file: usize) -> Option<&Launch> {
        self.launches.get(&self.files[file].header.run)
    }

    pub(super) fn resolve_endings(&mut self) {
        self.end_reports.values_mut().for_each(|seen| seen.sort_by_key(|(time, _)| *time));
        let mut by_pid: FxHashMap<Pid, Vec<&Process>> = FxHashMap::default();
        for process in &self.processes {
            by_pid.entry(self.pid_in(process.file, process.info.pid)).or_default().push(process);
        }
        by_pid.values_mut().for_each(|programs| programs.sort_by_key(|process| began(process)));
        let settle = |process: &Process| {
            let same_pid = &by_pid[&self.pid_in(process.file, process.info.pid)];
            let next = same_pid.get(same_pid.partition_point(|other| began(other) <= began(process))).copied();
            let launch = self.launch_of(process.file).filter(|launch| {
                launch.pid == process.info.pid && (launch.began..=launch.ended).contains(&began(process))
            });
            (self.end_of(process, next, launch, &by_pid), launch.is_some())
        };
        let ends: Vec<_> = self.processes.iter().map(settle).collect();
        for (process, settled) in self.processes.iter_mut().zip(ends) {
            (process.end, process.is_launched) = settled;
        }
    }

    /// `next` is the process that had the same pid after it, and `own` the launch that started it.
    fn end_of(
        &self,
        process: &Process,
        next: Option<&Process>,
        own: Option<&Launch>,
        by_pid: &FxHashMap<Pid, Vec<&Process>>,
    ) -> End {
        let started = |process: &Process| process.lifetime.map(|lifetime| lifetime.started);
        let launch = self.launch_of(process.file).map(End::of_launch);
        let timed_out = launch.filter(|end| matches!(end, End::TimedOut(_)));
        let is_its_own = |report: &&EndReport| match report {
            EndReport::Executed { started: own } => started(process) == Some(*own),
            EndReport::Ended(_) => true,
        };
        let until = next.map_or(u64::MAX, began);
        let seen =
            self.seen_after(process.file, process.info.pid, began(process)).take_while(|(time, _)| *time < until);
        let is_continued_by = |next: &Process| match started(process) {
            Some(own) => started(next) == Some(own),
            None => next.info.parent_pid == process.info.parent_pid,
        };
        let exited = process.exited.map(|status| End::Exited(status & 0xff));
        match (seen.map(|(_, report)| report).find(is_its_own), own) {
            (Some(EndReport::Executed { .. }), _) => End::Replaced,
            (None, _) if exited.is_none() && next.is_some_and(is_continued_by) => End::Replaced,
            (_, Some(own)) if next.is_none() => End::of_launch(own),
            (Some(EndReport::Ended(ended)), _) => match ended.ending {
                Ending::Exited(status) => End::Exited(status),
                Ending::TimedOut => timed_out.unwrap_or(End::TimedOut(None)),
                Ending::Signalled(signal) if FAULTS.contains(&signal) => End::Crashed(signal),
                // The signal may come while `exit` flushes the last output.
                Ending::Signalled(signal) => {
                    exited.unwrap_or(match self.is_ended_by_parent(process.file, ended, by_pid) {
                        true => End::Dismissed(signal),
                        false => End::Killed(signal),
                    })
                }
            },
            (None, _) => exited.unwrap_or(match process.lifetime {
                _ if self.files[process.file].is_live || is_alive(process) => End::Running,
                Some(lifetime) if lifetime.sees_exit && !self.has_loss_in(process.file) => End::Vanished,
                Some(_) => End::Unknown,
                None => timed_out.unwrap_or(End::Unknown),
            }),
        }
    }

    fn seen_after(&self, file: usize, pid: u32, time: u64) -> impl Iterator<Item = &(u64, EndReport)> {
        let all = self.end_reports.get(&self.pid_in(file, pid)).map_or(&[][..], Vec::as_slice);
        all[all.partition_point(|(seen, _)| *seen < time)..].iter()
    }

    /// A program ends a process that it no longer needs with SIGTERM, or with any signal if it is its own child. A
    /// time limit does the same, but then says so: it exits as `timeout` does, or passes the signal on.
    fn is_ended_by_parent(&self, file: usize, ended: &Ended, by_pid: &FxHashMap<Pid, Vec<&Process>>) -> bool {
        let Ending::Signalled(signal) = ended.ending else { return false };
        let launch = self.launch_of(file);
        let seen = self.seen_after(file, ended.witness, ended.time).find_map(|(_, report)| match report {
            EndReport::Ended(ended) => Some(ended.ending),
            EndReport::Executed { .. } => None,
        });
        let told = || by_pid.get(&self.pid_in(file, ended.witness))?.last()?.exited.map(Ending::Exited);
        let gave_up = |ending| match ending {
            Ending::Exited(status) => [TIMED_OUT.into(), signal.saturating_add(128)].contains(&status),
            Ending::Signalled(own) => own == signal,
            Ending::TimedOut => true,
        };
        // `cltrace record` is the witness of orphans, and nothing sees its own ending.
        let parent = seen.or_else(told).or(launch.map(|launch| launch.ending));
        (signal == libc::SIGTERM || ended.was_signalled_by_witness) && !parent.is_some_and(gave_up)
    }
}

/// The time of its first call on `CLOCK_MONOTONIC`, or else that at which it loaded the library.
fn began(process: &Process) -> u64 {
    process.lifetime.map(|lifetime| lifetime.first_call).or(process.clock.first_nanos()).unwrap_or(0)
}

/// A file system may have no locks to say so, and a copy of a growing trace has none.
fn is_alive(process: &Process) -> bool {
    let started = process.lifetime.map(|lifetime| lifetime.started);
    started.is_some() && process.info.machine == machine::id() && machine::start_of(process.info.pid) == started
}
