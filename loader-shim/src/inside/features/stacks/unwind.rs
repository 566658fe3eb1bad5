//! Takes a call's stack.
//!
//! Unwinding costs microseconds, and programs fail along the same paths again and again. So the
//! locations where return addresses lay are remembered, as a tree: from one site and depth, each
//! address found says where the next one lies. Only a path that leaves the tree is unwound.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::frames::{self, StackFrame};
use super::table;
use crate::inside::sys::library;
use crate::inside::sys::loaded::GENERATION;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::thread::{self, Thread};
use crate::inside::write::Stopped;
use crate::inside::write::recording::Recording;

const MAX_FRAMES: usize = 256;
const MAX_STEPS: usize = 1 << 14;

#[derive(Clone, Copy)]
enum Step {
    /// The next return address lies at `location`.
    Read {
        location: usize,
        node: usize,
    },
    Done {
        id: u32,
    },
}

#[derive(Default)]
struct PathCache {
    /// By node and the address found there. A root is keyed by the stack pointer and the site.
    steps: FxHashMap<(usize, usize), Step>,
    nodes: usize,
    generation: u64,
}

thread_local! {
    /// It is empty while in use, so a signal handler gets a new one.
    static CACHE: ManuallyDrop<Cell<Option<Box<PathCache>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// The id of the stack from `site` outwards.
pub fn stack(recording: &'static Recording, site: usize) -> Result<u32, Stopped> {
    let mut cache = CACHE.with(|cache| cache.take()).unwrap_or_else(|| {
        thread::at_end(|| CACHE.with(|cache| cache.set(None)));
        Box::default()
    });
    let generation = GENERATION.load(Relaxed);
    if std::mem::replace(&mut cache.generation, generation) != generation {
        cache.steps.clear();
    }
    let id = cache.stack(recording, site, Thread::current().live_stack());
    CACHE.with(|cell| cell.set(Some(cache)));
    id
}

impl PathCache {
    /// `live` is the thread's stack above the caller.
    #[inline(never)]
    fn stack(&mut self, recording: &'static Recording, site: usize, live: Range<usize>) -> Result<u32, Stopped> {
        let read = |location: usize| {
            // SAFETY: the location is aligned and lies in the live part of this thread's stack.
            (live.contains(&location) && location.is_multiple_of(8))
                .then(|| unsafe { (location as *const usize).read_volatile() })
        };
        let root = (live.start, site);
        let mut step = self.steps.get(&root);
        while let Some(Step::Read { location, node }) = step {
            step = read(*location).and_then(|address| self.steps.get(&(*node, address)));
        }
        if let Some(Step::Done { id }) = step {
            return Ok(*id);
        }

        let blocked = SignalsBlocked::new();
        let frames = unwind(site, live.clone());
        let addresses: Vec<_> = frames.iter().map(|frame| frame.address).collect();
        let id = table::native_stack(recording, &blocked, &addresses)?;
        // A fiber's stack is not known to be readable, so a path on it is unwound each time.
        if !frames.is_empty() && frames.iter().all(|frame| read(frame.location) == Some(frame.address)) {
            self.remember(root, &frames, id);
        }
        Ok(id)
    }

    fn remember(&mut self, mut key: (usize, usize), frames: &[StackFrame], id: u32) {
        if self.steps.len() >= MAX_STEPS {
            self.steps.clear();
        }
        for &StackFrame { address, location } in frames {
            let node = match self.steps.get(&key) {
                Some(&Step::Read { location: known, node }) if known == location => node,
                _ => {
                    self.nodes += 1;
                    self.steps.insert(key, Step::Read { location, node: self.nodes });
                    self.nodes
                }
            };
            key = (node, address);
        }
        self.steps.insert(key, Step::Done { id });
    }
}

/// The frames outside the shim, which has some in the middle too when a callback made the call.
fn unwind(site: usize, live: Range<usize>) -> Vec<StackFrame> {
    let mut found = Vec::with_capacity(32);
    frames::walk(live, |frame| {
        if !library::is_own(frame.address) {
            found.push(frame);
        }
        if found.len() < MAX_FRAMES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    if found.is_empty() && site != 0 { vec![StackFrame { address: site, location: 0 }] } else { found }
}
