//! Turns addresses into frames, and says which modules the trace has not heard of yet.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use cltrace_schema::format::Frame;
use cltrace_schema::format::facts::{Build, Fact, Module};
use rustc_hash::FxHashMap;

use crate::inside::options::OPTIONS;
use crate::inside::sys::loaded;
use crate::inside::sys::loaded::Loaded;

struct MappedModule {
    range: Range<usize>,
    bias: usize,
    id: u32,
}

#[derive(Default)]
pub struct Modules {
    ids: FxHashMap<Module, u32>,
    mapped: Vec<MappedModule>,
    unloads: u64,
}

impl Modules {
    /// The frames of `addresses`. A fact about each new module goes to `new_facts`.
    pub fn frames(&mut self, addresses: &[usize], new_facts: &mut Vec<Fact>) -> Vec<Frame> {
        let unloads = loaded::unloads();
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.mapped.clear();
        }
        let frame = |address: &usize| match self.module_at(*address, new_facts) {
            Some(mapped) => Frame { module: mapped.id, offset: address.wrapping_sub(mapped.bias) as u64 },
            None => Frame { module: 0, offset: *address as u64 },
        };
        addresses.iter().map(frame).collect()
    }

    fn module_at(&mut self, address: usize, new_facts: &mut Vec<Fact>) -> Option<&MappedModule> {
        if let Some(known) = self.mapped.iter().position(|mapped| mapped.range.contains(&address)) {
            return self.mapped.get(known);
        }
        let loaded = loaded::containing(address)?;
        let next = self.ids.len() as u32 + 1;
        let id = *self.ids.entry(identify(&loaded)).or_insert_with_key(|module| {
            new_facts.push(Fact::Module { id: next, module: module.clone() });
            next
        });
        self.mapped.push(MappedModule { range: loaded.range, bias: loaded.bias, id });
        self.mapped.last()
    }
}

pub fn executable() -> PathBuf {
    // `/proc/self/exe` is gone once `main` has called `pthread_exit`. Under qemu, the thread's link names the emulator.
    std::env::current_exe().or_else(|_| std::fs::read_link("/proc/thread-self/exe")).unwrap_or_default()
}

fn identify(loaded: &Loaded) -> Module {
    let path = match Path::new(OsStr::from_bytes(loaded.name.to_bytes())) {
        name if name.as_os_str().is_empty() => executable(),
        // A relative name held in the directory where the module was opened, which may have changed.
        name => name.canonicalize().unwrap_or_else(|_| OPTIONS.started_in.join(name)),
    };
    let of_file = || path.metadata().as_ref().map(Build::of_file).unwrap_or_default();
    let build = loaded.build_id.clone().map_or_else(of_file, Build::Id);
    Module { path: path.into_os_string().into_vec(), build }
}
