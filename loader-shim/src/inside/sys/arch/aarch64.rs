//! All that is specific to 64-bit Arm.
//!
//! Instructions that came after Armv8.0 are written as `hint`, which older processors pass over. `hint #34` is `bti c`,
//! which an indirect call must land on where branch targets are checked.

use std::arch::{asm, global_asm};
use std::ffi::CStr;
use std::mem::offset_of;
use std::sync::LazyLock;

use gimli::{AArch64, Register, Vendor};
use libc::{siginfo_t, ucontext_t};

use super::SignalContext;
use crate::inside::sys::memory::read_word;
use crate::inside::sys::stubs::{BINDINGS, STUB_COUNT, STUB_SIZE};

/// The clock source under which the kernel itself trusts [`counter`].
pub const COUNTER_SOURCE: &str = "arch_sys_counter";
/// The first version of glibc's symbols.
pub const GLIBC_BASE: &CStr = c"GLIBC_2.17";
/// `R_AARCH64_ABS64`, `R_AARCH64_GLOB_DAT` and `R_AARCH64_JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [257, 1025, 1026];

/// DWARF numbers `x0` to `x30` first, and then the stack pointer.
pub const REGISTERS: usize = 32;
pub const STACK_POINTER: Register = AArch64::SP;
pub const RETURN_ADDRESS: Register = AArch64::X30;
/// Its tables say where a return address is signed.
pub const DWARF_DIALECT: Vendor = Vendor::AArch64;

/// The virtual counter runs at anything from 1 MHz to 1 GHz. Shifted by this, it runs at 1 to 2 GHz.
static COUNTER_SHIFT: LazyLock<u32> = LazyLock::new(|| {
    let hertz: u64;
    // SAFETY: Linux lets every program read the register.
    unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nomem, nostack, preserves_flags)) };
    // Some firmware leaves the register at 0.
    30u32.saturating_sub(hertz.max(1 << 20).ilog2())
});

#[inline(always)]
pub fn counter() -> u64 {
    let count: u64;
    // SAFETY: Linux lets every program read the register. Without the barrier, the processor could read it before
    // the load by which this thread has learnt of another thread's call.
    unsafe { asm!("isb", "mrs {}, cntvct_el0", out(reg) count, options(nostack, preserves_flags)) };
    count << *COUNTER_SHIFT
}

/// Exports `$name`, which enters `$body` with no target.
macro_rules! export {
    ($name:ident, $body:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!("hint #34", "fmov d0, x30", "fmov d1, xzr", "b {}", sym $body)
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
    "hint #34",
    "adrp x16, {bindings} + cltrace_binding",
    "add x16, x16, :lo12:{bindings} + cltrace_binding",
    "ldp x17, x16, [x16]",
    "fmov d0, x30",
    "fmov d1, x16",
    "br x17",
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
                "hint #34",
                "stp x29, x30, [sp, #-48]!",
                ".cfi_def_cfa_offset 48",
                ".cfi_offset x29, -48",
                ".cfi_offset x30, -40",
                "mov x29, sp",
                "stp x0, x1, [sp, #16]",
                "str x2, [sp, #32]",
                "mov x3, x30",
                "bl {}",
                "mov x16, x0",
                "ldp x0, x1, [sp, #16]",
                "ldr x2, [sp, #32]",
                "ldp x29, x30, [sp], #48",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "mov x3, x30",
                "br x16",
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
            "stp x19, x20, [x0, #8 * 19]",
            "stp x21, x22, [x0, #8 * 21]",
            "stp x23, x24, [x0, #8 * 23]",
            "stp x25, x26, [x0, #8 * 25]",
            "stp x27, x28, [x0, #8 * 27]",
            "stp x29, x30, [x0, #8 * 29]",
            "mov x1, sp",
            "str x1, [x0, #8 * 31]",
            "adr x1, .",
            in("x0") saved.as_mut_ptr(),
            out("x1") next,
            options(nostack, preserves_flags),
        );
    }
    (saved, next)
}

/// The address in a saved return address, whose upper bits may hold a pointer authentication code.
#[inline(always)]
pub fn code_address(mut saved: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which only clears those bits of `x30`.
    unsafe { asm!("hint #7", inout("x30") saved, options(pure, nomem, nostack, preserves_flags)) };
    saved
}

/// Where the kernel has saved the registers of an interrupted function, if `next` is the code that a signal handler
/// returns to. The kernel gives that code no unwind table, or a wrong one, so it is known by its instructions.
pub fn signal_context(next: u64, stack_pointer: u64) -> Option<SignalContext> {
    /// `mov x8, #__NR_rt_sigreturn` and `svc #0`.
    const SIGRETURN: u64 = 0xd400_0001_d280_1168;
    let field = |offset: usize| stack_pointer.wrapping_add((size_of::<siginfo_t>() + offset) as u64);
    (read_word(next)? == SIGRETURN).then(|| SignalContext {
        registers: field(offset_of!(ucontext_t, uc_mcontext.regs)),
        next_instruction: field(offset_of!(ucontext_t, uc_mcontext.pc)),
    })
}
