//! Takes a call's native stack.
//!
//! Unwinding costs microseconds, and programs call along the same paths again and again. So the
//! locations where return addresses lay are remembered, as a tree: from one site and depth, each
//! address found says where the next one lies. Only a path that leaves the tree is unwound.

use std::ops::{ControlFlow, Range};

use rustc_hash::FxHashMap;

use super::frames::{self, StackFrame};
use super::table;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::{arch, library};
use crate::inside::write::Stopped;
use crate::inside::write::recording::Recording;

const MAX_FRAMES: usize = 256;
const MAX_NODES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub struct NativeStack {
    pub id: u32,
    pub may_be_in_handler: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// The next return address lies at `location`, in a frame that reaches up to `end`.
    Read {
        location: usize,
        end: usize,
    },
    Done(NativeStack),
}

struct Node {
    step: Step,
    /// The address that was found here last, and the node that it leads to. This spares most lookups.
    latest: (usize, usize),
}

#[derive(Default)]
pub struct PathCache {
    nodes: Vec<Node>,
    /// By a node and the address found there. A root is keyed by the stack pointer and the site.
    edges: FxHashMap<(usize, usize), usize>,
}

/// The return address at `location`, if that lies in `live`, the thread's stack above the caller.
#[inline]
fn read(live: &Range<usize>, location: usize) -> Option<usize> {
    // SAFETY: the location is aligned and lies in the live part of this thread's stack.
    (live.contains(&location) && location.is_multiple_of(8))
        .then(|| arch::code_address(unsafe { (location as *const u64).read_volatile() }) as usize)
}

impl PathCache {
    /// The stack from `site` outwards.
    #[inline]
    pub fn stack(
        &mut self,
        recording: &'static Recording,
        site: usize,
        live: Range<usize>,
    ) -> Result<NativeStack, Stopped> {
        match self.find(site, &live, |_| {}) {
            Some(known) => Ok(known),
            None => self.unwind(recording, site, live),
        }
    }

    /// How many of the stack's frames end above `address`, or 0 if the path cannot be cached.
    pub fn frames_outside(
        &mut self,
        recording: &'static Recording,
        site: usize,
        live: Range<usize>,
        address: usize,
    ) -> Result<u32, Stopped> {
        self.stack(recording, site, live.clone())?;
        let mut count = 0;
        Ok(self.find(site, &live, |end| count += u32::from(end > address)).map_or(0, |_| count))
    }

    /// `visit` is given the end of each frame.
    #[inline]
    fn find(&mut self, site: usize, live: &Range<usize>, mut visit: impl FnMut(usize)) -> Option<NativeStack> {
        let mut index = *self.edges.get(&(live.start, site))?;
        loop {
            let node = &mut self.nodes[index];
            let address = match node.step {
                Step::Read { location, end } => read(live, location).inspect(|_| visit(end))?,
                Step::Done(stack) => return Some(stack),
            };
            if node.latest.0 != address {
                node.latest = (address, *self.edges.get(&(index, address))?);
            }
            index = node.latest.1;
        }
    }

    #[cold]
    fn unwind(
        &mut self,
        recording: &'static Recording,
        site: usize,
        live: Range<usize>,
    ) -> Result<NativeStack, Stopped> {
        let (blocked, mut frames) = (SignalsBlocked::new(), Vec::with_capacity(32));
        frames::walk(live.clone(), |frame| {
            // The shim has frames in the middle too, when a callback made the call.
            if !library::is_own(frame.address) {
                frames.push(frame);
            }
            if frames.len() < MAX_FRAMES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        // A fiber's stack is not known to be readable, so a path on it is unwound each time.
        let is_repeatable =
            !frames.is_empty() && frames.iter().all(|frame| read(&live, frame.location) == Some(frame.address));
        // In the shim's own signal handler, the first frame is the signal's return path.
        let skipped = usize::from(frames.get(1).is_some_and(|frame| frame.is_interrupted));
        // Readers look up the byte before a return address, and an interrupted instruction is not one.
        let mut addresses: Vec<_> =
            frames[skipped..].iter().map(|frame| frame.address + usize::from(frame.is_interrupted)).collect();
        if addresses.is_empty() {
            addresses.push(site);
        }
        let stack = NativeStack {
            id: table::native_stack(recording, &blocked, &addresses)?,
            may_be_in_handler: !is_repeatable || frames.iter().any(|frame| frame.is_interrupted),
        };
        if is_repeatable {
            self.remember((live.start, site), &frames, stack);
        }
        Ok(stack)
    }

    fn remember(&mut self, root: (usize, usize), frames: &[StackFrame], stack: NativeStack) {
        if self.nodes.len() >= MAX_NODES {
            *self = PathCache::default();
        }
        let mut steps = frames
            .iter()
            .map(|frame| Step::Read { location: frame.location, end: frame.end })
            .chain([Step::Done(stack)]);
        let mut node = self.follow(root, steps.next().expect("there is a last step"));
        for (frame, step) in frames.iter().zip(steps) {
            let next = self.follow((node, frame.address), step);
            self.nodes[node].latest = (frame.address, next);
            node = next;
        }
    }

    /// The node at the end of an edge. It is a new one unless the edge leads to this step already.
    fn follow(&mut self, edge: (usize, usize), step: Step) -> usize {
        self.edges.get(&edge).copied().filter(|known| self.nodes[*known].step == step).unwrap_or_else(|| {
            self.nodes.push(Node { step, latest: (0, 0) });
            self.edges.insert(edge, self.nodes.len() - 1);
            self.nodes.len() - 1
        })
    }
}
