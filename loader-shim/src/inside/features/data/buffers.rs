//! Reads the program's device memory through a queue of the tracer's own.

use std::ptr::null;

use cltrace_schema::cl::*;
use cltrace_schema::format::data::zero_pattern;
use cltrace_schema::format::evidence::ImageShape;

use crate::inside::api::{Call, slot};
use crate::inside::driver::Driver;
use crate::inside::features::sanitize;
use crate::inside::sys::memory::{read_word, zeros};
use crate::opencl::{Handle, OpenCl, Result};

/// Some device memory: a range of a buffer, a whole image, or a range of shared memory.
#[derive(Clone, Copy)]
pub struct Span {
    /// 0 for shared memory, whose `start` is an address.
    pub object: u64,
    pub start: u64,
    pub size: u64,
    pub image: Option<ImageShape>,
}

/// Where an object's bytes lie. A sub-buffer's lie in its parent. `None` for a pipe.
///
/// # Safety
/// `object` is a live memory object.
pub unsafe fn span_of(driver: Driver, object: u64) -> Option<Span> {
    // SAFETY: the caller's promise.
    let of_memory = |query| unsafe { driver.get_mem_object_info(object, query) }.value::<u64>().ok();
    // SAFETY: the caller's promise.
    let of_image = |query| unsafe { driver.get_image_info(object, query) }.value::<u64>().ok();
    let kind = of_memory(CL_MEM_TYPE)? as u32;
    let sides = match kind {
        CL_MEM_OBJECT_BUFFER => {
            let [parent, start] =
                [CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_OFFSET].map(|query| of_memory(query).unwrap_or(0));
            let (parent, start) = sanitize::parent_of(object).unwrap_or((parent, start));
            return Some(Span {
                object: if parent == 0 { object } else { parent },
                start,
                size: of_memory(CL_MEM_SIZE)?,
                image: None,
            });
        }
        CL_MEM_OBJECT_IMAGE1D | CL_MEM_OBJECT_IMAGE1D_BUFFER => [Some(CL_IMAGE_WIDTH), None, None],
        CL_MEM_OBJECT_IMAGE1D_ARRAY => [Some(CL_IMAGE_WIDTH), Some(CL_IMAGE_ARRAY_SIZE), None],
        CL_MEM_OBJECT_IMAGE2D => [Some(CL_IMAGE_WIDTH), Some(CL_IMAGE_HEIGHT), None],
        CL_MEM_OBJECT_IMAGE2D_ARRAY => [Some(CL_IMAGE_WIDTH), Some(CL_IMAGE_HEIGHT), Some(CL_IMAGE_ARRAY_SIZE)],
        CL_MEM_OBJECT_IMAGE3D => [Some(CL_IMAGE_WIDTH), Some(CL_IMAGE_HEIGHT), Some(CL_IMAGE_DEPTH)],
        _ => return None,
    };
    let (extent, format) = (sides.map(|side| side.and_then(of_image).unwrap_or(1)), of_image(CL_IMAGE_FORMAT)?);
    let image = Some(ImageShape { kind, order: format as u32, data_type: (format >> 32) as u32, extent });
    Some(Span { object, start: 0, size: extent.iter().product::<u64>() * of_image(CL_IMAGE_ELEMENT_SIZE)?, image })
}

pub struct BufferReader {
    driver: Driver,
    context: u64,
    queue: u64,
}

impl BufferReader {
    /// # Safety
    /// `device` is one of `context`, which stays live while the reader does.
    pub unsafe fn new(driver: Driver, context: u64, device: u64) -> Option<BufferReader> {
        // SAFETY: the caller's promise.
        let queue = unsafe { driver.create_command_queue(context, device, 0) }.ok()?;
        Some(BufferReader { driver, context, queue })
    }

