//! The program's objects, as far as the sanitizer follows them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;

use super::allocation::Region;
use super::device::{Context, Queue};
use crate::inside::sys::lock::Lock;
use crate::opencl::Handle;

/// A forked child has its parent's objects, and must free them in the same way.
static OBJECTS: LazyLock<Lock<Objects>> = LazyLock::new(Lock::default);
/// It changes only under that lock.
static VERSION: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Objects {
    /// An entry stays until its address is reused, since a context outlives the program's references.
    pub contexts: FxHashMap<Handle, Arc<Context>>,
    pub queues: FxHashMap<Handle, Arc<Queue>>,
    /// An entry stays until the driver destroys its object.
    pub views: FxHashMap<Handle, View>,
    /// The guarded SVM allocations, by the address that the program has.
    pub svm: BTreeMap<u64, Region>,
    pub kernels: FxHashMap<Handle, Arguments>,
}

/// A buffer, a sub-buffer, or an image whose data is in a buffer.
#[derive(Clone)]
pub struct View {
    /// It tells the object from an earlier one with its handle.
    pub number: u64,
    pub region: Region,
    pub kind: ViewKind,
    /// The references that the program holds.
    pub references: i64,
    /// Those that the sanitizer holds: one for each sub-buffer of a guarded buffer, which must be destroyed first.
    pub children: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ViewKind {
    /// A guarded one may really be a sub-buffer of a padded buffer. `kernel_access` is from the program's flags.
    Buffer {
        kernel_access: u64,
        host_ptr: u64,
    },
    /// If `parent` is really a sub-buffer too, this is its sibling.
    SubBuffer {
        parent: Handle,
    },
    Image,
}

#[derive(Clone, Default)]
pub struct Arguments {
    /// It tells the kernel from an earlier one with its handle.
    pub number: u64,
    pub by_index: BTreeMap<u64, Argument>,
    /// The SVM pointers from `clSetKernelExecInfo`.
    pub indirect: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Argument {
    Object(Handle),
    Pointer(u64),
}

/// `work` must not call the driver. So it returns what it removes, which may hold the driver's objects.
pub fn with<T: Default>(work: impl FnOnce(&mut Objects) -> T) -> T {
    OBJECTS.lock().map(|mut objects| work(&mut objects)).unwrap_or_default()
}

/// While it stays the same, each kernel's arguments lead to the same memory.
#[inline]
pub fn version() -> u64 {
    VERSION.load(Relaxed)
}

pub fn queue(handle: Handle) -> Option<Arc<Queue>> {
    with(|objects| objects.queues.get(&handle).cloned())
}

pub fn context(handle: Handle) -> Option<Arc<Context>> {
    with(|objects| objects.contexts.get(&handle).cloned())
}

pub fn view(handle: Handle) -> Option<View> {
    with(|objects| objects.views.get(&handle).cloned())
}

impl Objects {
    pub fn change_version(&mut self) {
        VERSION.store(version() + 1, Relaxed);
    }

    /// The number of the view or the allocation that an argument leads to.
    pub fn number_of(&self, argument: Argument) -> Option<u64> {
        match argument {
            Argument::Object(handle) => self.views.get(&handle).map(|view| view.number),
            Argument::Pointer(address) => self.svm_at(address).map(|region| region.allocation.number),
        }
    }

    /// From `address` to the end of its SVM allocation. A pointer may lie just past the end.
    pub fn svm_at(&self, address: u64) -> Option<Region> {
        let (start, Region { allocation, bytes }) = self.svm.range(..=address).next_back()?;
        let offset = address - start;
        (offset <= bytes.end).then(|| Region { allocation: allocation.clone(), bytes: offset..bytes.end })
    }
}
