//! Tells `cltrace record` of processes whose calls the tracer will not see, so that it gives no all-clear for them.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;

use cltrace_schema::settings;
use libc::{pid_t, posix_spawn_file_actions_t, posix_spawnattr_t};

use crate::inside::options::OPTIONS;
use crate::inside::sys::next_symbol::NextSymbol;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::{library, loaded};
use crate::inside::write::output;
use crate::unrecorded;

type Words = *const *const c_char;

static EXECVE: NextSymbol = NextSymbol::new(c"execve");
static EXECVPE: NextSymbol = NextSymbol::new(c"execvpe");
static EXECV: NextSymbol = NextSymbol::new(c"execv");
static EXECVP: NextSymbol = NextSymbol::new(c"execvp");
static SPAWN: NextSymbol = NextSymbol::new(c"posix_spawn");
static SPAWNP: NextSymbol = NextSymbol::new(c"posix_spawnp");

unsafe extern "C" {
    static environ: Words;
}

/// Runs in the constructor of a preloaded library.
pub fn prepare() {
    [&EXECVE, &EXECVPE, &EXECV, &EXECVP, &SPAWN, &SPAWNP].iter().for_each(|next| _ = next.address());
    let first = library::symbol(libc::RTLD_DEFAULT, c"clGetPlatformIDs").filter(|address| !library::is_own(*address));
    if let Some(library) = first.and_then(loaded::containing).filter(|library| !library.name.is_empty())
        && library::symbol(libc::RTLD_NEXT, c"clGetPlatformIDs").is_some()
    {
        let name = library.name.to_string_lossy();
        let help = "put `cltrace record` after the command that preloads it";
        output::report_unrecorded(&format!(
            "its OpenCL calls go to {name}, which is preloaded ahead of cltrace; {help}"
        ));
    }
}

/// # Safety
/// `environment` is null, or is a list of C strings that ends with null and outlives the result.
unsafe fn entries<'a>(environment: Words) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: the caller's promise. Nothing is read past the end of the list.
    (0..).map_while(move |index| unsafe {
        environment.wrapping_add(index).as_ref()?.as_ref().map(|entry| CStr::from_ptr(entry))
    })
}

/// Whether a program with this environment will load the library and join the run.
///
/// # Safety
/// As for [`entries`].
unsafe fn is_traced(environment: Words) -> bool {
    let has = |name: &str, part: &[u8]| {
        // SAFETY: the caller's promise.
        let mut values = unsafe { entries(environment) }
            .filter_map(|entry| entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        values.any(|value| part.is_empty() || value.windows(part.len()).any(|window| window == part))
    };
    has(settings::RUN, b"") && has("LD_PRELOAD", b"cltrace")
}

/// `oclgrind` puts its runtime first in `LD_PRELOAD`, where it would take every call. This moves it to the end. The
/// list keeps its length, so it changes in place.
///
/// # Safety
/// As for [`is_traced`], which has said yes. So the list was made at run time, and is writable.
unsafe fn go_before_oclgrind(environment: Words) {
    const NAME: &[u8] = b"LD_PRELOAD=";
    // SAFETY: the caller's promise.
    unsafe {
        let Some(entry) = entries(environment).find(|entry| entry.to_bytes().starts_with(NAME)) else { return };
        let (start, length) = (entry.as_ptr().cast_mut().cast::<u8>(), entry.count_bytes());
        let first = entry.to_bytes()[NAME.len()..].split(|byte| *byte == b':').next().unwrap_or_default();
        if first.ends_with(b"/liboclgrind-rt.so") && NAME.len() + first.len() < length {
            let (moved, list) =
                (first.len(), std::slice::from_raw_parts_mut(start.add(NAME.len()), length - NAME.len()));
            list[moved..].rotate_left(1);
            list.rotate_left(moved);
        }
    }
}

/// It may run in a child of `vfork`.
///
/// # Safety
/// `program` is null or a C string, and `environment` is as for [`is_traced`].
unsafe fn starts(pid: u32, program: *const c_char, environment: Words) {
    // SAFETY: the caller's promise.
    if unsafe { is_traced(environment) } {
        // SAFETY: as above.
        return unsafe { go_before_oclgrind(environment) };
    }
    if !OPTIONS.has_launcher || program.is_null() {
        return;
    }
    let (_blocked, mut buffer) = (SignalsBlocked::new(), [0u8; 512]);
    // SAFETY: the caller's promise, and the length leaves the buffer's last byte 0.
    let (program, _) =
        unsafe { (CStr::from_ptr(program).to_bytes(), libc::getcwd(buffer.as_mut_ptr().cast(), buffer.len() - 1)) };
    let folder = CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_bytes();
    let is_relative = program.contains(&b'/') && !program.starts_with(b"/");
    let path: &[&[u8]] = if is_relative { &[folder, b"/", program] } else { &[program] };
    let _ = unrecorded::send_untraced(OPTIONS.run.id, pid, path);
}

/// # Safety
/// These are the program's arguments to the function, which takes an environment.
unsafe fn exec(next: &NextSymbol, program: *const c_char, arguments: Words, environment: Words) -> c_int {
    type Exec = unsafe extern "C" fn(*const c_char, Words, Words) -> c_int;
    // SAFETY: the caller's promise, and the C library defines the function with this signature.
    unsafe {
        starts(std::process::id(), program, environment);
        transmute::<usize, Exec>(next.address())(program, arguments, environment)
    }
}

/// # Safety
/// These are the program's arguments to the function, which takes no environment.
unsafe fn exec_with_own_environment(next: &NextSymbol, program: *const c_char, arguments: Words) -> c_int {
    // SAFETY: the caller's promise, and the C library defines the function with this signature.
    unsafe {
        starts(std::process::id(), program, environ);
        transmute::<usize, unsafe extern "C" fn(*const c_char, Words) -> c_int>(next.address())(program, arguments)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(program: *const c_char, arguments: Words, environment: Words) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { exec(&EXECVE, program, arguments, environment) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(program: *const c_char, arguments: Words, environment: Words) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { exec(&EXECVPE, program, arguments, environment) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(program: *const c_char, arguments: Words) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { exec_with_own_environment(&EXECV, program, arguments) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(program: *const c_char, arguments: Words) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { exec_with_own_environment(&EXECVP, program, arguments) }
}

macro_rules! spawn {
    ($name:ident, $next:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            child: *mut pid_t,
            program: *const c_char,
            actions: *const posix_spawn_file_actions_t,
            attributes: *const posix_spawnattr_t,
            arguments: Words,
            environment: Words,
        ) -> c_int {
            type Spawn = unsafe extern "C" fn(
                *mut pid_t,
                *const c_char,
                *const posix_spawn_file_actions_t,
                *const posix_spawnattr_t,
                Words,
                Words,
            ) -> c_int;
            // SAFETY: the program's own arguments, and the C library defines the function with this signature. After
            // success it has read them all, and has written the pid.
            unsafe {
                let error = transmute::<usize, Spawn>($next.address())(
                    child,
                    program,
                    actions,
                    attributes,
                    arguments,
                    environment,
                );
                if error == 0 {
                    starts(child.as_ref().map_or(0, |child| *child as u32), program, environment);
                }
                error
            }
        }
    };
}

spawn!(posix_spawn, SPAWN);
spawn!(posix_spawnp, SPAWNP);
