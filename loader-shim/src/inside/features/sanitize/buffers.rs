//! Puts each buffer inside a padded one. `views` hides that from the program.
//!
//! On a GPU it becomes a sub-buffer. On a CPU both use the same host memory instead, since the drivers there get
//! sub-buffers wrong: PoCL and rusticl make no proper image from one, and PoCL 3 crashes in a rectangular copy.

use std::ptr::{NonNull, null_mut};

use cltrace_schema::cl::*;

use super::allocation::{GUARD_BYTES, Region, Storage};
use super::device::Context;
use super::objects::{self, View, ViewKind};
use super::skipped::Skipped;
use super::{Forward, host, views};
use crate::inside::api::slot;
use crate::inside::driver::{Driver, Owned};
use crate::inside::sys::memory::{Memory, read_word, zeros};
use crate::inside::write::guarded;
use crate::opencl::{Handle, OpenCl};

pub const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const RESTRICTED: u64 = CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
pub const HOST_MEMORY: u64 = CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;
const HOST_ACCESS: u64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;

/// The arguments of `clCreateBuffer` or `clCreateBufferWithProperties`.
struct Request {
    context: Handle,
    /// `Some` for the second function. It is empty, or only a terminator.
    properties: Option<&'static [u64]>,
    flags: u64,
    size: u64,
    host_ptr: u64,
}

impl Request {
    /// A request that the driver would refuse is not padded, so that it fails in the driver's own way.
    fn of(forward: &Forward) -> Result<Request, Skipped> {
        let (context, properties, flags, size, host_ptr) = match (forward.call.plan.slot, forward.call.args) {
            (Some(slot::clCreateBuffer), &[context, flags, size, host_ptr, _]) => {
                (context, None, flags, size, host_ptr)
            }
            (Some(slot::clCreateBufferWithProperties), &[context, list, flags, size, host_ptr, _])
                if list == 0 || read_word(list) == Some(0) =>
            {
                (context, Some(if list == 0 { &[][..] } else { &[0] }), flags, size, host_ptr)
            }
            _ => return Err(Skipped::SpecialBuffer),
        };
        if flags & CL_MEM_USE_HOST_PTR != 0 {
            return Err(Skipped::HostPointerBuffer);
        }
        let is_plain = flags & !(KERNEL_ACCESS | HOST_ACCESS | HOST_MEMORY) == 0
            && [KERNEL_ACCESS, HOST_ACCESS].iter().all(|group| (flags & group).count_ones() <= 1)
            && (flags & CL_MEM_COPY_HOST_PTR == 0) == (host_ptr == 0);
        is_plain.then_some(Request { context, properties, flags, size, host_ptr }).ok_or(Skipped::SpecialBuffer)
    }

    /// Returns the buffer for the program.
    ///
    /// # Safety
    /// The request is the program's own.
    unsafe fn make_guarded(&self, driver: Driver) -> Option<Handle> {
        let context = objects::context(self.context).filter(|context| context.can_pad(self.size))?;
        if self.host_ptr != 0 {
            read_word(self.host_ptr & !7)?;
        }
        // SAFETY: the caller's promise, and the buffer is new.
        unsafe {
            let (buffer, storage) = if context.is_on_cpu {
                self.make_alias(driver, &context)
            } else {
                self.make_sub_buffer(driver, &context)
            }?;
            let region = Region::allocated(self.context, storage, self.size, self.flags & CL_MEM_READ_ONLY != 0, None);
            let kind = ViewKind::Buffer { kernel_access: self.flags & KERNEL_ACCESS, host_ptr: self.host_ptr };
            if !views::follow(driver, buffer, region, kind) {
                let _ = driver.release_mem_object(buffer);
                return None;
            }
            Some(buffer)
        }
    }

