//! How a checkpoint stores what serde alone cannot: values that are shared, and indices into the catalog.
//! What is read back is checked here, so that a changed checkpoint cannot cause a bad index or endless recursion.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use cltrace_schema::api::Function;
use rustc_hash::FxHashMap;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_with::{DeserializeAs, SerializeAs};

use super::{Catalog, Trace};

/// No real chain of shared values is this long.
const MAX_DEPTH: u32 = 12;

/// Serde passes no context to a field, so this lies in a thread-local.
#[derive(Default)]
struct SerdeContext {
    /// The function of each site, and a site of each function by its address.
    functions: Vec<&'static Function>,
    sites: FxHashMap<usize, u32>,
    threads: usize,
    processes: usize,
    /// The number of each shared value that has been written, by its address.
    written: FxHashMap<usize, u32>,
    /// Each that has been read, with the length of the longest chain below it.
    read: Vec<(Rc<dyn Any>, u32)>,
    /// For each value that is being read, outermost first, that length so far.
    reading: Vec<u32>,
}

thread_local! {
    static CONTEXT: RefCell<SerdeContext> = RefCell::default();
}

pub(super) fn encode(catalog: &Catalog, value: &impl Serialize) -> Vec<u8> {
    let sites = catalog.sites.iter().map(|site| (std::ptr::from_ref(site.function).addr(), site.number as u32));
    CONTEXT.set(SerdeContext { sites: sites.collect(), ..SerdeContext::default() });
    postcard::to_stdvec(value).expect("postcard encodes every state")
}

pub(super) fn decode<T: DeserializeOwned>(trace: &Trace, catalog: &Catalog, bytes: &[u8]) -> Option<T> {
    let functions = catalog.sites.iter().map(|site| site.function).collect();
    let (threads, processes) = (catalog.threads.len(), trace.processes.len());
    CONTEXT.set(SerdeContext { functions, threads, processes, ..SerdeContext::default() });
    let value = postcard::from_bytes(bytes).ok();
    CONTEXT.take();
    value
}

fn checked_index<'de, D: Deserializer<'de>>(from: D, count: fn(&SerdeContext) -> usize) -> Result<usize, D::Error> {
    let index = usize::deserialize(from)?;
    if index < CONTEXT.with_borrow(count) { Ok(index) } else { Err(Error::custom("out of range")) }
}

pub fn site<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    checked_index(from, |context| context.functions.len()).map(|site| site as u32)
}

pub fn thread<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    checked_index(from, |context| context.threads)
}

pub fn process<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    checked_index(from, |context| context.processes)
}

/// Stores a function as one of its sites.
pub struct BySite;

impl SerializeAs<&'static Function> for BySite {
    fn serialize_as<S: Serializer>(function: &&'static Function, to: S) -> Result<S::Ok, S::Error> {
        CONTEXT.with_borrow(|context| context.sites[&std::ptr::from_ref(*function).addr()]).serialize(to)
    }
}

impl<'de> DeserializeAs<'de, &'static Function> for BySite {
    fn deserialize_as<D: Deserializer<'de>>(from: D) -> Result<&'static Function, D::Error> {
        site(from).map(|site| CONTEXT.with_borrow(|context| context.functions[site as usize]))
    }
}

/// Stores the value behind an `Rc` once.
pub struct Shared;

#[derive(Serialize, Deserialize)]
enum Occurrence<T> {
    Only(T),
    /// It gets the next number once it is complete.
    First(T),
    Again(u32),
}

impl<T: Serialize> SerializeAs<Rc<T>> for Shared {
    fn serialize_as<S: Serializer>(value: &Rc<T>, to: S) -> Result<S::Ok, S::Error> {
        if Rc::strong_count(value) == 1 {
            return Occurrence::Only(&**value).serialize(to);
        }
        let address = Rc::as_ptr(value).addr();
        if let Some(number) = CONTEXT.with_borrow(|context| context.written.get(&address).copied()) {
            return Occurrence::<T>::Again(number).serialize(to);
        }
        let done = Occurrence::First(&**value).serialize(to);
        CONTEXT.with_borrow_mut(|context| context.written.insert(address, context.written.len() as u32));
        done
    }
}

impl<'de, T: Deserialize<'de> + 'static> DeserializeAs<'de, Rc<T>> for Shared {
    fn deserialize_as<D: Deserializer<'de>>(from: D) -> Result<Rc<T>, D::Error> {
        let nesting = CONTEXT.with_borrow_mut(|context| {
            context.reading.push(0);
            context.reading.len()
        });
        if nesting > MAX_DEPTH as usize {
            return Err(Error::custom("too deep"));
        }
        let occurrence = Occurrence::<T>::deserialize(from)?;
        CONTEXT.with_borrow_mut(|context| context.resolve(occurrence)).ok_or_else(|| Error::custom("badly shared"))
    }
}

impl SerdeContext {
    fn resolve<T: 'static>(&mut self, occurrence: Occurrence<T>) -> Option<Rc<T>> {
        let below = self.reading.pop()?;
        let (value, below) = match occurrence {
            Occurrence::Only(value) => (Rc::new(value), below),
            Occurrence::First(value) => {
                let value = Rc::new(value);
                self.read.push((value.clone(), below));
                (value, below)
            }
            Occurrence::Again(number) => {
                let (value, below) = self.read.get(number as usize)?.clone();
                (value.downcast().ok()?, below)
            }
        };
        if let Some(outer) = self.reading.last_mut() {
            *outer = (below + 1).max(*outer);
        }
        (below < MAX_DEPTH).then_some(value)
    }
}
