//! Takes polling out of a thread's calls, since how often a program asks depends on timing.

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use rustc_hash::FxHashMap;

use crate::model::role::Role;
use crate::walk::Step;

#[derive(Default, Clone, Copy, PartialEq)]
enum PollState {
    #[default]
    Working,
    /// It has asked for an event's status, and done no work since. The answer does not matter: a loop over several
    /// events goes on after one of them has completed.
    AskingForEvents,
    /// The query at this site was answered with "not yet".
    Retrying(usize),
}

#[derive(Default)]
pub struct PollDetector {
    state: PollState,
    /// How often each object has been retained while polling, and not yet released.
    retained: FxHashMap<u64, u64>,
    pub has_asked_for_events: bool,
}

impl PollDetector {
    /// Whether the call is a poll, or one of the queries, flushes and temporary references around it.
    #[inline]
    pub fn is_polling(&mut self, step: &Step) -> bool {
        if step.role == Role::QueriesEvent && step.at(1) == u64::from(CL_EVENT_COMMAND_EXECUTION_STATUS) {
            (self.state, self.has_asked_for_events) = (PollState::AskingForEvents, true);
            return true;
        }
        if step.role == Role::Makes && is_too_early(step) {
            if self.state == PollState::Working {
                self.state = PollState::Retrying(step.site.number);
            }
            return true;
        }
        self.state != PollState::Working && self.continues_polling(step)
    }

    fn continues_polling(&mut self, step: &Step) -> bool {
        let name = step.function().name;
        match step.role {
            Role::Retains => {
                *self.retained.entry(step.at(0)).or_default() += 1;
                true
            }
            Role::Releases => {
                let count = self.retained.get_mut(&step.at(0)).filter(|count| **count > 0);
                count.map(|count| *count -= 1).is_some()
            }
            _ if self.state != PollState::Retrying(step.site.number)
                && (name == "clFlush" || name.starts_with("clGet")) =>
            {
                true
            }
            _ => {
                self.state = PollState::Working;
                self.retained.clear();
                false
            }
        }
    }
}

/// Whether the call asks for a command's times or a build's status before these are there.
fn is_too_early(step: &Step) -> bool {
    step.outcome().status == CL_PROFILING_INFO_NOT_AVAILABLE
        || step.at(2) == u64::from(CL_PROGRAM_BUILD_STATUS)
            && step.function().name == "clGetProgramBuildInfo"
            && matches!(step.cell(4), Cell::Bytes(answer) if word(answer) as i32 == CL_BUILD_IN_PROGRESS)
}
