//! What a parameter, a result or a query's answer can mean.

/// A kind of OpenCL object. Buffers, images and pipes are all passed as [`Kind::Mem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    Platform,
    Device,
    Context,
    Queue,
    Mem,
    Buffer,
    Image,
    Pipe,
    Sampler,
    Program,
    Kernel,
    Event,
    Semaphore,
    CommandBuffer,
    MutableCommand,
    Accelerator,
}

impl Kind {
    pub const ALL: [(Kind, &'static str); 16] = [
        (Kind::Platform, "platform"),
        (Kind::Device, "device"),
        (Kind::Context, "context"),
        (Kind::Queue, "queue"),
        (Kind::Mem, "mem"),
        (Kind::Buffer, "buffer"),
        (Kind::Image, "image"),
        (Kind::Pipe, "pipe"),
        (Kind::Sampler, "sampler"),
        (Kind::Program, "program"),
        (Kind::Kernel, "kernel"),
        (Kind::Event, "event"),
        (Kind::Semaphore, "semaphore"),
        (Kind::CommandBuffer, "command_buffer"),
        (Kind::MutableCommand, "mutable_command"),
        (Kind::Accelerator, "accelerator"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The kind of parameter that takes this object.
    pub fn family(self) -> Kind {
        match self {
            Kind::Buffer | Kind::Image | Kind::Pipe => Kind::Mem,
            other => other,
        }
    }
}

/// One value. A `&str` names a group in [`crate::names`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    U32,
    I32,
    U64,
    F32,
    /// A 32-bit constant of another API, such as a `GLenum`.
    Hex,
    Size,
    Pointer,
    Bool,
    /// A `cl_bool` that makes the call wait for its command.
    Blocking,
    Status,
    Version,
    Enum(&'static str),
    Enum64(&'static str),
    Flags(&'static str),
    Handle(Kind),
    Byte,
    /// A byte of a kernel argument.
    KernelArg,
    /// A byte of a value whose type the call's `param_name` gives.
    Info,
    /// A byte of a program in an intermediate language.
    Blob,
    /// A pointer to a string.
    Text,
    ImageFormat,
    ImageDesc,
    BufferRegion,
    NameVersion,
    VaImageFormat,
}

impl Element {
    /// Bytes in memory, on 64-bit Linux.
    pub fn size(self) -> usize {
        use Element::*;
        match self {
            Byte | KernelArg | Info | Blob => 1,
            U32 | I32 | F32 | Hex | Bool | Blocking | Status | Version | Enum(_) => 4,
            U64 | Size | Pointer | Enum64(_) | Flags(_) | Handle(_) | Text | ImageFormat => 8,
            BufferRegion => 16,
            VaImageFormat => 48,
            NameVersion => 68,
            ImageDesc => 72,
        }
    }
}

/// How many elements an array has. A `u8` is the index of another parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Fixed(u8),
    Counted(u8),
    /// Counted by the first parameter. The second is the output that says how many the driver
    /// filled or, for strings, the array of their lengths.
    Paired(u8, u8),
    /// As many as fit in a query's answer.
    Open,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Value,
    /// A pointer to one element.
    One,
    Array(Length),
    /// A pointer to a C string.
    String,
    /// A pointer to keys of this group and their values, ended by 0.
    Properties(&'static str),
    /// `errcode_ret`.
    ErrorCode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub element: Element,
    pub shape: Shape,
}

/// What a successful call does to the objects in a parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    New,
    Retain,
    Release,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Returns {
    Status,
    Void,
    Pointer,
    /// A pointer that is NULL when the call failed.
    Allocation,
    New(Kind),
}
