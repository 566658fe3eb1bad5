//! What each command other than a launch reads and writes.

use cltrace_schema::api::{Element, Kind, Shape};
use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;

use super::{Access, Accesses, Certainty, Mode, Target, rectangle, to_pixels};
use crate::model::Model;
use crate::model::memory::Memory;
use crate::model::region::Region;
use crate::read::Call;

/// Each `usize` that its methods take is the index of a parameter.
struct Operands<'a> {
    call: &'a Call<'a>,
    model: &'a Model,
}

pub fn add(call: &Call, model: &Model, accesses: &mut Accesses) {
    const READ: Mode = Mode::READ;
    const WRITE: Mode = Mode::WRITE;
    let (on, name) = (Operands { call, model }, call.function().name.trim_start_matches("clEnqueue"));
    // Of a transfer between an object and the host, what happens to each.
    let (device, host) = if name.starts_with("Read") { (READ, WRITE) } else { (WRITE, READ) };
    let found = match name.trim_end_matches("ARM") {
        "ReadBuffer" | "WriteBuffer" => [on.buffer(1, 3, call.at(4), device), on.pointer(5, 4, host)],
        "CopyBuffer" | "CopyBufferP2PAMD" => [on.buffer(1, 3, call.at(5), READ), on.buffer(2, 4, call.at(5), WRITE)],
        "FillBuffer" => [on.buffer(1, 4, call.at(5), WRITE), None],
        "ReadBufferRect" | "WriteBufferRect" => [on.buffer_rect(1, 3, 6, device), on.host_rect(host)],
        "CopyBufferRect" => [on.buffer_rect(1, 3, 6, READ), on.buffer_rect(2, 4, 8, WRITE)],
        "ReadImage" | "WriteImage" => [on.image(1, 3, 4, device), on.host_image(host)],
        "CopyImage" => [on.image(1, 3, 5, READ), on.image(2, 4, 5, WRITE)],
        "CopyImageToBuffer" => [on.image(1, 3, 4, READ), on.buffer(2, 5, on.image_bytes(1, 4), WRITE)],
        "CopyBufferToImage" => [on.buffer(1, 3, on.image_bytes(2, 5), READ), on.image(2, 4, 5, WRITE)],
        "FillImage" => [on.image(1, 3, 4, WRITE), None],
        "MapBuffer" => mapped(call.at(3), |mode| on.buffer(1, 4, call.at(5), mode)),
        "MapImage" => mapped(call.at(3), |mode| on.image(1, 4, 5, mode)),
        "SVMMap" => mapped(call.at(2), |mode| on.pointer(3, 4, mode)),
        "SVMMemcpy" | "MemcpyINTEL" => [on.pointer(3, 4, READ), on.pointer(2, 4, WRITE)],
        "SVMMemFill" | "MemFillINTEL" => [on.pointer(1, 4, WRITE), None],
        "MemsetINTEL" => [on.pointer(1, 3, WRITE), None],
        "UnmapMemObject" | "MigrateMemObjects" | "MigrateMemObjectEXT" => [None, None],
        _ => return on.add_unknown(accesses),
    };
    accesses.extend(found.into_iter().flatten());
}

fn mapped(flags: u64, access: impl Fn(Mode) -> Option<Access>) -> [Option<Access>; 2] {
    let (reads, writes) = (flags != CL_MAP_WRITE_INVALIDATE_REGION, flags != CL_MAP_READ);
    [access(Mode::READ).filter(|_| reads), access(Mode::WRITE).filter(|_| writes)]
}

