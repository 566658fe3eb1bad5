//! The C library's functions that end a process, signal one or wait for one. All may run in a signal handler.

use std::ffi::c_int;
use std::mem::transmute;

use cltrace_schema::format::facts::Ending;
use libc::{id_t, idtype_t, pid_t, rusage, siginfo_t};

use crate::inside::sys::next_symbol::NextSymbol;

static EXIT: NextSymbol = NextSymbol::new(c"_exit");
static QUICK_EXIT: NextSymbol = NextSymbol::new(c"quick_exit");
static KILL: NextSymbol = NextSymbol::new(c"kill");
static WAIT4: NextSymbol = NextSymbol::new(c"wait4");
static WAITPID: NextSymbol = NextSymbol::new(c"waitpid");
static WAITID: NextSymbol = NextSymbol::new(c"waitid");

pub fn prepare() {
    [&EXIT, &QUICK_EXIT, &KILL, &WAIT4, &WAITPID, &WAITID].iter().for_each(|next| _ = next.address());
}

fn exit_through(next: &NextSymbol, status: c_int) -> ! {
    super::exits(status);
    // SAFETY: the C library defines the function, with this signature.
    unsafe { transmute::<usize, extern "C" fn(c_int) -> !>(next.address())(status) }
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    exit_through(&EXIT, status)
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    exit_through(&EXIT, status)
}

#[unsafe(no_mangle)]
extern "C" fn quick_exit(status: c_int) -> ! {
    exit_through(&QUICK_EXIT, status)
}

#[unsafe(no_mangle)]
extern "C" fn kill(pid: pid_t, signal: c_int) -> c_int {
    if signal != 0 {
        super::signalled(pid.unsigned_abs());
    }
    // SAFETY: the C library defines the function, with this signature.
    unsafe { transmute::<usize, extern "C" fn(pid_t, c_int) -> c_int>(KILL.address())(pid, signal) }
}

/// Lets `wait` fill a status even if the program wants none.
///
/// # Safety
/// `status` is the program's argument, and `wait` writes to the pointer that it is given when it returns a pid.
unsafe fn with_status(status: *mut c_int, wait: impl FnOnce(*mut c_int) -> pid_t) -> pid_t {
    let mut spare = 0;
    let status = if status.is_null() { &raw mut spare } else { status };
    let pid = wait(status);
    // SAFETY: the caller's promise.
    if let Some(ending) = (pid > 0).then(|| unsafe { status.read_unaligned() }).and_then(Ending::of_wait_status) {
        super::ended(pid as u32, ending);
    }
    pid
}

// A thread that is cancelled in a wait unwinds through these.

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait(status: *mut c_int) -> pid_t {
    // SAFETY: the program's own argument.
    unsafe { wait_for_pid(-1, status, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    // SAFETY: the program's own arguments.
    unsafe { wait_for_pid(pid, status, options) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    // SAFETY: the program's own arguments.
    unsafe { wait_with_usage(-1, status, options, usage) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    // SAFETY: the program's own arguments.
    unsafe { wait_with_usage(pid, status, options, usage) }
}

/// # Safety
/// As for `waitpid`.
unsafe fn wait_for_pid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    type Waitpid = unsafe extern "C-unwind" fn(pid_t, *mut c_int, c_int) -> pid_t;
    // SAFETY: the caller's promise, and the C library defines the function with this signature.
    unsafe { with_status(status, |status| transmute::<usize, Waitpid>(WAITPID.address())(pid, status, options)) }
}

/// # Safety
/// As for `wait4`.
unsafe fn wait_with_usage(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    type Wait4 = unsafe extern "C-unwind" fn(pid_t, *mut c_int, c_int, *mut rusage) -> pid_t;
    // SAFETY: the caller's promise, and the C library defines the function with this signature.
    unsafe { with_status(status, |status| transmute::<usize, Wait4>(WAIT4.address())(pid, status, options, usage)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int {
    type Waitid = unsafe extern "C-unwind" fn(idtype_t, id_t, *mut siginfo_t, c_int) -> c_int;
    // SAFETY: the program's own arguments, and the C library defines the function with this signature.
    let result = unsafe { transmute::<usize, Waitid>(WAITID.address())(kind, id, info, options) };
    if result == 0 && !info.is_null() {
        // SAFETY: the kernel has filled these fields, with zeros if no child had anything to report.
        let (code, pid, status) = unsafe { ((*info).si_code, (*info).si_pid(), (*info).si_status()) };
        match code {
            libc::CLD_EXITED => super::ended(pid as u32, Ending::Exited(status)),
            libc::CLD_KILLED | libc::CLD_DUMPED => super::ended(pid as u32, Ending::Signalled(status)),
            _ => {}
        }
    }
    result
}
