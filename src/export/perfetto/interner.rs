//! Writes names and annotations. Perfetto lets a string be written once, and referred to by its id after that.

use rustc_hash::FxHashMap;

use super::messages::{annotation, event, interned};
use super::protobuf::{nested, number, text};
use crate::export::FieldWriter;
use crate::model::value::Value;

/// A table takes this many strings, of at most this many bytes. The others are written in full each time.
const MAX_INTERNED: usize = 1 << 16;
const MAX_INTERNED_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub enum Table {
    Categories,
    EventNames,
    AnnotationNames,
    AnnotationValues,
}

#[derive(Default)]
pub struct Interner {
    /// The id of each string, for each [`Table`].
    ids: [FxHashMap<Box<str>, u64>; 4],
    /// The same by address and length, for static strings.
    static_ids: [FxHashMap<(usize, usize), u64>; 4],
    /// The fields of an `InternedData` message with the strings that are new since the last packet.
    pub new_entries: Vec<u8>,
}

impl Interner {
    pub fn write(&mut self, out: &mut Vec<u8>, table: Table, string: &str) {
        let id = self.id(table, string);
        write_id_or_text(out, table, id, string);
    }

    /// Does the same without hashing the string.
    pub fn write_static(&mut self, out: &mut Vec<u8>, table: Table, string: &'static str) {
        let key = (string.as_ptr().addr(), string.len());
        let id = self.static_ids[table as usize].get(&key).copied().or_else(|| {
            let id = self.id(table, string)?;
            self.static_ids[table as usize].insert(key, id);
            Some(id)
        });
        write_id_or_text(out, table, id, string);
    }

    fn id(&mut self, table: Table, string: &str) -> Option<u64> {
        let ids = &mut self.ids[table as usize];
        if let Some(id) = ids.get(string) {
            return Some(*id);
        }
        if ids.len() >= MAX_INTERNED || string.len() > MAX_INTERNED_BYTES {
            return None;
        }
        // 0 is not a valid id.
        let id = ids.len() as u64 + 1;
        ids.insert(string.into(), id);
        nested(&mut self.new_entries, interned::TABLES[table as usize], |out| {
            number(out, interned::IID, id);
            text(out, interned::TEXT, string);
        });
        Some(id)
    }

    fn write_value(&mut self, out: &mut Vec<u8>, value: &Value) {
        match value {
            Value::Bool(truth) => number(out, annotation::BOOL_VALUE, u64::from(*truth)),
            Value::Unsigned(value) => number(out, annotation::UINT_VALUE, *value),
            Value::Signed(value) => number(out, annotation::INT_VALUE, *value as u64),
            Value::Null => self.write_static(out, Table::AnnotationValues, "NULL"),
            Value::Name(name) => self.write_static(out, Table::AnnotationValues, name),
            Value::Text { text, len } if *len == text.len() => self.write(out, Table::AnnotationValues, text),
            // An annotation must have a value, so an empty collection is written as text.
            Value::Fields(fields) if !fields.is_empty() => {
                for (name, value) in fields {
                    self.entry(out, name, value);
                }
            }
            Value::List(items) if !items.is_empty() => {
                for item in items {
                    nested(out, annotation::ARRAY_VALUES, |out| self.write_value(out, item));
                }
            }
            _ => nested(out, annotation::STRING_VALUE, |out| value.append_to(out)),
        }
    }
}

#[inline]
fn write_id_or_text(out: &mut Vec<u8>, table: Table, id: Option<u64>, string: &str) {
    let (id_field, text_field) = match table {
        Table::Categories => (event::CATEGORY_IIDS, event::CATEGORIES),
        Table::EventNames => (event::NAME_IID, event::NAME),
        Table::AnnotationNames => (annotation::NAME_IID, annotation::NAME),
        Table::AnnotationValues => (annotation::STRING_VALUE_IID, annotation::STRING_VALUE),
    };
    match id {
        Some(id) => number(out, id_field, id),
        None => text(out, text_field, string),
    }
}

/// Each field is a `DebugAnnotation`.
impl FieldWriter for Interner {
    fn field(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value) {
        self.group(out, name, |interner, out| interner.write_value(out, value));
    }

    fn group(&mut self, out: &mut Vec<u8>, name: &'static str, write_entries: impl FnOnce(&mut Self, &mut Vec<u8>)) {
        nested(out, event::DEBUG_ANNOTATIONS, |out| {
            self.write_static(out, Table::AnnotationNames, name);
            write_entries(self, out);
        });
    }

    fn entry(&mut self, out: &mut Vec<u8>, name: &str, value: &Value) {
        nested(out, annotation::DICT_ENTRIES, |out| {
            self.write(out, Table::AnnotationNames, name);
            self.write_value(out, value);
        });
    }
}
