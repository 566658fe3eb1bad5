//! `--override` and `--build-options`: gives the driver edited sources and options in place of the program's own.

use std::ffi::CString;

use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::settings::steering::file_key;
use rustc_hash::FxHashMap;

use super::{Hook, OptionalHook, evidence};
use crate::inside::api::{Call, CallOverrides, Plan, Returned, note, slot};
use crate::inside::options::OPTIONS;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::memory::Memory;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::write::MAX_BLOB;
use crate::inside::write::thread::store_blob;

/// By the handle of each program.
static SOURCES: PerProcess<Lock<FxHashMap<u64, Source>>> = PerProcess::new();

#[derive(Clone, Copy)]
struct Source {
    /// Of the program's own text.
    hash: u64,
    /// The blob of the text that replaced it.
    edited: Option<u64>,
}

#[derive(Default)]
pub struct Overrides {
    /// The source of the program that the call creates.
    source: Option<Source>,
    /// Text that the driver gets in place of the program's, and a pointer to it.
    replacement: Option<Box<(CString, u64)>>,
}

impl OptionalHook for Overrides {
    fn watches(&self, plan: &Plan) -> bool {
        plan.names_objects && (OPTIONS.overrides.is_some() || OPTIONS.build_options.is_some())
    }
}

impl Hook for Overrides {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], _: &mut CallOverrides) {
        match (call.plan.slot, call.plan.options) {
            (Some(slot::clCreateProgramWithSource), _) if OPTIONS.overrides.is_some() => {
                if let Some(pointer) = self.edited_source(call).and_then(|text| self.hold(text)) {
                    passed[1..4].copy_from_slice(&[1, std::ptr::from_ref(pointer) as u64, 0]);
                }
            }
            (Some(slot::clBuildProgram | slot::clCompileProgram), Some(at)) => {
                self.replace_options(call, &mut passed[at])
            }
            _ => {}
        }
    }

    /// A new object takes the place of whatever program had its address.
    unsafe fn after(&mut self, _call: &Call, returned: &mut Returned) {
        if let (handle @ 1.., Some(mut sources)) = (returned.result, SOURCES.get().lock()) {
            sources.remove(&handle);
            sources.extend(self.source.map(|source| (handle, source)));
        }
    }
}

impl Overrides {
    fn edited_source(&mut self, call: &Call) -> Option<Vec<u8>> {
        let own = joined_source(call)?;
        let source = self.source.insert(Source { hash: xxhash_rust::xxh3::xxh3_64(&own), edited: None });
        let text = read(format!("{}.cl", file_key(source.hash, None))).filter(|text| text != without_bom(&own))?;
        source.edited = Some(store_blob(&text)?);
        Some(text)
    }

    /// Also notes what the build gets in place of the program's own source and options.
    fn replace_options(&mut self, call: &Call, pointer: &mut u64) {
        let own = if *pointer == 0 {
            Some(Default::default())
        } else {
            Memory::unproven(call.args).string(*pointer, MAX_BLOB)
        };
        let Some(own) = own else { return };
        let source = SOURCES.get().lock().and_then(|sources| sources.get(&call.args[0]).copied());
        let edited = source.and_then(|source| read(format!("{}.options", file_key(source.hash, Some(&own)))));
        // An editor may have spread the options over several lines.
        let one_line = |text: &[u8]| String::from_utf8_lossy(text).trim().replace("\r\n", " ").replace('\n', " ");
        let edited = edited.map(|text| one_line(&text)).filter(|text| *text != one_line(&own));
        let options = match &OPTIONS.build_options {
            Some(more) => Some(format!("{} {more}", edited.unwrap_or_else(|| one_line(&own))).trim().to_owned()),
            None => edited,
        };
        if let Some(options) = &options {
            let Some(replacement) = self.hold(options.clone().into()) else { return };
            *pointer = *replacement;
        }
        let source = source.and_then(|source| source.edited);
        if source.is_some() || options.is_some() {
            evidence::write_note(note::PROGRAM_REPLACED, call.args[0], Evidence::Replaced { source, options });
        }
    }

    /// Keeps `text` until the call has returned, and gives its address. `None` if it holds a NUL.
    fn hold(&mut self, text: Vec<u8>) -> Option<&u64> {
        let text = CString::new(text).ok()?;
        let address = text.as_ptr() as u64;
        Some(&self.replacement.insert(Box::new((text, address))).1)
    }
}

fn joined_source(call: &Call) -> Option<Vec<u8>> {
    let (&[_, count, strings, lengths, _], memory) = (call.args, Memory::unproven(call.args)) else { return None };
    let lengths = if lengths == 0 { Vec::new() } else { memory.words(lengths, count as usize)? };
    let mut joined = Vec::new();
    for (index, address) in memory.words(strings, count as usize)?.into_iter().enumerate() {
        let text = match lengths.get(index).copied().unwrap_or(0) {
            0 => memory.string(address, MAX_BLOB)?,
            len => memory.bytes(address, len as usize)?,
        };
        joined.extend(text.strip_suffix(b"\0").unwrap_or(&text));
    }
    Some(joined)
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// The file in the folder whose name has this ending.
fn read(ending: String) -> Option<Vec<u8>> {
    let folder = OPTIONS.overrides.as_ref()?;
    IsolatedThread::run(&SignalsBlocked::new(), move || {
        let has_ending = |entry: &std::fs::DirEntry| {
            entry.file_name().to_str().is_some_and(|name| name.ends_with(&ending) && !name.starts_with('.'))
        };
        Some(without_bom(&std::fs::read(folder.read_dir().ok()?.flatten().find(has_ending)?.path()).ok()?).to_vec())
    })
}
