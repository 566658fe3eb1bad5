//! Makes functions at run time: a stub that enters a row's body with a given target.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const STUB_COUNT: usize = 4096;
pub const STUB_SIZE: usize = 32;

unsafe extern "C" {
    /// The first stub, from the processor's file. Each enters the body of its entry in [`BINDINGS`] with that target.
    fn cltrace_stubs();
}

/// The body and the target of each stub. An entry never changes once it is set.
pub static BINDINGS: [[AtomicUsize; 2]; STUB_COUNT] = [const { [const { AtomicUsize::new(0) }; 2] }; STUB_COUNT];
static USED: AtomicUsize = AtomicUsize::new(0);

/// The stub for this pair, which is the same each time. `None` when all stubs are taken.
pub fn bind(body: usize, target: usize) -> Option<usize> {
    let is_pair = |[known_body, known_target]: &[AtomicUsize; 2]| {
        known_body.load(Acquire) == body && known_target.load(Relaxed) == target
    };
    let index = BINDINGS[..USED.load(Relaxed)].iter().position(is_pair).or_else(|| {
        let index = USED.fetch_update(Relaxed, Relaxed, |used| (used < STUB_COUNT).then_some(used + 1)).ok()?;
        BINDINGS[index][1].store(target, Relaxed);
        BINDINGS[index][0].store(body, Release);
        Some(index)
    })?;
    Some(cltrace_stubs as *const () as usize + index * STUB_SIZE)
}
