//! Takes a call's stack.
//!
//! Unwinding costs microseconds, and programs fail the same way again and again. So each stack is
//! remembered with the places where its return addresses lay. When a later call from the same site
//! and depth finds the same addresses in the same places, it has the same stack.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::inside::attach::library;
use crate::inside::sys::guard::Quiet;
use crate::inside::write::process::Process;

const MAX_FRAMES: usize = 256;
/// Bounds on the stacks remembered: for one site and depth, and the number of such pairs.
const MAX_ALIKE: usize = 16;
const MAX_PLACES: usize = 1024;

struct Known {
    /// Each return address and the place on the stack that held it.
    slots: Vec<(usize, usize)>,
    id: u32,
}

#[derive(Default)]
pub struct Unwinder {
    known: FxHashMap<(usize, usize), Vec<Known>>,
}

impl Unwinder {
    pub fn forget(&mut self) {
        self.known.clear();
    }

    /// The id of the stack from `site` outwards. `live` is the thread's stack above the caller.
    #[inline(never)]
    pub fn stack(&mut self, process: &'static Process, site: usize, live: Range<usize>) -> Option<u32> {
        let holds = |(address, place): &(usize, usize)| {
            // SAFETY: the place is aligned and lies in the live part of this thread's stack.
            live.contains(place)
                && place % 8 == 0
                && unsafe { (*place as *const usize).read_volatile() } == *address
        };
        let key = (site, live.start);
        if let Some(known) =
            self.known.get(&key).and_then(|alike| alike.iter().find(|known| known.slots.iter().all(holds)))
        {
            return Some(known.id);
        }

        let quiet = Quiet::new();
        let slots = unwind(site);
        let addresses: Vec<_> = slots.iter().map(|(address, _)| *address).collect();
        let id = process.stack(&quiet, &addresses)?;
        // A signal's frame, or a processor with a link register, keeps its address elsewhere.
        if !slots.is_empty() && slots.iter().all(holds) {
            if self.known.len() >= MAX_PLACES {
                self.forget();
            }
            let alike = self.known.entry(key).or_default();
            alike.truncate(MAX_ALIKE - 1);
            alike.insert(0, Known { slots, id });
        }
        Some(id)
    }
}

/// The frames outside the shim, which has some in the middle too when a callback made the call.
fn unwind(site: usize) -> Vec<(usize, usize)> {
    let mut slots = Vec::with_capacity(32);
    // SAFETY: on Linux this is `_Unwind_Backtrace`, which threads may call at once.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            let address = frame.ip() as usize;
            if address != 0 && !library::is_own(address) {
                slots.push((address, (frame.sp() as usize).wrapping_sub(8)));
            }
            slots.len() < MAX_FRAMES
        });
    }
    if slots.is_empty() && site != 0 { vec![(site, 0)] } else { slots }
}
