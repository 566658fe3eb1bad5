//! Reads the program's device memory through a queue of the tracer's own.

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::ImageShape;

use crate::inside::attach::driver::Driver;
use crate::inside::sys::zeros;
use crate::inside::wrap::slot;

/// Some device memory: a range of a buffer, a whole image, or a range of shared memory.
#[derive(Clone, Copy)]
pub struct Span {
    /// 0 for shared memory, whose `start` is an address.
    pub object: u64,
    pub start: u64,
    pub size: u64,
    pub image: Option<ImageShape>,
}

pub struct Reader {
    driver: Driver,
    context: u64,
    queue: u64,
}

impl Reader {
    /// # Safety
    /// `device` is one of `context`, which stays live while the reader does.
    pub unsafe fn new(driver: Driver, context: u64, device: u64) -> Option<Reader> {
        // SAFETY: the caller's promise.
        let queue = unsafe { driver.create(slot::clCreateCommandQueue, &[context, device]) }?;
        Some(Reader { driver, context, queue })
    }

    /// Where an object's bytes lie. A sub-buffer's lie in its parent. `None` for a pipe.
    ///
    /// # Safety
    /// `object` is a live memory object.
    pub unsafe fn span_of(&self, object: u64) -> Option<Span> {
        // SAFETY: the caller's promise.
        let ask = |slot, query| unsafe { self.driver.value::<u64>(slot, object, query) };
        let (of_memory, of_image) =
            (|query| ask(slot::clGetMemObjectInfo, query), |query| ask(slot::clGetImageInfo, query));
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
        let (&Reader { driver, context, queue }, mut bytes) = (self, zeros(span.size as usize)?);
        let host = bytes.as_mut_ptr() as u64;
        // SAFETY: the caller's promise. `bytes` has the span's size, and each read blocks.
        unsafe {
            if span.object == 0 {
                return (driver.call(slot::clEnqueueSVMMemcpy, &[queue, 1, host, span.start, span.size]) == CL_SUCCESS)
                    .then_some(bytes);
            }
            let copy = driver.create(slot::clCreateBuffer, &[context, CL_MEM_READ_WRITE, span.size])?;
            let copied = match &span.image {
                Some(image) => driver.call(
                    slot::clEnqueueCopyImageToBuffer,
                    &[queue, span.object, copy, ORIGIN.as_ptr() as u64, image.extent.as_ptr() as u64],
                ),
                None => driver.call(slot::clEnqueueCopyBuffer, &[queue, span.object, copy, span.start, 0, span.size]),
            };
            let is_read = copied == CL_SUCCESS
                && driver.call(slot::clEnqueueReadBuffer, &[queue, copy, 1, 0, span.size, host]) == CL_SUCCESS;
            driver.call(slot::clReleaseMemObject, &[copy]);
            is_read.then_some(bytes)
        }
    }

    /// # Safety
    /// `object` is a live buffer or image of the reader's context.
    pub unsafe fn clear(&self, object: u64) -> Option<()> {
        let zeros = ORIGIN.as_ptr() as u64;
        // SAFETY: the caller's promise. `ORIGIN` is as long as any colour.
        unsafe {
            let span = self.span_of(object)?;
            match &span.image {
                Some(image) => self
                    .driver
                    .call(slot::clEnqueueFillImage, &[self.queue, object, zeros, zeros, image.extent.as_ptr() as u64]),
                None => self.driver.call(slot::clEnqueueFillBuffer, &[self.queue, object, zeros, 1, 0, span.size]),
            };
            self.driver.call(slot::clFinish, &[self.queue]);
        }
        Some(())
    }
}

static ORIGIN: [u64; 3] = [0; 3];

impl Drop for Reader {
    fn drop(&mut self) {
        // SAFETY: the queue is the reader's own.
        unsafe { self.driver.call(slot::clReleaseCommandQueue, &[self.queue]) };
    }
}
