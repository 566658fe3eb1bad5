//! Takes polling loops out of a thread's calls, since their length depends on the machine's mood.

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;

use crate::analyse::model::role::Role;
use crate::analyse::walk::Step;

/// A loop's body has no more calls than this between two polls.
const MAX_BODY: usize = 32;

/// The calls since a poll that said "not yet". They were the loop's body if another poll follows.
pub struct Poller<T>(Option<Vec<T>>);

impl<T> Default for Poller<T> {
    fn default() -> Poller<T> {
        Poller(None)
    }
}

impl<T> Poller<T> {
    /// Passes `item`, which stands for the call, on to `keep`: now, later or never.
    #[inline]
    pub fn feed(&mut self, step: &Step, item: T, mut keep: impl FnMut(T)) {
        match (poll(step), &mut self.0) {
            (Some(is_over), _) => self.0 = (!is_over).then(Vec::new),
            (None, None) => keep(item),
            (None, Some(held)) if held.len() < MAX_BODY && is_idle(step) => held.push(item),
            (None, Some(_)) => self.finish().chain([item]).for_each(keep),
        }
    }

    pub fn finish(&mut self) -> impl Iterator<Item = T> + use<T> {
        self.0.take().into_iter().flatten()
    }
}

/// For a call that asks whether something is over, the answer.
#[inline]
fn poll(step: &Step) -> Option<bool> {
    let answer = |index| if let Cell::Bytes(bytes) = step.cell(index) { word(bytes) as i32 } else { 0 };
    match step.role {
        Role::QueriesEvent if step.at(1) == u64::from(CL_EVENT_COMMAND_EXECUTION_STATUS) => {
            Some(answer(3) <= CL_COMPLETE)
        }
        Role::Makes
            if step.at(2) == u64::from(CL_PROGRAM_BUILD_STATUS) && step.function().name == "clGetProgramBuildInfo" =>
        {
            Some(answer(4) != CL_BUILD_IN_PROGRESS)
        }
        Role::Makes if step.outcome().status == CL_PROFILING_INFO_NOT_AVAILABLE => Some(false),
        _ => None,
    }
}

/// Whether the call does no work of its own.
fn is_idle(step: &Step) -> bool {
    let name = step.function().name;
    name == "clFlush"
        || name.starts_with("clGet")
        || matches!(step.role, Role::Retains | Role::Releases)
            && step.model.objects.get(step.at(0)).is_none_or(|object| object.released.is_none())
}
