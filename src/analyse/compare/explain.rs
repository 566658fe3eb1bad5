//! Says which values differ between two calls of one function.

use cltrace_schema::format::bytes::word;
use serde::Serialize;

use super::bytes::{ArgumentFormats, clear_incidental, looks_like_address};
use super::code::{portable_options, stable_lines};
use super::signature::{ComparedParams, Part, used_color};
use super::{Ignored, bytes};
use crate::model::arguments;
use crate::model::command::Work;
use crate::model::kernel::{Argument, Entry};
use crate::model::objects::Object;
use crate::model::program::Code;
use crate::model::role::Role;
use crate::model::value::{Value, ValueDecoder};
use crate::units::{Nanos, Status, Text};
use crate::walk::Step;

const MAX_CHANGES: usize = 6;
/// The most bytes that are shown of a run of bytes, and the most characters of a text.
const MAX_BYTES: usize = 16;
const MAX_CHARACTERS: usize = 160;

/// A call's values by name, as far as they count.
pub type Fields = Vec<(String, Field)>;

#[derive(Debug, Clone, PartialEq)]
pub enum Field {
    Shown(String),
    Bytes { bytes: Vec<u8>, may_have_padding: bool },
    Source(String),
}

#[derive(Debug, Clone, Serialize)]
pub struct ValueChange {
    pub what: Text,
    pub a: Text,
    pub b: Text,
}

/// What is needed to describe the calls of one run.
pub struct Describer<'a> {
    pub ignored: Ignored,
    pub formats: &'a ArgumentFormats,
    /// When each of the run's allocations was made.
    pub allocations: &'a [Nanos],
}

