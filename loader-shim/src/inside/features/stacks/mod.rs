//! Takes the stack of a call. Symbols are the reader's job.

mod frames;
mod paths;
mod python;
mod table;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

use paths::PathCache;
use python::PythonThread;
use rustc_hash::FxHashMap;

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Plan, note};
use crate::inside::options::OPTIONS;
use crate::inside::sys::loaded::GENERATION;
use crate::inside::sys::thread::{self, Thread};
use crate::inside::write::recording::Recording;
use crate::inside::write::{Stopped, guarded, notes};

/// Past this many Python stacks a thread forgets those that it has seen.
const MAX_SCRIPT_STACKS: usize = 1 << 14;

/// Asks for the whole stack of each build, and of what `--backtrace` names.
#[derive(Default)]
pub struct Stacks;

impl OptionalHook for Stacks {
    /// A build with a callback can fail after its call has succeeded.
    fn watches(&self, plan: &Plan) -> bool {
        plan.options.is_some() || OPTIONS.backtrace.matches(plan.name())
    }
}

impl Hook for Stacks {
    unsafe fn before(&mut self, _call: &Call, _passed: &mut [u64], overrides: &mut CallOverrides) {
        overrides.wants_stack = true;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Leaves out what cannot be cached, and so would take microseconds each time: a stack of the program's own making,
    /// and the frames of an unknown version of Python.
    Cheap,
    Any,
}

/// The stacks that one thread has seen.
#[derive(Default)]
struct StackCache {
    paths: PathCache,
    /// By the native stack and the fingerprint of the Python frames.
    scripts: FxHashMap<(u32, u64), u32>,
    generation: u64,
}

thread_local! {
    /// It is empty while in use, so a signal handler gets a new one.
    static CACHE: ManuallyDrop<Cell<Option<Box<StackCache>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Stores the stack from `site` outwards unless the trace has it, and returns its id, or else 0.
///
/// Reading Python's frames can lead to calls of the program's, so the thread's writer must not be in use.
#[inline(never)]
pub fn take(site: usize, effort: Effort) -> u32 {
    with_cache(|cache, recording| cache.stack(recording, site, effort))
}

/// If a non-blocking transfer was given an address on its thread's stack, notes which frame has it. A reader can then
/// tell from the stacks of later calls whether that frame has returned.
#[inline(never)]
pub fn note_stack_memory(site: usize, address: u64) {
    let live = Thread::current().live_stack();
    if live.contains(&(address as usize)) {
        let outer_frames =
            with_cache(|cache, recording| cache.paths.frames_outside(recording, site, live, address as usize));
        // Above all frames lie the environment, and a thread's own variables.
        if outer_frames > 0 {
            notes::write_plain(note::STACK_MEMORY_USED, &[[outer_frames.into()]]);
        }
    }
}

/// 0 if the recording has stopped.
#[inline(always)]
fn with_cache(work: impl FnOnce(&mut StackCache, &'static Recording) -> Result<u32, Stopped>) -> u32 {
    guarded(|| {
        let Some(recording) = Recording::current() else { return 0 };
        let generation = GENERATION.load(Relaxed);
        let cache = CACHE.with(|cache| cache.take()).filter(|cache| cache.generation == generation);
        let mut cache = cache.unwrap_or_else(|| {
            thread::at_end(|| CACHE.with(|cache| cache.set(None)));
            Box::new(StackCache { generation, ..StackCache::default() })
        });
        let result = work(&mut cache, recording).unwrap_or(0);
        CACHE.with(|cell| cell.set(Some(cache)));
        result
    })
}

impl StackCache {
    fn stack(&mut self, recording: &'static Recording, site: usize, effort: Effort) -> Result<u32, Stopped> {
        let live = Thread::current().live_stack();
        if live.is_empty() && effort == Effort::Cheap {
            return Ok(0);
        }
        let native = self.paths.stack(recording, site, live)?;
        let Some(python) = PythonThread::current() else { return Ok(native.id) };
        // SAFETY: no signal has interrupted the interpreter.
        let fingerprint = (!native.may_be_in_handler).then(|| unsafe { python.fingerprint() }).flatten();
        let key = fingerprint.map(|fingerprint| (native.id, fingerprint));
        if let Some(id) = key.and_then(|key| self.scripts.get(&key)) {
            return Ok(*id);
        }
        let id = match python.frames(effort) {
            Some(frames) => table::script_stack(recording, native.id, frames)?,
            None => native.id,
        };
        if self.scripts.len() >= MAX_SCRIPT_STACKS {
            self.scripts.clear();
        }
        self.scripts.extend(key.map(|key| (key, id)));
        Ok(id)
    }
}
