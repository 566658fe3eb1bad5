//! What the threads of one process share: the file, and the facts and blobs that their calls refer to.
//! It comes into being with the first call, so a process that makes none leaves nothing behind.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::Duration;

use cltrace_schema::format::block::Content;
use cltrace_schema::format::bytes::{MAX_VARINT, Out};
use cltrace_schema::format::facts::{self, Fact, Lifetime};
use cltrace_schema::format::{Frame, ProcessId, Ticks, record};
use cltrace_schema::settings::{BUILD_VARIABLES, LOADER_VARIABLES};
use rustc_hash::FxHashSet;

use super::activity::Activity;
use super::modules::Modules;
use super::stream::Stream;
use super::writer::Writer;
use super::{Stopped, output};
use crate::inside::api::watchers;
use crate::inside::options::OPTIONS;
use crate::inside::sys::clock::Clock;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::loaded::GENERATION;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::{fork, leak, message, pending_error, truncation};
use crate::trace_file::{self, Mapping, TraceFile};
use crate::{machine, secrets, unrecorded};

/// The longest time between two clock pairs, in ticks: one or two seconds at most.
const MAX_PAIR_INTERVAL: u64 = 1 << 31;
/// Past this many blobs the process forgets which it has stored, and may store one again.
const MAX_REMEMBERED_BLOBS: usize = 1 << 16;

/// Holds `None` when the trace could not be opened.
static RECORDING: PerProcess<OnceLock<Option<Recording>>> = PerProcess::new();
static FORKED_FROM: AtomicU64 = AtomicU64::new(0);
static FORKED_AT: AtomicU64 = AtomicU64::new(0);
/// The process will call [`Recording::add_exit`] for any exit, so a trace without one shows a crash.
pub static SEES_EXIT: AtomicBool = AtomicBool::new(false);

pub struct Recording {
    id: ProcessId,
    pid: u32,
    pub file: TraceFile,
    /// Where to export the trace at exit.
    pub export: Option<PathBuf>,
    pub clock: Clock,
    pub activity: Activity,
    stopped: AtomicBool,
    is_nearly_full: AtomicBool,
    streams: AtomicU32,
    next_pair: AtomicU64,
    shared: Mutex<Shared>,
}

struct Shared {
    facts: Stream,
    blobs: Stream,
    blob_keys: FxHashSet<u64>,
    modules: Modules,
    idle: Vec<&'static mut Writer>,
}

