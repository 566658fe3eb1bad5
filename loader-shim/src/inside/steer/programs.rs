//! Gives the driver edited sources and options in place of the program's own.

use std::ffi::CString;

use cltrace_schema::format::bytes::word;
use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::settings::steering::file_key;

use super::Steered;
use crate::inside::evidence;
use crate::inside::options::OPTIONS;
use crate::inside::sys::errand::Errand;
use crate::inside::sys::guard::Quiet;
use crate::inside::wrap::capture::MAX_BLOB;
use crate::inside::wrap::memory::Memory;
use crate::inside::wrap::{Call, Returned, note, notes, slot};

#[derive(Clone, Copy)]
pub struct Source {
    /// Of the program's own text.
    hash: u64,
    /// The blob of the text that took its place.
    edited: Option<u64>,
}

pub fn before(call: &Call, passed: &mut [u64], steered: &mut Steered) -> Option<()> {
    match call.plan.slot? {
        slot::clCreateProgramWithSource if OPTIONS.overrides.is_some() => {
            let own = joined_source(call)?;
            let source = steered.source.insert(Source { hash: xxhash_rust::xxh3::xxh3_64(&own), edited: None });
            let text = read(format!("{}.cl", file_key(source.hash, None))).filter(|text| text != without_mark(&own))?;
            source.edited = Some(evidence::blob(&text)?);
            let pointer = replace(steered, text)?;
            passed[1..4].copy_from_slice(&[1, std::ptr::from_ref(pointer) as u64, 0]);
        }
        slot::clBuildProgram | slot::clCompileProgram
            if OPTIONS.overrides.is_some() || OPTIONS.build_options.is_some() =>
        {
            let at = call.plan.options?;
            let own = if call.args[at] == 0 {
                Default::default()
            } else {
                Memory::unproven(call).string(call.args[at], MAX_BLOB)?
            };
            let source = steered.process.steering.sources.lock()?.get(&call.args[0]).copied();
            let edited = source.and_then(|source| read(format!("{}.options", file_key(source.hash, Some(&own)))));
            // An editor may have spread the options over several lines.
            let one_line = |text: &[u8]| String::from_utf8_lossy(text).trim().replace("\r\n", " ").replace('\n', " ");
            let edited = edited.map(|text| one_line(&text)).filter(|text| *text != one_line(&own));
            let options = match (edited, &OPTIONS.build_options) {
                (edited, Some(more)) => {
                    Some(format!("{} {more}", edited.unwrap_or_else(|| one_line(&own))).trim().to_owned())
                }
                (edited, None) => edited,
            };
            let source = source.and_then(|source| source.edited);
            (source.is_some() || options.is_some()).then_some(())?;
            if let Some(options) = &options {
                passed[at] = *replace(steered, options.clone().into())?;
            }
            notes::write(
                note::PROGRAM_REPLACED,
                &call.args[..1],
                &[],
                evidence::store(|| Some(vec![Evidence::Replaced { source, options }]))?,
            );
        }
        _ => {}
    }
    Some(())
}

/// A new object takes the place of whatever program had its address.
pub fn after(steered: &Steered, returned: &Returned) -> Option<()> {
    let mut sources = steered.process.steering.sources.lock().filter(|_| returned.result != 0)?;
    match steered.source {
        Some(source) => sources.insert(returned.result, source),
        None => sources.remove(&returned.result),
    }
    .map(drop)
}

/// Keeps `text` until the call has returned, and gives its address.
fn replace(steered: &mut Steered, text: Vec<u8>) -> Option<&u64> {
    let text = CString::new(text).ok()?;
    let address = text.as_ptr() as u64;
    Some(&steered.replacement.insert(Box::new((text, address))).1)
}

fn joined_source(call: &Call) -> Option<Vec<u8>> {
    let (&[_, count, strings, lengths, _], memory) = (call.args, Memory::unproven(call)) else { return None };
    let lengths = if lengths == 0 { Default::default() } else { memory.bytes(lengths, 8 * count as usize)? };
    let mut joined = Vec::new();
    for (index, address) in memory.bytes(strings, 8 * count as usize)?.chunks(8).map(word).enumerate() {
        let text = match lengths.get(8 * index..).map_or(0, word) {
            0 => memory.string(address, MAX_BLOB)?,
            len => memory.bytes(address, len as usize)?,
        };
        joined.extend(text.strip_suffix(b"\0").unwrap_or(&text));
    }
    Some(joined)
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// The file in the folder whose name has this ending.
fn read(ending: String) -> Option<Vec<u8>> {
    let folder = OPTIONS.overrides.as_ref()?;
    Errand::run(&Quiet::new(), move || {
        let has_ending = |entry: &std::fs::DirEntry| {
            entry.file_name().to_str().is_some_and(|name| name.ends_with(&ending) && !name.starts_with('.'))
        };
        Some(without_mark(&std::fs::read(folder.read_dir().ok()?.flatten().find(has_ending)?.path()).ok()?).to_vec())
    })
}
