//! Runs the program with this process's terminal and streams, and waits for it.

use std::io;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use cltrace_schema::format::facts::Ending;

use super::signals::Signals;
use super::{signals, tree};
use crate::read::endings::TIMED_OUT;

/// How long a program that has timed out gets between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Running {
    pid: u32,
    signals: Signals,
    deadline: Option<Instant>,
}

/// How a program ended.
pub struct Over {
    pub ending: Ending,
    /// The pid and the name of each of its descendants that has outlived it.
    pub left_running: Vec<(u32, String)>,
    /// Until this is dropped, Ctrl-C cannot end this process before it has stored the ending.
    pub signals: Signals,
}

impl Running {
    /// Threads that start afterwards leave the signals to [`Running::wait`].
    pub fn start(command: &mut Command, timeout: Option<Duration>) -> io::Result<Running> {
        let mut signals = Signals::hold();
        signals.restore_in(command);
        tree::adopt_orphans();
        let pid = command.spawn()?.id();
        signals.start_witness();
        Ok(Running { pid, signals, deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)) })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the program, and then up to `linger` for descendants that outlive it. `ended` is called for each
    /// process that is reaped here.
    pub fn wait(mut self, linger: Duration, mut ended: impl FnMut(u32, Ending)) -> Over {
        let ending = self.wait_for_program(&mut ended);
        self.signals.stop_witness();
        let until = Instant::now() + linger;
        loop {
            std::iter::from_fn(tree::reap).for_each(|(pid, ending)| ended(pid, ending));
            if !tree::has_children() {
                return Over { ending, left_running: Vec::new(), signals: self.signals };
            }
            match until.checked_duration_since(Instant::now()) {
                Some(left) => _ = self.signals.next(left),
                None => break,
            }
        }
        let left_running = tree::descendants(None).into_iter().map(|pid| (pid, tree::name(pid))).collect();
        Over { ending, left_running, signals: self.signals }
    }

    fn wait_for_program(&mut self, ended: &mut impl FnMut(u32, Ending)) -> Ending {
        loop {
            while let Some((pid, ending)) = tree::reap() {
                ended(pid, ending);
                if pid == self.pid {
                    return ending;
                }
            }
            let left =
                self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                self.end_tree(ended);
                return Ending::TimedOut;
            }
            if let Some(signal) = self.signals.next(left).filter(|signal| *signal != libc::SIGCHLD) {
                self.signals.pass_on(signal, self.pid);
            }
        }
    }

    fn end_tree(&self, ended: &mut impl FnMut(u32, Ending)) {
        let living = || tree::descendants(self.signals.witness_pid());
        let (began, mut left) = (Instant::now(), living());
        // This is stored first, since a process may answer the signal with an ordinary exit.
        left.iter().for_each(|pid| ended(*pid, Ending::TimedOut));
        left.iter().for_each(|pid| tree::signal(*pid, libc::SIGTERM));
        // A process that is stuck in a driver may outlast even SIGKILL.
        while began.elapsed() < 2 * GRACE && !left.is_empty() {
            std::thread::sleep(POLL_INTERVAL);
            left = living();
            left.iter().filter(|_| began.elapsed() >= GRACE).for_each(|pid| tree::signal(*pid, libc::SIGKILL));
        }
    }
}

/// Exits with the program's status, or dies of its signal.
pub fn exit_as(ending: Ending) -> ExitCode {
    ExitCode::from(match ending {
        Ending::Exited(status) => status as u8,
        Ending::TimedOut => TIMED_OUT,
        Ending::Signalled(signal) => {
            signals::die_of(signal);
            128 + signal as u8
        }
    })
}
