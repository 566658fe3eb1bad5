//! Gives objects stable names such as `buffer#3`, also when the driver reuses an address.
//!
//! A release takes effect when its call begins, and a creation when its call returns: in between,
//! another thread may still be using an older object at the same address.

use std::fmt::{self, Display};

use cltrace_schema::api::{Effect, Element, Function, Kind, Returns, Shape, Type};
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use cltrace_schema::names;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::read::Call;
use crate::units::{Nanos, Text};

/// Numbers count from 1 for each kind, in each process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: Kind,
    pub number: u64,
}

impl Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.kind.name())?;
        f.write_str("#")?;
        f.write_str(itoa::Buffer::new().format(self.number))
    }
}

impl Serialize for ObjectId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Clone)]
pub struct Object {
    pub id: ObjectId,
    /// The references that the program holds.
    pub references: i64,
    /// A kernel's function.
    pub name: Option<Text>,
}

/// The objects of one process, by address. An entry stays until its address is reused.
#[derive(Default, Clone)]
pub struct Objects {
    known: FxHashMap<u64, Object>,
    /// Those whose creating calls have not returned yet, with the time when they do.
    arriving: Vec<(Nanos, u64, Object)>,
    counts: [u64; Kind::ALL.len()],
}

impl Objects {
    /// Whether calls of `function` can create, find, retain or release an object.
    pub fn are_touched_by(function: &Function) -> bool {
        let hands_out = |element| matches!(element, Element::Handle(_) | Element::Info);
        matches!(function.returns, Returns::New(_))
            || function
                .params
                .iter()
                .any(|param| param.effect.is_some() || param.out && hands_out(param.ty.element))
    }

    /// The object that an argument refers to.
    #[inline]
    pub fn get(&self, address: u64) -> Option<&Object> {
        match self.known.get(&address) {
            Some(live) if live.references > 0 => Some(live),
            // A callback can be given an object before its creation has returned.
            released => self.created(address).or(released),
        }
    }

    /// The object that the current call's output refers to.
    pub fn created(&self, address: u64) -> Option<&Object> {
        let arriving = self.arriving.iter().rfind(|(_, at, _)| *at == address);
        arriving.map(|(_, _, object)| object).or_else(|| self.known.get(&address))
    }

    fn get_mut(&mut self, address: u64) -> Option<&mut Object> {
        let arriving =
            self.arriving.iter_mut().rfind(|(_, at, _)| *at == address).map(|(_, _, object)| object);
        match self.known.get_mut(&address) {
            Some(live) if live.references > 0 => Some(live),
            released => arriving.or(released),
        }
    }

    /// Moves on to the time `now`.
    #[inline]
    pub fn advance(&mut self, now: Nanos) {
        if !self.arriving.is_empty() {
            let mut arrived: Vec<_> = self.arriving.extract_if(.., |(end, ..)| *end <= now).collect();
            arrived.sort_by_key(|(end, ..)| *end);
            self.known.extend(arrived.into_iter().map(|(_, address, object)| (address, object)));
        }
    }

    pub fn observe(&mut self, call: &Call) {
        let (function, Some(end)) = (call.function(), call.end) else { return };
        // A link that fails still returns a program, for its log.
        if let (Returns::New(kind), address @ 1..) = (function.returns, call.outcome().result) {
            let name = (kind == Kind::Kernel).then(|| self.kernel_of(call)).flatten();
            self.create(end, address, kind, name);
        }
        if call.failed() {
            return;
        }
        for (index, param) in function.params.iter().enumerate() {
            match (param.effect, param.ty.element) {
                (Some(effect @ (Effect::Retain | Effect::Release)), _) => {
                    if let Some(object) = self.get_mut(call.args[index]) {
                        object.references += if effect == Effect::Retain { 1 } else { -1 };
                    }
                }
                (Some(Effect::New), Element::Handle(kind)) => {
                    handles(call, index).for_each(|address| self.create(end, address, kind, None))
                }
                (None, Element::Handle(kind)) if param.out => {
                    handles(call, index).for_each(|address| self.find(address, kind))
                }
                (None, Element::Info) if param.out => {
                    if let Some(Element::Handle(kind)) = answer_type(call).map(|ty| ty.element) {
                        handles(call, index).for_each(|address| self.find(address, kind));
                    }
                }
                _ => {}
            }
        }
    }

    /// The name of the kernel that a call is given or asks for.
    pub fn kernel_of(&self, call: &Call) -> Option<Text> {
        let params = &call.function().params;
        match params.iter().position(|param| {
            param.ty == Type { element: Element::Handle(Kind::Kernel), shape: Shape::Value }
        }) {
            Some(index) => self.get(call.args[index])?.name.clone(),
            None => super::value::bytes(call, call.function().param("kernel_name")?)
                .map(|name| Text::from_bytes(&name)),
        }
    }

    fn next_id(&mut self, kind: Kind) -> ObjectId {
        self.counts[kind as usize] += 1;
        ObjectId { kind, number: self.counts[kind as usize] }
    }

    fn create(&mut self, end: Nanos, address: u64, kind: Kind, name: Option<Text>) {
        let id = self.next_id(kind);
        self.arriving.push((end, address, Object { id, references: 1, name }));
    }

    /// Names an object that a query has handed out, unless it has a name.
    fn find(&mut self, address: u64, kind: Kind) {
        if self.get(address).is_none_or(|object| object.id.kind.family() != kind) {
            let id = self.next_id(kind);
            self.known.insert(address, Object { id, references: 0, name: None });
        }
    }
}

/// The handles that a pointer parameter leads to, without NULLs.
pub fn handles<'a>(call: &Call<'a>, index: usize) -> impl Iterator<Item = u64> + 'a {
    let bytes = if let Cell::Bytes(bytes) = call.cell(index) { bytes } else { &[] };
    bytes.chunks_exact(8).map(word).filter(|address| *address != 0)
}

/// The type of the value that the call's `param_name` stands for.
pub fn answer_type(call: &Call) -> Option<Type> {
    let index = call.function().param("param_name")?;
    match call.function().params[index].ty {
        Type { element: Element::Enum(group), shape: Shape::Value } => {
            names::find(group, call.args[index] as i64)?.ty
        }
        _ => None,
    }
}
