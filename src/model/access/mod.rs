//! The memory that a command reads and writes.

mod launch;
mod transfer;

use std::ops::Range;

use smallvec::SmallVec;

use super::Model;
use super::memory::{Image, Memory};
use super::objects::ObjectId;
use super::region::{Axis, Overlap, Region};
use super::role::{Role, Task};
pub use super::source::usage::{Certainty, Mode};
use crate::read::Call;

/// Stands for the size of an object whose size is not known.
const UNKNOWN_SIZE: u64 = 1 << 62;

pub type Accesses = SmallVec<[Access; 4]>;

/// One read or one write. A command may have several of each for one target.
#[derive(Debug, Clone)]
pub struct Access {
    pub target: Target,
    /// Within the target's storage, and never outside the target.
    pub region: Region,
    pub mode: Mode,
    pub certainty: Certainty,
    /// For a launch, the index of the kernel's parameter.
    pub parameter: Option<usize>,
    pub overrun: Option<Overrun>,
}

/// What a kernel certainly reaches, where some of that is outside the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Overrun {
    /// Counted from the target's start.
    Bytes { end: i64, start: i64 },
    /// Along one of an image's axes, a write reaches up to `end`, and the image has only `size` pixels.
    Pixels { end: u64, size: u64, axis: u8 },
}

/// What a call names: a buffer, an image, an allocation of shared memory, or the host's own memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub kind: TargetKind,
    pub storage: Storage,
    /// Where it lies in its storage.
    pub bounds: Range<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TargetKind {
    /// With its flags.
    Object(ObjectId, u64),
    Allocation,
    Host,
}

/// Two targets can share bytes only if they have the same storage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Storage {
    /// The buffer or image that owns the bytes, which is the parent of a sub-buffer. Regions count from its start.
    Object(ObjectId),
    /// The process's address space, which has the allocations of shared memory too. Regions are addresses.
    Addresses,
}

/// A piece of memory that the driver has allocated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Object(ObjectId),
    /// With its first address.
    Allocation(u64),
}

/// What the command of an enqueue call uses. Mapping counts as a read, and as a write if the flags allow writing.
/// Unmapping has no access here, since its call does not tell the bytes. For a kernel's pointer into no allocation, an
/// access has only the byte at the pointer.
pub fn of(call: &Call, role: Role, model: &Model) -> Accesses {
    let mut accesses = Accesses::new();
    match role {
        Role::Enqueues(enqueue) if enqueue.task == Task::Kernel => launch::add(call, model, &mut accesses),
        Role::Enqueues(_) => transfer::add(call, model, &mut accesses),
        _ => {}
    }
    accesses
}

impl Target {
    pub fn of_memory(memory: &Memory) -> Target {
        let start = memory.ancestors().fold(memory.origin, |start, parent| start.saturating_add(parent.origin));
        let size = match memory.image.as_deref().and_then(pitches) {
            Some([_, _, _, size]) => size,
            None if memory.image.is_none() && memory.size > 0 => memory.size,
            None => UNKNOWN_SIZE,
        };
        Target {
            kind: TargetKind::Object(memory.id, memory.flags),
            storage: Storage::Object(memory.ancestors().last().unwrap_or(memory).id),
            bounds: start..start.saturating_add(size),
        }
    }

    pub fn of_pointer(address: u64, model: &Model) -> Target {
        let (kind, bounds) = match model.allocation_at(address) {
            Some((start, allocation)) => (TargetKind::Allocation, start..start.saturating_add(allocation.size)),
            None => (TargetKind::Host, 0..u64::MAX),
        };
        Target { kind, storage: Storage::Addresses, bounds }
    }

    pub fn object(&self) -> Option<ObjectId> {
        if let TargetKind::Object(id, _) = self.kind { Some(id) } else { None }
    }

    /// `None` for the host's own memory.
    pub fn owner(&self) -> Option<Owner> {
        match self.storage {
            Storage::Object(id) => Some(Owner::Object(id)),
            Storage::Addresses => (self.kind == TargetKind::Allocation).then_some(Owner::Allocation(self.bounds.start)),
        }
    }

    pub fn has_flags(&self, any: u64) -> bool {
        matches!(self.kind, TargetKind::Object(_, flags) if flags & any != 0)
    }

