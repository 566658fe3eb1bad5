//! Values as C source. Whatever comes from a trace is a number, a string literal or the inside of a comment.

use std::fmt::Write;

use cltrace_schema::api::{Element, Kind};
use cltrace_schema::format::bytes::word;
use cltrace_schema::names;

use crate::model::numbers;
use crate::model::source::types::{Class, Numeric};
use crate::replay::op::{Name, NameKind};

/// Only printable ASCII stays as it is. A question mark could begin a trigraph.
pub fn string_literal(bytes: &[u8]) -> String {
    let mut literal = String::from("\"");
    for &byte in bytes {
        let _ = match byte {
            b'"' | b'\\' | b'?' => write!(literal, "\\{}", byte as char),
            b' '..=b'~' => literal.write_char(byte as char),
            _ => write!(literal, "\\{byte:03o}"),
        };
    }
    literal + "\""
}

/// Text that can neither end a comment nor begin one, nor join its line to the next.
pub fn comment_text(text: &str) -> String {
    let safe = |character: char| {
        if character == ' ' || character.is_ascii_graphic() && character != '\\' { character } else { '_' }
    };
    text.chars().map(safe).collect::<String>().replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")
}

pub fn variable(name: Name) -> String {
    let own = if name.is_own() { "own_" } else { "" };
    format!("{own}{}", name.to_string().replace('#', ""))
}

pub fn type_of(kind: NameKind) -> String {
    match kind {
        NameKind::Object(Kind::Queue) => "cl_command_queue ".to_owned(),
        NameKind::Object(Kind::Device) => "cl_device_id ".to_owned(),
        NameKind::Object(kind) => format!("cl_{} ", kind.family().name()),
        NameKind::Shared | NameKind::Host => "char *".to_owned(),
    }
}

/// By its name where `CL/cl.h` has one.
pub fn number(element: Element, value: u64) -> String {
    let is_core = |constant: &&names::Constant| {
        let vendors = ["KHR", "EXT", "INTEL", "AMD", "ARM", "NV", "IMG", "QCOM", "APPLE", "ALTERA", "POCL", "LOADER"];
        !constant.name.split('_').any(|part| vendors.contains(&part))
    };
    match element {
        Element::Bool | Element::Blocking if value <= 1 => ["CL_FALSE", "CL_TRUE"][value as usize].to_owned(),
        Element::Enum(group) => names::find(group, (value as i32).into())
            .filter(is_core)
            .map_or_else(|| (value as i32).to_string(), |constant| constant.name.to_owned()),
        Element::Flags(group) if value != 0 => {
            let is_set =
                |constant: &&names::Constant| constant.value.count_ones() == 1 && value & constant.value as u64 != 0;
            let set = Vec::from_iter(names::group(group).iter().filter(is_set).filter(is_core));
            let rest = set.iter().fold(value, |rest, constant| rest & !(constant.value as u64));
            let parts =
                set.iter().map(|constant| constant.name.to_owned()).chain((rest != 0).then(|| format!("{rest:#x}")));
            Vec::from_iter(parts).join(" | ")
        }
        Element::Handle(_) | Element::Pointer => "NULL".to_owned(),
        _ if i64::try_from(value).is_err() => format!("{value:#x}"),
        _ => value.to_string(),
    }
}

pub fn array(c_type: &str, items: impl IntoIterator<Item = String>) -> String {
    let items = Vec::from_iter(items);
    format!("({c_type}[]){{{}}}", if items.is_empty() { "0".to_owned() } else { items.join(", ") })
}

/// An array or a structure of the API.
pub fn pointee(c_type: &str, element: Element, bytes: &[u8]) -> String {
    let words = || bytes.chunks(8).map(|bytes| number(Element::Size, word(bytes)));
    match (element, bytes.len()) {
        (Element::ImageFormat, 8) => {
            let [order, data_type] = [("channel_order", 0), ("channel_type", 4)]
                .map(|(group, at)| number(Element::Enum(group), word(&bytes[at..][..4])));
            format!("&(cl_image_format){{{order}, {data_type}}}")
        }
        (Element::BufferRegion, 16) => format!("&(cl_buffer_region){{{}}}", Vec::from_iter(words()).join(", ")),
        _ if element.size() == 8 => array(c_type, words()),
        _ => array("cl_uchar", bytes.iter().map(|byte| format!("{byte:#04x}"))),
    }
}

pub fn image_description([kind, sizes @ .., levels]: [u64; 8], backing: Option<Name>) -> String {
    let names = ["width", "height", "depth", "array_size", "row_pitch", "slice_pitch"];
    let mut fields = vec![format!(".image_type = {}", number(Element::Enum("mem_object_type"), kind))];
    let given = names.into_iter().zip(sizes).filter(|(_, size)| *size != 0);
    fields.extend(given.map(|(name, size)| format!(".image_{name} = {}", number(Element::Size, size))));
    let counts = [("num_mip_levels", levels as u32), ("num_samples", (levels >> 32) as u32)];
    fields
        .extend(counts.into_iter().filter(|(_, count)| *count != 0).map(|(name, count)| format!(".{name} = {count}")));
    fields.extend(backing.map(|name| format!(".buffer = {}", variable(name))));
    format!("&(cl_image_desc){{{}}}", fields.join(", "))
}

pub fn lane_type(numeric: Numeric) -> &'static str {
    let types = match numeric.class {
        Class::Signed => ["cl_char", "cl_short", "cl_int", "cl_long"],
        Class::Unsigned => ["cl_uchar", "cl_ushort", "cl_uint", "cl_ulong"],
        Class::Float => ["cl_uchar", "cl_half", "cl_float", "cl_double"],
    };
    types[numeric.width.ilog2().min(3) as usize]
}

/// A kernel's argument as numbers of its type. `None` where those would not give exactly these bytes.
pub fn typed_value(numeric: Numeric, bytes: &[u8]) -> Option<String> {
    let lane = |bytes: &[u8]| {
        let (bits, value, unused) = (word(bytes), numbers::value(numeric, bytes), 64 - 8 * bytes.len());
        match (numeric.class, numeric.width) {
            (Class::Signed, _) => Some((bits << unused) as i64 >> unused)
                .filter(|number| *number != i64::MIN)
                .map(|number| number.to_string()),
            (Class::Float, 4) => value.is_finite().then(|| format!("{:?}f", value as f32)),
            (Class::Float, 8) => value.is_finite().then(|| format!("{value:?}")),
            _ => Some(number(Element::Size, bits)),
        }
    };
    let lanes = (bytes.len() as u64 == numeric.size())
        .then(|| bytes.chunks(numeric.width).map(lane).collect::<Option<Vec<_>>>())??;
    Some(match &lanes[..] {
        [only] => format!("&({}){{{only}}}", lane_type(numeric)),
        _ => array(lane_type(numeric), lanes),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(string_literal(b"a\");\n??/\\\xff1"), r#""a\");\012\?\?/\\\3771""#);
        assert_eq!(comment_text("*/ exit(1); /*/ \\\n??/"), "* / exit(1); / * / __? ?/");
    }
}
