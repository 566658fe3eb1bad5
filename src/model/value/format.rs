//! A decoded value as text and as JSON.

use std::fmt::{self, Display, Write};

use arrayvec::ArrayString;
use cltrace_schema::names;
use serde::ser::{Serialize, Serializer};

use super::Value;
use crate::units::Text;

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f)
    }
}

/// Lets text be written to a vector of bytes.
struct Utf8<'a>(&'a mut Vec<u8>);

impl Write for Utf8<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

impl Value {
    /// Appends it as it is displayed.
    pub fn append_to(&self, out: &mut Vec<u8>) {
        self.write(&mut Utf8(out)).expect("a vector takes any bytes");
    }

    /// The common kinds avoid `write!`, since a log has millions of them.
    fn write(&self, f: &mut impl Write) -> fmt::Result {
        match self {
            Value::Null => f.write_str("NULL"),
            Value::Unsigned(number) => f.write_str(itoa::Buffer::new().format(*number)),
            Value::Signed(number) => f.write_str(itoa::Buffer::new().format(*number)),
            Value::Double { bits } => write!(f, "{:?}", f64::from_bits(*bits)),
            Value::Single { bits } => match f32::from_bits(*bits) {
                // A denormal's shortest digits are coarse: 3e-45 for 2.8e-45.
                number if number.is_subnormal() => write!(f, "{number:.1e}"),
                number => write!(f, "{number:?}"),
            },
            Value::Noted(both) => {
                both.0.write(f)?;
                f.write_str(" (")?;
                both.1.write(f)?;
                f.write_str(")")
            }
            Value::Size(bytes) => f.write_str(itoa::Buffer::new().format(*bytes)).and_then(|()| f.write_str(" B")),
            Value::Hex(number) => {
                f.write_str("0x")?;
                let digit = |index: u32| char::from(b"0123456789abcdef"[(number >> (4 * index) & 15) as usize] & 0x7f);
                (0..=(number | 1).ilog2() / 4).rev().try_for_each(|index| f.write_char(digit(index)))
            }
            Value::Bool(truth) => f.write_str(if *truth { "CL_TRUE" } else { "CL_FALSE" }),
            Value::Name(name) => f.write_str(name),
            Value::Flags { group, bits } => write_flags(f, group, *bits),
            Value::Version(version) => {
                write!(f, "{}.{}.{}", version >> 22, version >> 12 & 0x3ff, version & 0xfff)
            }
            Value::Object(id) => id.write(f),
            Value::Kernel(kernel) => write!(f, "{} \"{}\"", kernel.0, kernel.1),
            Value::Text { text, len } if *len > text.len() => write!(f, "{:?}... ({len} bytes)", &**text),
            Value::Text { text, .. } => write!(f, "{:?}", &**text),
            Value::Bytes(bytes) => {
                f.write_str("<")?;
                for (index, group) in bytes.chunks(4).enumerate() {
                    f.write_str(if index > 0 { " " } else { "" })?;
                    group.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                }
                f.write_str(">")
            }
            Value::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    f.write_str(if index > 0 { ", " } else { "" })?;
                    item.write(f)?;
                }
                f.write_str("]")
            }
            Value::Fields(fields) => {
                f.write_str("{")?;
                write_fields(f, fields)?;
                f.write_str("}")
            }
            Value::Missing { address: 0, why } => write!(f, "({why})"),
            Value::Missing { address, why } => write!(f, "{address:#x} ({why})"),
            Value::More(count) => write!(f, "... {count} more"),
        }
    }
}

/// Writes `name=value, name=value`.
fn write_fields(f: &mut impl Write, fields: &[(Text, Value)]) -> fmt::Result {
    for (index, (name, value)) in fields.iter().enumerate() {
        f.write_str(if index > 0 { ", " } else { "" })?;
        name.write(f)?;
        f.write_str("=")?;
        value.write(f)?;
    }
    Ok(())
}

fn write_flags(f: &mut impl Write, group: &str, bits: u64) -> fmt::Result {
    if let Some(whole) = names::find(group, bits as i64) {
        return f.write_str(whole.name);
    }
    let (mut rest, mut separator) = (bits, "");
    for flag in names::group(group).iter().filter(|flag| flag.value.count_ones() == 1 && bits & flag.value as u64 != 0)
    {
        write!(f, "{separator}{}", flag.name)?;
        (rest, separator) = (rest & !flag.value as u64, "|");
    }
    match (bits, rest) {
        (0, _) => f.write_str("0"),
        (_, 0) => Ok(()),
        _ => write!(f, "{separator}{rest:#x}"),
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => serializer.serialize_none(),
            Value::Unsigned(number) => serializer.serialize_u64(*number),
            Value::Signed(number) => serializer.serialize_i64(*number),
            Value::Double { bits } if f64::from_bits(*bits).is_finite() => {
                serializer.serialize_f64(f64::from_bits(*bits))
            }
            Value::Single { bits } if f32::from_bits(*bits).is_finite() => {
                serializer.serialize_f32(f32::from_bits(*bits))
            }
            Value::Bool(truth) => serializer.serialize_bool(*truth),
            Value::Name(name) => serializer.serialize_str(name),
            Value::Kernel(kernel) => serializer.collect_str(&kernel.0),
            Value::Text { text, len } if *len > text.len() => {
                serializer.collect_str(&format_args!("{}... ({len} bytes)", &**text))
            }
            Value::Text { text, .. } => serializer.serialize_str(text),
            Value::List(items) => serializer.collect_seq(items),
            Value::Fields(fields) => serialize_fields(fields, serializer),
            _ => {
                let mut short = ArrayString::<64>::new();
                if self.write(&mut short).is_ok() {
                    serializer.serialize_str(&short)
                } else {
                    serializer.collect_str(self)
                }
            }
        }
    }
}

pub fn serialize_fields<S: Serializer>(fields: &[(impl Serialize, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.iter().map(|(name, value)| (name, value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_keep_bits_that_have_no_name() {
        let shown = |group, bits| Value::Flags { group, bits }.to_string();
        assert_eq!(shown("mem_flags", 0x21 | 1 << 60), "CL_MEM_READ_WRITE|CL_MEM_COPY_HOST_PTR|0x1000000000000000");
        assert_eq!(shown("device_type", 0xFFFF_FFFF), "CL_DEVICE_TYPE_ALL");
        assert_eq!(shown("mem_flags", 0), "0");
    }
}
