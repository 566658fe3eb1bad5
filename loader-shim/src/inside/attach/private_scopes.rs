//! Reaches plugins that are opened with `RTLD_DEEPBIND` or `dlmopen`. They bind straight to their loader, past the
//! shim's exports, and NVIDIA's loader has no layers. So their imports are pointed at wrappers.
//!
//! The linker must see who calls `dlopen`, so the hook only notes the name. The imports are changed when the program
//! first looks a symbol up in the plugin.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::format::facts::Fact;
use libc::{Elf64_Rela, Elf64_Sym};

use crate::inside::driver;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::library::{self, Library};
use crate::inside::sys::lock::Lock;
use crate::inside::sys::next_symbol::NextSymbol;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::sys::{arch, loaded, stubs};
use crate::inside::wrap::wrapper_of;
use crate::inside::write::{guarded, recording};

arch::linker_hook!(dlopen_hook, "dlopen", route_dlopen);
arch::linker_hook!(dlmopen_hook, "dlmopen", route_dlmopen);

static DLOPEN: NextSymbol = NextSymbol::new(c"dlopen");
static DLMOPEN: NextSymbol = NextSymbol::new(c"dlmopen");

/// The plugins whose imports are still to be changed.
static PENDING: Lock<Vec<Plugin>> = Lock::new(Vec::new());
static HAS_PENDING: AtomicBool = AtomicBool::new(false);

#[derive(PartialEq)]
struct Plugin {
    file_name: Vec<u8>,
    /// It has a namespace, and so a C library, of its own.
    is_isolated: bool,
}

/// The public start of glibc's `struct link_map`, which is what a handle points to.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
    next: *const LinkMap,
}

fn file_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}

/// # Safety
/// `name` is null or a C string.
unsafe fn remember(name: *const c_char, is_isolated: bool) {
    guarded(|| {
        let (false, Some(mut pending)) = (name.is_null(), PENDING.lock()) else { return };
        // SAFETY: the caller's promise.
        let plugin = Plugin { file_name: file_name(unsafe { CStr::from_ptr(name) }).to_vec(), is_isolated };
        HAS_PENDING.store(true, Relaxed);
        if !pending.contains(&plugin) {
            pending.push(plugin);
        }
    });
}

/// The function that answers this `dlopen`.
///
/// # Safety
/// These are the program's arguments.
unsafe extern "C" fn route_dlopen(name: *const c_char, flags: c_int) -> usize {
    if flags & (libc::RTLD_DEEPBIND | libc::RTLD_NOLOAD) == libc::RTLD_DEEPBIND {
        // SAFETY: the caller's promise.
        unsafe { remember(name, false) };
    }
    DLOPEN.address()
}

/// The function that answers this `dlmopen`.
///
/// # Safety
/// These are the program's arguments.
unsafe extern "C" fn route_dlmopen(namespace: libc::Lmid_t, name: *const c_char, flags: c_int) -> usize {
    if namespace != libc::LM_ID_BASE || flags & libc::RTLD_DEEPBIND != 0 {
        // SAFETY: the caller's promise.
        unsafe { remember(name, namespace != libc::LM_ID_BASE) };
    }
    DLMOPEN.address()
}

/// The program is about to look a symbol up.
///
/// # Safety
/// `handle` is one that `dlopen` or `dlmopen` has returned.
pub unsafe fn before_lookup(handle: *mut c_void) {
    if HAS_PENDING.load(Relaxed) {
        // SAFETY: the caller's promise.
        guarded(|| unsafe { redirect(handle) });
    }
}

