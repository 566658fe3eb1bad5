//! Reduces a call to a number that is the same in two runs that behave alike.

use std::hash::{Hash, Hasher};

use cltrace_schema::api::{Element, Function, Param, Shape};
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use rustc_hash::{FxHashMap, FxHasher};

use super::Ignored;
use crate::analyse::model::detail::Detail;
use crate::analyse::model::objects::Object;
use crate::analyse::model::program::Program;
use crate::analyse::source::types::Layout;
use crate::analyse::walk::Step;

/// They follow from the lengths of paths, names and binaries.
const INCIDENTAL: [&str; 5] = ["param_value_size", "num_entries", "count", "lengths", "length"];
/// Where Linux puts a process's heap, libraries and stacks.
const ADDRESSES: std::ops::Range<u64> = 1 << 44..1 << 48;

#[derive(Clone, Copy)]
enum Part {
    Number,
    Handle,
    /// Only whether it is NULL.
    Presence,
    Pointee,
    Text,
    Options,
    Properties,
    Code,
    KernelArgument,
}

/// The parameters of one function that count.
pub struct Recipe {
    parts: Vec<(usize, Part)>,
    seed: u64,
    minds_sizes: bool,
}

impl Recipe {
    pub fn new(function: &Function, ignored: &Ignored) -> Recipe {
        let part = |(index, param): (usize, &Param)| {
            let part = match (param.ty.element, param.ty.shape) {
                _ if ignored.has(param.name) || INCIDENTAL.contains(&param.name) => return None,
                _ if param.out => param.effect.map(|_| Part::Presence)?,
                (_, Shape::ErrorCode) | (Element::ImageDesc | Element::Info, _) => return None,
                (Element::Handle(_), Shape::Value) => Part::Handle,
                (Element::Handle(_) | Element::Pointer, _) => Part::Presence,
                (_, Shape::Value) => Part::Number,
                (_, Shape::String) if param.name == "options" => Part::Options,
                (_, Shape::String) => Part::Text,
                (_, Shape::Properties(_)) => Part::Properties,
                (Element::Text | Element::Blob, _) => Part::Code,
                (Element::KernelArg, _) => Part::KernelArgument,
                // A fill colour and a native kernel's arguments are partly padding.
                _ if ["fill_color", "args"].contains(&param.name) => return None,
                _ => Part::Pointee,
            };
            Some((index, part))
        };
        Recipe {
            parts: function.params.iter().enumerate().filter_map(part).collect(),
            seed: hash_of(function.name),
            minds_sizes: !ignored.has("size"),
        }
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    #[inline]
    pub fn apply(&self, step: &Step, codes: &mut Codes) -> u64 {
        let mut hasher = FxHasher::with_seed(self.seed as usize);
        hasher.write_i32(step.status().unwrap_or(i32::MAX));
        let describe = |object: Option<&Object>, hasher: &mut FxHasher| match object.map(|object| &object.detail) {
            Some(Detail::Memory(memory)) if self.minds_sizes => hasher.write_u64(memory.size),
            Some(Detail::Kernel(kernel)) => hasher.write_u64(kernel.entry.hash),
            _ => {}
        };
        for &(index, part) in &self.parts {
            let (value, name) = (step.args[index], step.function().params[index].name);
            let bytes = || if let Cell::Bytes(bytes) = step.cell(index) { bytes } else { &[] };
            match part {
                Part::Number => hasher.write_u64(value),
                Part::Handle => describe(step.model.objects.get(value), &mut hasher),
                Part::Presence => hasher.write_u8((value != 0).into()),
                Part::Pointee => hasher.write(bytes()),
                Part::Text => step.text(name).hash(&mut hasher),
                Part::Options => portable_options(&step.text(name).unwrap_or_default()).hash(&mut hasher),
                Part::Properties => step
                    .words(name)
                    .into_iter()
                    .flatten()
                    .filter(|word| *word < 1 << 20)
                    .for_each(|word| hasher.write_u64(word)),
                Part::Code => step
                    .model
                    .objects
                    .created(step.program())
                    .and_then(Object::program)
                    .map(|program| codes.of(program))
                    .hash(&mut hasher),
                Part::KernelArgument => match bytes() {
                    bytes @ [_, _, _, _, _, _, _, _] => match step.model.objects.get(word(bytes)) {
                        None if !ADDRESSES.contains(&word(bytes)) && !is_struct(step) => hasher.write(bytes),
                        object => describe(object, &mut hasher),
                    },
                    bytes if bytes.len() < 8 => hasher.write_u64(word(bytes)),
                    bytes => hasher.write(bytes.get(..meaningful_len(step)).unwrap_or_default()),
                },
            }
        }
        hasher.finish()
    }
}

fn layout(step: &Step) -> Option<Layout> {
    step.model.kernel_of(step)?.entry.parameter(step.at(1) as usize)?.layout
}

fn is_struct(step: &Step) -> bool {
    matches!(layout(step), Some(Layout::Compound { .. }))
}

/// A struct's padding, and a vector's fourth lane of three, hold whatever was on the stack.
fn meaningful_len(step: &Step) -> usize {
    if let Some(Layout::Numeric(numeric)) = layout(step) { numeric.width * numeric.lanes } else { 0 }
}

pub fn hash_of(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// Build options with a mark in place of each absolute path.
pub fn portable_options(options: &str) -> String {
    let words = shlex::split(options).unwrap_or_else(|| options.split_whitespace().map(str::to_owned).collect());
    let portable = |word: String| match word.find('/') {
        Some(at)
            if ["", "-I"].contains(&&word[..at]) || word[..at].trim_end_matches(['"', '\'', '\\']).ends_with('=') =>
        {
            format!("{}<path>", &word[..at])
        }
        _ => word,
    };
    words.into_iter().map(portable).collect::<Vec<_>>().join(" ")
}

/// A hash of each program's code, by the hash of its exact bytes.
#[derive(Default)]
pub struct Codes(FxHashMap<u64, u64>);

impl Codes {
    /// 0 for a binary.
    pub fn of(&mut self, program: &Program) -> u64 {
        let Some(source) = program.source() else { return program.fingerprint().unwrap_or(0) };
        // pyopencl appends a line with a random name, and a checkout may have other line ends.
        let steady = || {
            source
                .text()
                .lines()
                .filter(|line| !line.is_empty() && !line.contains("pyopencl_defeat_cache"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        *self.0.entry(source.hash).or_insert_with(|| hash_of(&steady()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absolute_paths_in_options_do_not_count() {
        let options = r#"-I /home/a -I/b -I "/c d" -D ROOT=/e -DF=\"/g\" -I kernels/x -D HALF=1/2"#;
        assert_eq!(
            portable_options(options),
            r#"-I <path> -I<path> -I <path> -D ROOT=<path> -DF="<path> -I kernels/x -D HALF=1/2"#
        );
    }
}
