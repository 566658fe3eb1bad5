//! One call, as analyses see it.

use std::borrow::Cow;
use std::sync::Arc;

use cltrace_schema::api::{Element, Function, Kind, Returns, Shape, Type};
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::{Cell, INJECTED, Outcome};
use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::names;
use serde::{Deserialize, Serialize};

use super::symbols::Location;
use super::{Catalog, Process, Site, Thread, Trace};
use crate::units::{Nanos, Text};

/// Where and when a call was made. It is small enough to keep with each object and command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// Its index in [`Catalog::sites`].
    #[serde(deserialize_with = "super::stored::site")]
    pub site: u32,
    /// The id of its stack in its process, or 0.
    pub stack: u32,
    pub time: Nanos,
}

/// Where a call was made: its site, and the stack that led there. Counts are kept by this, since a wrapper's one site
/// serves many callers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallPath {
    pub site: u32,
    pub stack: u32,
}

impl Origin {
    pub fn path(self) -> CallPath {
        CallPath { site: self.site, stack: self.stack }
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub trace: &'a Trace,
    pub catalog: &'a Catalog,
    pub site: &'a Site,
    pub thread: &'a Thread,
    pub start: Nanos,
    /// `None` for a call that never returned.
    pub end: Option<Nanos>,
    /// The arguments as they were passed.
    pub args: &'a [u64],
    /// The fields of its exit or, in flight, of its inputs. All 0 when there is neither.
    pub(super) fields: &'a [u64],
    pub(super) tail: &'a [u8],
}

impl<'a> Call<'a> {
    pub fn function(&self) -> &'static Function {
        self.site.function
    }

    pub fn process(&self) -> &'a Process {
        &self.trace.processes[self.site.process]
    }

    pub fn duration(&self) -> Option<Nanos> {
        self.end.map(|end| end - self.start)
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::from_fields(self.fields.first_chunk().expect("an exit's fields begin with its outcome"))
    }

    /// `None` for a call in flight. A function that has no status gives 0.
    pub fn status(&self) -> Option<i32> {
        self.end.map(|_| self.outcome().status)
    }

    #[inline]
    pub fn failed(&self) -> bool {
        let Outcome { status, result, .. } = self.outcome();
        self.end.is_some() && (status != 0 || result == 0 && self.function().returns == Returns::Allocation)
    }

    #[inline]
    pub fn succeeded(&self) -> bool {
        self.end.is_some() && !self.failed()
    }

    /// What the parameter at `index` pointed to.
    #[inline(always)]
    pub fn cell(&self, index: usize) -> Cell<'a> {
        let function = self.function();
        let pointee = function.params.get(index).and_then(|param| param.pointee);
        let Some(pointee) = pointee else { return Cell::Absent };
        Cell::from_fields(&function.pointees, pointee, self.fields, self.tail)
    }

    /// The argument with this name, if the function has one.
    pub fn arg(&self, name: &str) -> Option<u64> {
        self.function().param(name).map(|index| self.args[index])
    }

    /// The argument at `index`, or 0. A trace stores its own signatures, which may have fewer parameters than expected.
    pub fn at(&self, index: usize) -> u64 {
        self.args.get(index).copied().unwrap_or(0)
    }

    /// The bytes behind the pointer parameter with this name, wherever they are stored.
    pub fn bytes(&self, name: &str) -> Option<Cow<'a, [u8]>> {
        match self.cell(self.function().param(name)?) {
            Cell::Bytes(bytes) => Some(bytes.into()),
            Cell::Blob { key, .. } => Some(self.trace.blob(key)?.to_vec().into()),
            Cell::Absent | Cell::Unreadable => None,
        }
    }

    pub fn text(&self, name: &str) -> Option<Text> {
        self.bytes(name).map(|bytes| Text::from_bytes(&bytes))
    }

    pub fn words(&self, name: &str) -> Option<Vec<u64>> {
        self.bytes(name).map(|bytes| bytes.chunks_exact(8).map(word).collect())
    }

    /// The blob of each string in an array of strings, or 0 where one could not be read.
    pub fn texts(&self, name: &str) -> Option<Vec<u64>> {
        self.words(name).map(|words| words.into_iter().skip(1).step_by(2).collect())
    }

    /// The handles that a pointer parameter leads to, without NULLs.
    #[inline]
    pub fn handles(&self, index: usize) -> impl Iterator<Item = u64> + use<'a> {
        let bytes = if let Cell::Bytes(bytes) = self.cell(index) { bytes } else { &[] };
        bytes.chunks_exact(8).map(word).filter(|address| *address != 0)
    }

    /// The program that a build works on: its first argument, or the result of a link.
    pub fn program(&self) -> u64 {
        if self.function().returns == Returns::New(Kind::Program) { self.outcome().result } else { self.at(0) }
    }

    /// The call's `param_name`, if it is a known constant.
    pub fn query(&self) -> Option<&'static names::Constant> {
        let index = self.function().param("param_name")?;
        match self.function().params[index].ty {
            Type { element: Element::Enum(group), shape: Shape::Value } => names::find(group, self.args[index] as i64),
            _ => None,
        }
    }

    /// The type of the value that the call's `param_name` stands for.
    pub fn answer_type(&self) -> Option<Type> {
        self.query()?.ty
    }

    /// What the tracer found out for this call. Commands have none.
    pub fn evidence(&self) -> Arc<[Evidence]> {
        self.trace.evidence(self.outcome().attachment)
    }

    /// The fields of its exit: its outcome, and its pointees or their lengths.
    pub fn recorded(&self) -> &'a [u64] {
        self.fields
    }

    /// The bytes of the pointees that are too long for a field.
    pub fn pointees(&self) -> &'a [u8] {
        self.tail
    }

    /// Whether `--fail` made it fail, without calling the driver.
    pub fn is_injected(&self) -> bool {
        self.failed() && self.outcome().attachment == INJECTED
    }

    /// The user's own line that made it.
    pub fn caller(&self) -> Location {
        self.trace.caller(self.site, self.outcome().stack)
    }

    #[inline]
    pub fn origin(&self) -> Origin {
        Origin { site: self.site.number as u32, stack: self.outcome().stack, time: self.start }
    }
}
