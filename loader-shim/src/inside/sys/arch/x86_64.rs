//! All that is specific to x86-64.

use std::arch::{asm, global_asm};
use std::ffi::CStr;

use gimli::{Register, Vendor, X86_64};

use super::SignalContext;
use crate::inside::sys::stubs::{BINDINGS, STUB_COUNT, STUB_SIZE};

/// The clock source under which the kernel itself trusts [`counter`].
pub const COUNTER_SOURCE: &str = "tsc";
/// The first version of glibc's symbols.
pub const GLIBC_BASE: &CStr = c"GLIBC_2.2.5";
/// `R_X86_64_64`, `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// DWARF numbers the sixteen integer registers first, and then the return address.
pub const REGISTERS: usize = 17;
pub const STACK_POINTER: Register = X86_64::RSP;
pub const RETURN_ADDRESS: Register = X86_64::RA;
pub const DWARF_DIALECT: Vendor = Vendor::Default;

#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Exports `$name`, which enters `$body` with no target.
macro_rules! export {
    ($name:ident, $body:ident) => {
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

/// The registers that a call preserves, each at its number, and the address of the next instruction.
#[inline(always)]
pub fn registers() -> ([u64; REGISTERS], u64) {
    let mut saved = [0; REGISTERS];
    let next;
    // SAFETY: it only stores registers, each within the array.
    unsafe {
        asm!(
            "mov [rdi + 8 * 3], rbx",
            "mov [rdi + 8 * 6], rbp",
            "mov [rdi + 8 * 7], rsp",
            "mov [rdi + 8 * 12], r12",
            "mov [rdi + 8 * 13], r13",
            "mov [rdi + 8 * 14], r14",
            "mov [rdi + 8 * 15], r15",
            "lea rax, [rip]",
            in("rdi") saved.as_mut_ptr(),
            out("rax") next,
            options(nostack, preserves_flags),
        );
    }
    (saved, next)
}

/// The address in a saved return address.
#[inline(always)]
pub fn code_address(saved: u64) -> u64 {
    saved
}

/// Where the kernel has saved the registers of an interrupted function. Here glibc's unwind tables say that.
pub fn signal_context(_next: u64, _stack_pointer: u64) -> Option<SignalContext> {
    None
}
