//! Turns addresses into frames, and says which modules the trace has not heard of yet.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use cltrace_schema::format::Frame;
use cltrace_schema::format::facts::{Build, Fact, Module};
use rustc_hash::FxHashMap;

use super::loaded::{self, Loaded};
use crate::inside::options::OPTIONS;

struct Placed {
    range: Range<usize>,
    bias: usize,
    id: u32,
}

#[derive(Default)]
pub struct Modules {
    ids: FxHashMap<Module, u32>,
    placed: Vec<Placed>,
    unloads: u64,
}

impl Modules {
    /// The frames of `addresses`. A fact about each new module goes to `news`.
    pub fn frames(&mut self, addresses: &[usize], news: &mut Vec<Fact>) -> Vec<Frame> {
        let unloads = loaded::unloads();
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.placed.clear();
        }
        let frame = |address: &usize| match self.place(*address, news) {
            Some(placed) => Frame { module: placed.id, offset: address.wrapping_sub(placed.bias) as u64 },
            None => Frame { module: 0, offset: *address as u64 },
        };
        addresses.iter().map(frame).collect()
    }

    fn place(&mut self, address: usize, news: &mut Vec<Fact>) -> Option<&Placed> {
        if let Some(known) = self.placed.iter().position(|placed| placed.range.contains(&address)) {
            return self.placed.get(known);
        }
        let loaded = loaded::containing(address)?;
        let next = self.ids.len() as u32 + 1;
        let id = *self.ids.entry(identify(&loaded)).or_insert_with_key(|module| {
            news.push(Fact::Module { id: next, module: module.clone() });
            next
        });
        self.placed.push(Placed { range: loaded.range, bias: loaded.bias, id });
        self.placed.last()
    }
}

pub fn executable() -> PathBuf {
    // `/proc/self/exe` is gone once `main` has called `pthread_exit`.
    std::fs::read_link("/proc/thread-self/exe").or_else(|_| std::env::current_exe()).unwrap_or_default()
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
