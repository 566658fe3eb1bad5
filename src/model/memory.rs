//! Buffers, images and shared allocations, and the bytes that they take.

use std::rc::Rc;

use cltrace_schema::api::Kind;
use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::image::Format;
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::objects::{ObjectId, Objects};
use crate::read::stored::Shared;
use crate::read::{Call, Origin};
use crate::units::Nanos;

#[derive(Clone, Serialize, Deserialize)]
pub struct Memory {
    pub id: ObjectId,
    /// 0 when it is unknown, as for an object that is shared with OpenGL.
    pub size: u64,
    /// With the limits on access that it inherits, and without those that do not bind it.
    pub flags: u64,
    /// The object whose storage a sub-buffer or an image uses, from the byte `origin` on.
    #[serde(with = "As::<Option<Shared>>")]
    pub parent: Option<Rc<Memory>>,
    pub origin: u64,
    pub image: Option<Rc<Image>>,
}

/// Memory from `clSVMAlloc` or a similar function.
#[derive(Clone, Serialize, Deserialize)]
pub struct Allocation {
    pub size: u64,
    pub made: Origin,
    /// When that call returned. A free that began earlier was of an older allocation at the same address.
    pub returned: Nanos,
    pub commands_before: u64,
    pub context: Option<ObjectId>,
    /// It lies in the host's memory, from `clHostMemAllocINTEL`.
    pub is_on_host: bool,
}

impl Allocation {
    /// The bytes that it takes of device memory.
    pub fn footprint(&self) -> u64 {
        if self.is_on_host { 0 } else { self.size }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Image {
    pub kind: u32,
    pub format: Format,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub array_size: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
    /// More than 1 for a mipmap.
    pub levels: u32,
    /// The buffer or image that holds its data, or 0.
    pub backing: u64,
}

impl Memory {
    /// The object that a successful call has made.
    pub(super) fn made_by(call: &Call, id: ObjectId, objects: &Objects) -> Memory {
        let (flags, image) =
            (call.arg("flags").unwrap_or(0), (id.kind == Kind::Image).then(|| Image::asked_by(call)).flatten());
        let region = region_asked_by(call);
        let parent = region.as_ref().and_then(|_| call.arg("buffer")).or(image.map(|image| image.backing));
        let parent = parent.and_then(|address| objects.get(address)?.memory().cloned().map(Rc::new));
        // The longest real line is an image of an image of a sub-buffer of a buffer.
        let parent = parent.filter(|parent| parent.ancestors().count() < 3);
        let image = image.and_then(|image| image.within(parent.as_deref()));
        let size = match (id.kind, &region, image) {
            (_, Some(region), _) => Some(region[1]),
            (_, _, Some(image)) => image.size(),
            (Kind::Pipe, ..) => call
                .arg("pipe_packet_size")
                .zip(call.arg("pipe_max_packets"))
                .map(|(size, count)| size.saturating_mul(count)),
            _ => size_asked_by(call),
        };
        // What a sub-buffer does not say of access, it takes from its parent.
        let inherited = [KERNEL_ACCESS, HOST_ACCESS].into_iter().filter(|group| flags & group == 0).sum::<u64>();
        let flags = flags | parent.as_ref().map_or(0, |parent| parent.flags & inherited);
        let is_unrestricted = flags & CL_MEM_ACCESS_FLAGS_UNRESTRICTED_INTEL != 0;
        let flags = if is_unrestricted { flags & !(KERNEL_ACCESS | HOST_ACCESS) } else { flags };
        Memory {
            id,
            size: size.unwrap_or(0),
            flags,
            parent,
            origin: region.map_or(0, |region| region[0]),
            image: image.map(Rc::new),
        }
    }

    /// Its parent, that one's parent, and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = &Memory> {
        std::iter::successors(self.parent.as_deref(), |memory| memory.parent.as_deref())
    }

    /// The bytes that are its own.
    pub fn footprint(&self) -> u64 {
        if self.parent.is_some() { 0 } else { self.size }
    }

    /// The object that owns its storage.
    pub fn root(&self) -> ObjectId {
        self.parent.as_ref().map_or(self.id, |parent| parent.id)
    }
}

pub const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
pub const HOST_ACCESS: u64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;

/// The bytes that a call asks for, unless it imports the whole of another API's allocation.
pub fn size_asked_by(call: &Call) -> Option<u64> {
    call.arg("size").filter(|size| *size != u64::MAX || call.function().name != "clImportMemoryARM")
}

/// The origin and the size that a call of `clCreateSubBuffer` asks for.
pub fn region_asked_by(call: &Call) -> Option<[u64; 2]> {
    let is_region = call.arg("buffer_create_type")? == u64::from(CL_BUFFER_CREATE_TYPE_REGION);
    call.words("buffer_create_info").filter(|_| is_region)?.try_into().ok()
}

/// The format that a call of any `clCreateImage*` asks for.
pub fn format_asked_by(call: &Call) -> Option<Format> {
    let format = word(&call.bytes("image_format")?);
    Some(Format { order: format as u32, data_type: (format >> 32) as u32 })
}

impl Image {
    /// The image that a call of any `clCreateImage*` describes.
    pub fn asked_by(call: &Call) -> Option<Image> {
        let format = format_asked_by(call)?;
        let arg = |name| call.arg(name).unwrap_or(0);
        let [kind, width, height, depth, array_size, row_pitch, slice_pitch, levels, backing] =
            match call.arg("image_width") {
                Some(width) => {
                    let kind =
                        if call.arg("image_depth").is_some() { CL_MEM_OBJECT_IMAGE3D } else { CL_MEM_OBJECT_IMAGE2D };
                    [
                        kind.into(),
                        width,
                        arg("image_height"),
                        arg("image_depth"),
                        0,
                        arg("image_row_pitch"),
                        arg("image_slice_pitch"),
                        0,
                        0,
                    ]
                }
                None => call.words("image_desc")?.try_into().ok()?,
            };
        let (kind, levels) = (kind as u32, levels as u32);
        Some(Image { kind, format, width, height, depth, array_size, row_pitch, slice_pitch, levels, backing })
    }