impl Describer<'_> {
    pub fn fields(&self, step: &Step) -> Fields {
        let mut fields = Fields::new();
        for (index, part) in ComparedParams::new(step.function(), &self.ignored).parts {
            self.add_parameter(&mut fields, step, index, part);
        }
        let program = step.model.objects.created(step.program()).and_then(Object::program);
        let build = program.and_then(|program| program.build.as_ref());
        if let Some(build) = build.filter(|_| step.role == Role::Builds && !self.ignored.has("source")) {
            for (name, file) in &build.includes {
                let text = file.as_ref().map(|file| Field::Source(file.text().into_owned()));
                fields.push((format!("the included file {name}"), text.unwrap_or(Field::Shown("not found".into()))));
            }
        }
        if let Some(Work::Launch(launch)) = step.model.enqueued().map(|command| &command.work) {
            for (index, argument) in launch.kernel.arguments.iter().enumerate() {
                self.add_argument(&mut fields, step, &launch.kernel.entry, index, argument);
            }
        }
        let status = step.status().map_or("did not return".to_owned(), |status| Status(status).to_string());
        fields.push(("the status".to_owned(), Field::Shown(status)));
        fields
    }

    fn add_parameter(&self, fields: &mut Fields, step: &Step, index: usize, part: Part) {
        let (name, raw) = (step.function().params[index].name, step.args[index]);
        let decoded = || ValueDecoder { call: step.call, objects: &step.model.objects, limit: 1 << 16 }.argument(index);
        let pointee = || step.bytes(name).unwrap_or_default();
        let program = || step.model.objects.created(step.program()).and_then(Object::program);
        let exactly = |bytes: &[u8]| Field::Bytes { bytes: bytes.to_vec(), may_have_padding: false };
        let field = match part {
            Part::Options => Field::Shown(format!("{:?}", portable_options(&step.text(name).unwrap_or_default()))),
            Part::KernelArgument => {
                let argument = Argument::passed_by(step, &step.model.objects);
                if let Some((kernel, argument)) = step.model.kernel_of(step).zip(argument) {
                    self.add_argument(fields, step, &kernel.entry, step.at(1) as usize, &argument);
                }
                return;
            }
            Part::Number => Field::Shown(decoded().to_string()),
            _ if raw == 0 => Field::Shown("NULL".to_owned()),
            Part::Presence => Field::Shown("not NULL".to_owned()),
            Part::Handle => match step.model.objects.get(raw).and_then(Object::memory) {
                Some(memory) if !self.ignored.has("size") => Field::Shown(format!("{} ({} B)", memory.id, memory.size)),
                _ => Field::Shown(without_addresses(decoded()).to_string()),
            },
            Part::Pointer => Field::Shown(self.pointer(step, raw)),
            Part::Pointers => {
                let each: Vec<_> = pointee().chunks_exact(8).map(|address| self.pointer(step, word(address))).collect();
                Field::Shown(format!("[{}]", each.join(", ")))
            }
            Part::Opaque => return self.add_bytes(fields, step, name.to_owned(), &pointee(), None),
            Part::FillColor => exactly(used_color(step, &pointee())),
            Part::Code => match program().map(|program| &program.code) {
                Some(Code::Source(source)) => {
                    return fields.push(("the source".to_owned(), Field::Source(source.text().into_owned())));
                }
                _ => exactly(&pointee()),
            },
            _ => match without_addresses(decoded()) {
                Value::Bytes(bytes) => exactly(&bytes),
                Value::Fields(members) => {
                    let named =
                        |(member, value): (Text, Value)| (format!("{name}.{member}"), Field::Shown(value.to_string()));
                    return fields.extend(members.into_iter().map(named));
                }
                value => Field::Shown(value.to_string()),
            },
        };
        fields.push((name.to_owned(), field));
    }

    fn add_argument(&self, fields: &mut Fields, step: &Step, kernel: &Entry, index: usize, argument: &Argument) {
        let parameter = kernel.parameter(index);
        if parameter.is_some_and(|parameter| self.ignored.has(&parameter.name)) {
            return;
        }
        let name = parameter.map(|parameter| format!(" ({})", parameter.name)).unwrap_or_default();
        let name = format!("argument {index}{name} of {}", kernel.name);
        match (argument, arguments::decode(argument, parameter)) {
            (Argument::Pointer(address), _) => fields.push((name, Field::Shown(self.pointer(step, *address)))),
            (_, Value::Bytes(_) | Value::Hex(_)) => {
                let bytes = argument.bytes().unwrap_or_default();
                let borrowed = || self.formats.get(&(kernel.hash, index, bytes.len())).cloned();
                self.add_bytes(fields, step, name, bytes, bytes::format(kernel, index, bytes.len()).or_else(borrowed));
            }
            (_, value) => fields.push((name, Field::Shown(value.to_string()))),
        }
    }

    fn add_bytes(
        &self,
        fields: &mut Fields,
        step: &Step,
        name: String,
        bytes: &[u8],
        format: Option<bytes::ArgumentFormat>,
    ) {
        let (mut bytes, mut addresses) = (bytes.to_vec(), Vec::new());
        clear_incidental(&mut bytes, format.as_ref(), step.model, |address| {
            addresses.push(self.pointer(step, address))
        });
        if !addresses.is_empty() {
            fields.push((format!("the addresses in {name}"), Field::Shown(addresses.join(", "))));
        }
        let may_have_padding = format.is_none() && bytes.len() > 4;
        fields.push((name, Field::Bytes { bytes, may_have_padding }));
    }

    fn pointer(&self, step: &Step, address: u64) -> String {
        match (step.model.allocation_at(address), step.model.objects.passed_as(&address.to_le_bytes())) {
            _ if address == 0 => "NULL".to_owned(),
            (Some((start, allocation)), _) => {
                let number = self.allocations.partition_point(|made| *made <= allocation.made.time);
                format!("byte {} of allocation {number}", address - start)
            }
            (_, Some(object)) => object.id.to_string(),
            _ => "an address".to_owned(),
        }
    }
}

fn without_addresses(value: Value) -> Value {
    match value {
        Value::Hex(number) if looks_like_address(number) => Value::Name("an address"),
        Value::Missing { why, .. } => Value::Missing { address: 0, why },
        Value::List(items) => Value::List(items.into_iter().map(without_addresses).collect()),
        Value::Fields(fields) => {
            Value::Fields(fields.into_iter().map(|(name, value)| (name, without_addresses(value))).collect())
        }
        other => other,
    }
}

