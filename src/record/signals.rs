//! Lets `record` stand in for the program: signals sent to it go on to the program, once, and it
//! dies of the signal that the program died of.

use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use libc::{SIGCHLD, SIGPIPE, c_int, sigset_t};

/// What SIGPIPE was set to before Rust's runtime ignored it.
static SIGPIPE_AT_START: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[ctor::ctor(unsafe)]
fn remember_sigpipe() {
    // SAFETY: ignoring a signal installs no handler, and the runtime is about to do the same.
    SIGPIPE_AT_START.store(unsafe { libc::signal(SIGPIPE, libc::SIG_IGN) }, Relaxed);
}

/// While this lives, signals wait to be fetched with [`Signals::next`].
pub struct Signals {
    held: sigset_t,
    original: sigset_t,
    original_sigchld: libc::sighandler_t,
    /// A process in the same group that blocks these signals too. One that is pending there was sent
    /// to the whole group, as by Ctrl-C, and so has reached the program already.
    witness: Option<Child>,
}

impl Signals {
    pub fn hold() -> Signals {
        let (mut held, mut original) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: each set is filled before it is read, and no handler is installed.
        unsafe {
            libc::sigfillset(held.as_mut_ptr());
            // Job control stops and continues `record` along with the program.
            for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT, SIGPIPE] {
                libc::sigdelset(held.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, held.as_ptr(), original.as_mut_ptr());
            let original_sigchld = libc::signal(SIGCHLD, libc::SIG_DFL);
            Signals { held: held.assume_init(), original: original.assume_init(), original_sigchld, witness: None }
        }
    }

    /// Gives the program the signal state that `record` was started with, and ends it if `record` is killed.
    pub fn restore_in(&self, command: &mut Command) {
        let (mask, sigchld) = (self.original, self.original_sigchld);
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::signal(SIGPIPE, SIGPIPE_AT_START.load(Relaxed));
                libc::signal(SIGCHLD, sigchld);
                libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
                Ok(())
            })
        };
    }

    pub fn start_witness(&mut self) {
        // It inherits the blocked signals.
        let mut idle = Command::new("/bin/cat");
        idle.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(mut old) = std::mem::replace(&mut self.witness, idle.spawn().ok()) {
            let _ = old.wait();
        }
    }

    pub fn stop_witness(&mut self) {
        if let Some(mut witness) = self.witness.take() {
            let _ = witness.wait();
        }
    }

    pub fn witness_pid(&self) -> Option<u32> {
        self.witness.as_ref().map(Child::id)
    }

    /// The next signal, unless `timeout` runs out first.
    pub fn next(&self, timeout: Duration) -> Option<c_int> {
        let limit = libc::timespec { tv_sec: timeout.as_secs().min(3600) as _, tv_nsec: timeout.subsec_nanos().into() };
        // SAFETY: the set and the time are valid.
        Some(unsafe { libc::sigtimedwait(&self.held, std::ptr::null_mut(), &limit) }).filter(|signal| *signal > 0)
    }

    /// Sends `signal` to the program, unless it was sent to a group that the program is in.
    pub fn pass_on(&mut self, signal: c_int, program: u32) {
        // Tools such as `timeout` signal the process and then its group, which makes one signal.
        std::thread::sleep(Duration::from_millis(2));
        let status = self.witness_pid().and_then(|pid| std::fs::read_to_string(format!("/proc/{pid}/status")).ok());
        let pending = status.as_deref().and_then(|status| status.lines().find_map(|line| line.strip_prefix("ShdPnd:")));
        let pending = pending.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
        let mut signals = vec![signal];
        signals.extend(
            std::iter::from_fn(|| self.next(Duration::ZERO))
                .filter(|other| ![signal, SIGCHLD].contains(other))
                .take(64),
        );
        for signal in signals {
            // SAFETY: these calls take plain numbers. The program has not been reaped, so its pid is its own.
            unsafe {
                if pending >> (signal - 1) & 1 == 0 || libc::getpgid(program as i32) != libc::getpgrp() {
                    libc::kill(program as i32, signal);
                }
            }
        }
        if pending != 0 {
            self.start_witness();
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // Signals that came while the program was ending were meant for it, so they are discarded.
        while self.next(Duration::ZERO).is_some() {}
        // SAFETY: the mask is the one that `hold` saved. A file size limit then fails writes and
        // does not kill.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.original, std::ptr::null_mut());
        }
    }
}

/// Ends this process with `signal`, and leaves no core file in place of the program's.
pub fn die_of(signal: c_int) {
    // SAFETY: these calls take plain values, and the process is ending.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