    /// The image as the driver has made it. A plane of an NV12 image takes its sizes from that image, and has its own
    /// number in `depth`. `None` where the sizes come from something unknown.
    fn within(self, parent: Option<&Memory>) -> Option<Image> {
        match parent.and_then(|parent| parent.image.as_deref()) {
            Some(whole) if whole.format.order == CL_NV12_INTEL => {
                let step = if self.depth == 0 { 1 } else { 2 };
                Some(Image { width: whole.width / step, height: whole.height / step, ..self })
            }
            _ if parent.is_some_and(|parent| parent.id.kind != Kind::Buffer && parent.image.is_none()) => None,
            _ => (!self.extent().contains(&0)).then_some(self),
        }
    }

    /// Which element of an origin has the level, in a mipmap.
    pub fn level_index(&self) -> Option<usize> {
        (self.levels > 1).then_some(match self.kind {
            CL_MEM_OBJECT_IMAGE1D => 1,
            CL_MEM_OBJECT_IMAGE1D_ARRAY | CL_MEM_OBJECT_IMAGE2D => 2,
            _ => 3,
        })
    }

    /// Its size along the three coordinates of an origin or a region.
    pub fn extent(&self) -> [u64; 3] {
        match self.kind {
            CL_MEM_OBJECT_IMAGE2D => [self.width, self.height, 1],
            CL_MEM_OBJECT_IMAGE3D => [self.width, self.height, self.depth],
            CL_MEM_OBJECT_IMAGE2D_ARRAY => [self.width, self.height, self.array_size],
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [self.width, self.array_size, 1],
            _ => [self.width, 1, 1],
        }
    }

    pub fn size(&self) -> Option<u64> {
        Some(product(&self.extent()).saturating_mul(self.format.size()?))
    }
}

pub fn product(sizes: &[u64]) -> u64 {
    sizes.iter().fold(1, |product, size| product.saturating_mul(*size))
}
