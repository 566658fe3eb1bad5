//! The API table's rows as constants, and the data of one call.

mod call;
pub mod watchers;

use std::ffi::CStr;

pub use call::{Call, CallOverrides, Callback, Returned, Target};
use cltrace_schema::api::Returns;
use cltrace_schema::api::layout::Pointee;
use cltrace_schema::format::calls::record_bound;
pub use derived::{EXPORTED, ROWS, note, plan, slot};

/// A pointee longer than this takes the slow path.
pub const MAX_SHORT_POINTEE: usize = 256;

/// What the shim needs of a row. An `Option<usize>` is the index of a parameter, where the function has it.
pub struct Plan {
    pub id: u16,
    pub name: &'static CStr,
    pub signature: &'static str,
    /// Its index in a loader's dispatch table.
    pub slot: Option<usize>,
    /// The row holds only below this version of this extension.
    pub before: Option<(&'static str, u32)>,
    pub params: usize,
    /// A bit for each 32-bit parameter, whose register holds garbage above that.
    pub narrow: u16,
    pub pointees: &'static [Pointee],
    pub returns: Returns,
    pub error_code: Option<usize>,
    pub blocking: Option<usize>,
    /// The parameters of a transfer that may point to the host's memory.
    pub host_pointers: &'static [usize],
    /// The output for the command's event.
    pub event: Option<usize>,
    pub kernel: Option<usize>,
    /// The bytes that a command moves, or that a function allocates.
    pub size: Option<usize>,
    /// `pfn_notify`, which `user_data` follows.
    pub notify: Option<usize>,
    /// A build's options.
    pub options: Option<usize>,
    /// Its inputs are recorded before the driver runs.
    pub early: bool,
    /// It makes, keeps, builds or releases an object that outlasts a command.
    pub names_objects: bool,
    /// It enqueues, creates, builds or waits, so each call gets a stack that leads to its caller.
    pub has_caller: bool,
    /// The arguments alone give the length of every pointee, and success proves it readable.
    pub is_plain: bool,
    /// How many words a site of this row remembers: its arguments, then its exit's fields.
    pub words: usize,
    /// The most bytes that its exit takes, without long pointees.
    pub exit_bound: usize,
}

impl Plan {
    pub fn name(&self) -> &'static str {
        self.name.to_str().unwrap_or_default()
    }

    /// The most bytes that an entry and an exit take when all pointees are short.
    #[inline(always)]
    pub fn call_bound(&self) -> usize {
        record_bound(self.params) + self.exit_bound + MAX_SHORT_POINTEE * self.pointees.len()
    }

    /// For a function that enqueues. `clEnqueueCommandBufferKHR` begins with a count, and may name no queue at all.
    #[inline(always)]
    pub fn begins_with_queue(&self) -> bool {
        self.narrow & 1 == 0
    }
}

mod derived {
    use cltrace_schema::api::Returns;
    use cltrace_schema::api::layout::Extent::*;
    use cltrace_schema::api::layout::Pointee;
    use cltrace_schema::api::layout::Reading::*;
    use cltrace_schema::api::layout::StoredIn::*;

    use super::Plan;
    use crate::opencl::LoaderFunction;

    include!(concat!(env!("OUT_DIR"), "/plans.rs"));
}