    pub fn size(&self) -> Option<u64> {
        Some(self.bounds.end - self.bounds.start).filter(|size| *size < UNKNOWN_SIZE)
    }
}

impl Access {
    /// `None` if no byte of the region lies in the target.
    pub fn new(target: Target, region: Region, mode: Mode, certainty: Certainty) -> Option<Access> {
        let inside = Region::of(region.start().max(target.bounds.start)..region.end().min(target.bounds.end))?;
        let (region, certainty) = match certainty {
            _ if inside.hull() == region.hull() => (region, certainty),
            Certainty::Exact if region.is_contiguous() => (inside, certainty),
            _ => (inside, certainty.min(Certainty::Possible)),
        };
        Some(Access { target, region, mode, certainty, parameter: None, overrun: None })
    }

    /// An access to some bytes of the target, at most.
    pub fn anywhere(target: Target, mode: Mode, certainty: Certainty) -> Option<Access> {
        let region = Region::of(target.bounds.clone())?;
        Access::new(target, region, mode, certainty.min(Certainty::Somewhere))
    }

    pub fn is_write(&self) -> bool {
        self.mode.is_write
    }

    /// Whether some byte of the region is certainly used.
    pub fn is_certain(&self) -> bool {
        self.certainty >= Certainty::Somewhere
    }

    /// The region, counted from the target's start.
    pub fn bytes(&self) -> Region {
        self.region.moved_to(self.region.start() - self.target.bounds.start).unwrap_or(self.region)
    }
}

/// Whether two uses of one storage share a byte: certainly, possibly, or not at all.
pub fn overlap(a: (&Region, Certainty), b: (&Region, Certainty)) -> Overlap {
    match (a.0.overlap(b.0), a.1, b.1) {
        (Overlap::None, ..) => Overlap::None,
        (overlap, Certainty::Exact, Certainty::Exact) => overlap,
        (_, Certainty::Exact, Certainty::Somewhere) if a.0.covers(b.0) => Overlap::At(b.0.hull()),
        (_, Certainty::Somewhere, Certainty::Exact) if b.0.covers(a.0) => Overlap::At(a.0.hull()),
        _ => Overlap::Unknown,
    }
}

/// The bytes between neighbours along each of an image's three coordinates, and the bytes in all. An image without
/// pitches counts as tightly packed.
fn pitches(image: &Image) -> Option<[u64; 4]> {
    let ([width, height, depth], pixel) = (image.extent(), image.format.size().filter(|_| image.levels <= 1)?);
    let given_row = if image.kind == cltrace_schema::cl::CL_MEM_OBJECT_IMAGE1D_ARRAY {
        image.slice_pitch.max(image.row_pitch)
    } else {
        image.row_pitch
    };
    let row = given_row.max(pixel.checked_mul(width)?);
    let slice = image.slice_pitch.max(row.checked_mul(height)?);
    let (region, _) = rectangle(0, [0; 3], [width, height, depth], [pixel, row, slice])?;
    Some([pixel, row, slice, region.end()])
}

/// The bytes of a box of `size` elements at `origin`, and whether the region is exactly those.
fn rectangle(base: u64, origin: [u64; 3], size: [u64; 3], pitches: [u64; 3]) -> Option<(Region, bool)> {
    let start = (0..3).try_fold(base, |start, axis| start.checked_add(origin[axis].checked_mul(pitches[axis])?))?;
    Region::repeated(start, pitches[0], &mut [0, 1, 2].map(|axis| Axis { stride: pitches[axis], count: size[axis] }))
}

/// An access to a box of pixels. One that reaches outside the image may use any of it.
fn to_pixels(
    memory: &Memory,
    pixels: Option<([u64; 3], [u64; 3])>,
    mode: Mode,
    certainty: Certainty,
) -> Option<Access> {
    let target = Target::of_memory(memory);
    let inside = memory.image.as_deref().zip(pixels).and_then(|(image, (origin, size))| {
        let [pixel, row, slice, _] = pitches(image)?;
        let fits = (0..3).all(|axis| origin[axis].saturating_add(size[axis]) <= image.extent()[axis]);
        rectangle(target.bounds.start, origin, size, [pixel, row, slice]).filter(|_| fits)
    });
    match inside {
        Some((region, is_exact)) => Access::new(target, region, mode, certainty.unless_vague(is_exact)),
        None => Access::anywhere(target, mode, certainty),
    }
}
