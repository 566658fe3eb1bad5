//! Follows buffers, sub-buffers and the images made from them, and answers for those that are guarded.

use cltrace_schema::cl::*;

use super::allocation::{Region, Storage};
use super::buffers::{HOST_MEMORY, KERNEL_ACCESS};
use super::objects::{self, View, ViewKind};
use super::order::next_number;
use super::{Forward, device, host};
use crate::inside::driver::{Driver, Owned};
use crate::inside::write::guarded;
use crate::opencl::{Handle, OpenCl};

/// A smaller buffer that the program releases is kept until the next check.
const LARGE_BYTES: u64 = 1 << 20;

impl View {
    /// The padded buffer of which it is really a sub-buffer.
    fn padded(&self) -> Option<Handle> {
        match (self.region.allocation.storage, self.region.allocation.unguarded, self.kind) {
            (Storage::Buffer(padded), None, ViewKind::Buffer { .. } | ViewKind::SubBuffer { .. }) => Some(padded),
            _ => None,
        }
    }

    /// The guarded buffer that the program takes for its parent.
    fn guarded_parent(&self) -> Option<Handle> {
        if let ViewKind::SubBuffer { parent } = self.kind { self.padded().map(|_| parent) } else { None }
    }
}

/// Returns false if the driver will not say when it destroys the object, which is then not followed.
///
/// # Safety
/// The driver has just made `object`, and the program holds any parent.
pub unsafe fn follow(driver: Driver, object: Handle, region: Region, kind: ViewKind) -> bool {
    // SAFETY: the caller's promise. The first callback runs last, after all those of the program.
    if unsafe { driver.set_mem_object_destructor_callback(object, on_destroyed as _, std::ptr::null()) }.is_err() {
        return false;
    }
    let view = View { number: next_number(), region, kind, references: 1, children: 0 };
    if let Some(parent) = view.guarded_parent() {
        // SAFETY: the caller's promise.
        let _ = unsafe { driver.retain_mem_object(parent) };
        objects::with(|objects| _ = objects.views.entry(parent).and_modify(|parent| parent.children += 1));
    }
    objects::with(|objects| {
        // It may have the handle of one that a kernel was given before.
        objects.change_version();
        objects.views.insert(object, view)
    });
    true
}

extern "C" fn on_destroyed(object: Handle, _: u64) {
    guarded(|| {
        host::forget_object(object);
        let (Some(view), Some(driver)) = (objects::with(|objects| objects.views.remove(&object)), Driver::known())
        else {
            return;
        };
        let held = match (view.guarded_parent(), view.kind, view.region.allocation.storage) {
            (Some(parent), ..) => {
                objects::with(|objects| _ = objects.views.entry(parent).and_modify(|parent| parent.children -= 1));
                parent
            }
            (_, ViewKind::Buffer { .. }, Storage::Alias { buffer, .. }) => buffer,
            _ => return,
        };
        // SAFETY: this reference was kept for the object's sake.
        let _ = unsafe { driver.release_mem_object(held) };
    });
}

/// For any function that makes an image.
pub fn create_image(forward: &mut Forward) -> u64 {
    let (driver, image) = (forward.driver, host::create_object(forward));
    if image != 0 {
        // SAFETY: the driver has just made the image.
        guarded(|| unsafe {
            let backing = [
                driver.get_mem_object_info(image, CL_MEM_ASSOCIATED_MEMOBJECT),
                driver.get_image_info(image, CL_IMAGE_BUFFER),
            ];
            match backing.iter().find_map(|query| objects::view(query.value().ok()?)) {
                Some(View { region, .. }) => _ = follow(driver, image, region, ViewKind::Image),
                None => _ = driver.set_mem_object_destructor_callback(image, on_destroyed as _, std::ptr::null()),
            }
        });
    }
    image
}