/// The name without the parameter's name in it, which only one of the runs may know.
fn key(name: &str) -> String {
    let parts = name.split_once(" (").and_then(|(before, rest)| Some((before, rest.split_once(')')?.1)));
    parts.map_or_else(|| name.to_owned(), |(before, after)| format!("{before}{after}"))
}

pub fn changes(a: &Fields, b: &Fields) -> Vec<ValueChange> {
    let by_key = |fields: &'_ Fields| -> rustc_hash::FxHashMap<_, _> {
        fields.iter().enumerate().map(|(index, (name, _))| (key(name), index)).collect()
    };
    let (in_a, in_b, absent) = (by_key(a), by_key(b), Field::Shown("absent".to_owned()));
    let of_a = a.iter().map(|(name, old)| (name, old, in_b.get(&key(name)).map_or(&absent, |index| &b[*index].1)));
    let only_in_b = b.iter().filter(|(name, _)| !in_a.contains_key(&key(name))).map(|(name, new)| (name, &absent, new));
    of_a.chain(only_in_b).filter_map(|(name, old, new)| change(name, old, new)).take(MAX_CHANGES).collect()
}

fn change(name: &str, old: &Field, new: &Field) -> Option<ValueChange> {
    let (what, [a, b]) = match (old, new) {
        (Field::Source(old), Field::Source(new)) => {
            let (mut old, mut new) = (stable_lines(old), stable_lines(new));
            let pairs = std::iter::repeat_with(|| (old.next(), new.next())).take_while(|pair| *pair != (None, None));
            let (old, new) = { pairs }.find(|(old, new)| old.map(|line| line.1) != new.map(|line| line.1))?;
            let lines = [old, new].map(|line| line.map_or("absent", |(_, text)| text.trim()));
            (format!("line {} of {name}", new.or(old)?.0), excerpts(lines))
        }
        (Field::Bytes { bytes: old, may_have_padding }, Field::Bytes { bytes: new, .. }) if old.len() == new.len() => {
            let differs = |index: &usize| old[*index] != new[*index];
            let start = (0..old.len()).find(differs)? / 4 * 4;
            let last = (start..old.len().min(start + MAX_BYTES)).rfind(differs)?;
            let range = start..(last + 1).next_multiple_of(4).min(old.len());
            let part =
                if range.len() < old.len() { format!(", bytes {start} to {}", range.end - 1) } else { String::new() };
            let doubt = if *may_have_padding { " (its layout is unknown, so this may be padding)" } else { "" };
            (format!("{name}{part}{doubt}"), [old, new].map(|bytes| shown_bytes(&bytes[range.clone()])))
        }
        _ => {
            let [old, new] = [old, new].map(|field| match field {
                Field::Shown(text) => text.clone(),
                Field::Bytes { bytes, .. } if bytes.len() <= MAX_BYTES => shown_bytes(bytes),
                Field::Bytes { bytes, .. } => format!("{} bytes", bytes.len()),
                Field::Source(text) => format!("{} bytes of source", text.len()),
            });
            if old == new {
                return None;
            }
            (name.to_owned(), excerpts([&old, &new]))
        }
    };
    Some(ValueChange { what: what.into(), a: a.into(), b: b.into() })
}

fn shown_bytes(bytes: &[u8]) -> String {
    let value = if [1, 2, 4].contains(&bytes.len()) { Value::Hex(word(bytes)) } else { Value::Bytes(bytes.to_vec()) };
    value.to_string()
}

/// The parts of two long texts around their first difference.
fn excerpts(texts: [&str; 2]) -> [String; 2] {
    let common = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
    let skipped = if common < MAX_CHARACTERS * 3 / 4 { 0 } else { common - MAX_CHARACTERS / 4 };
    texts.map(|text| {
        let mut rest = text.chars().skip(skipped);
        let shown: String = rest.by_ref().take(MAX_CHARACTERS).collect();
        format!("{}{shown}{}", if skipped > 0 { "..." } else { "" }, if rest.next().is_some() { "..." } else { "" })
    })
}