impl Operands<'_> {
    fn memory(&self, at: usize) -> Option<&Memory> {
        self.model.objects.get(self.call.at(at))?.memory()
    }

    fn triple(&self, at: usize) -> Option<[u64; 3]> {
        let Cell::Bytes(bytes) = self.call.cell(at) else { return None };
        bytes.as_chunks::<8>().0.first_chunk().map(|words| words.map(|bytes| word(&bytes)))
    }

    fn buffer(&self, buffer: usize, offset: usize, size: u64, mode: Mode) -> Option<Access> {
        let target = Target::of_memory(self.memory(buffer)?);
        let start = target.bounds.start.checked_add(self.call.at(offset))?;
        match size {
            u64::MAX => Access::anywhere(target, mode, Certainty::Somewhere),
            _ => Access::new(target, Region::of(start..start.checked_add(size)?)?, mode, Certainty::Exact),
        }
    }

    fn pointer(&self, pointer: usize, size: usize, mode: Mode) -> Option<Access> {
        let start = self.call.at(pointer);
        let region = Region::of(start..start.checked_add(self.call.at(size))?)?;
        Access::new(Target::of_pointer(start, self.model), region, mode, Certainty::Exact)
    }

    fn buffer_rect(&self, buffer: usize, origin: usize, row_pitch: usize, mode: Mode) -> Option<Access> {
        let target = Target::of_memory(self.memory(buffer)?);
        let pitches = [1, self.call.at(row_pitch), self.call.at(row_pitch + 1)];
        to_box(target.bounds.start, target, (self.triple(origin)?, self.triple(5)?), pitches, mode)
    }

    fn host_rect(&self, mode: Mode) -> Option<Access> {
        let (base, pitches) = (self.call.at(10), [1, self.call.at(8), self.call.at(9)]);
        to_box(base, Target::of_pointer(base, self.model), (self.triple(4)?, self.triple(5)?), pitches, mode)
    }

    fn image(&self, image: usize, origin: usize, size: usize, mode: Mode) -> Option<Access> {
        to_pixels(self.memory(image)?, self.triple(origin).zip(self.triple(size)), mode, Certainty::Exact)
    }

    /// `u64::MAX` where it is not known.
    fn image_bytes(&self, image: usize, size: usize) -> u64 {
        let pixel = self.memory(image).and_then(|memory| memory.image.as_ref()?.format.size());
        pixel.zip(self.triple(size)).map_or(u64::MAX, |(pixel, size)| size.into_iter().fold(pixel, u64::saturating_mul))
    }

    fn host_image(&self, mode: Mode) -> Option<Access> {
        let (image, base) = (self.memory(1)?.image.as_deref()?, self.call.at(7));
        let (row, slice) = (self.call.at(5), self.call.at(6));
        let row = if image.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { row.max(slice) } else { row };
        let pitches = [image.format.size()?, row, slice];
        to_box(base, Target::of_pointer(base, self.model), ([0; 3], self.triple(4)?), pitches, mode)
    }

    /// A command such as a native kernel or an acquire may do anything to the objects that it is given.
    fn add_unknown(&self, accesses: &mut Accesses) {
        for (index, param) in self.call.function().params.iter().enumerate() {
            if !matches!(param.ty.element, Element::Handle(kind) if kind.family() == Kind::Mem) {
                continue;
            }
            let own = (param.ty.shape == Shape::Value).then(|| self.call.at(index));
            let objects = self.call.handles(index).chain(own).filter_map(|address| self.model.objects.get(address));
            for target in objects.filter_map(|object| object.memory()).map(Target::of_memory) {
                let both =
                    [Mode::READ, Mode::WRITE].map(|mode| Access::anywhere(target.clone(), mode, Certainty::Assumed));
                accesses.extend(both.into_iter().flatten());
            }
        }
    }
}

/// A row or slice pitch of 0 means that there is no padding.
fn to_box(base: u64, target: Target, at: ([u64; 3], [u64; 3]), pitches: [u64; 3], mode: Mode) -> Option<Access> {
    let ((origin, size), [element, row, slice]) = (at, pitches);
    let row = if row == 0 { element.checked_mul(size[0])? } else { row };
    let slice = if slice == 0 { row.checked_mul(size[1])? } else { slice };
    let (region, is_exact) = rectangle(base, origin, size, [element, row, slice])?;
    Access::new(target, region, mode, Certainty::Exact.unless_vague(is_exact))
}
