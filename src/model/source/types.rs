//! OpenCL C's types, and their sizes.

use std::ops::Range;

use smol_str::SmolStr;

/// What follows `image` in the names of the image types.
const IMAGES: &str = "1d_t 1d_array_t 1d_buffer_t 2d_t 2d_array_t 2d_depth_t 2d_array_depth_t 2d_msaa_t \
    2d_array_msaa_t 2d_msaa_depth_t 2d_array_msaa_depth_t 3d_t";

/// A scalar or vector type, such as `float4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Numeric {
    pub class: Class,
    /// The bytes of one lane.
    pub width: usize,
    pub lanes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Layout {
    Numeric(Numeric),
    Compound { size: u64, alignment: u64, used: Option<UsedBytes> },
}

/// A bit for each byte of a small type that is not padding.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct UsedBytes([u8; 32]);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Global,
    Constant,
    Local,
    Private,
    Generic,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImageAccess {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

/// A type that is not a pointer or an array, or one of which only the layout matters.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Element {
    #[default]
    Unknown,
    /// Plain bytes, or `void`.
    Data(Option<Layout>),
    /// A struct or a union, whose members may be declared later.
    Tagged(SmolStr),
    Image,
    Pipe,
    Sampler,
    Queue,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TypeShape {
    #[default]
    Single,
    Pointer,
    Array(Option<u64>),
}

/// As much of a type as decides its layout, and what a kernel takes for it. By default nothing is known.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Type {
    pub element: Element,
    pub shape: TypeShape,
    /// Where the elements lie.
    pub space: Option<Space>,
    pub access: Option<ImageAccess>,
    /// From the `aligned` attribute of a `typedef`.
    pub alignment: Option<u64>,
}

impl From<Element> for Type {
    fn from(element: Element) -> Type {
        Type { element, ..Type::default() }
    }
}

impl Element {
    pub fn built_in(name: &str, address_bytes: Option<usize>) -> Option<Element> {
        let address =
            |class| Element::Data(address_bytes.map(|width| Layout::Numeric(Numeric { class, width, lanes: 1 })));
        Some(match name {
            // The size of `bool` is up to the implementation.
            "void" | "bool" | "_Bool" => Element::Data(None),
            "size_t" | "uintptr_t" => address(Class::Unsigned),
            "ptrdiff_t" | "intptr_t" => address(Class::Signed),
            "sampler_t" => Element::Sampler,
            "queue_t" => Element::Queue,
            _ if name.strip_prefix("image").is_some_and(|rest| IMAGES.split(' ').any(|image| image == rest)) => {
                Element::Image
            }
            _ => Element::Data(Some(Layout::Numeric(Numeric::parse(name)?))),
        })
    }
}

impl Numeric {
    pub fn parse(name: &str) -> Option<Numeric> {
        let scalar = name.trim_end_matches(|character: char| character.is_ascii_digit());
        let lanes = if scalar == name {
            1
        } else {
            let digits = &name[scalar.len()..];
            digits.parse().ok().filter(|_| ["2", "3", "4", "8", "16"].contains(&digits))?
        };
        let (class, width) = match scalar {
            "char" => (Class::Signed, 1),
            "uchar" | "unsigned char" => (Class::Unsigned, 1),
            "short" => (Class::Signed, 2),
            "ushort" | "unsigned short" => (Class::Unsigned, 2),
            "int" => (Class::Signed, 4),
            "uint" | "unsigned int" => (Class::Unsigned, 4),
            "long" => (Class::Signed, 8),
            "ulong" | "unsigned long" => (Class::Unsigned, 8),
            "half" => (Class::Float, 2),
            "float" => (Class::Float, 4),
            "double" => (Class::Float, 8),
            _ => return None,
        };
        Some(Numeric { class, width, lanes })
    }

    /// Three lanes take the space of four.
    pub fn size(self) -> u64 {
        (self.width * self.lanes.next_power_of_two()) as u64
    }
}

impl Layout {
    pub(super) fn of_pointer(size: u64) -> Layout {
        Layout::Compound { size, alignment: size, used: UsedBytes::default().with(0..size) }
    }

    pub fn size(self) -> u64 {
        match self {
            Layout::Numeric(numeric) => numeric.size(),
            Layout::Compound { size, .. } => size,
        }
    }

    pub fn alignment(self) -> u64 {
        match self {
            Layout::Numeric(numeric) => numeric.size(),
            Layout::Compound { alignment, .. } => alignment,
        }
    }

    pub(super) fn repeated(self, count: u64) -> Option<Layout> {
        let size = self.size().checked_mul(count)?;
        let used = (0..count.min(UsedBytes::MOST + 1))
            .try_fold(UsedBytes::default(), |used, index| used.with_member(self, index * self.size()));
        Some(Layout::Compound { size, alignment: self.alignment(), used: used.filter(|_| size <= UsedBytes::MOST) })
    }

    fn used(self) -> Option<UsedBytes> {
        match self {
            Layout::Numeric(Numeric { width, lanes, .. }) => UsedBytes::default().with(0..(width * lanes) as u64),
            Layout::Compound { used, .. } => used,
        }
    }

    /// The bytes that belong to no member or lane. Unknown past 256 bytes, and for a union whose members differ in it.
    pub fn padding(self) -> Option<Vec<Range<usize>>> {
        let used = self.used().filter(|_| self.size() <= UsedBytes::MOST)?;
        let unused: Vec<_> = (0..self.size()).filter(|byte| !used.has(*byte)).map(|byte| byte as usize).collect();
        Some(unused.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect())
    }

    /// Compilers differ where a `typedef` lowers the alignment, or asks for one that does not divide the size.
    pub(super) fn aligned_by_typedef(self, alignment: u64) -> Option<Layout> {
        let is_plain = alignment > self.alignment() && self.size().is_multiple_of(alignment);
        if alignment == self.alignment() {
            Some(self)
        } else {
            is_plain.then_some(Layout::Compound { size: self.size(), alignment, used: self.used() })
        }
    }
}

impl UsedBytes {
    const MOST: u64 = 256;

    fn has(&self, byte: u64) -> bool {
        self.0[byte as usize / 8] >> (byte % 8) & 1 != 0
    }

    /// `None` if a byte is too far out.
    fn with(mut self, bytes: impl Iterator<Item = u64>) -> Option<UsedBytes> {
        for byte in bytes {
            *self.0.get_mut(byte as usize / 8)? |= 1 << (byte % 8);
        }
        Some(self)
    }

    pub(super) fn with_member(self, member: Layout, offset: u64) -> Option<UsedBytes> {
        let own = member.used()?;
        let bytes = (0..member.size().min(UsedBytes::MOST)).filter(|byte| own.has(*byte));
        self.with(bytes.map(|byte| byte.saturating_add(offset)))
    }
}
