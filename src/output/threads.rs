//! Work on two threads.

use anyhow::Result;

/// Runs two jobs at once. A panic in either is one of the caller's.
pub fn both<A, B: Send>(here: impl FnOnce() -> Result<A>, there: impl FnOnce() -> Result<B> + Send) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let (there, here) = (scope.spawn(there), here());
        Ok((here?, there.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
    })
}
