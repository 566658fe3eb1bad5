//! The value of an argument or a result, decoded.

mod decode;
mod format;

pub use decode::{ValueDecoder, named};
pub use format::serialize_fields;

use super::objects::ObjectId;
use crate::units::Text;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Unsigned(u64),
    Signed(i64),
    /// A `double`. Its bits are kept, so that `==` tells -0.0 from 0.0.
    Double {
        bits: u64,
    },
    /// A `float`, which is shown with fewer digits than a `double`.
    Single {
        bits: u32,
    },
    /// A value with a note in brackets: an object's size, or the bits of a number that looks wrong.
    Noted(Box<(Value, Value)>),
    /// A number of bytes.
    Size(u64),
    /// An address, or a number that has no name.
    Hex(u64),
    Bool(bool),
    Name(&'static str),
    Flags {
        group: &'static str,
        bits: u64,
    },
    Version(u32),
    Object(ObjectId),
    /// A kernel with its name. JSON has only the id.
    Kernel(Box<(ObjectId, Text)>),
    /// The start of a string, and the length of all of it in bytes.
    Text {
        text: Text,
        len: usize,
    },
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Fields(Vec<(Text, Value)>),
    /// A pointee that the trace does not hold, and why.
    Missing {
        address: u64,
        why: &'static str,
    },
    /// The number of further elements of an array, which were not read.
    More(u64),
}

impl Value {
    /// A whole string.
    pub fn text(text: impl AsRef<str>) -> Value {
        Text::from(text).into()
    }

    pub fn names(&self, object: ObjectId) -> bool {
        match self {
            Value::Object(id) => *id == object,
            Value::Kernel(kernel) => kernel.0 == object,
            Value::Noted(noted) => noted.0.names(object),
            Value::List(values) => values.iter().any(|value| value.names(object)),
            Value::Fields(fields) => fields.iter().any(|(_, value)| value.names(object)),
            _ => false,
        }
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Value {
        Value::Text { len: text.len(), text }
    }
}

pub type Arguments = Vec<(&'static str, Value)>;
