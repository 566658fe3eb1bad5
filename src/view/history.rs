//! The calls that name one object or use its bytes, which come from reading the trace again from its creation.

use std::collections::VecDeque;

use anyhow::Result;
use cltrace_schema::api::Kind;

use super::commands::call_key;
use super::details::named_objects;
use super::index::{Index, SpanId};
use super::uses;
use crate::model::access;
use crate::model::objects::ObjectId;
use crate::walk::{Analysis, Step};

/// A history shows this many of its first calls, and as many of its last.
const ENDS: usize = 100;

/// A program may use an object after its release, so the history goes on until another object has its handle.
pub struct ObjectHistory<'a> {
    index: &'a Index,
    process: usize,
    id: Option<ObjectId>,
    /// Its handle, once it has been released.
    released: Option<u64>,
    is_gone: bool,
    pub count: usize,
    pub first: Vec<SpanId>,
    pub last: VecDeque<SpanId>,
}

impl<'a> ObjectHistory<'a> {
    pub fn new(index: &'a Index, process: usize, name: &str) -> ObjectHistory<'a> {
        let id = name.split_once('#').and_then(|(kind, number)| {
            Some(ObjectId { kind: Kind::ALL.iter().find(|(_, name)| *name == kind)?.0, number: number.parse().ok()? })
        });
        let (first, last) = (Vec::new(), VecDeque::new());
        ObjectHistory { index, process, id, released: None, is_gone: id.is_none(), count: 0, first, last }
    }
}

impl Analysis for ObjectHistory<'_> {
    fn call(&mut self, step: &Step) -> Result<()> {
        if step.site.process != self.process {
            return Ok(());
        }
        let owner = |handle| step.model.objects.get(handle).map(|object| object.id);
        self.is_gone |= self.released.is_some_and(|handle| owner(handle) != self.id);
        let named = named_objects(step).into_iter().find(|(_, object)| Some(object.id) == self.id);
        let uses_its_bytes = || {
            let accesses = access::of(step, step.role, step.model);
            accesses.iter().flat_map(uses::objects_of).any(|object| Some(object) == self.id)
        };
        match named {
            Some((handle, object)) => self.released = object.released.map(|_| handle),
            None if uses_its_bytes() => {}
            None => return Ok(()),
        }
        self.count += 1;
        let span_id = self.index.find_call(call_key(step)).map(|call| self.index.id_of(call));
        if self.first.len() < ENDS {
            self.first.extend(span_id)
        } else {
            self.last.extend(span_id)
        }
        self.last.drain(..self.last.len().saturating_sub(ENDS));
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_gone
    }
}
