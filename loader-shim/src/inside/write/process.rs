//! What the threads of one process share: the file, and the facts and blobs that their calls refer to.
//! It comes into being with the first call, so a process that makes none leaves nothing behind.

use std::hash::Hash;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::Duration;

use cltrace_schema::format::block::Content;
use cltrace_schema::format::bytes::{MAX_VARINT, Out};
use cltrace_schema::format::facts::{self, Fact, Lifetime, Symbol};
use cltrace_schema::format::{Frame, ProcessId, Ticks, record};
use cltrace_schema::settings::{BUILD_VARIABLES, LOADER_VARIABLES};
use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::Activity;
use super::output;
use super::stream::Stream;
use super::writer::Writer;
use crate::inside::attach::unreached;
use crate::inside::device::Queues;
use crate::inside::options::OPTIONS;
use crate::inside::stacks::loaded::GENERATION;
use crate::inside::stacks::modules::Modules;
use crate::inside::steer::State;
use crate::inside::sys::clock::Clock;
use crate::inside::sys::errand::Errand;
use crate::inside::sys::guard::Quiet;
use crate::inside::sys::{fork, keep, message, trouble, truncation};
use crate::inside::{endings, life};
use crate::trace_file::{self, TraceFile};
use crate::{machine, secrets, unrecorded};

/// The longest time between two clock pairs: about a second.
const MAX_PAIR_INTERVAL: Ticks = 1 << 31;
/// Past this many blobs or stacks the process forgets which it has stored, and may store one again.
const MAX_REMEMBERED: usize = 1 << 16;

/// Holds `None` when the trace could not be opened. A forked child starts with a new one.
type Attachment = OnceLock<Option<Process>>;
static ATTACHMENT: AtomicPtr<Attachment> = AtomicPtr::new(std::ptr::null_mut());
static FORKED_FROM: AtomicU64 = AtomicU64::new(0);
static FORKED_AT: AtomicU64 = AtomicU64::new(0);

pub struct Process {
    id: ProcessId,
    pid: u32,
    pub file: TraceFile,
    /// Where to export the trace at exit.
    pub export: Option<PathBuf>,
    pub clock: Clock,
    pub activity: Activity,
    pub queues: Queues,
    pub steering: State,
    stopped: AtomicBool,
    streams: AtomicU32,
    next_pair: AtomicU64,
    shared: Mutex<Shared>,
}

struct Shared {
    facts: Stream,
    blobs: Stream,
    blob_keys: FxHashSet<u64>,
    modules: Modules,
    stacks: FxHashMap<Vec<Frame>, u32>,
    script_stacks: FxHashMap<(u32, Vec<Symbol>), u32>,
    stack_count: u32,
    idle: Vec<&'static mut Writer>,
}

