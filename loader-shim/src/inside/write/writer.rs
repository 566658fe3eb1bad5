//! Writes one thread's calls. A writer outlives its thread: the next new thread goes on in the same
//! block, so thousands of short threads cost no more than one long one.

use std::collections::hash_map::Entry;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::format::calls::{Cell, Outcome, record_bound, tag};
use cltrace_schema::format::data::Piece;
use cltrace_schema::format::{Frame, Ticks, blob_key, encode};
use rustc_hash::FxHashMap;

use super::Stopped;
use super::recording::Recording;
use super::stream::Stream;
use super::thread::ThreadWriters;
use crate::inside::api::{Call, Plan};
use crate::inside::sys::clock::Clock;
use crate::inside::sys::fork;
use crate::inside::sys::loaded::GENERATION;
use crate::inside::sys::signals::SignalsBlocked;

/// Room for the records that introduce a thread, a site and a function, without its signature.
const PREAMBLE: usize = 128;
/// A call starts at least this many ticks after its thread's last record, which is a nanosecond or more. So its start
/// identifies it, even where the clock stands still for longer than a call takes.
const MIN_STEP: u64 = 4;
/// A block ends when it has defined this many sites, well within what readers accept.
const MAX_SITES: u32 = 1 << 14;
const UNDEFINED: u32 = u32::MAX;
const RECENT: usize = 128;

/// One function called from one return address.
#[derive(Clone, Copy, Default)]
pub struct Site {
    /// Its number in this block.
    id: u32,
    /// Where its last call lies in `Writer::words`.
    words: u32,
}

/// A call whose entry is in the trace.
#[derive(Clone, Copy)]
pub struct Entered {
    pub site: Site,
    pub start: Ticks,
    pub clock: Clock,
    uses: u64,
}

impl Entered {
    /// Whether the thread has written nothing since. Take the writer before asking: until then a signal
    /// handler may write.
    #[inline(always)]
    pub fn is_latest(&self) -> bool {
        ThreadWriters::current().uses() == self.uses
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
    /// Some of the sites that this block has defined, each with its key, at the index that the key hashes to.
    recent: [(u64, Site); RECENT],
    words: Vec<u64>,
    /// The rows and the number of sites that this block has defined.
    functions: Vec<u16>,
    defined: u32,
    /// The thread's id and name, and whether the block has been told of them.
    owner: (u32, [u8; 16]),
    is_introduced: bool,
    /// The keys of some blobs that are in the trace already.
    blobs: [u64; 32],
    data: Option<Box<Stream>>,
    pub recording: &'static Recording,
}

/// How many bytes of these cells a record holds itself, rather than in blobs.
#[inline(always)]
pub fn inline_bytes(cells: &[Cell]) -> usize {
    cells.iter().map(|cell| if let Cell::Bytes(bytes) = cell { bytes.len() } else { 0 }).sum()
}

/// Identifies a site. It is never 0.
#[inline(always)]
fn key(call: &Call) -> u64 {
    call.site as u64 ^ u64::from(call.plan.id + 1) << 54
}

#[inline(always)]
fn recent_index(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2())) as usize
}

impl Site {
    /// The arguments and the exit's fields of its last call.
    #[inline(always)]
    fn last<'a>(&self, plan: &Plan, words: &'a mut [u64]) -> (&'a mut [u64], &'a mut [u64]) {
        words[self.words as usize..self.words as usize + plan.words].split_at_mut(plan.params)
    }
}

impl Writer {
    pub fn new(recording: &'static Recording, stream: Stream) -> Writer {
        Writer {
            stream,
            clock: recording.clock,
            ticks: recording.clock.now(),
            deadline: Ticks(0),
            generation: 0,
            sites: FxHashMap::default(),
            recent: [Default::default(); RECENT],
            words: Vec::new(),
            functions: Vec::new(),
            defined: 0,
            owner: Default::default(),
            is_introduced: false,
            blobs: [0; _],
            data: None,
            recording,
        }
    }

    /// Sends its next call down the slow path.
    pub fn expire(&mut self) {
        self.deadline = Ticks(0);
    }

    /// Leaves the writer for another thread.
    pub fn retire(&'static mut self) {
        let blocked = SignalsBlocked::new();
        self.stream.settle(&blocked);
        self.data.iter_mut().for_each(|data| data.settle(&blocked));
        self.expire();
        self.recording.add_idle_writer(&blocked, self);
    }

    /// Enters a call from a known site, if the block has room for its exit too. Otherwise it needs [`Writer::enter`].
    #[inline(always)]
    pub fn try_enter(&mut self, call: &Call, now: impl FnOnce(Clock) -> Ticks) -> Option<Entered> {
        let (key, index) = (key(call), recent_index(key(call)));
        if self.recent[index].0 != key && !self.make_recent(key) {
            return None;
        }
        let now = now(self.clock);
        if self.stream.room() < call.plan.call_bound() || !self.is_fresh(now) {
            return None;
        }
        Some(self.entry(call, self.recent[index].1, now))
    }

    /// False if this block has not defined the site.
    #[cold]
    #[inline(never)]
    fn make_recent(&mut self, key: u64) -> bool {
        let defined = self.sites.get(&key).filter(|(site, _)| site.id != UNDEFINED);
        defined.inspect(|(site, _)| self.recent[recent_index(key)] = (key, *site)).is_some()
    }

