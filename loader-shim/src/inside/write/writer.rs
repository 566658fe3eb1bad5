//! Writes one thread's calls. A writer outlives its thread: the next new thread goes on in the same
//! block, so thousands of short threads cost no more than one long one.

use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::format::calls::{Cell, Outcome, record_bound, tag};
use cltrace_schema::format::facts::Symbol;
use cltrace_schema::format::{Frame, Ticks, blob_key, encode};
use rustc_hash::FxHashMap;

use super::process::Process;
use super::stream::Stream;
use crate::inside::life;
use crate::inside::options::OPTIONS;
use crate::inside::stacks::loaded::GENERATION;
use crate::inside::stacks::unwind::Unwinder;
use crate::inside::sys::clock::Clock;
use crate::inside::sys::fork;
use crate::inside::sys::guard::{Quiet, contained};
use crate::inside::thread::Thread;
use crate::inside::wrap::{Call, Plan};

/// Room for the records that introduce a thread, a site and a function, without its signature.
const PREAMBLE: usize = 128;
/// A block ends when it has defined this many sites, well within what readers accept.
const MAX_SITES: u32 = 1 << 14;
const UNDEFINED: u32 = u32::MAX;
const RECENT: usize = 128;

/// One function called from one place.
#[derive(Clone, Copy, Default)]
pub struct Site {
    /// Its number in this block.
    id: u32,
    pub backtrace: Backtrace,
    /// Where its last call lies in `Writer::words`.
    words: u32,
}

/// When a call gets its stack.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Backtrace {
    #[default]
    OnFailure,
    Always,
}

/// A call whose entry is in the trace. Its enums are wide, since the compiler would move padding a byte at a time.
#[derive(Clone, Copy)]
pub struct Entered {
    pub site: Site,
    pub start: Ticks,
    pub clock: Clock,
    uses: u64,
}

impl Entered {
    /// Whether the thread has written nothing since. Ask with the writer in hand: until then a signal
    /// handler may write.
    #[inline(always)]
    pub fn is_latest(&self, thread: &Thread) -> bool {
        thread.uses.get() == self.uses
    }
}

pub struct Writer {
    stream: Stream,
    clock: Clock,
    /// The time of the last record.
    ticks: Ticks,
    /// After this time, or when [`GENERATION`] moves on, a call takes the slow path.
    deadline: Ticks,
    generation: u64,
    sites: FxHashMap<u64, (Site, Frame)>,
    /// Some of the sites that this block has defined, each with its key, at the place that the key gives.
    recent: [(u64, Site); RECENT],
    words: Vec<u64>,
    /// The rows and the number of sites that this block has defined.
    functions: Vec<u16>,
    defined: u32,
    /// The thread's id and name, and whether the block has been told of them.
    owner: (u32, [u8; 16]),
    is_introduced: bool,
    unwinder: Unwinder,
    /// The keys of some blobs that are in the trace already.
    blobs: [u64; 32],
    pub process: &'static Process,
}

/// It is never 0.
#[inline(always)]
fn key(call: &Call) -> u64 {
    call.site as u64 ^ u64::from(call.plan.id + 1) << 54
}

#[inline(always)]
fn place_among_recent(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2())) as usize
}

impl Site {
    /// The arguments and the exit's fields of its last call.
    #[inline(always)]
    fn last<'a>(&self, plan: &Plan, words: &'a mut [u64]) -> (&'a mut [u64], &'a mut [u64]) {
        words[self.words as usize..self.words as usize + plan.words()].split_at_mut(plan.params)
    }
}

impl Writer {
    pub fn new(process: &'static Process, stream: Stream) -> Writer {
        let (sites, words, functions, owner, unwinder, blobs) = Default::default();
        let (clock, ticks, deadline, generation, defined, is_introduced) =
            (process.clock, process.clock.now(), 0, 0, 0, false);
        Writer {
            stream,
            clock,
            ticks,
            deadline,
            generation,
            sites,
            recent: [Default::default(); RECENT],
            words,
            functions,
            defined,
            owner,
            is_introduced,
            unwinder,
            blobs,
            process,
        }
    }

    /// Runs a slow path with the thread's writer, which it gets first if need be.
    #[inline]
    pub fn with<T>(thread: &Thread, work: impl FnOnce(&mut Writer) -> Option<T>) -> Option<T> {
        contained(|| {
            let Some(writer) = thread.take_writer() else { return Writer::with_another(thread, work) };
            let result = if writer.process.is_stopped() { None } else { work(writer) };
            thread.put_writer(writer);
            result
        })
    }

