//! The twin of `x86_64.rs` for other processors. It cannot see a return address, so calls have no
//! site, and `dlsym` is left alone.

use std::sync::atomic::Ordering::Relaxed;

use crate::inside::sys::library::Dlsym;
use crate::inside::sys::stubs::BINDINGS;

pub const COUNTER_SOURCE: Option<&str> = None;
pub const STUB_COUNT: usize = 32 * 32;

pub fn counter() -> u64 {
    crate::machine::monotonic_nanos()
}

/// Exports `$name`, which enters `$body` with no target.
macro_rules! export {
    ($name:ident, $body:ident, $($arg:ident)*) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($arg: u64),*) -> u64 {
            // SAFETY: the arguments are the program's own.
            unsafe { $body($($arg,)* 0.0, 0.0) }
        }
    };
}
pub(crate) use export;

/// Interposes nothing, since the C library would no longer see who calls it.
macro_rules! linker_hook {
    ($hook:ident, $name:literal, $route:path) => {
        const _: *const () = $route as *const ();
    };
}
pub(crate) use linker_hook;

macro_rules! stubs {
    ($($arg:ident)*; $($index:literal)*) => {
        /// Passes on as many arguments as the longest row has. The body ignores those past its own.
        unsafe extern "C-unwind" fn enter<const HIGH: usize, const LOW: usize>($($arg: u64),*) -> u64 {
            let [body, target] = &BINDINGS[32 * HIGH + LOW];
            // SAFETY: a stub is handed out only after its binding holds a body, and the caller cleans
            // up the arguments in every 64-bit Linux ABI.
            unsafe {
                let body: unsafe extern "C-unwind" fn($($arg: u64,)* f64, f64) -> u64 =
                    std::mem::transmute(body.load(Relaxed));
                body($($arg,)* 0.0, f64::from_bits(target.load(Relaxed) as u64))
            }
        }

        fn group<const HIGH: usize>(low: usize) -> usize {
            [$(enter::<HIGH, $index> as *const ()),*][low] as usize
        }

        /// The function that enters the body of `BINDINGS[index]` with its target.
        pub fn stub(index: usize) -> usize {
            [$(group::<$index>),*][index / 32](index % 32)
        }
    };
}
stubs!(a b c d e f g h i j k l m n o p; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

pub fn next_dlsym() -> Dlsym {
    libc::dlsym
}