    /// # Safety
    /// The context is live, and `memory` is as the flags require.
    unsafe fn make(&self, driver: Driver, flags: u64, size: u64, memory: *const u8) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.properties {
                Some(list) => driver.create_buffer_with_properties(self.context, list, flags, size, memory).ok(),
                None => driver.create_buffer(self.context, flags, size, memory).ok(),
            }
        }
    }

    /// Copies any initial contents to their place between the guards.
    ///
    /// # Safety
    /// The request is the program's own, and `padded` has the padded size.
    unsafe fn copy_contents(&self, padded: *mut u8) {
        if self.host_ptr != 0 {
            // SAFETY: the caller's promise, so the driver would read as much.
            unsafe {
                padded.add(GUARD_BYTES as usize).copy_from_nonoverlapping(self.host_ptr as _, self.size as usize)
            };
        }
    }

    /// # Safety
    /// The request is the program's own.
    unsafe fn make_sub_buffer(&self, driver: Driver, context: &Context) -> Option<(Handle, Storage)> {
        let (padded_size, is_restricted) = (self.size + 2 * GUARD_BYTES, self.flags & RESTRICTED != 0);
        let flags = if is_restricted { self.flags & !KERNEL_ACCESS | CL_MEM_READ_WRITE } else { self.flags };
        let mut contents = if self.host_ptr == 0 { None } else { Some(zeros(padded_size as usize)?) };
        let contents = contents.as_mut().map_or(null_mut(), |contents| contents.as_mut_ptr());
        let (access, region) = (self.flags & (KERNEL_ACCESS | HOST_ACCESS), [GUARD_BYTES, self.size]);
        // SAFETY: the caller's promise. The padded buffer lives on as the parent of the other.
        unsafe {
            self.copy_contents(contents);
            let padded = Owned::new(self.make(driver, flags, padded_size, contents)?, Driver::release_mem_object);
            let create = || driver.create_sub_buffer(padded.handle, access, CL_BUFFER_CREATE_TYPE_REGION, &region);
            Some((context.learn_references_of_buffer(driver, create).ok()?, Storage::Buffer(padded.handle)))
        }
    }

    /// # Safety
    /// The request is the program's own.
    unsafe fn make_alias(&self, driver: Driver, context: &Context) -> Option<(Handle, Storage)> {
        unsafe extern "C" fn free(_: Handle, memory: *mut libc::c_void) {
            // SAFETY: the padded buffer is gone, and it has outlived the program's.
            unsafe { libc::free(memory) };
        }
        let (padded_size, flags) = (self.size + 2 * GUARD_BYTES, self.flags & !HOST_MEMORY | CL_MEM_USE_HOST_PTR);
        // SAFETY: the caller's promise, and the memory has the padded size. `views` releases the padded buffer when the
        // other is destroyed.
        unsafe {
            let memory = libc::memalign(GUARD_BYTES as usize, padded_size as usize);
            let start = NonNull::new(memory)?.as_ptr().cast::<u8>();
            self.copy_contents(start);
            let Some(padded) = self.make(driver, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, padded_size, start) else {
                libc::free(memory);
                return None;
            };
            let _ = driver.set_mem_object_destructor_callback(padded, free as _, start);
            let create = || self.make(driver, flags, self.size, start.add(GUARD_BYTES as usize));
            let buffer = context.learn_references_of_buffer(driver, create);
            if buffer.is_none() {
                let _ = driver.release_mem_object(padded);
            }
            Some((buffer?, Storage::Alias { buffer: padded, flags: self.flags }))
        }
    }
}

/// For any function that makes a buffer with storage of its own.
pub fn create(forward: &mut Forward) -> u64 {
    let (driver, request) = (forward.driver, Request::of(forward));
    // SAFETY: the request is the program's.
    if let Some(buffer) = guarded(|| unsafe { request.as_ref().ok()?.make_guarded(driver) }) {
        return forward.succeed(buffer);
    }
    let buffer = host::create_object(forward);
    // SAFETY: the driver has just made the buffer.
    guarded(|| unsafe {
        let ask = |query| (buffer != 0).then(|| driver.get_mem_object_info(buffer, query).value().ok()).flatten();
        if let (Some(context), Some(size)) = (ask(CL_MEM_CONTEXT), ask(CL_MEM_SIZE)) {
            let unguarded = Some(request.err().unwrap_or(Skipped::NoRoom));
            let region = Region::allocated(context, Storage::Buffer(buffer), size, false, unguarded);
            views::follow(driver, buffer, region, ViewKind::Buffer { kernel_access: 0, host_ptr: 0 });
        }
    });
    buffer
}

/// A sub-buffer can have none of its own, so where the program's buffer is one, its own are made from the padded one.
pub fn create_sub_buffer(forward: &mut Forward) -> u64 {
    let (driver, &[parent, flags, _, info, _]) = (forward.driver, forward.call.args) else { return forward.run() };
    let Some(View { region: Region { allocation, .. }, kind: ViewKind::Buffer { kernel_access, .. }, .. }) =
        objects::view(parent)
    else {
        return forward.run();
    };
    let asked = guarded(|| Memory::unproven(forward.call.args).words(info, 2));
    let [origin, size] = asked.as_ref().map_or([0, 0], |asked| [asked[0], asked[1]]);
    let restriction = kernel_access & RESTRICTED;
    let is_valid = origin.checked_add(size).is_some_and(|end| end <= allocation.size)
        && (restriction == 0 || flags & KERNEL_ACCESS & !restriction == 0);
    // The driver gives the same status for a region past the end, and for flags that conflict with the parent's.
    let moved = [if is_valid { origin + GUARD_BYTES } else { allocation.size + 3 * GUARD_BYTES }, size];
    if let (Storage::Buffer(padded), None) = (allocation.storage, allocation.unguarded) {
        forward.passed[0] = padded;
        forward.passed[1] = if flags & KERNEL_ACCESS == 0 { flags | restriction } else { flags };
        forward.passed[3] = if asked.is_some() { moved.as_ptr() as u64 } else { info };
    }
    let buffer = forward.run();
    if buffer != 0 {
        // SAFETY: the driver has just made the sub-buffer, and the program holds the parent.
        guarded(|| unsafe {
            let region = Region { allocation, bytes: origin..origin + size };
            views::follow(driver, buffer, region, ViewKind::SubBuffer { parent });
        });
    }
    buffer
}
