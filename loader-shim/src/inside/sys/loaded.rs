//! The modules that the dynamic linker has loaded.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::AtomicU64;

use cltrace_schema::format::bytes::word;

use super::fork;

pub struct Loaded {
    /// Empty for the executable.
    pub name: CString,
    pub range: Range<usize>,
    pub bias: usize,
    pub build_id: Option<Vec<u8>>,
}

/// Changes whenever what a thread has cached may be stale: a module has gone, the process has forked, or the recording
/// must stop.
pub static GENERATION: AtomicU64 = AtomicU64::new(0);

/// glibc does not free its lock on the list in a forked child, which could then load nothing.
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
    // SAFETY: `each` reads the pointer as what it is.
    fork::postpone_during(|| unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) });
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

/// Runs `work` while no module can be unloaded, in any namespace.
pub fn while_frozen<T>(work: impl FnOnce() -> T) -> Option<T> {
    let mut work = Some(work);
    walk(|_| ControlFlow::Break(work.take().map(|work| work())))?
}

/// A module's `.eh_frame_hdr`, and the way to the `.eh_frame` that it points to.
pub struct UnwindTables<'a> {
    pub index: &'a [u8],
    module: &'a libc::dl_phdr_info,
}

impl<'a> UnwindTables<'a> {
    /// The module's bytes from `start` to the end of their segment.
    pub fn from(&self, start: usize) -> Option<&'a [u8]> {
        let segment = segments(self.module, libc::PT_LOAD).find(|segment| segment.contains(&start))?;
        // SAFETY: the segment is loaded, and stays so for as long as its description is borrowed.
        Some(unsafe { std::slice::from_raw_parts(start as *const u8, segment.end - start) })
    }
}

/// Runs `work` on the tables of the module that holds `address`, which cannot be unloaded meanwhile.
pub fn with_unwind_tables<T>(address: usize, mut work: impl FnMut(UnwindTables) -> Option<T>) -> Option<T> {
    let mut look = |module: &libc::dl_phdr_info| {
        let start = segments(module, libc::PT_GNU_EH_FRAME).next()?.start;
        work(UnwindTables { index: UnwindTables { index: &[], module }.from(start)?, module })
    };
    walk(|module| match segments(module, libc::PT_LOAD).any(|segment| segment.contains(&address)) {
        true => ControlFlow::Break(look(module)),
        false => ControlFlow::Continue(()),
    })?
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
