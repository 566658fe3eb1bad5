//! All that is specific to x86-64.

use std::arch::global_asm;

use crate::inside::sys::library::Dlsym;
use crate::inside::sys::stubs::BINDINGS;

/// The clock source under which the kernel itself trusts [`counter`].
pub const COUNTER_SOURCE: Option<&str> = Some("tsc");
pub const STUB_COUNT: usize = 4096;
const STUB_SIZE: usize = 32;

#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Exports `$name`, which enters `$body` with no target.
macro_rules! export {
    ($name:ident, $body:ident, $($arg:ident)*) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!("movq xmm0, [rsp]", "xorps xmm1, xmm1", "jmp {}", sym $body)
        }
    };
}
pub(crate) use export;

global_asm!(
    ".pushsection .text.cltrace_stubs, \"ax\"",
    ".balign {size}",
    ".globl cltrace_stubs",
    ".hidden cltrace_stubs",
    "cltrace_stubs:",
    ".set cltrace_binding, 0",
    ".rept {count}",
    "movq xmm0, [rsp]",
    "movq xmm1, [rip + {bindings} + cltrace_binding + 8]",
    "jmp [rip + {bindings} + cltrace_binding]",
    ".balign {size}",
    ".set cltrace_binding, cltrace_binding + 16",
    ".endr",
    ".popsection",
    size = const STUB_SIZE,
    count = const STUB_COUNT,
    bindings = sym BINDINGS,
);

/// The function that enters the body of `BINDINGS[index]` with its target.
pub fn stub(index: usize) -> usize {
    unsafe extern "C" {
        fn cltrace_stubs();
    }
    cltrace_stubs as *const () as usize + index * STUB_SIZE
}

/// Interposes a function of the dynamic linker. `$route` gets three arguments and then the caller's address, and
/// returns the function that answers, which gets the same four. The hook ends in a jump, so the C library still sees the real caller, on whom
/// `RTLD_NEXT`, `RTLD_DEFAULT` and the search for a library depend.
macro_rules! linker_hook {
    ($hook:ident, $name:literal, $route:path) => {
        #[unsafe(naked)]
        #[unsafe(export_name = $name)]
        unsafe extern "C" fn $hook() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 24",
                ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov rcx, [rsp + 24]",
                "call {}",
                "mov rdi, [rsp]",
                "mov rsi, [rsp + 8]",
                "mov rdx, [rsp + 16]",
                "mov rcx, [rsp + 24]",
                "add rsp, 24",
                ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                sym $route,
            )
        }
    };
}
pub(crate) use linker_hook;

/// The `dlsym` that the shim's own hides.
pub fn next_dlsym() -> Dlsym {
    // SAFETY: glibc has this version of `dlsym` on every x86-64 system, with this signature. Asking it
    // for the next definition keeps any later interposer in the chain.
    unsafe {
        let of_libc: Dlsym =
            std::mem::transmute(libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()));
        std::mem::transmute(of_libc(libc::RTLD_NEXT, c"dlsym".as_ptr()))
    }
}
