//! Asks the driver for what a reader will need to explain a call: when an object is made, and when a call fails.
//! No time here counts as the call's.

mod builds;
mod callbacks;
mod includes;
mod machine;
mod objects;

pub use callbacks::{BuildCallback, ContextCallback};
use cltrace_schema::format::evidence::{Answers, Evidence};
use cltrace_schema::format::record;

use super::Hook;
use crate::inside::api::{Call, Plan, Returned};
use crate::inside::driver::Driver;
use crate::inside::write::recording::Recording;
use crate::inside::write::thread::store_blob;
use crate::inside::write::{guarded, notes};
use crate::opencl::Query;

/// Defines a hook that attaches what `$gather` finds to the call. Unless `$always`, it runs only after a failure.
macro_rules! evidence_hook {
    ($name:ident, $gather:path, always: $always:literal) => {
        #[derive(Default)]
        pub struct $name;

        impl Hook for $name {
            #[inline(always)]
            unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
                // An injected failure has an attachment already, and the driver knows nothing of it.
                if ($always || returned.failed(call.plan)) && returned.attachment == 0 {
                    let so_far = *returned;
                    // SAFETY: the row names this hook, and the call has returned this.
                    let key = call.with_copy(|call| store(&|| unsafe { $gather(Driver::of(call)?, call, &so_far) }));
                    returned.attachment = key.unwrap_or(0);
                }
            }
        }
    };
}

evidence_hook!(ContextEvidence, objects::context, always: true);
evidence_hook!(BuildEvidence, builds::after_call, always: true);
evidence_hook!(KernelEvidence, objects::kernels, always: true);
evidence_hook!(ImageFormats, objects::image_formats, always: false);
evidence_hook!(AnswerSize, objects::answer_size, always: false);
evidence_hook!(MachineEvidence, machine::platforms, always: false);
evidence_hook!(VendorEvidence, machine::vendors, always: false);

/// Gathers evidence, stores it as a blob, and returns the key.
#[cold]
#[inline(never)]
fn store(gather: &dyn Fn() -> Option<Vec<Evidence>>) -> Option<u64> {
    guarded(|| {
        Recording::current()?;
        store_blob(&gather()?.iter().flat_map(record::encode).collect::<Vec<_>>())
    })
}

/// Writes a note about an object, with evidence attached.
pub fn write_note(note: &'static Plan, object: u64, evidence: Evidence) {
    if let Some(key) = store_blob(&record::encode(&evidence)) {
        notes::write(note, &[object], &[], key);
    }
}

/// Makes the query for each of `names`, and keeps the answers that the driver has.
fn answers(names: &[u32], query: impl Fn(u32) -> Query<Driver>) -> Answers {
    Answers(names.iter().filter_map(|name| Some((*name, query(*name).array().ok()?))).collect())
}