/// `clRetainMemObject` or `clReleaseMemObject`.
pub fn change_references(forward: &mut Forward, change: i64) -> u64 {
    guarded(|| {
        let is_due = objects::with(|objects| {
            objects.views.get_mut(&forward.call.args[0]).is_some_and(|view| {
                view.references += change;
                view.references == 0 && view.region.allocation.size >= LARGE_BYTES
            })
        });
        if let Some(view) = is_due.then(|| objects::view(forward.call.args[0])).flatten() {
            device::check_now(&view.region.allocation);
        }
    });
    forward.run()
}

/// What the program is told of a guarded buffer or its sub-buffer: its parent or 0, and its offset in that.
pub fn parent_of(buffer: Handle) -> Option<(Handle, u64)> {
    let view = objects::view(buffer).filter(|view| view.padded().is_some())?;
    Some((view.guarded_parent().unwrap_or(0), view.region.bytes.start))
}

/// What the driver says of a buffer that was made with no flags: drivers differ on that.
///
/// # Safety
/// The context is live.
unsafe fn default_flags(driver: Driver, context: Handle) -> Option<u64> {
    // SAFETY: the caller's promise.
    unsafe {
        let probe = Owned::new(driver.create_buffer(context, 0, 1, std::ptr::null()).ok()?, Driver::release_mem_object);
        driver.get_mem_object_info(probe.handle, CL_MEM_FLAGS).value().ok()
    }
}

/// `clGetMemObjectInfo`.
pub fn answer_query(forward: &mut Forward) -> u64 {
    let (object, query) = (forward.call.args[0], forward.call.args[1] as u32);
    let Some(view) = objects::view(object) else { return forward.run() };
    if let Storage::Alias { flags: asked, .. } = view.region.allocation.storage {
        let status = forward.run();
        match query {
            CL_MEM_HOST_PTR => forward.change_answer(status, |_: u64| 0),
            CL_MEM_FLAGS => {
                let (driver, context) = (forward.driver, view.region.allocation.context);
                // SAFETY: the object keeps its context alive.
                let default = || guarded(|| unsafe { default_flags(driver, context) }).unwrap_or(0);
                forward.change_answer(status, |flags: u64| {
                    let added = if asked == 0 && flags & KERNEL_ACCESS == 0 { default() } else { asked & HOST_MEMORY };
                    flags & !CL_MEM_USE_HOST_PTR | added
                })
            }
            _ => {}
        }
        return status;
    }
    let Some(padded) = view.padded() else { return forward.run() };
    // The padded buffer was made as the program has asked, so the driver gives its usual answers for that.
    if let (ViewKind::Buffer { .. }, CL_MEM_FLAGS | CL_MEM_PROPERTIES | CL_MEM_HOST_PTR) = (view.kind, query) {
        forward.passed[0] = padded;
    }
    let (status, (parent, origin)) = (forward.run(), parent_of(object).unwrap_or_default());
    match (query, view.kind) {
        (CL_MEM_ASSOCIATED_MEMOBJECT, _) => forward.change_answer(status, |_: u64| parent),
        (CL_MEM_OFFSET, _) => forward.change_answer(status, |_: u64| origin),
        (CL_MEM_FLAGS, ViewKind::Buffer { kernel_access: access @ 1.., .. }) => {
            forward.change_answer(status, |flags: u64| flags & !KERNEL_ACCESS | access)
        }
        (CL_MEM_HOST_PTR, ViewKind::Buffer { host_ptr, .. }) if host_ptr != 0 => {
            forward.change_answer(status, |given: u64| if given == 0 { 0 } else { host_ptr })
        }
        (CL_MEM_REFERENCE_COUNT, _) if view.children > 0 => {
            // SAFETY: the padded buffer lives as long as the one that the program holds.
            let count = || unsafe { forward.driver.get_mem_object_info(padded, query) }.value::<u32>().unwrap_or(0);
            let counts_children = guarded(count) > 1;
            forward
                .change_answer(status, |count: u32| count.saturating_sub(view.children * u32::from(!counts_children)))
        }
        _ => {}
    }
    status
}
