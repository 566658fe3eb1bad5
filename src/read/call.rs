//! One call, as analyses see it.

use cltrace_schema::api::{Function, Returns};
use cltrace_schema::format::Frame;
use cltrace_schema::format::calls::{Cell, Outcome};

use super::{Process, Site, Thread, Trace};
use crate::units::Nanos;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub trace: &'a Trace,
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
    #[inline]
    pub fn function(&self) -> &'static Function {
        self.site.function
    }

    #[inline]
    pub fn process(&self) -> &'a Process {
        &self.trace.processes[self.site.process]
    }

    #[inline]
    pub fn duration(&self) -> Option<Nanos> {
        self.end.map(|end| end - self.start)
    }

    #[inline]
    pub fn outcome(&self) -> Outcome {
        Outcome::from_fields(self.fields)
    }

    /// `None` for a call in flight. A function that has no status gives 0.
    #[inline]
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
    #[inline]
    pub fn cell(&self, index: usize) -> Cell<'a> {
        let function = self.function();
        let pointee = function.params.get(index).and_then(|param| param.pointee);
        pointee.map_or(Cell::Absent, |pointee| {
            Cell::from_fields(&function.pointees, pointee, self.fields, self.tail)
        })
    }

    /// The argument with this name, if the function has one.
    pub fn arg(&self, name: &str) -> Option<u64> {
        self.function().param(name).map(|index| self.args[index])
    }

    /// The backtrace where one was taken, and else just the call site.
    pub fn frames(&self) -> &'a [Frame] {
        match self.process().stack(self.outcome().stack) {
            [] => std::slice::from_ref(&self.site.frame),
            stack => stack,
        }
    }
}
