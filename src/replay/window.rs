//! A part of a buffer, an image or a shared allocation, and the type of what it holds.

use cltrace_schema::cl::*;
use cltrace_schema::format::data::{Rows, zero_pattern};

use super::data::Data;
use super::op::{Arg, Name, NameKind, Op};
use crate::analyse::captures::{BYTE, element_of, pixel};
use crate::model::memory::{Image, Memory};
use crate::model::source::parameter::Parameter;
use crate::model::source::types::Numeric;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub memory: Name,
    /// In bytes, or for an image in pixels.
    pub origin: [u64; 3],
    pub region: [u64; 3],
    /// For an image, its `cl_mem_object_type` and the bytes of a pixel.
    pub image: Option<(u32, u64)>,
}

#[derive(Clone, Copy)]
pub struct ElementType {
    pub numeric: Numeric,
    /// It is a channel that stands for a real number, which drivers may round either way.
    pub is_normalized: bool,
}

impl Window {
    pub fn of_bytes(memory: Name, offset: u64, size: u64) -> Window {
        Window { memory, origin: [offset, 0, 0], region: [size, 1, 1], image: None }
    }

    /// `None` for an image whose format is unknown.
    pub fn of_memory(process: usize, memory: &Memory) -> Option<Window> {
        let whole = Window::of_bytes(Name::of(process, memory.id), 0, memory.size);
        let Some(image) = memory.image.as_deref() else { return Some(whole) };
        Some(Window { region: image.extent(), image: Some((image.kind, image.format.size()?)), ..whole })
    }

    /// Its bytes in host memory that has these pitches.
    pub fn rows(&self, row_pitch: u64, slice_pitch: u64) -> Rows {
        match self.image {
            Some((kind, pixel)) => Rows::of_image(kind, pixel, self.region, row_pitch, slice_pitch),
            None => Rows::new(self.region, row_pitch, slice_pitch),
        }
    }

    pub fn size(&self) -> u64 {
        self.rows(0, 0).size()
    }

    pub fn contains(&self, part: &Window) -> bool {
        (0..3).all(|axis| part.origin[axis].checked_add(part.region[axis]).is_some_and(|end| end <= self.region[axis]))
    }

    /// A read that does not block.
    pub fn read(&self, queue: Name, destination: Name) -> Op {
        let functions = ["clEnqueueReadBuffer", "clEnqueueReadImage", "clEnqueueSVMMemcpy"];
        self.command(functions, queue, ["ptr", "dst_ptr"], Arg::Destination(destination, self.size()), "src_ptr")
    }

    /// A write that blocks.
    pub fn write(&self, queue: Name, data: Data) -> Op {
        let functions = ["clEnqueueWriteBuffer", "clEnqueueWriteImage", "clEnqueueSVMMemcpy"];
        let mut op = self.command(functions, queue, ["ptr", "src_ptr"], Arg::Source(data), "dst_ptr");
        op.set_blocking(true);
        op
    }

    pub fn clear(&self, queue: Name) -> Op {
        let functions = ["clEnqueueFillBuffer", "clEnqueueFillImage", "clEnqueueSVMMemFill"];
        let pattern = if self.image.is_some() { &[0; 16] } else { zero_pattern(self.size()) };
        let mut op = self.command(functions, queue, ["pattern", "fill_color"], Arg::Bytes(pattern.into()), "svm_ptr");
        op.set("pattern_size", Arg::Number(pattern.len() as u64));
        op
    }

    /// `functions` are those for a buffer, an image and shared memory. `host` goes by either of two names.
    fn command(&self, functions: [&str; 3], queue: Name, names: [&str; 2], host: Arg, shared: &str) -> Op {
        let function = if self.memory.kind == NameKind::Shared { 2 } else { self.image.is_some().into() };
        let args = [
            ("command_queue", Arg::Object(queue)),
            ("buffer", Arg::Object(self.memory)),
            ("image", Arg::Object(self.memory)),
            (shared, Arg::Pointer(self.memory, self.origin[0])),
            ("offset", Arg::Number(self.origin[0])),
            ("size", Arg::Number(self.size())),
            ("origin", Arg::sizes(&self.origin)),
            ("region", Arg::sizes(&self.region)),
            (names[0], host.clone()),
            (names[1], host),
        ];
        Op::new(functions[function], args)
    }
}

impl ElementType {
    pub const BYTE: ElementType = ElementType::of(BYTE);

    pub const fn of(numeric: Numeric) -> ElementType {
        ElementType { numeric, is_normalized: false }
    }

    pub fn of_parameter(parameter: Option<&Parameter>) -> ElementType {
        parameter.and_then(element_of).map_or(ElementType::BYTE, ElementType::of)
    }

    pub fn of_image(image: &Image) -> ElementType {
        let normalized = [CL_SNORM_INT8, CL_SNORM_INT16, CL_UNORM_INT8, CL_UNORM_INT16];
        let is_normalized = normalized.contains(&image.format.data_type);
        pixel(image.format).map_or(ElementType::BYTE, |numeric| ElementType { numeric, is_normalized })
    }

    /// Bytes, unless memory from `offset` on with `size` bytes holds whole numbers of this type.
    pub fn or_bytes(self, offset: u64, size: u64) -> ElementType {
        let unit = (self.numeric.width * if self.numeric.lanes == 3 { 4 } else { 1 }) as u64;
        if offset.is_multiple_of(unit) && size.is_multiple_of(self.numeric.width as u64) {
            self
        } else {
            ElementType::BYTE
        }
    }
}
