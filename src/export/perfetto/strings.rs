//! Writes names and values. A string is spelled out once, and has a number after that.

use rustc_hash::FxHashMap;

use super::messages::{annotation, event, interned};
use super::protobuf::{nested, number, text};
use crate::model::value::Value;
use crate::present::memo::Format;
use crate::present::value::Utf8;
use crate::units::Text;

/// A table takes this many strings, of at most this many bytes. The others are written out each time.
const MAX_INTERNED: usize = 1 << 16;
const MAX_INTERNED_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub enum Table {
    Categories,
    EventNames,
    AnnotationNames,
    AnnotationValues,
}

/// Gives strings the numbers by which events refer to them.
#[derive(Default)]
pub struct Strings {
    /// By a hash of the string.
    tables: [FxHashMap<u64, usize>; 4],
    /// The same for the strings of this program, by address and length.
    fixed: [FxHashMap<u64, u64>; 4],
    /// The fields of an `InternedData` with those that are new since the last packet.
    pub news: Vec<u8>,
}

impl Strings {
    #[inline]
    pub fn write(&mut self, out: &mut Vec<u8>, table: Table, string: &str) {
        let iid = self.intern(table, string);
        refer(out, table, iid, string);
    }

    #[inline(always)]
    pub fn write_fixed(&mut self, out: &mut Vec<u8>, table: Table, string: &'static str) {
        let key = (string.as_ptr().addr() ^ string.len().rotate_right(16)) as u64;
        let iid = self.fixed[table as usize].get(&key).copied().or_else(|| self.add_fixed(key, table, string));
        refer(out, table, iid, string);
    }

    #[cold]
    fn add_fixed(&mut self, key: u64, table: Table, string: &str) -> Option<u64> {
        let iid = self.intern(table, string)?;
        self.fixed[table as usize].insert(key, iid);
        Some(iid)
    }

    #[inline]
    fn intern(&mut self, table: Table, string: &str) -> Option<u64> {
        let hash = xxhash_rust::xxh3::xxh3_64(string.as_bytes());
        let place = self.tables[table as usize].get(&hash).copied().or_else(|| self.add(table, hash, string))?;
        Some(iid(place))
    }

    #[cold]
    fn add(&mut self, table: Table, hash: u64, string: &str) -> Option<usize> {
        let known = &mut self.tables[table as usize];
        let place = known.len();
        if place >= MAX_INTERNED || string.len() > MAX_INTERNED_BYTES {
            return None;
        }
        known.insert(hash, place);
        nested(&mut self.news, interned::TABLES[table as usize], |out| {
            number(out, interned::IID, iid(place));
            text(out, interned::TEXT, string);
        });
        Some(place)
    }

    /// The fields of a `DebugAnnotation` that hold its value.
    fn write_value(&mut self, out: &mut Vec<u8>, value: &Value) {
        match value {
            Value::Bool(truth) => number(out, annotation::BOOL_VALUE, u64::from(*truth)),
            Value::Unsigned(value) => number(out, annotation::UINT_VALUE, *value),
            Value::Signed(value) => number(out, annotation::INT_VALUE, *value as u64),
            Value::Null => self.write_fixed(out, Table::AnnotationValues, "NULL"),
            Value::Name(name) => self.write_fixed(out, Table::AnnotationValues, name),
            Value::Text { text, len } if *len == text.len() => self.write(out, Table::AnnotationValues, text),
            Value::Fields(fields) if !fields.is_empty() => {
                fields.iter().for_each(|(name, value)| self.entry(out, name, value))
            }
            Value::List(items) if !items.is_empty() => {
                items.iter().for_each(|item| nested(out, annotation::ARRAY_VALUES, |out| self.write_value(out, item)))
            }
            _ => nested(out, annotation::STRING_VALUE, |out| _ = value.write(&mut Utf8(out))),
        }
    }
}

/// 0 is no valid one.
fn iid(place: usize) -> u64 {
    place as u64 + 1
}

#[inline(always)]
fn refer(out: &mut Vec<u8>, table: Table, iid: Option<u64>, string: &str) {
    let (by_number, in_full) = match table {
        Table::Categories => (event::CATEGORY_IIDS, event::CATEGORIES),
        Table::EventNames => (event::NAME_IID, event::NAME),
        Table::AnnotationNames => (annotation::NAME_IID, annotation::NAME),
        Table::AnnotationValues => (annotation::STRING_VALUE_IID, annotation::STRING_VALUE),
    };
    match iid {
        Some(iid) => number(out, by_number, iid),
        None => text(out, in_full, string),
    }
}

impl Format for Strings {
    #[inline]
    fn write(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value) {
        nested(out, event::DEBUG_ANNOTATIONS, |out| {
            self.write_fixed(out, Table::AnnotationNames, name);
            self.write_value(out, value);
        });
    }

    #[inline(always)]
    fn number(&mut self, out: &mut Vec<u8>, name: &'static str, value: u64) {
        nested(out, event::DEBUG_ANNOTATIONS, |out| {
            self.write_fixed(out, Table::AnnotationNames, name);
            number(out, annotation::UINT_VALUE, value);
        });
    }

    #[inline]
    fn group(&mut self, out: &mut Vec<u8>, name: &'static str, write: impl FnOnce(&mut Self, &mut Vec<u8>)) {
        nested(out, event::DEBUG_ANNOTATIONS, |out| {
            self.write_fixed(out, Table::AnnotationNames, name);
            let before = out.len();
            write(self, out);
            // An annotation must have a value.
            if out.len() == before {
                self.write_value(out, &Value::Fields(Vec::new()));
            }
        });
    }

    fn entry(&mut self, out: &mut Vec<u8>, name: &Text, value: &Value) {
        nested(out, annotation::DICT_ENTRIES, |out| {
            self.write(out, Table::AnnotationNames, name);
            self.write_value(out, value);
        })
    }
}
