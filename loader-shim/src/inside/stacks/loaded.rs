//! The modules that the dynamic linker has loaded.

use std::cell::UnsafeCell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::AtomicU64;

use cltrace_schema::format::bytes::word;

pub struct Loaded {
    /// Empty for the executable.
    pub name: CString,
    pub range: Range<usize>,
    pub bias: usize,
    pub build_id: Option<Vec<u8>>,
}

/// Changes whenever what a writer knows of addresses may have gone stale.
pub static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Held during a walk and across `fork`. glibc does not free its own lock on the list in a child, so
/// a fork in the middle of a walk would leave the child unable to load anything.
struct WalkLock(UnsafeCell<libc::pthread_mutex_t>);
// SAFETY: a pthread mutex is made to be shared.
unsafe impl Sync for WalkLock {}
static WALK: WalkLock = WalkLock(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER));

/// # Safety
/// The thread calls [`release`] next, and takes no signal in between.
pub unsafe extern "C" fn hold() {
    // SAFETY: the mutex is initialised.
    unsafe { libc::pthread_mutex_lock(WALK.0.get()) };
}

/// # Safety
/// The thread called [`hold`].
pub unsafe extern "C" fn release() {
    // SAFETY: the caller's promise.
    unsafe { libc::pthread_mutex_unlock(WALK.0.get()) };
}

fn walk<T>(mut visit: impl FnMut(&libc::dl_phdr_info) -> ControlFlow<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: glibc passes a module's description, and the pointer that `walk` gave it.
        unsafe { (*visit.cast::<Visit>())(&*info).into() }
    }
    let mut found = None;
    let mut visit: Visit = &mut |info| {
        found = visit(info).break_value();
        found.is_some()
    };
    // SAFETY: `each` reads the pointer as what it is, and callers have blocked signals.
    unsafe {
        hold();
        libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast());
        release();
    }
    found
}

/// How many modules have been unloaded so far.
pub fn unloads() -> u64 {
    walk(|info| ControlFlow::Break(info.dlpi_subs)).unwrap_or(0)
}

pub fn containing(address: usize) -> Option<Loaded> {
    walk(
        |info| {
            if range(info).contains(&address) { ControlFlow::Break(describe(info)) } else { ControlFlow::Continue(()) }
        },
    )
}

pub fn all() -> Vec<Loaded> {
    let mut all = Vec::new();
    walk::<()>(|info| {
        all.push(describe(info));
        ControlFlow::Continue(())
    });
    all
}

/// Where the module's segments of one type lie.
fn segments(info: &libc::dl_phdr_info, kind: u32) -> impl Iterator<Item = Range<usize>> {
    // SAFETY: glibc describes the module's program headers, which stay mapped during the walk.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    headers.iter().filter(move |header| header.p_type == kind).map(|header| {
        let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    })
}

fn range(info: &libc::dl_phdr_info) -> Range<usize> {
    segments(info, libc::PT_LOAD).reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
}

fn describe(info: &libc::dl_phdr_info) -> Loaded {
    let is_mapped = |notes: &Range<usize>| {
        segments(info, libc::PT_LOAD).any(|load| load.start <= notes.start && notes.end <= load.end)
    };
    let build_id = segments(info, libc::PT_NOTE).filter(is_mapped).find_map(|notes| {
        // SAFETY: the notes lie in a loaded segment.
        build_id(unsafe { std::slice::from_raw_parts(notes.start as *const u8, notes.len()) })
    });
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(info.dlpi_name) }.to_owned();
    Loaded { name, range: range(info), bias: info.dlpi_addr as usize, build_id }
}

fn build_id(mut notes: &[u8]) -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let [name_len, len, kind] = [0, 4, 8].map(|at| notes.get(at..at + 4).map(|field| word(field) as usize));
        let (name, rest) = notes.get(12..)?.split_at_checked(name_len?.next_multiple_of(4))?;
        if name == b"GNU\0" && kind? == NT_GNU_BUILD_ID {
            return rest.get(..len?).map(<[u8]>::to_vec);
        }
        notes = rest.get(len?.next_multiple_of(4)..)?;
    }
}
