//! A run's programs and captured launches, as files for people and for `--override`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use cltrace_schema::format::evidence::CapturedArgument;
use serde_json::json;

use crate::analyse::captures::{Array, Capture};
use crate::analyse::programs::key;
use crate::model::arguments;
use crate::model::kernel::Argument;
use crate::model::program::{Code, Program};
use crate::model::source::types::Class;
use crate::model::value::{Value, named};
use crate::present::json;
use crate::read::Trace;

/// The contents of files, by their relative paths.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// Makes a name from a trace safe to use as one component of a path.
fn safe_name(name: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_.+-".contains(character);
    let name: String =
        name.chars().take(80).map(|character| if is_plain(character) { character } else { '_' }).collect();
    if name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_') {
        name
    } else {
        format!("_{name}")
    }
}

/// Makes a path from a trace relative, so that it cannot lead out of a folder.
pub fn inside(path: &str) -> PathBuf {
    let parts = Path::new(path)
        .components()
        .filter_map(|part| if let Component::Normal(name) = part { name.to_str() } else { None });
    let path: PathBuf = parts.take(20).map(safe_name).collect();
    if path.as_os_str().is_empty() { "_".into() } else { path }
}

pub fn add_programs(files: &mut Files, programs: &[Rc<Program>], trace: &Trace) {
    let mut labels = BTreeMap::new();
    for program in programs {
        let first_kernel = program.build.as_ref().and_then(|build| build.kernel_names.as_ref()?.first());
        let label =
            labels.entry(key(program, None)).or_insert_with(|| safe_name(first_kernel.map_or("program", |name| name)));
        let mut add = |key: &str, ending: &str, bytes: &[u8]| {
            _ = files.insert(format!("{label}-{key}{ending}").into(), bytes.to_vec())
        };
        match &program.code {
            Code::Source(source) => add(&key(program, None), ".cl", &source.bytes),
            Code::Il(il) => add(&key(program, None), ".spv", il),
            _ => {}
        }
        let Some(build) = &program.build else { continue };
        let stem = key(program, Some(build));
        add(&stem, ".options", format!("{}\n", &*build.options).as_bytes());
        let logs: String = build.logs.iter().map(|log| format!("== {}\n{}\n", &*log.device_name, &*log.text)).collect();
        add(&stem, ".log", logs.as_bytes());
        for (number, binary) in build.binaries.iter().filter_map(|key| trace.blob(*key)).enumerate() {
            add(&stem, &format!(".{number}.bin"), &binary);
        }
        let folder = PathBuf::from(format!("{label}-{stem}.include"));
        files.extend(
            build
                .includes
                .iter()
                .filter_map(|(name, file)| Some((folder.join(inside(name)), file.as_ref()?.bytes.clone()))),
        );
    }
}

pub fn add_capture(files: &mut Files, capture: &Capture, trace: &Trace) -> Result<()> {
    let Ok(launch) = &capture.launch else { return Ok(()) };
    let stem = format!("{}.{}", safe_name(&capture.entry.symbol), capture.nth);
    // Each process of a job captures its own launch.
    let mut folders = (1..).map(|copy| PathBuf::from(if copy == 1 { stem.clone() } else { format!("{stem}.{copy}") }));
    let folder = folders.find(|folder| !files.contains_key(&folder.join("launch.json"))).unwrap_or_default();
    let (before, after) = capture.contents(trace)?;
    for array in capture.arrays() {
        for (moment, storages) in [("before", Some(&before)), ("after", after.as_ref())] {
            let name = format!("{}-{}.{moment}.npy", array.index, safe_name(&array.name));
            files.extend(
                storages
                    .map(|storages| (folder.join(name), npy(&array, &storages[array.storage][array.range.clone()]))),
            );
        }
    }
    let describe = |(index, argument): (usize, &CapturedArgument)| {
        let parameter = capture.entry.parameter(index);
        let value = match *argument {
            CapturedArgument::Bytes(ref bytes) => {
                json!(arguments::decode(&Argument::Long(bytes[..].into()), parameter))
            }
            CapturedArgument::Size(size) => json!(arguments::decode(&Argument::Size(size), parameter)),
            CapturedArgument::Memory { storage, origin, size } => {
                json!({"storage": storage, "origin": origin, "bytes": size})
            }
            CapturedArgument::Sampler { is_normalized, addressing, filter } => {
                json!([
                    Value::Bool(is_normalized != 0),
                    named("addressing_mode", addressing.into()),
                    named("filter_mode", filter.into())
                ])
            }
        };
        json!({"name": capture.argument_name(index), "type": parameter.map(|parameter| &parameter.type_name), "value": value})
    };
    let arguments: Vec<_> = launch.arguments.iter().enumerate().map(describe).collect();
    let description = json!({"kernel": capture.entry.name, "offset": launch.offset, "global": launch.global, "local": launch.local, "arguments": arguments});
    Ok(json::write_line(files.entry(folder.join("launch.json")).or_default(), &description)?)
}

/// Version 1.0 of NumPy's format.
fn npy(array: &Array, bytes: &[u8]) -> Vec<u8> {
    const START: &[u8] = b"\x93NUMPY\x01\x00";
    let class = match array.element.class {
        Class::Signed => 'i',
        Class::Unsigned => 'u',
        Class::Float => 'f',
    };
    let shape: String = array.shape.iter().map(|side| format!("{side},")).collect();
    let header = format!("{{'descr': '<{class}{}', 'fortran_order': False, 'shape': ({shape})}}", array.element.width);
    let len = (START.len() + 2 + header.len() + 1).next_multiple_of(64) - START.len() - 2;
    [START, &(len as u16).to_le_bytes(), format!("{header:0$}\n", len - 1).as_bytes(), bytes].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_the_folder() {
        let paths = ["../../etc/passwd", "/abs/x.h", "a/./..", "..", "-rf \n", ".hidden/é"].map(inside);
        assert_eq!(paths, ["etc/passwd", "abs/x.h", "a", "_", "_-rf__", "_.hidden/_"].map(PathBuf::from));
    }
}
