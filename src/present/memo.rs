//! Most values are the same as in the last call from their site, and copying their bytes is several
//! times faster than formatting them again.

use crate::analyse::value::Value;

/// How a named value becomes bytes. The same name and value may always be given the same bytes.
pub trait Format {
    fn write(&mut self, out: &mut Vec<u8>, name: &'static str, value: &Value);
}

/// For each site, how each field of its last call was written.
#[derive(Default)]
pub struct Memo(Vec<Vec<Written>>);

struct Written {
    name: &'static str,
    /// A number that decided the value, or else the value.
    key: Option<u64>,
    value: Value,
    bytes: Vec<u8>,
}

/// Writes the fields of one call, in the same order as for the last.
pub struct Fields<'a, F> {
    pub out: &'a mut Vec<u8>,
    pub format: &'a mut F,
    written: &'a mut Vec<Written>,
    next: usize,
}

impl Memo {
    #[inline]
    pub fn fields<'a, F>(&'a mut self, site: usize, out: &'a mut Vec<u8>, format: &'a mut F) -> Fields<'a, F> {
        if self.0.len() <= site {
            self.0.resize_with(site + 1, Vec::new);
        }
        Fields { out, format, written: &mut self.0[site], next: 0 }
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
    #[inline]
    pub fn keyed(&mut self, name: &'static str, key: u64, value: impl FnOnce() -> Value) {
        match self.written.get(self.next) {
            Some(last) if std::ptr::eq(last.name, name) && last.key == Some(key) => {}
            _ => self.write(name, Some(key), value()),
        }
        self.copy();
    }

    /// For a value that is seldom the same twice.
    #[inline]
    pub fn fresh(&mut self, name: &'static str, value: Value) {
        self.format.write(self.out, name, &value);
    }

    #[inline(never)]
    fn write(&mut self, name: &'static str, key: Option<u64>, value: Value) {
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

/// The key of a call's status.
#[inline]
pub fn key(status: Option<i32>) -> u64 {
    status.map_or(u64::MAX, |status| (status as u32).into())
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
        (Value::Fields(one), Value::Fields(other)) => {
            let is_same_field = |(one, other): (&(_, _), &(_, _))| is_same(&one.1, &other.1) && one.0 == other.0;
            one.len() == other.len() && one.iter().rev().zip(other.iter().rev()).all(is_same_field)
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
            let scale = Value::Fields(vec![("scale".into(), Value::Single(number))]);
            memo.fields(0, &mut out, &mut Members).put("args", scale);
        }
        assert_eq!(out, br#""args":{"scale":0.0},"args":{"scale":-0.0},"args":{"scale":-0.0},"#);
    }
}
