//! Runs the program with this process's terminal and streams, and waits for it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode};
use std::time::{Duration, Instant};

use cltrace_schema::format::facts::Ending;

use super::signals::{self, Signals};
use super::tree;

/// How long a program that has timed out gets between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// The status of the `timeout` command.
const TIMED_OUT: u8 = 124;

pub struct Running {
    child: Child,
    signals: Signals,
    deadline: Option<Instant>,
}

impl Running {
    /// Threads that start afterwards leave the signals to [`Running::wait`].
    pub fn start(command: &mut Command, timeout: Option<Duration>) -> io::Result<Running> {
        let mut signals = Signals::hold();
        signals.restore_in(command);
        if timeout.is_some() {
            tree::adopt_orphans();
        }
        let child = command.spawn()?;
        signals.start_witness();
        Ok(Running { child, signals, deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)) })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn wait(mut self) -> io::Result<Ending> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status.signal().map_or(Ending::Exited(status.code().unwrap_or(1)), Ending::Signalled));
            }
            let left =
                self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                return self.end_tree().map(|()| Ending::TimedOut);
            }
            if let Some(signal) = self.signals.next(left).filter(|signal| *signal != libc::SIGCHLD) {
                self.signals.pass_on(signal, self.child.id());
            }
        }
    }

    fn end_tree(&mut self) -> io::Result<()> {
        let (began, witness) = (Instant::now(), self.signals.witness_pid());
        tree::signal_descendants(libc::SIGTERM, witness);
        // A process that is stuck in a driver may outlast even SIGKILL.
        while began.elapsed() < 2 * GRACE
            && tree::signal_descendants(if began.elapsed() < GRACE { 0 } else { libc::SIGKILL }, witness) > 0
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.child.try_wait().map(drop)
    }
}

/// Ends as the program did.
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
