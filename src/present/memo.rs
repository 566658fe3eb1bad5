//! Most values are the same as in the last call from their site, and copying their bytes is several
//! times faster than formatting them again.

use std::rc::Rc;

use crate::analyse::arguments;
use crate::analyse::model::kernel::{Argument, Entry, Kernel};
use crate::analyse::value::{Key, Value};
use crate::units::Text;

static NAMELESS: &str = "";

/// How a named value becomes bytes. The same name and value may always be given the same bytes.
pub trait Format {
    fn write(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value);
    /// A field that is made of the entries that `write` appends.
    fn group(&mut self, out: &mut Vec<u8>, name: &'static str, write: impl FnOnce(&mut Self, &mut Vec<u8>));
    fn entry(&mut self, out: &mut Vec<u8>, name: &Text, value: &Value);
}

/// For each site, how each field of its last call was written.
#[derive(Default)]
pub struct Memo(Vec<(Vec<Written>, Launched)>);

/// The kernel of a site's last launch, and how each of its arguments was written.
#[derive(Default)]
struct Launched {
    entry: Option<Rc<Entry>>,
    arguments: Vec<(Option<Argument>, Vec<u8>)>,
}

struct Written {
    name: &'static str,
    /// What decided the value, or else the value.
    key: Option<Key>,
    value: Value,
    bytes: Vec<u8>,
}

/// Writes the fields of one call, in the same order as for the last.
pub struct Fields<'a, F> {
    pub out: &'a mut Vec<u8>,
    pub format: &'a mut F,
    written: &'a mut Vec<Written>,
    launched: &'a mut Launched,
    next: usize,
}

impl Memo {
    #[inline]
    pub fn fields<'a, F>(&'a mut self, site: usize, out: &'a mut Vec<u8>, format: &'a mut F) -> Fields<'a, F> {
        if self.0.len() <= site {
            self.0.resize_with(site + 1, Default::default);
        }
        let (written, launched) = &mut self.0[site];
        Fields { out, format, written, launched, next: 0 }
    }
}

impl<F: Format> Fields<'_, F> {
    #[inline]
    pub fn put(&mut self, name: &'static str, value: Value) {
        match self.written.get(self.next) {
            Some(last) if std::ptr::eq(last.name, name) && last.key.is_none() && is_same(&last.value, &value) => {}
            _ => self.write(name, None, value),
        }
        self.copy();
    }

    /// For a value that is the same whenever `key` is.
    #[inline(always)]
    pub fn keyed(&mut self, name: &'static str, key: impl Into<Key>, value: impl FnOnce() -> Value) {
        let key = key.into();
        if !self.is_unchanged(name, key) {
            self.write(name, Some(key), value());
        }
        self.copy();
    }

    /// For text that is no field, and is the same whenever `key` is.
    #[inline(always)]
    pub fn verbatim(&mut self, key: Key, text: impl FnOnce() -> String) {
        if !self.is_unchanged(NAMELESS, key) {
            let written = Written { name: NAMELESS, key: Some(key), value: Value::Null, bytes: text().into() };
            self.written.truncate(self.next);
            self.written.push(written);
        }
        self.copy();
    }

    #[inline(always)]
    fn is_unchanged(&self, name: &'static str, key: Key) -> bool {
        self.written.get(self.next).is_some_and(|last| std::ptr::eq(last.name, name) && last.key == Some(key))
    }

    pub fn kernel_arguments(&mut self, name: &'static str, kernel: &Kernel) {
        let Launched { entry, arguments: last } = self.launched;
        let is_same_kernel = entry.as_ref().is_some_and(|entry| Rc::ptr_eq(entry, &kernel.entry));
        *entry = Some(kernel.entry.clone());
        last.resize_with(kernel.arguments.len(), Default::default);
        self.format.group(self.out, name, |format, out| {
            for (index, (argument, (last, bytes))) in kernel.arguments.iter().zip(last).enumerate() {
                if !is_same_kernel || last.as_ref() != Some(argument) {
                    let (name, value) = arguments::at(kernel, index);
                    bytes.clear();
                    format.entry(bytes, &name, &value);
                    *last = Some(argument.clone());
                }
                out.extend_from_slice(bytes);
            }
        });
    }

    /// For a value that is seldom the same twice.
    #[inline]
    pub fn fresh(&mut self, name: &'static str, value: Value) {
        self.format.write(self.out, name, &value);
    }

    #[inline(never)]
    fn write(&mut self, name: &'static str, key: Option<Key>, value: Value) {
        if self.next == self.written.len() {
            self.written.push(Written { name, key, value: Value::Null, bytes: Vec::new() });
        }
        let written = &mut self.written[self.next];
        written.bytes.clear();
        self.format.write(&mut written.bytes, name, &value);
        (written.name, written.key, written.value) = (name, key, value);
    }

    #[inline]
    fn copy(&mut self) {
        self.out.extend_from_slice(&self.written[self.next].bytes);
        self.next += 1;
    }
}

/// Unlike `==`, it tells -0.0 from 0.0.
#[inline]
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => one == other,
        _ => is_wholly_same(one, other),
    }
}

fn is_wholly_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Single(one), Value::Single(other)) => one.to_bits() == other.to_bits(),
        (Value::Float(one), Value::Float(other)) => one.to_bits() == other.to_bits(),
        (Value::List(one), Value::List(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_same(one, other))
        }
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::present::json::Members;

    #[test]
    fn a_value_that_only_compares_equal_is_written_again() {
        let (mut memo, mut out) = (Memo::default(), Vec::new());
        for number in [0.0, -0.0, -0.0] {
            memo.fields(0, &mut out, &mut Members).put("scale", Value::List(vec![Value::Single(number)]));
        }
        assert_eq!(out, br#""scale":[0.0],"scale":[-0.0],"scale":[-0.0],"#);
    }
}