/// # Safety
/// As for [`before_lookup`].
unsafe fn redirect(handle: *mut c_void) {
    let (blocked, first) = (SignalsBlocked::new(), handle.cast_const().cast::<LinkMap>());
    let Some(mut pending) = PENDING.lock() else { return };
    // SAFETY: the caller's promise.
    let name = file_name(unsafe { CStr::from_ptr((*first).name) });
    let Some(index) = pending.iter().position(|plugin| plugin.file_name == name) else { return };
    let plugin = pending.swap_remove(index);
    HAS_PENDING.store(!pending.is_empty(), Relaxed);
    drop(pending);

    // SAFETY: the list does not change meanwhile. The libraries that came with the plugin follow it there.
    let imports: Vec<_> = loaded::while_frozen(|| unsafe {
        std::iter::successors(first.as_ref(), |module| module.next.as_ref())
            .flat_map(|module| imports_of(module))
            .collect()
    })
    .unwrap_or_default();
    let replacement = |(location, name): (usize, CString)| {
        let address = match wrapper_of(&name) {
            Some(wrapper) => {
                let target = library::symbol(handle, &name).filter(|target| !library::is_own(*target))?;
                stubs::bind(wrapper.body as usize, target)?
            }
            None if plugin.is_isolated => return None,
            None => library::symbol(libc::RTLD_DEFAULT, &name)?,
        };
        Some((location, address))
    };
    let changes: Vec<_> = imports.into_iter().filter_map(replacement).collect();
    // Imports lie in read-only pages. This file writes to those, where `mprotect` would race with other threads.
    let write = move || {
        let memory = || File::options().write(true).open("/proc/thread-self/mem");
        changes.iter().all(|(location, address)| {
            memory().and_then(|memory| memory.write_all_at(&address.to_ne_bytes(), *location as u64)).is_ok()
        })
    };
    if !IsolatedThread::run(&blocked, write) {
        out_of_reach(&plugin);
    }
}

/// Where a module keeps the address of each OpenCL function that it imports, and of `dlsym`, unless that is the shim's.
///
/// # Safety
/// The module is loaded.
unsafe fn imports_of(module: &LinkMap) -> Vec<(usize, CString)> {
    const DT_PLTRELSZ: usize = 2;
    const DT_STRTAB: usize = 5;
    const DT_SYMTAB: usize = 6;
    const DT_RELA: usize = 7;
    const DT_RELASZ: usize = 8;
    const DT_JMPREL: usize = 23;
    // SAFETY: the caller's promise. The linker has read these same tables.
    unsafe {
        let entries = || (0..).map(|index| *module.dynamic.add(index)).take_while(|[tag, _]| *tag != 0);
        let value = |wanted| entries().find(|[tag, _]| *tag == wanted).map(|[_, value]| value);
        // The linker adds the bias in place, except where the section is read-only.
        let address =
            |tag| value(tag).map(|address| if address < module.bias { address + module.bias } else { address });
        let (Some(symbols), Some(names)) = (address(DT_SYMTAB), address(DT_STRTAB)) else { return Vec::new() };
        let table = |(start, size)| {
            Some(std::slice::from_raw_parts(
                address(start)? as *const Elf64_Rela,
                value(size)? / size_of::<Elf64_Rela>(),
            ))
        };
        let import = |relocation: &Elf64_Rela| {
            let symbol = &*(symbols as *const Elf64_Sym).add((relocation.r_info >> 32) as usize);
            let (location, name) =
                (module.bias + relocation.r_offset as usize, CStr::from_ptr((names + symbol.st_name as usize) as _));
            let is_wanted = symbol.st_shndx == 0 && (name == c"dlsym" || wrapper_of(name).is_some());
            (is_wanted && !library::is_own((location as *const usize).read_unaligned()))
                .then(|| (location, name.to_owned()))
        };
        let relocations = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(table).flatten();
        relocations
            .filter(|relocation| arch::ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32)))
            .filter_map(import)
            .collect()
    }
}

/// A plugin may do all its work from its constructor, and never be looked into.
pub fn at_exit() {
    // A layer would have seen its calls.
    if !HAS_PENDING.load(Relaxed) || driver::table_below_layer().is_some() {
        return;
    }
    let _blocked = SignalsBlocked::new();
    let pending = PENDING.lock().map(|mut pending| std::mem::take(&mut *pending)).unwrap_or_default();
    let is_linked = |plugin: &&Plugin| {
        let own = loaded::all().into_iter().find(|module| file_name(&module.name) == plugin.file_name);
        own.and_then(Library::open).is_some_and(|library| {
            library.find(c"clGetPlatformIDs").is_some() && library.defines(c"clGetPlatformInfo").is_none()
        })
    };
    pending.iter().filter(is_linked).for_each(out_of_reach);
}

fn out_of_reach(plugin: &Plugin) {
    let name = String::from_utf8_lossy(&plugin.file_name);
    let reason =
        format!("{name} was opened with RTLD_DEEPBIND or dlmopen, and any calls of its own passed the tracer by");
    recording::add_fact(&Fact::Unrecorded { reason });
}