    #[inline(always)]
    fn is_fresh(&self, now: Ticks) -> bool {
        now < self.deadline && self.generation == GENERATION.load(Relaxed)
    }

    /// Enters any call, with room for its exit and `extra` bytes. A call that `began` earlier is
    /// entered again, because its exit must follow its entry directly.
    pub fn enter(&mut self, call: &Call, extra: usize, began: Option<Ticks>) -> Result<Entered, Stopped> {
        let plan = call.plan;
        if !self.is_fresh(self.clock.now()) {
            self.refresh()?;
        }
        let need = PREAMBLE + plan.signature.len() + plan.call_bound() + extra;
        if self.stream.room() < need || self.defined >= MAX_SITES {
            self.next_block(need)?;
        }
        let site = self.define(call)?;
        let Some(start) = began else { return Ok(self.entry(call, site, self.clock.now())) };
        // The mark and the entry are committed together, so a kill cannot part them.
        let elapsed = self.elapse(start);
        let Writer { stream, words, ticks, .. } = self;
        stream.append(|out| {
            encode::resume(out, ticks.since(start));
            encode::entry(out, site.id, elapsed, site.last(plan, words).0, call.args);
        });
        Ok(Entered { site, start, clock: self.clock, uses: 0 })
    }

    #[inline(always)]
    fn entry(&mut self, call: &Call, site: Site, now: Ticks) -> Entered {
        let elapsed = self.elapse(now.max(Ticks(self.ticks.0 + MIN_STEP)));
        let (last, _) = site.last(call.plan, &mut self.words);
        self.stream.append_within(
            record_bound(call.plan.params),
            #[inline(always)]
            |out| encode::entry(out, site.id, elapsed, last, call.args),
        );
        Entered { site, start: self.ticks, clock: self.clock, uses: ThreadWriters::current().uses() + 1 }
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
        self.stream.room() >= plan.exit_bound + tail
    }

    /// Ends the call that was entered last. `tail` is at least the [`inline_bytes`] of its cells.
    #[inline(always)]
    pub fn exit(&mut self, plan: &Plan, site: Site, end: Ticks, outcome: Outcome, cells: &[Cell], tail: usize) {
        let (elapsed, bound) = (self.elapse(end), plan.exit_bound + tail);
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
        let elapsed = now.since(self.ticks);
        self.ticks.0 += elapsed;
        elapsed
    }

    /// Stores a blob unless the trace has it, and returns its key.
    pub fn blob(&mut self, bytes: &[u8]) -> Result<u64, Stopped> {
        #[cfg(feature = "test-panic")]
        assert!(bytes != b"cltrace: panic", "a test has asked for this");
        let key = blob_key(bytes);
        let recent = &mut self.blobs[key as usize % 32];
        if *recent != key {
            self.recording.blob(key, bytes)?;
            *recent = key;
        }
        Ok(key)
    }

    /// Adds bytes, of which there is at least one, to the thread's stream of data.
    pub fn data(&mut self, bytes: &[u8]) -> Result<Piece, Stopped> {
        let data = self.data.get_or_insert_with(|| Box::new(self.stream.for_data()));
        if data.room() < bytes.len() {
            data.advance(&SignalsBlocked::new(), self.recording, bytes.len(), self.clock.now())?;
        }
        Ok(data.append_piece(bytes))
    }

    /// Catches up with what changes seldom: the modules, the clock's rate and the thread's name.
    #[cold]
    fn refresh(&mut self) -> Result<(), Stopped> {
        let generation = GENERATION.load(Relaxed);
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.sites.clear();
            self.recent.fill(Default::default());
            self.words.clear();
        }
        self.recording.check_health()?;
        self.deadline = self.recording.calibrate()?;
        // The next call may come from a forked child, which must not write here.
        if fork::is_forking() {
            self.expire();
        }
        let mut name = [0; 16];
        // SAFETY: the kernel writes at most 16 bytes of name.
        let owner = unsafe {
            libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
            (crate::machine::thread_id() as u32, name)
        };
        self.is_introduced &= std::mem::replace(&mut self.owner, owner) == owner;
        Ok(())
    }

    /// A block decodes alone, so a new one knows no site and no earlier call.
    #[cold]
    fn next_block(&mut self, need: usize) -> Result<(), Stopped> {
        self.stream.advance(&SignalsBlocked::new(), self.recording, need, self.ticks)?;
        self.sites.values_mut().for_each(|(site, _)| site.id = UNDEFINED);
        self.recent.fill(Default::default());
        self.words.fill(0);
        self.functions.clear();
        (self.defined, self.is_introduced) = (0, false);
        Ok(())
    }

    /// Tells the block of the call's thread, function and site, where it does not know them.
    fn define(&mut self, call: &Call) -> Result<Site, Stopped> {
        let plan = call.plan;
        if !std::mem::replace(&mut self.is_introduced, true) {
            let (tid, name) = &self.owner;
            self.stream.append(|out| encode::thread(out, *tid, name.split(|byte| *byte == 0).next().unwrap_or(name)));
        }
        let (site, frame) = match self.sites.entry(key(call)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                // The target puts the loader among the trace's modules, before a driver can crash in it.
                let frame = self.recording.frames(&SignalsBlocked::new(), &[call.site, call.target.address()])?[0];
                let site = Site { id: UNDEFINED, words: self.words.len() as u32 };
                self.words.resize(self.words.len() + plan.words, 0);
                new.insert((site, frame))
            }
        };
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
        Ok(*site)
    }
}
