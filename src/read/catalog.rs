//! The functions, call sites and threads that the calls read so far have named.

use std::sync::LazyLock;

use cltrace_schema::api::{Function, Kind};
use cltrace_schema::format::{Frame, Malformed, decode};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Origin;
use crate::units::Text;

/// The most distinct signatures in the traces that one command reads.
const MAX_FUNCTIONS: usize = 4096;

/// One function, called from one address in one process.
#[derive(Clone)]
pub struct Site {
    /// Its index in [`Catalog::sites`].
    pub number: usize,
    pub function: &'static Function,
    /// The index of the function's kernel parameter.
    pub kernel: Option<usize>,
    pub process: usize,
    pub frame: Frame,
}

#[derive(Clone)]
pub struct Thread {
    /// Its index in [`Catalog::threads`].
    pub number: usize,
    pub process: usize,
    pub tid: u32,
    pub name: Text,
}

#[derive(Default)]
pub struct Catalog {
    pub sites: Vec<Site>,
    pub threads: Vec<Thread>,
    site_numbers: FxHashMap<(usize, usize, Frame), u32>,
    thread_numbers: FxHashMap<(usize, u32), u32>,
}

impl Catalog {
    pub fn site(&self, origin: Origin) -> &Site {
        &self.sites[origin.site as usize]
    }

    /// Returns the thread's number. A thread that is renamed keeps its latest name.
    pub(super) fn thread(&mut self, process: usize, tid: u32, name: &[u8]) -> u32 {
        let number = *self.thread_numbers.entry((process, tid)).or_insert_with(|| {
            self.threads.push(Thread { number: self.threads.len(), process, tid, name: Text::default() });
            self.threads.len() as u32 - 1
        });
        self.threads[number as usize].name = Text::from_bytes(name);
        number
    }
}

/// The catalog, as the decoder of one process's blocks sees it.
pub(super) struct ForProcess<'a>(pub &'a mut Catalog, pub usize);

impl decode::Catalog for ForProcess<'_> {
    fn function(&mut self, signature: &str) -> Result<&'static Function, Malformed> {
        static KNOWN: LazyLock<Mutex<FxHashMap<&str, Option<&Function>>>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock();
        if !known.contains_key(signature) && known.len() < MAX_FUNCTIONS {
            let signature = &*signature.to_owned().leak();
            known.insert(signature, Function::parse(signature).ok().map(|function| &*Box::leak(Box::new(function))));
        }
        known.get(signature).copied().flatten().ok_or(Malformed)
    }

    fn site(&mut self, function: &'static Function, frame: Frame) -> u32 {
        let ForProcess(Catalog { sites, site_numbers, .. }, process) = self;
        *site_numbers.entry((*process, std::ptr::from_ref(function).addr(), frame)).or_insert_with(|| {
            let kernel = function.handle(Kind::Kernel);
            sites.push(Site { number: sites.len(), function, kernel, process: *process, frame });
            sites.len() as u32 - 1
        })
    }
}
