//! The wrappers. The build script derives one from each row of the API table, and all of them run
//! [`call::traced`], which the compiler specialises for the row's [`Plan`].

pub mod call;
pub mod capture;
pub mod memory;
pub mod notes;
pub mod slow;

use std::ffi::CStr;

pub use call::{Call, Returned};
use cltrace_schema::api::Returns;
use cltrace_schema::api::layout::{Extent, Pointee};
use cltrace_schema::format::calls::{exit_fields, record_bound};
pub use derived::{ROWS, WRAPPERS, note, slot};

use super::evidence::Gather;

/// A pointee longer than this takes the slow path.
const SHORT: usize = 256;

/// What the shim needs of a row. A `usize` is the place of a parameter.
pub struct Plan {
    pub id: u16,
    pub name: &'static CStr,
    pub signature: &'static str,
    pub slot: Option<usize>,
    pub before: Option<(&'static str, u32)>,
    pub params: usize,
    /// A bit for each 32-bit parameter, whose register holds garbage above that.
    pub narrow: u16,
    pub pointees: &'static [Pointee],
    pub returns: Returns,
    pub error_code: Option<usize>,
    pub blocking: Option<usize>,
    /// The output for the command's event.
    pub event: Option<usize>,
    pub kernel: Option<usize>,
    /// `pfn_notify`, which `user_data` follows.
    pub notify: Option<usize>,
    pub options: Option<usize>,
    pub early: bool,
    /// It makes, keeps, builds or releases an object that outlasts a command.
    pub names_objects: bool,
    pub on_success: Option<Gather>,
    pub on_failure: Option<Gather>,
}

impl Plan {
    /// How many words a site of this row remembers: its arguments, then its exit's fields.
    #[inline(always)]
    pub const fn words(&self) -> usize {
        self.params + exit_fields(self.pointees)
    }

    /// Room enough for an entry and an exit whose pointees are all short.
    pub const fn room(&self) -> usize {
        record_bound(self.params) + self.exit_bound() + SHORT * self.pointees.len()
    }

    /// Room enough for an exit without its tail.
    #[inline(always)]
    pub const fn exit_bound(&self) -> usize {
        record_bound(exit_fields(self.pointees))
    }

    /// Whether the arguments alone give the length of every pointee, success vouches for it, and no
    /// evidence is wanted.
    const fn is_plain(&self) -> bool {
        let mut index = 0;
        while index < self.pointees.len() {
            let Pointee { extent, reading, .. } = self.pointees[index];
            if matches!(extent, Extent::String | Extent::Properties | Extent::Texts { .. })
                || matches!(reading, cltrace_schema::api::layout::Reading::Careful)
            {
                return false;
            }
            index += 1;
        }
        self.on_success.is_none()
    }
}

/// A row as a type, so that its plan is a constant in the code that is made for it.
pub trait Row {
    const PLAN: &'static Plan;
    const ROOM: usize = Self::PLAN.room();
    const IS_PLAIN: bool = Self::PLAN.is_plain();
    type Hook: super::hooks::Hook;
}

pub struct Wrapper {
    pub plan: &'static Plan,
    /// Records the call and forwards it.
    pub body: *const (),
    /// The same, unless an outer wrapper is recording this call already.
    pub layer: *const (),
}

// SAFETY: the pointers are to functions.
unsafe impl Sync for Wrapper {}

macro_rules! wrapper {
    ($module:ident, $hook:ident, [$($export:ident)?], $args:tt, $plan:expr) => {
        mod $module {
            use super::*;

            struct This;

            impl Row for This {
                const PLAN: &'static Plan = &$plan;
                type Hook = hooks::$hook;
            }

            wrapper!(@functions $args);
            $(wrapper!(@export $export $args);)?

            pub const fn wrapper() -> Wrapper {
                let layer = if This::PLAN.slot.is_some() { layer as *const () } else { std::ptr::null() };
                Wrapper { plan: This::PLAN, body: body as *const (), layer }
            }
        }
    };
    (@export $export:ident ($($arg:ident)*)) => {
        arch::export!($export, body, $($arg)*);
    };
    (@functions ($($arg:ident)*)) => {
        #[inline(always)]
        unsafe fn forward(target: usize, $($arg: u64),*) -> u64 {
            // SAFETY: the target is this row's function. Every parameter and result of an OpenCL
            // function is an integer or a pointer, which travels the same way as a `u64`.
            unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($arg: u64),*) -> u64>(target)($($arg),*) }
        }

        #[inline(never)]
        unsafe extern "C-unwind" fn body($($arg: u64,)* site: f64, target: f64) -> u64 {
            // SAFETY: the arguments are the program's, and the stub has added the other two.
            unsafe {
                let forward = |target, [$($arg),*]: [u64; _]| forward(target, $($arg),*);
                call::traced::<This, _>([$($arg),*], site.to_bits() as usize, Target::from_register(target), forward)
            }
        }

        unsafe extern "C-unwind" fn layer($($arg: u64,)* site: f64, target: f64) -> u64 {
            let target = Target::from_register(target);
            // SAFETY: as in `body`.
            unsafe {
                if call::is_recorded_above(This::PLAN) {
                    forward(target.address(), $($arg),*)
                } else {
                    body($($arg,)* site, target.of_layer())
                }
            }
        }
    };
}

#[allow(clippy::too_many_arguments)]
mod derived {
    use cltrace_schema::api::Returns;
    use cltrace_schema::api::layout::Extent::*;
    use cltrace_schema::api::layout::Pointee;
    use cltrace_schema::api::layout::Reading::*;
    use cltrace_schema::api::layout::Storage::*;

    use super::{Plan, Row, Wrapper, call};
    use crate::inside::attach::Target;
    use crate::inside::{arch, evidence, hooks};

    include!(concat!(env!("OUT_DIR"), "/wrappers.rs"));
}