impl Recording {
    /// The process's recording, which begins now if it had not. `None` when the process cannot record.
    pub fn current() -> Option<&'static Recording> {
        if Recording::attached().is_none() && RECORDING.get().get().is_none() {
            let (blocked, mut first_facts) = (SignalsBlocked::new(), Vec::new());
            let recording = RECORDING.get().get_or_init(|| Recording::attach(&blocked, &mut first_facts));
            if let (Some(recording), false) = (recording, first_facts.is_empty()) {
                first_facts.iter().for_each(|fact| _ = recording.add_fact(fact));
                recording.activity.start(&blocked, recording, recording.id);
            }
        }
        Recording::attached().filter(|recording| !recording.is_stopped())
    }

    /// The process's recording if it has begun, even if it has stopped since.
    #[inline]
    pub fn attached() -> Option<&'static Recording> {
        // Another library's handler for a forked child may run before the shim's, and call OpenCL.
        if fork::is_new_child() {
            super::fork::in_child();
        }
        RECORDING.existing()?.get()?.as_ref()
    }

    /// `forked_at` is the time just before the fork.
    ///
    /// # Safety
    /// This is the only thread of a forked child, and calls this once.
    pub(super) unsafe fn forget_parent(forked_at: u64) {
        if let Some(Some(parent)) = RECORDING.of_parent().and_then(OnceLock::get) {
            FORKED_FROM.store(parent.id, Relaxed);
            FORKED_AT.store(forked_at, Relaxed);
            // SAFETY: nothing else in the child reaches the parent's recording.
            unsafe { parent.file.abandon() };
        }
    }

    fn attach(blocked: &SignalsBlocked, first_facts: &mut Vec<Fact>) -> Option<Recording> {
        super::prepare();
        truncation::guard();
        let (opened, clock, machine, started) = IsolatedThread::run(blocked, || {
            let opened = output::open().inspect_err(|problem| output::report_unrecorded(problem));
            if opened.is_ok() && OPTIONS.has_launcher {
                let _ = unrecorded::send_attached(OPTIONS.run.id);
            }
            (opened, Clock::choose(), machine::id(), machine::process_start())
        });
        let (file, export) = opened.inspect_err(|problem| message::say(blocked, problem)).ok()?;
        let (pid, forked_at) = (std::process::id(), Some(FORKED_AT.load(Relaxed)).filter(|time| *time != 0));
        file.watch(pid);
        first_facts.extend([
            Fact::Process(describe(machine)),
            Fact::Clock(clock.origin()),
            Fact::Lifetime(Lifetime {
                started,
                first_call: machine::monotonic_nanos(),
                sees_exit: SEES_EXIT.load(Relaxed),
                forked_at,
            }),
        ]);
        first_facts.push(Fact::Callers { backtrace: OPTIONS.backtrace_text.clone() });
        first_facts.extend(OPTIONS.job.clone().map(Fact::Job));
        if let Some(name) = file.set_aside.as_ref().and_then(|path| path.file_name()) {
            first_facts.push(Fact::SetAside { name: name.as_bytes().to_vec() });
            // `cltrace record` sets an old file aside as it would replace one.
            if !OPTIONS.has_launcher {
                let path = file.path().display();
                message::say(blocked, &format!("{path} was there already, and is now {}", name.display()));
            }
        }
        OPTIONS.problems.iter().filter(|_| OPTIONS.is_root).for_each(|problem| message::say(blocked, problem));
        let id = machine::unique_id();
        let (facts, blobs) = (Stream::new(Content::Facts, id, 0), Stream::new(Content::Blobs, id, 1));
        let shared =
            Shared { facts, blobs, blob_keys: FxHashSet::default(), modules: Modules::default(), idle: Vec::new() };
        Some(Recording {
            id,
            pid,
            file,
            export,
            clock,
            activity: Activity::default(),
            stopped: false.into(),
            is_nearly_full: false.into(),
            streams: 2.into(),
            next_pair: 0.into(),
            shared: Mutex::new(shared),
        })
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Ends the recording, marks the trace as cut short, and says so once for the whole run.
    pub(super) fn stop(&self, error: &io::Error) -> Stopped {
        self.stop_because(error, &error.to_string());
        Stopped
    }

    fn stop_because(&self, error: &io::Error, reason: &str) {
        let is_first = !self.stopped.swap(true, Relaxed);
        GENERATION.fetch_add(1, Relaxed);
        // A file that holds something else now is not touched.
        let should_say = if self.file.is_own() {
            self.file.mark_stopped(error) && !self.file.is_supervised()
        } else {
            is_first && !OPTIONS.has_launcher
        };
        if should_say {
            let path = self.file.path().display();
            message::say(&SignalsBlocked::new(), &format!("recording stopped, so {path} is cut short: {reason}"));
        }
    }

    #[cold]
    pub fn stop_for_panic() {
        let reason = pending_error::panic_message();
        if let Some(recording) = Recording::attached().filter(|recording| !recording.is_stopped()) {
            let stored = recording.add_fact(&Fact::Stopped { reason: reason.to_owned() });
            if stored.is_err() && recording.file.is_supervised() {
                message::say(&SignalsBlocked::new(), reason);
            }
            recording.stop_because(&io::Error::from_raw_os_error(libc::ENOTRECOVERABLE), reason);
        } else if RECORDING.existing().is_some_and(|unset| unset.set(None).is_ok()) {
            // The process cannot record, and must not try again at each call.
            output::report_unrecorded(reason);
            message::say(&SignalsBlocked::new(), &format!("nothing is recorded: {reason}"));
        }
    }

    /// Stops the recording if an error has come up since the last check.
    pub(super) fn check_health(&self) -> Result<(), Stopped> {
        let error = pending_error::raised().or_else(|| (!self.file.is_own()).then(trace_file::overwritten));
        error.map_or(Ok(()), |error| Err(self.stop(&error)))
    }

    /// Whether three quarters of `--max-size` are used. The rest is for the calls that a trace always keeps.
    pub fn is_nearly_full(&self) -> bool {
        self.is_nearly_full.load(SeqCst)
    }

    pub(super) fn claim(&self, size: usize) -> io::Result<Mapping> {
        if let Some(limit) = OPTIONS.max_size {
            let wanted = self.file.claimed() + size as u64;
            if wanted > limit / 4 * 3 && !self.is_nearly_full.swap(true, SeqCst) {
                watchers::forget();
            }
            // Other writers may be claiming an extent at this moment, and `record` adds the symbols.
            if wanted > limit - limit / 16 {
                return Err(io::Error::from_raw_os_error(libc::EFBIG));
            }
        }
        self.file.claim(size)
    }

    /// It fails after a panic has poisoned the lock.
    fn lock(&self, _blocked: &SignalsBlocked) -> Result<MutexGuard<'_, Shared>, Stopped> {
        self.shared.lock().map_err(|_| Stopped)
    }

    pub(super) fn idle_writer(&'static self) -> &'static mut Writer {
        let blocked = SignalsBlocked::new();
        self.lock(&blocked).ok().and_then(|mut shared| shared.idle.pop()).unwrap_or_else(|| {
            let stream = Stream::new(Content::Calls, self.id, self.streams.fetch_add(1, Relaxed));
            leak(Writer::new(self, stream))
        })
    }

    pub(super) fn add_idle_writer(&self, blocked: &SignalsBlocked, writer: &'static mut Writer) {
        if let Ok(mut shared) = self.lock(blocked) {
            shared.idle.push(writer);
        }
    }

    pub fn add_fact(&'static self, fact: &Fact) -> Result<(), Stopped> {
        let blocked = SignalsBlocked::new();
        self.append_facts(&blocked, &mut self.lock(&blocked)?.facts, std::slice::from_ref(fact))
    }

    /// Stores that the process exits. It may run in a signal handler, so it allocates nothing, and gives up on a
    /// lock whose holder may be waiting for the code that the signal has interrupted.
    pub fn add_exit(&self, status: i32) {
        const TRIES: usize = 1000;
        // A child of `vfork` shares its parent's memory.
        if self.pid != std::process::id() || !self.file.is_own() {
            return;
        }
        let _blocked = SignalsBlocked::new();
        let mut buffer = [0; record::SHORT];
        let record = record::encode_short(&Fact::Exited { status }, &mut buffer);
        for _ in 0..TRIES {
            match self.shared.try_lock() {
                Ok(mut shared) if shared.facts.room() >= record.len() => {
                    return shared.facts.append(|out| out.bytes(record));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(100)),
                _ => return,
            }
        }
    }

    /// Stores a clock pair if one is due, and returns when the next is. The intervals double, so
    /// the reader never extrapolates far beyond what it has measured.
    pub(super) fn calibrate(&'static self) -> Result<Ticks, Stopped> {
        if self.clock.now().0 >= self.next_pair.load(Relaxed) {
            let pair = self.clock.pair();
            let interval = pair.ticks.since(self.clock.origin().ticks).min(MAX_PAIR_INTERVAL);
            self.next_pair.store(pair.ticks.0 + interval, Relaxed);
            self.add_fact(&Fact::Clock(pair))?;
        }
        Ok(Ticks(self.next_pair.load(Relaxed)))
    }

    /// Turns addresses into modules and offsets, and stores each module that is new.
    pub fn frames(&'static self, blocked: &SignalsBlocked, addresses: &[usize]) -> Result<Vec<Frame>, Stopped> {
        let (mut shared, mut new_facts) = (self.lock(blocked)?, Vec::new());
        let frames = shared.modules.frames(addresses, &mut new_facts);
        self.append_facts(blocked, &mut shared.facts, &new_facts).map(|()| frames)
    }

    pub(super) fn blob(&'static self, key: u64, bytes: &[u8]) -> Result<(), Stopped> {
        let blocked = SignalsBlocked::new();
        let mut shared = self.lock(&blocked)?;
        if shared.blob_keys.len() >= MAX_REMEMBERED_BLOBS {
            shared.blob_keys.clear();
        }
        if shared.blob_keys.insert(key) {
            self.append(&blocked, &mut shared.blobs, 8 + MAX_VARINT + bytes.len(), |out| {
                out.bytes(&key.to_le_bytes());
                out.counted(bytes);
            })?;
        }
        Ok(())
    }

    fn append_facts(
        &'static self,
        blocked: &SignalsBlocked,
        stream: &mut Stream,
        facts: &[Fact],
    ) -> Result<(), Stopped> {
        // Each leaves room for `add_exit`, which cannot claim any.
        let append =
            |record: Vec<u8>| self.append(blocked, stream, record.len() + record::SHORT, |out| out.bytes(&record));
        facts.iter().map(record::encode).try_for_each(append)
    }

    fn append(
        &'static self,
        blocked: &SignalsBlocked,
        stream: &mut Stream,
        need: usize,
        write: impl FnOnce(&mut Out),
    ) -> Result<(), Stopped> {
        if stream.room() < need {
            if self.is_stopped() {
                return Err(Stopped);
            }
            stream.advance(blocked, self, need, self.clock.now())?;
        }
        stream.append(write);
        Ok(())
    }
}

/// Adds a fact to the process's trace, unless it cannot record.
pub fn add_fact(fact: &Fact) {
    super::guarded(|| _ = Recording::current().map(|recording| recording.add_fact(fact)));
}

fn describe(machine: u64) -> facts::Process {
    let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
    let variable = |name: &str| Some((name.to_owned(), text(std::env::var_os(name)?)));
    facts::Process {
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        forked_from: Some(FORKED_FROM.load(Relaxed)).filter(|id| *id != 0),
        host: machine::host_name(),
        machine,
        realtime_offset: machine::clock_nanos(libc::CLOCK_REALTIME).wrapping_sub(machine::monotonic_nanos()) as i64,
        rank: OPTIONS.job.as_ref().map(|job| job.rank),
        device_timing: OPTIONS.device_timing.number(),
        steering: OPTIONS.steering.clone(),
        command: secrets::masked(std::env::args_os()),
        environment: LOADER_VARIABLES.into_iter().chain(BUILD_VARIABLES).filter_map(variable).collect(),
    }
}
