//! Most values are the same as in the last call from their site, and copying their bytes is several
//! times faster than formatting them again.

use std::rc::Rc;

use crate::model::arguments;
use crate::model::kernel::{Argument, Entry, Kernel};
use crate::model::key::Key;
use crate::model::value::Value;
use crate::units::Text;

static NAMELESS: &str = "";

/// How a named value becomes bytes. The same name and value may always be given the same bytes.
pub trait Format {
    fn write(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value);
    #[inline(always)]
    fn number(&mut self, out: &mut Vec<u8>, name: &'static str, number: u64) {
        self.write(out, name, &Value::Unsigned(number));
    }
    /// A field that is made of the entries that `write` appends.
    fn group(&mut self, out: &mut Vec<u8>, name: &'static str, write: impl FnOnce(&mut Self, &mut Vec<u8>));
    fn entry(&mut self, out: &mut Vec<u8>, name: &Text, value: &Value);
}

/// For each site, how its last call was written.
#[derive(Default)]
pub struct Memo {
    sites: Vec<Last>,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Last {
    /// The bytes of all the fields, so that those of one call can be copied together.
    text: Vec<u8>,
    fields: Vec<Written>,
    /// The kernel that it launched, and how each of its arguments was written.
    entry: Option<Rc<Entry>>,
    arguments: Vec<(Option<Argument>, Vec<u8>)>,
}

struct Written {
    name: &'static str,
    /// What decided the value, or else the value.
    key: Option<Key>,
    value: Value,
    /// Where its bytes end in the text.
    end: usize,
}

/// Writes the fields of one call, in the same order as for the last.
pub struct Fields<'a, F> {
    out: &'a mut Vec<u8>,
    format: &'a mut F,
    last: &'a mut Last,
    scratch: &'a mut Vec<u8>,
    next: usize,
    /// How much of the text has gone to `out`.
    copied: usize,
}

impl Memo {
    #[inline(always)]
    pub fn write<F>(&mut self, site: usize, out: &mut Vec<u8>, format: &mut F, write: impl FnOnce(&mut Fields<F>)) {
        if self.sites.len() <= site {
            self.sites.resize_with(site + 1, Last::default);
        }
        let mut fields =
            Fields { out, format, last: &mut self.sites[site], scratch: &mut self.scratch, next: 0, copied: 0 };
        write(&mut fields);
        fields.raw();
    }
}

impl<F> Fields<'_, F> {
    #[inline(always)]
    fn start(&self) -> usize {
        self.last.fields.get(self.next.wrapping_sub(1)).map_or(0, |previous| previous.end)
    }

    /// The output with all fields so far, for what is written anew each time.
    #[inline(always)]
    pub fn raw(&mut self) -> (&mut Vec<u8>, &mut F) {
        let start = self.start();
        if self.copied < start {
            self.out.extend_from_slice(&self.last.text[std::mem::replace(&mut self.copied, start)..start]);
        }
        (self.out, self.format)
    }

    #[inline(always)]
    pub fn out(&mut self) -> &mut Vec<u8> {
        self.raw().0
    }

    /// Passes over the field if `is_same` holds of it.
    #[inline(always)]
    fn keep(&mut self, name: &'static str, is_same: impl FnOnce(&Written) -> bool) -> bool {
        let is_kept =
            self.last.fields.get(self.next).is_some_and(|last| std::ptr::eq(last.name, name) && is_same(last));
        if is_kept {
            self.next += 1;
        }
        is_kept
    }

    /// Passes over the fields whose keys were these numbers, and returns how many. The caller vouches for their names.
    #[inline(always)]
    pub fn keep_numbers(&mut self, numbers: &[u64]) -> usize {
        let pairs = self.last.fields.get(self.next..).unwrap_or_default().iter().zip(numbers);
        let count = pairs.take_while(|(last, number)| last.key.as_ref().is_some_and(|key| key.is(**number))).count();
        self.next += count;
        count
    }

    /// For text that is no field, and is the same whenever `key` is.
    #[inline(always)]
    pub fn verbatim(&mut self, key: Key, text: impl FnOnce() -> String) {
        if !self.keep(NAMELESS, |last| last.key == Some(key)) {
            *self.scratch = text().into();
            self.replace(NAMELESS).key = Some(key);
        }
    }