impl Process {
    /// The process, attached to its trace now if it was not. `None` when it cannot record.
    pub fn current() -> Option<&'static Process> {
        if attachment().is_none() {
            let _ = ATTACHMENT.compare_exchange(std::ptr::null_mut(), keep(OnceLock::new()), AcqRel, Acquire);
        }
        let attachment = attachment()?;
        if attachment.get().is_none() {
            let quiet = Quiet::new();
            let mut first_facts = Vec::new();
            let process = attachment.get_or_init(|| Process::attach(&quiet, &mut first_facts));
            if let (Some(process), false) = (process, first_facts.is_empty()) {
                first_facts.iter().for_each(|fact| _ = process.state(fact));
                process.activity.start(&quiet, process, process.id);
            }
        }
        Process::attached().filter(|process| !process.is_stopped())
    }

    #[inline]
    pub fn attached() -> Option<&'static Process> {
        attachment()?.get()?.as_ref()
    }

    /// `forked_at` is the time just before the fork.
    ///
    /// # Safety
    /// This is the only thread of a forked child.
    pub unsafe fn forget_parent(forked_at: u64) {
        if let Some(parent) = Process::attached() {
            FORKED_FROM.store(parent.id, Relaxed);
            FORKED_AT.store(forked_at, Relaxed);
            // SAFETY: once the attachment is gone, nothing reaches the parent's state.
            unsafe { parent.file.abandon() };
        }
        ATTACHMENT.store(std::ptr::null_mut(), Relaxed);
    }

    fn attach(quiet: &Quiet, first_facts: &mut Vec<Fact>) -> Option<Process> {
        life::prepare();
        truncation::guard();
        let (opened, clock, machine, started) = Errand::run(quiet, || {
            let opened = output::open().inspect_err(|problem| unreached::tell(problem));
            if opened.is_ok() && OPTIONS.has_launcher {
                let _ = unrecorded::send_attached(OPTIONS.run.id);
            }
            (opened, Clock::choose(), machine::id(), machine::process_start())
        });
        let (file, export) = opened.inspect_err(|problem| message::say(quiet, problem)).ok()?;
        let (pid, forked_at) = (std::process::id(), Some(FORKED_AT.load(Relaxed)).filter(|time| *time != 0));
        file.watch(pid);
        first_facts.extend([
            Fact::Process(describe(machine)),
            Fact::Clock(clock.origin()),
            Fact::Lifetime(Lifetime {
                started,
                first_call: machine::monotonic_nanos(),
                sees_exit: endings::sees_exit(),
                forked_at,
            }),
        ]);
        first_facts.extend(OPTIONS.job.clone().map(Fact::Job));
        if let Some(name) = file.set_aside.as_ref().and_then(|path| path.file_name()) {
            first_facts.push(Fact::SetAside { name: name.as_bytes().to_vec() });
            // `cltrace record` sets an old file aside as it would replace one.
            if !OPTIONS.has_launcher {
                let path = file.path().display();
                message::say(quiet, &format!("{path} was there already, and is now {}", name.display()));
            }
        }
        OPTIONS.problems.iter().filter(|_| OPTIONS.is_root).for_each(|problem| message::say(quiet, problem));
        let id = machine::unique_id();
        let (facts, blobs) = (Stream::new(Content::Facts, id, 0), Stream::new(Content::Blobs, id, 1));
        let (blob_keys, modules, stacks, script_stacks, stack_count, idle) = Default::default();
        let shared = Mutex::new(Shared { facts, blobs, blob_keys, modules, stacks, script_stacks, stack_count, idle });
        Some(Process {
            id,
            pid,
            file,
            export,
            clock,
            activity: Activity::default(),
            queues: Queues::default(),
            steering: State::default(),
            stopped: false.into(),
            streams: 2.into(),
            next_pair: 0.into(),
            shared,
        })
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Ends the recording, marks the trace as cut short, and says so once for the whole run.
    pub fn stop(&self, error: &io::Error) {
        self.stop_because(error, &error.to_string());
    }

    fn stop_because(&self, error: &io::Error, reason: &str) {
        let is_first = !self.stopped.swap(true, Relaxed);
        GENERATION.fetch_add(1, Relaxed);
        // A file that holds something else now is not touched.
        let is_news = if self.file.is_own() {
            self.file.mark_stopped(error) && !self.file.is_supervised()
        } else {
            is_first && !OPTIONS.has_launcher
        };
        if is_news {
            let path = self.file.path().display();
            message::say(&Quiet::new(), &format!("recording stopped, so {path} is cut short: {reason}"));
        }
    }

    #[cold]
    pub fn stop_for_panic() {
        let reason = trouble::panic_message();
        let process = Process::attached().filter(|process| !process.is_stopped());
        match process.map(|process| (process, process.state(&Fact::Stopped { reason: reason.to_owned() }))) {
            Some((process, stored)) => {
                if stored.is_none() && process.file.is_supervised() {
                    message::say(&Quiet::new(), reason);
                }
                process.stop_because(&io::Error::from_raw_os_error(libc::ENOTRECOVERABLE), reason);
            }
            // The process cannot record, and must not try again at each call.
            None if attachment().is_some_and(|attachment| attachment.set(None).is_ok()) => {
                unreached::tell(reason);
                message::say(&Quiet::new(), &format!("nothing is recorded: {reason}"));
            }
            None => {}
        }
    }

    /// Stops the recording if trouble has come up since the last look. `None` if it has.
    pub fn check_health(&self) -> Option<()> {
        match trouble::raised().or_else(|| (!self.file.is_own()).then(trace_file::overwritten)) {
            Some(error) => self.stop(&error),
            None => return Some(()),
        }
        None
    }

    /// `None` after a panic has poisoned the lock.
    fn lock(&self, _quiet: &Quiet) -> Option<MutexGuard<'_, Shared>> {
        self.shared.lock().ok()
    }

    pub fn idle_writer(&'static self) -> &'static mut Writer {
        let quiet = Quiet::new();
        self.lock(&quiet).and_then(|mut shared| shared.idle.pop()).unwrap_or_else(|| {
            let stream = Stream::new(Content::Calls, self.id, self.streams.fetch_add(1, Relaxed));
            keep(Writer::new(self, stream))
        })
    }

    pub fn keep_writer(&self, quiet: &Quiet, writer: &'static mut Writer) -> Option<()> {
        self.lock(quiet).map(|mut shared| shared.idle.push(writer))
    }

    /// Adds a fact to the trace.
    pub fn state(&'static self, fact: &Fact) -> Option<()> {
        let quiet = Quiet::new();
        self.append_facts(&quiet, &mut self.lock(&quiet)?.facts, std::slice::from_ref(fact))
    }

    /// Stores that the process exits. It may run in a signal handler, so it allocates nothing, and gives up on a
    /// lock whose holder may be waiting for the code that the signal has interrupted.
    pub fn state_exit(&self, status: i32) {
        const TRIES: usize = 1000;
        // A child of `vfork` shares its parent's memory.
        if self.pid != std::process::id() || !self.file.is_own() {
            return;
        }
        let _quiet = Quiet::new();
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
    pub fn calibrate(&'static self) -> Option<Ticks> {
        if self.clock.now() >= self.next_pair.load(Relaxed) {
            let pair = self.clock.pair();
            let interval = pair.ticks.saturating_sub(self.clock.origin().ticks).min(MAX_PAIR_INTERVAL);
            self.next_pair.store(pair.ticks + interval, Relaxed);
            self.state(&Fact::Clock(pair))?;
        }
        Some(self.next_pair.load(Relaxed))
    }

    pub fn frame(&'static self, quiet: &Quiet, address: usize) -> Option<Frame> {
        let (mut shared, mut news) = (self.lock(quiet)?, Vec::new());
        let frames = shared.modules.frames(&[address], &mut news);
        self.append_facts(quiet, &mut shared.facts, &news)?;
        frames.first().copied()
    }

    /// The id of a stack, which is stored when it is new.
    pub fn stack(&'static self, quiet: &Quiet, addresses: &[usize]) -> Option<u32> {
        let (mut shared, mut news) = (self.lock(quiet)?, Vec::new());
        let Shared { facts, modules, stacks, stack_count, .. } = &mut *shared;
        let frames = modules.frames(addresses, &mut news);
        let id =
            intern(stacks, frames, stack_count, |id, frames| news.push(Fact::Stack { id, frames: frames.clone() }));
        self.append_facts(quiet, facts, &news).map(|()| id)
    }

    pub fn script_stack(&'static self, native: u32, frames: Vec<Symbol>) -> Option<u32> {
        let quiet = Quiet::new();
        let (mut shared, mut news) = (self.lock(&quiet)?, Vec::new());
        let Shared { facts, script_stacks, stack_count, .. } = &mut *shared;
        let id = intern(script_stacks, (native, frames), stack_count, |id, (_, frames)| {
            news.push(Fact::ScriptStack { id, native, frames: frames.clone() });
        });
        self.append_facts(&quiet, facts, &news).map(|()| id)
    }

    pub fn blob(&'static self, key: u64, bytes: &[u8]) -> Option<()> {
        let quiet = Quiet::new();
        let mut shared = self.lock(&quiet)?;
        if shared.blob_keys.len() >= MAX_REMEMBERED {
            shared.blob_keys.clear();
        }
        if shared.blob_keys.insert(key) {
            self.append(&quiet, &mut shared.blobs, 8 + MAX_VARINT + bytes.len(), |out| {
                out.bytes(&key.to_le_bytes());
                out.counted(bytes);
            })?;
        }
        Some(())
    }

    fn append_facts(&'static self, quiet: &Quiet, stream: &mut Stream, facts: &[Fact]) -> Option<()> {
        // Each leaves room for `state_exit`, which cannot claim any.
        let append =
            |record: Vec<u8>| self.append(quiet, stream, record.len() + record::SHORT, |out| out.bytes(&record));
        facts.iter().map(record::encode).try_for_each(append)
    }

    fn append(
        &'static self,
        quiet: &Quiet,
        stream: &mut Stream,
        need: usize,
        write: impl FnOnce(&mut Out),
    ) -> Option<()> {
        if stream.room() < need {
            (!self.is_stopped()).then_some(())?;
            stream.advance(quiet, self, need, self.clock.now())?;
        }
        stream.append(write);
        Some(())
    }
}

/// The id of a stack. One that is new gets the next id after `count`, and is announced.
fn intern<K: Hash + Eq>(known: &mut FxHashMap<K, u32>, key: K, count: &mut u32, announce: impl FnOnce(u32, &K)) -> u32 {
    if known.len() >= MAX_REMEMBERED / 8 {
        known.clear();
    }
    *known.entry(key).or_insert_with_key(|key| {
        *count += 1;
        announce(*count, key);
        *count
    })
}

#[inline]
fn attachment() -> Option<&'static Attachment> {
    // Another library's handler for the child may run before the shim's, and call OpenCL.
    if fork::is_new_child() {
        life::in_forked_child();
    }
    // SAFETY: the pointer is null or a kept value.
    unsafe { ATTACHMENT.load(Acquire).as_ref() }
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
        device_timing: OPTIONS.device_timing,
        steering: OPTIONS.steering.clone(),
        command: secrets::masked(std::env::args_os()),
        environment: LOADER_VARIABLES.into_iter().chain(BUILD_VARIABLES).filter_map(variable).collect(),
    }
}
