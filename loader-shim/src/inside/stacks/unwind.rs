//! Takes a call's stack.
//!
//! Unwinding costs microseconds, and programs fail along the same paths again and again. So the
//! places where return addresses lay are remembered, as a tree: from one site and depth, each
//! address found says where the next one lies. Only a path that leaves the tree is unwound.

use std::ops::{ControlFlow, Range};

use rustc_hash::FxHashMap;

use super::frames::{self, Frame};
use crate::inside::attach::library;
use crate::inside::sys::guard::Quiet;
use crate::inside::write::process::Process;

const MAX_FRAMES: usize = 256;
const MAX_STEPS: usize = 1 << 14;

#[derive(Clone, Copy)]
enum Step {
    /// The next return address lies at `place`.
    Read {
        place: usize,
        node: usize,
    },
    Done {
        id: u32,
    },
}

#[derive(Default)]
pub struct Unwinder {
    /// By node and the address found there. A root is keyed by the stack pointer and the site.
    steps: FxHashMap<(usize, usize), Step>,
    nodes: usize,
}

impl Unwinder {
    pub fn forget(&mut self) {
        self.steps.clear();
    }

    /// The id of the stack from `site` outwards. `live` is the thread's stack above the caller.
    #[inline(never)]
    pub fn stack(&mut self, process: &'static Process, site: usize, live: Range<usize>) -> Option<u32> {
        let read = |place: usize| {
            // SAFETY: the place is aligned and lies in the live part of this thread's stack.
            (live.contains(&place) && place.is_multiple_of(8))
                .then(|| unsafe { (place as *const usize).read_volatile() })
        };
        let root = (live.start, site);
        let mut step = self.steps.get(&root);
        while let Some(Step::Read { place, node }) = step {
            step = read(*place).and_then(|address| self.steps.get(&(*node, address)));
        }
        if let Some(Step::Done { id }) = step {
            return Some(*id);
        }

        let quiet = Quiet::new();
        let slots = unwind(site, live.clone());
        let addresses: Vec<_> = slots.iter().map(|frame| frame.address).collect();
        let id = process.stack(&quiet, &addresses)?;
        // A fiber's stack is not known to be readable, so a path on it is unwound each time.
        if !slots.is_empty() && slots.iter().all(|frame| read(frame.place) == Some(frame.address)) {
            self.remember(root, &slots, id);
        }
        Some(id)
    }

    fn remember(&mut self, mut key: (usize, usize), slots: &[Frame], id: u32) {
        if self.steps.len() >= MAX_STEPS {
            self.forget();
        }
        for &Frame { address, place } in slots {
            let node = match self.steps.get(&key) {
                Some(&Step::Read { place: known, node }) if known == place => node,
                _ => {
                    self.nodes += 1;
                    self.steps.insert(key, Step::Read { place, node: self.nodes });
                    self.nodes
                }
            };
            key = (node, address);
        }
        self.steps.insert(key, Step::Done { id });
    }
}

/// The frames outside the shim, which has some in the middle too when a callback made the call.
fn unwind(site: usize, live: Range<usize>) -> Vec<Frame> {
    let mut found = Vec::with_capacity(32);
    frames::walk(live, |frame| {
        if !library::is_own(frame.address) {
            found.push(frame);
        }
        if found.len() < MAX_FRAMES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    if found.is_empty() && site != 0 { vec![Frame { address: site, place: 0 }] } else { found }
}