    /// Puts the scratch bytes in the place of the next field, and passes over that.
    #[inline]
    fn replace(&mut self, name: &'static str) -> &mut Written {
        let (start, bytes, Last { text, fields, .. }) = (self.start(), &self.scratch[..], &mut *self.last);
        if self.next == fields.len() {
            fields.push(Written { name, key: None, value: Value::Null, end: start });
        }
        let (old_end, new_end, length) = (fields[self.next].end, start + bytes.len(), text.len());
        if old_end != new_end {
            text.resize(length.max(length - old_end + new_end), 0);
            text.copy_within(old_end..length, new_end);
            text.truncate(length - old_end + new_end);
            fields[self.next..].iter_mut().for_each(|field| field.end = field.end - old_end + new_end);
        }
        text[start..new_end].copy_from_slice(bytes);
        let written = &mut fields[self.next];
        (written.name, self.next) = (name, self.next + 1);
        written
    }
}

impl<F: Format> Fields<'_, F> {
    #[inline]
    pub fn put(&mut self, name: &'static str, value: Value) {
        if !self.keep(name, |last| last.key.is_none() && is_same(&last.value, &value)) {
            let written = self.rewrite(name, &value);
            (written.key, written.value) = (None, value);
        }
    }

    /// For a value that is the same whenever `key` is.
    #[inline(always)]
    pub fn keyed(&mut self, name: &'static str, key: impl Into<Key>, value: impl FnOnce() -> Value) {
        let key = Some(key.into());
        if !self.keep(name, |last| last.key == key) {
            self.rewrite(name, &value()).key = key;
        }
    }

    #[inline(never)]
    fn rewrite(&mut self, name: &'static str, value: &Value) -> &mut Written {
        self.scratch.clear();
        self.format.write(self.scratch, name, value);
        self.replace(name)
    }

    /// For a value that is seldom the same twice.
    #[inline(always)]
    pub fn fresh(&mut self, name: &'static str, value: u64) {
        let (out, format) = self.raw();
        format.number(out, name, value);
    }

    pub fn kernel_arguments(&mut self, name: &'static str, kernel: &Kernel) {
        self.raw();
        let Last { entry, arguments: last, .. } = self.last;
        let is_same_kernel = entry.as_ref().is_some_and(|entry| Rc::ptr_eq(entry, &kernel.entry));
        let earlier = if is_same_kernel { None } else { entry.replace(kernel.entry.clone()) };
        let is_same_parameter = |index| {
            is_same_kernel
                || earlier.as_ref().is_some_and(|entry| entry.parameter(index) == kernel.entry.parameter(index))
        };
        last.resize_with(kernel.arguments.len(), Default::default);
        self.format.group(self.out, name, |format, out| {
            for (index, (argument, (last, bytes))) in kernel.arguments.iter().zip(last).enumerate() {
                if last.as_ref() != Some(argument) || !is_same_parameter(index) {
                    let (name, value) = arguments::at(kernel, index);
                    bytes.clear();
                    format.entry(bytes, &name, &value);
                    *last = Some(argument.clone());
                }
                out.extend_from_slice(bytes);
            }
        });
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
            memo.write(0, &mut out, &mut Members, |fields| {
                fields.put("scale", Value::List(vec![Value::Single(number)]))
            });
        }
        assert_eq!(out, br#""scale":[0.0],"scale":[-0.0],"scale":[-0.0],"#);
    }

    #[test]
    fn fields_that_grow_shrink_come_and_go_are_written_as_without_a_memo() {
        let (mut memo, mut out, mut plain) = (Memo::default(), Vec::new(), Vec::new());
        for turn in 0..3000u64 {
            let random = xxhash_rust::xxh3::xxh3_64(&turn.to_le_bytes()).to_le_bytes();
            memo.write(turn as usize % 2, &mut out, &mut Members, |fields| {
                for (name, choice) in ["a", "bb", "c", "ddd", "e"].into_iter().zip(random) {
                    let number = 11u64.pow(u32::from(choice) % 3);
                    match choice / 3 % 8 {
                        0 => continue,
                        1 => fields.fresh(name, number),
                        2 => fields.put(name, Value::Unsigned(number)),
                        _ => fields.keyed(name, number, || Value::Unsigned(number)),
                    }
                    Members.write(&mut plain, name, &Value::Unsigned(number));
                }
            });
        }
        assert!(out == plain);
    }
}
