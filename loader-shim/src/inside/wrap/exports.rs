//! Finds the function that a call to one of the shim's exports would have reached without it.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::inside::api::{Plan, Target, slot};
use crate::inside::sys::library::{self, Library};
use crate::inside::sys::memory::read_word;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::{leak, loaded};

/// Where the calls from one range of addresses go. Entries are never freed.
struct Resolved {
    callers: Range<usize>,
    target: usize,
    next: Option<&'static Resolved>,
}

static RESOLVED: [AtomicPtr<Resolved>; slot::COUNT] = [const { AtomicPtr::new(std::ptr::null_mut()) }; slot::COUNT];

pub enum Destination {
    Loader(Target),
    /// A driver called its own function by name, and reached the export instead.
    Driver(Target),
    /// No loader is loaded: the program has a weak reference.
    Nowhere,
}

/// The loader's function, if an earlier call from the same module has found it.
#[inline(always)]
pub fn known_target(plan: &Plan, site: usize) -> Option<Target> {
    // SAFETY: the pointer is null or a leaked entry.
    let mut entry = unsafe { RESOLVED[plan.slot?].load(Acquire).as_ref() }?;
    while !entry.callers.contains(&site) {
        entry = entry.next?;
    }
    Some(Target::new(entry.target))
}

pub fn destination(plan: &Plan, site: usize, first_arg: u64) -> Destination {
    match (known_target(plan, site), plan.slot) {
        (Some(target), _) => Destination::Loader(target),
        (None, Some(slot)) => resolve(plan.name, slot, site, first_arg),
        (None, None) => Destination::Nowhere,
    }
}

/// What the linker would bind a reference from `site` to: a global definition, or else one among
/// the libraries that were opened along with the caller.
pub fn in_scope(name: &CStr, site: usize) -> Option<(Range<usize>, usize)> {
    library::symbol(libc::RTLD_NEXT, name).map(|global| (0..usize::MAX, global)).or_else(|| {
        let caller = Library::containing(site)?;
        Some((caller.loaded.range.clone(), caller.find(name)?))
    })
}

#[cold]
fn resolve(name: &CStr, slot: usize, site: usize, first_arg: u64) -> Destination {
    let _blocked = SignalsBlocked::new();
    if let Some(own) = called_by_driver(name, site, first_arg) {
        return Destination::Driver(Target::new(own));
    }
    // After a tail call the return address lies in a module that knows nothing of OpenCL.
    let any_loader = || {
        let mut libraries = loaded::all().into_iter().filter_map(Library::open);
        let target = libraries.find_map(|library| library.defines(name).filter(|_| !library.is_driver()))?;
        Some((loaded::containing(site).map_or(site..site + 1, |caller| caller.range), target))
    };
    let Some((callers, target)) = in_scope(name, site).or_else(any_loader) else {
        return Destination::Nowhere;
    };
    let loader = Library::containing(target);
    // Oclgrind's runtime is loader and driver in one. Its calls to its own exports must come here each time.
    let driver = loader.as_ref().filter(|loader| loader.is_driver()).map_or(0..0, |driver| driver.loaded.range.clone());
    loader.into_iter().for_each(Library::pin);
    let others = [callers.start..callers.end.min(driver.start), callers.start.max(driver.end)..callers.end];
    for callers in others.into_iter().filter(|callers| !callers.is_empty()) {
        // SAFETY: the pointer is null or a leaked entry.
        let next = unsafe { RESOLVED[slot].load(Acquire).as_ref() };
        // An entry that a racing thread overwrites here is only found again.
        RESOLVED[slot].store(leak(Resolved { callers, target, next }), Release);
    }
    Destination::Loader(Target::new(target))
}

/// Some drivers call their own exported functions, or fill their dispatch table with them.
fn called_by_driver(name: &CStr, site: usize, first_arg: u64) -> Option<usize> {
    let caller = Library::containing(site)?;
    if caller.is_driver() {
        return caller.defines(name);
    }
    // A loader jumps through the table, so the return address is its own or that of our forward.
    if library::is_own(site) || caller.defines(c"clGetPlatformIDs").is_some() {
        let table = read_word(first_arg)?;
        return Library::containing(table as usize)?.defines(name);
    }
    None
}