    /// The thread has no writer yet, or a signal handler has interrupted its use.
    #[cold]
    fn with_another<T>(thread: &Thread, work: impl FnOnce(&mut Writer) -> Option<T>) -> Option<T> {
        Process::current()?;
        let (quiet, is_interrupted) = (Quiet::new(), thread.has_writer.get());
        let second = is_interrupted.then(|| thread.take_second_writer(&quiet)).flatten();
        let writer = second.or_else(|| Writer::adopt(thread))?;
        let result = work(writer);
        thread.has_writer.set(true);
        if is_interrupted {
            thread.put_second_writer(writer)
        } else {
            thread.put_writer(writer)
        }
        result
    }

    #[cold]
    fn adopt(thread: &Thread) -> Option<&'static mut Writer> {
        let writer = Process::current()?.idle_writer();
        life::watch_thread_end();
        // A call that is in flight was entered with another writer.
        thread.uses.set(thread.uses.get() + 1);
        writer.expire();
        writer.unwinder.forget();
        Some(writer)
    }

    /// Sends its next call down the slow path.
    pub fn expire(&mut self) {
        self.deadline = 0;
    }

    /// Leaves the writer for another thread.
    pub fn retire(&'static mut self) -> Option<()> {
        let quiet = Quiet::new();
        self.stream.settle(&quiet);
        self.process.keep_writer(&quiet, self)
    }

    /// Enters an ordinary call. `room` covers its exit too.
    #[inline(always)]
    pub fn try_enter(&mut self, call: &Call, room: usize, now: impl FnOnce(Clock) -> Ticks) -> Option<Entered> {
        let (key, place) = (key(call), place_among_recent(key(call)));
        if self.recent[place].0 != key {
            self.recall(key)?;
        }
        let now = now(self.clock);
        if self.stream.room() < room || !self.is_fresh(now) {
            return None;
        }
        Some(self.entry(call, self.recent[place].1, now))
    }

    #[cold]
    #[inline(never)]
    fn recall(&mut self, key: u64) -> Option<()> {
        let (site, _) = self.sites.get(&key).filter(|(site, _)| site.id != UNDEFINED)?;
        self.recent[place_among_recent(key)] = (key, *site);
        Some(())
    }

    #[inline(always)]
    fn is_fresh(&self, now: Ticks) -> bool {
        now < self.deadline && self.generation == GENERATION.load(Relaxed)
    }

    /// Enters any call, with room for its exit and `extra` bytes. A call that `began` earlier is
    /// entered again, because its exit must follow its entry directly.
    pub fn enter(&mut self, call: &Call, extra: usize, began: Option<Ticks>) -> Option<Entered> {
        let plan = call.plan;
        if !self.is_fresh(self.clock.now()) {
            self.refresh()?;
        }
        let need = PREAMBLE + plan.signature.len() + plan.room() + extra;
        if self.stream.room() < need || self.defined >= MAX_SITES {
            self.next_block(need)?;
        }
        let site = self.define(call)?;
        let Some(start) = began else { return Some(self.entry(call, site, self.clock.now())) };
        // The mark and the entry are committed together, so a kill cannot part them.
        let elapsed = self.elapse(start);
        let Writer { stream, words, ticks, .. } = self;
        stream.append(|out| {
            encode::resume(out, ticks.saturating_sub(start));
            encode::entry(out, site.id, elapsed, site.last(plan, words).0, call.args);
        });
        Some(Entered { site, start, clock: self.clock, uses: 0 })
    }

    #[inline(always)]
    fn entry(&mut self, call: &Call, site: Site, now: Ticks) -> Entered {
        let elapsed = self.elapse(now);
        let (last, _) = site.last(call.plan, &mut self.words);
        self.stream.append_within(
            record_bound(call.plan.params),
            #[inline(always)]
            |out| encode::entry(out, site.id, elapsed, last, call.args),
        );
        Entered { site, start: self.ticks, clock: self.clock, uses: call.thread.uses.get() + 1 }
    }

    /// Stores the inputs of the call that was just entered.
    pub fn inputs(&mut self, plan: &Plan, entered: &Entered, stack: u32, cells: &[Cell]) {
        let (_, last) = entered.site.last(plan, &mut self.words);
        self.stream.append(|out| {
            out.byte(tag::INPUTS);
            encode::exit(out, 0, last, Outcome { stack, ..Outcome::default() }, plan.pointees, cells);
        });
    }

    pub fn has_room_for_exit(&self, plan: &Plan, tail: usize) -> bool {
        self.stream.room() >= plan.exit_bound() + tail
    }

    /// Ends the call that was entered last. Its cells have at most `tail` bytes.
    #[inline(always)]
    pub fn exit(&mut self, plan: &Plan, site: Site, end: Ticks, outcome: Outcome, cells: &[Cell], tail: usize) {
        let (elapsed, bound) = (self.elapse(end), plan.exit_bound() + tail);
        let (_, last) = site.last(plan, &mut self.words);
        self.stream.append_within(
            bound,
            #[inline(always)]
            |out| encode::exit(out, elapsed, last, outcome, plan.pointees, cells),
        );
    }

    /// Time never runs backwards in a stream, even if two processors' counters differ a little.
    #[inline(always)]
    fn elapse(&mut self, now: Ticks) -> u64 {
        let elapsed = now.saturating_sub(self.ticks);
        self.ticks += elapsed;
        elapsed
    }

    /// The id of the call's stack, below the frames of a `script` if one made the call.
    pub fn stack(&mut self, call: &Call, script: Option<Vec<Symbol>>) -> Option<u32> {
        let native = self.unwinder.stack(self.process, call.site, call.thread.live_stack())?;
        script.map_or(Some(native), |frames| self.process.script_stack(native, frames))
    }

    /// Stores a blob unless the trace has it, and returns its key.
    pub fn blob(&mut self, bytes: &[u8]) -> Option<u64> {
        #[cfg(feature = "test-panic")]
        assert!(bytes != b"cltrace: panic", "a test has asked for this");
        let key = blob_key(bytes);
        let recent = &mut self.blobs[key as usize % 32];
        if *recent != key {
            self.process.blob(key, bytes)?;
            *recent = key;
        }
        Some(key)
    }

    /// Catches up with what changes seldom: the modules, the clock's rate and the thread's name.
    #[cold]
    fn refresh(&mut self) -> Option<()> {
        let generation = GENERATION.load(Relaxed);
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.sites.clear();
            self.recent.fill(Default::default());
            self.words.clear();
            self.unwinder.forget();
        }
        self.process.check_health()?;
        self.deadline = self.process.calibrate()?;
        // The next call may come from a forked child, which must not write here.
        if fork::is_forking() {
            self.expire();
        }
        let mut name = [0; 16];
        // SAFETY: the kernel writes at most 16 bytes of name.
        let owner = unsafe {
            libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
            (libc::gettid() as u32, name)
        };
        self.is_introduced &= std::mem::replace(&mut self.owner, owner) == owner;
        Some(())
    }

    /// A block decodes alone, so a new one knows no site and no earlier call.
    #[cold]
    fn next_block(&mut self, need: usize) -> Option<()> {
        self.stream.advance(&Quiet::new(), self.process, need, self.ticks)?;
        self.sites.values_mut().for_each(|(site, _)| site.id = UNDEFINED);
        self.recent.fill(Default::default());
        self.words.fill(0);
        self.functions.clear();
        (self.defined, self.is_introduced) = (0, false);
        Some(())
    }

    /// Tells the block of the call's thread, function and site, where it does not know them.
    fn define(&mut self, call: &Call) -> Option<Site> {
        let plan = call.plan;
        if !std::mem::replace(&mut self.is_introduced, true) {
            let (tid, name) = &self.owner;
            self.stream.append(|out| encode::thread(out, *tid, name.split(|byte| *byte == 0).next().unwrap_or(name)));
        }
        if !self.sites.contains_key(&key(call)) {
            let quiet = Quiet::new();
            // A build with a callback can fail after its call has succeeded.
            let is_build = plan.options.is_some();
            let wants_stack =
                is_build || call.target.address() != 0 && OPTIONS.backtrace.matches(plan.name.to_str().ok()?);
            let backtrace = if wants_stack { Backtrace::Always } else { Backtrace::OnFailure };
            let site = Site { id: UNDEFINED, backtrace, words: self.words.len().try_into().ok()? };
            self.sites.insert(key(call), (site, self.process.frame(&quiet, call.site)?));
            self.words.resize(self.words.len() + plan.words(), 0);
        }
        let (site, frame) = self.sites.get_mut(&key(call))?;
        if site.id == UNDEFINED {
            let function = self.functions.iter().position(|id| *id == plan.id).unwrap_or_else(|| {
                self.stream.append(|out| encode::function(out, plan.signature));
                self.functions.push(plan.id);
                self.functions.len() - 1
            });
            self.stream.append(|out| encode::site(out, function as u32, *frame));
            site.id = self.defined;
            self.defined += 1;
        }
        Some(*site)
    }
}
