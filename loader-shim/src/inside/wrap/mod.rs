//! The wrappers. The build script derives one from each row of the API table, and all of them run `call.rs`.

mod call;
pub mod exports;
mod extension_address;
mod outputs;
mod own_time;
mod pointees;
mod record;
mod slow;

use std::ffi::CStr;

use cltrace_schema::format::facts::Fact;
pub use derived::WRAPPERS;

use super::api::Plan;
use super::sys::stubs;
use super::write::recording;

pub struct Wrapper {
    pub plan: &'static Plan,
    /// Records the call and forwards it.
    pub body: *const (),
    /// The same, unless an outer wrapper is recording this call already.
    pub layer: *const (),
}

// SAFETY: the pointers are to functions.
unsafe impl Sync for Wrapper {}

/// The wrapper of a function that loaders export.
pub fn wrapper_of(name: &CStr) -> Option<&'static Wrapper> {
    let is_opencl = matches!(name.to_bytes(), [b'c', b'l', b'A'..=b'Z', ..]);
    is_opencl.then(|| WRAPPERS.iter().find(|wrapper| wrapper.plan.slot.is_some() && wrapper.plan.name == name))?
}

/// What to give a program in place of the function at `address`: a stub that enters the wrapper. Where there is no
/// wrapper or no free stub, it is the function itself, and the trace says that its calls are missing.
pub fn stub_for(wrapper: Option<&Wrapper>, name: &CStr, address: usize) -> usize {
    wrapper.and_then(|wrapper| stubs::bind(wrapper.body as usize, address)).unwrap_or_else(|| {
        recording::add_fact(&Fact::Untraced { function: name.to_string_lossy().into_owned() });
        address
    })
}

macro_rules! wrapper {
    ($module:ident, $plan:ident, $recorder:ident, $hooks:ty, [$($export:ident)?], $args:tt) => {
        mod $module {
            use super::*;

            const PLAN: &Plan = plan::$plan;

            wrapper!(@functions $recorder, $hooks, $args);
            $(arch::export!($export, body);)?

            pub const fn wrapper() -> Wrapper {
                let layer = if PLAN.slot.is_some() { layer as *const () } else { std::ptr::null() };
                Wrapper { plan: PLAN, body: body as *const (), layer }
            }
        }
    };
    (@functions $recorder:ident, $hooks:ty, ($($arg:ident)*)) => {
        #[inline(never)]
        unsafe extern "C-unwind" fn body($($arg: u64,)* site: f64, target: f64) -> u64 {
            let (site, target) = (site.to_bits() as usize, Target::from_register(target));
            // SAFETY: the arguments are the program's, and the stub has added the other two.
            unsafe { call::$recorder::<$hooks, _>(PLAN, [$($arg),*], site, target) }
        }

        unsafe extern "C-unwind" fn layer($($arg: u64,)* site: f64, target: f64) -> u64 {
            let target = Target::from_register(target);
            // SAFETY: as in `body`.
            unsafe {
                if PLAN.slot.is_some_and(token::take) { target.call(&[$($arg),*]) } else { body($($arg,)* site, target.of_layer()) }
            }
        }
    };
}

#[allow(clippy::too_many_arguments)]
mod derived {
    use super::extension_address::ExtensionAddress;
    use super::{Wrapper, call};
    use crate::inside::api::{Plan, Target, plan};
    use crate::inside::driver::token;
    use crate::inside::features::evidence::*;
    use crate::inside::features::timing::*;
    use crate::inside::sys::arch;

    include!(concat!(env!("OUT_DIR"), "/wrappers.rs"));
}
