//! Asks the driver for what a reader will need to explain a call: when an object is made, and when a
//! call fails. The rows of the API table name these functions. No time here counts as the call's.

mod includes;
mod machine;
mod objects;

use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::format::record;
pub use machine::{machine, vendors};
pub use objects::{answer_size, build, context, image_formats, kernels};

use super::attach::driver::Driver;
use super::sys::guard::contained;
use super::thread::Thread;
use super::wrap::{Call, Returned};
use super::write::process::Process;
use super::write::writer::Writer;

/// # Safety
/// The call is one of a row that names the function, and has returned this.
pub type Gather = unsafe fn(Driver, &Call, &Returned) -> Option<Vec<Evidence>>;

/// Gathers and stores a call's evidence, and returns its key.
///
/// # Safety
/// The call has returned `returned`.
#[inline]
pub unsafe fn of(call: &Call, returned: &Returned) -> Option<u64> {
    let gather = if returned.failed(call.plan) { call.plan.on_failure } else { call.plan.on_success }?;
    // SAFETY: the row names the function.
    store(|| unsafe { gather(Driver::beside(call)?, call, returned) })
}

/// # Safety
/// `program` is live.
pub unsafe fn of_ended_build(program: u64) -> Option<u64> {
    // SAFETY: the caller's promise.
    store(|| Some(unsafe { objects::outcome_of_build(Driver::known()?, program, None) }))
}

pub fn store(gather: impl FnOnce() -> Option<Vec<Evidence>>) -> Option<u64> {
    Process::attached().filter(|process| !process.is_stopped())?;
    blob(&contained(|| Some(gather()?.iter().flat_map(record::encode).collect::<Vec<_>>()))?)
}

pub fn blob(bytes: &[u8]) -> Option<u64> {
    Writer::with(Thread::current(), |writer| writer.blob(bytes))
}