    /// # Safety
    /// `context` stays live while the reader does.
    pub unsafe fn on_first_device(driver: Driver, context: u64) -> Option<BufferReader> {
        // SAFETY: the caller's promise, and the device is the context's.
        unsafe {
            let devices = driver.get_context_info(context, CL_CONTEXT_DEVICES).array().ok()?;
            BufferReader::new(driver, context, *devices.first()?)
        }
    }

    /// Objects go through a buffer of the tracer's, since their flags may forbid the host to read them.
    ///
    /// # Safety
    /// The span is of live memory of the reader's context.
    pub unsafe fn read(&self, span: Span) -> Option<Vec<u8>> {
        let (&BufferReader { driver, context, queue }, mut bytes) = (self, zeros(span.size as usize)?);
        let host = bytes.as_mut_ptr();
        // SAFETY: the caller's promise. `bytes` has the span's size, and each read blocks.
        let read = unsafe {
            if span.object == 0 {
                driver.enqueue_svm_memcpy(queue, true, host, span.start as *const u8, span.size, &[], None)
            } else {
                let copy = driver.create_buffer(context, CL_MEM_READ_WRITE, span.size, null()).ok()?;
                let copied = match &span.image {
                    Some(image) => driver.enqueue_copy_image_to_buffer(
                        queue,
                        span.object,
                        copy,
                        ORIGIN,
                        &image.extent,
                        0,
                        &[],
                        None,
                    ),
                    None => driver.enqueue_copy_buffer(queue, span.object, copy, span.start, 0, span.size, &[], None),
                };
                let read =
                    copied.and_then(|()| driver.enqueue_read_buffer(queue, copy, true, 0, span.size, host, &[], None));
                let _ = driver.release_mem_object(copy);
                read
            }
        };
        read.is_ok().then_some(bytes)
    }

    /// # Safety
    /// `object` is a live buffer or image of the reader's context.
    unsafe fn clear(&self, object: Handle) -> Result<()> {
        let &BufferReader { driver, queue, .. } = self;
        // SAFETY: the caller's promise.
        unsafe {
            match span_of(driver, object) {
                Some(Span { image: Some(image), .. }) => {
                    driver.enqueue_fill_image(queue, object, &[0; 16], ORIGIN, &image.extent, &[], None)?
                }
                Some(Span { size, .. }) => {
                    driver.enqueue_fill_buffer(queue, object, zero_pattern(size), 0, size, &[], None)?
                }
                None => {}
            }
            driver.finish(queue)
        }
    }

    /// # Safety
    /// This is an allocation of the reader's context.
    pub unsafe fn clear_shared(&self, address: u64, size: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.driver.enqueue_svm_mem_fill(self.queue, address as *const u8, zero_pattern(size), size, &[], None)?;
            self.driver.finish(self.queue)
        }
    }
}

/// Fills the object that a call has made with zeros, unless it starts with other data. It would hold whatever was in
/// memory, which no other run would find there.
///
/// # Safety
/// The call has succeeded, and returned `made`.
pub unsafe fn clear_new_object(driver: Driver, call: &Call, made: u64) {
    let backing = |description: u64| read_word(description.wrapping_add(64));
    let is_blank = match (call.plan.slot, call.args) {
        (Some(slot::clCreateImage | slot::clCreateImageWithProperties), &[.., description, 0, _]) => {
            backing(description).is_none_or(|object| object == 0)
        }
        (_, &[.., 0, _]) => {
            ["clCreateBuffer", "clCreateImage"].iter().any(|start| call.plan.name().starts_with(start))
                && call.plan.signature.contains("host_ptr")
        }
        _ => false,
    };
    if is_blank {
        // SAFETY: the object has just been made in that context.
        unsafe { BufferReader::on_first_device(driver, call.args[0]).map(|reader| reader.clear(made)) };
    }
}

const ORIGIN: &[u64; 3] = &[0; 3];

impl Drop for BufferReader {
    fn drop(&mut self) {
        // SAFETY: the queue is the reader's own.
        let _ = unsafe { self.driver.release_command_queue(self.queue) };
    }
}
