//! The objects that a player has made. Each is released when nothing refers to it any more.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::rc::Rc;

use anyhow::{Context, Result};
use cltrace_loader_shim::opencl::{Handle, OpenCl};
use cltrace_schema::api::Kind;
use cltrace_schema::format::data::Rows;

use crate::replay::device::LocalDevice;
use crate::replay::op::NameKind;

pub struct LocalContext {
    pub device: Rc<LocalDevice>,
    pub handle: Handle,
}

pub struct LocalObject {
    pub kind: NameKind,
    /// For shared or host memory, its address.
    pub handle: Handle,
    pub context: Rc<LocalContext>,
    /// What it was made from.
    pub parents: Vec<Rc<LocalObject>>,
    /// For a kernel, the objects in its arguments by index. A driver does not keep those alive.
    pub arguments: RefCell<BTreeMap<u64, Vec<Rc<LocalObject>>>>,
    /// For shared or host memory, the bytes at its address.
    pub rows: Rows,
    /// For host memory, the event of the command that fills it, unless that has blocked.
    pub arrival: Option<Rc<LocalObject>>,
    /// For host memory that is no mapping.
    pub memory: Option<HostMemory>,
}

/// Zeroed memory that is aligned as drivers like it. A zero follows it, so that a source is a C string too.
pub struct HostMemory {
    start: NonNull<u8>,
    size: usize,
}

impl LocalObject {
    pub fn new(kind: NameKind, handle: Handle, context: Rc<LocalContext>) -> LocalObject {
        let (parents, arguments, rows) = (Vec::new(), RefCell::default(), Rows::contiguous(0));
        LocalObject { kind, handle, context, parents, arguments, rows, arrival: None, memory: None }
    }
}

impl Drop for LocalObject {
    fn drop(&mut self) {
        let (cl, handle) = (self.context.device.cl, self.handle);
        // SAFETY: the object holds this one reference, and each command that uses shared memory holds the object.
        let _ = unsafe {
            match self.kind {
                NameKind::Object(Kind::Queue) => cl.release_command_queue(handle),
                NameKind::Object(Kind::Buffer | Kind::Image | Kind::Pipe) => cl.release_mem_object(handle),
                NameKind::Object(Kind::Sampler) => cl.release_sampler(handle),
                NameKind::Object(Kind::Program) => cl.release_program(handle),
                NameKind::Object(Kind::Kernel) => cl.release_kernel(handle),
                NameKind::Object(Kind::Event) => cl.release_event(handle),
                NameKind::Shared => cl.svm_free(self.context.handle, handle as *const u8).map(drop),
                NameKind::Object(_) | NameKind::Host => Ok(()),
            }
        };
    }
}

impl Drop for LocalContext {
    fn drop(&mut self) {
        // SAFETY: every object of the context has been released.
        let _ = unsafe { self.device.cl.release_context(self.handle) };
    }
}

impl HostMemory {
    pub fn new(size: u64) -> Result<HostMemory> {
        // SAFETY: the layout's size is not 0.
        let start =
            HostMemory::layout(size as usize).and_then(|layout| NonNull::new(unsafe { alloc::alloc_zeroed(layout) }));
        Ok(HostMemory { start: start.with_context(|| format!("cannot allocate {size} bytes"))?, size: size as usize })
    }

    fn layout(size: usize) -> Option<Layout> {
        Layout::from_size_align(size.checked_add(1)?, if size < 4096 { 128 } else { 4096 }).ok()
    }

    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }

    pub fn size(&self) -> u64 {
        self.size as u64
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the allocation has this size, and no command has it yet.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.size) }
    }

    /// Keeps the memory for as long as the driver keeps the object that uses it.
    ///
    /// # Safety
    /// `object` is a live memory object.
    pub unsafe fn lend_to(self, object: &LocalObject) {
        unsafe extern "C" fn free(_object: Handle, memory: *mut HostMemory) {
            // SAFETY: the driver calls this once, with the box that was made for it.
            drop(unsafe { Box::from_raw(memory) });
        }
        let (cl, memory) = (object.context.device.cl, Box::into_raw(Box::new(self)));
        // SAFETY: the caller's promise. If the driver refuses the callback, the memory is never freed.
        let _ = unsafe { cl.set_mem_object_destructor_callback(object.handle, free as *const u8, memory.cast()) };
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), HostMemory::layout(self.size).expect("it was allocated")) };
    }
}
