//! Reads the program's device memory through a queue of the tracer's own.

use std::ptr::null;

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::ImageShape;

use crate::inside::driver::Driver;
use crate::inside::sys::memory::zeros;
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

    /// Where an object's bytes lie. A sub-buffer's lie in its parent. `None` for a pipe.
    ///
    /// # Safety
    /// `object` is a live memory object.
    pub unsafe fn span_of(&self, object: u64) -> Option<Span> {
        // SAFETY: the caller's promise.
        let of_memory = |query| unsafe { self.driver.get_mem_object_info(object, query) }.value::<u64>().ok();
        // SAFETY: the caller's promise.
        let of_image = |query| unsafe { self.driver.get_image_info(object, query) }.value::<u64>().ok();
        let kind = of_memory(CL_MEM_TYPE)? as u32;
        let sides = match kind {
            CL_MEM_OBJECT_BUFFER => {
                let parent = of_memory(CL_MEM_ASSOCIATED_MEMOBJECT).filter(|parent| *parent != 0);
                return Some(Span {
                    object: parent.unwrap_or(object),
                    start: of_memory(CL_MEM_OFFSET).unwrap_or(0),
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

    /// Fills an object with zeros.
    ///
    /// # Safety
    /// `object` is a live buffer or image of the reader's context.
    pub unsafe fn clear(&self, object: Handle) -> Result<()> {
        let &BufferReader { driver, queue, .. } = self;
        // SAFETY: the caller's promise.
        unsafe {
            match self.span_of(object) {
                Some(Span { image: Some(image), .. }) => {
                    driver.enqueue_fill_image(queue, object, &[0; 16], ORIGIN, &image.extent, &[], None)?
                }
                Some(span) => driver.enqueue_fill_buffer(queue, object, &[0], 0, span.size, &[], None)?,
                None => {}
            }
            driver.finish(queue)
        }
    }
}

const ORIGIN: &[u64; 3] = &[0; 3];

impl Drop for BufferReader {
    fn drop(&mut self) {
        // SAFETY: the queue is the reader's own.
        let _ = unsafe { self.driver.release_command_queue(self.queue) };
    }
}
