//! Finds the mistakes after which every call still succeeds, from the dependency graph and from what each command uses.
//!
//! The checks follow every call, whatever the filter, and report only at those that pass it. Where the calls so far are
//! not all known, as after a pause or at `--from`, the checks begin anew and judge only what they have seen.

mod host_pointers;
mod launches;
mod mappings;
mod pointers;
mod process;
mod races;
mod reports;
mod shared_kernels;
mod transfers;
mod unwritten;

use process::ProcessChecks;
use reports::Reports;

use super::UnreadKernel;
use super::finding::Draft;
use crate::model::detail::Event;
use crate::read::End;
use crate::units::Nanos;
use crate::walk::{Step, Walked};

#[derive(Default)]
pub struct Hazards {
    /// Earlier calls are ignored, since a walk that begins at a checkpoint does not have them.
    pub from: Nanos,
    /// No call is known to be missing from the trace.
    is_whole: bool,
    /// Each with whether it may lack calls. `None` before a process's first call, and while its recording is paused.
    processes: Vec<Option<(Box<ProcessChecks>, bool)>>,
    reports: Reports,
}

impl Hazards {
    pub fn new(processes: usize, from: Nanos, is_whole: bool) -> Hazards {
        Hazards { from, is_whole, processes: (0..processes).map(|_| None).collect(), reports: Reports::default() }
    }

    /// Is given each call and note.
    #[inline]
    pub fn follow(&mut self, step: &Step, is_admitted: bool) {
        let process = &mut self.processes[step.site.process];
        if step.model.is_paused || step.start < self.from {
            return process.take().into_iter().for_each(|(checks, _)| checks.finish(false, &mut self.reports));
        }
        let (checks, lacks_calls) = process.get_or_insert_with(|| {
            // Commands that were never seen may be waiting for it, and so hold up later ones.
            let has_user_event =
                step.model.objects.all().any(|object| matches!(object.event(), Some(Event::User(None))));
            (Box::default(), !self.is_whole || has_user_event)
        });
        self.reports.lacks_calls = *lacks_calls;
        checks.follow(step, is_admitted, &mut self.reports);
    }

    /// There were more different hazards than are kept.
    pub fn is_past_limit(&self) -> bool {
        self.reports.is_past_limit
    }

    pub fn finish(mut self, walked: &Walked) -> (Vec<Draft>, Vec<UnreadKernel>) {
        let is_at_end = !walked.last_calls.is_empty() && walked.filter.to.is_none();
        for (process, checks) in walked.trace.processes.iter().zip(self.processes) {
            let Some((checks, lacks_calls)) = checks else { continue };
            self.reports.lacks_calls = lacks_calls;
            checks.finish(is_at_end && process.end == End::Exited(0), &mut self.reports);
        }
        let unread = std::mem::take(&mut self.reports.unread_kernels);
        (self.reports.into_drafts(), unread.into_values().collect())
    }
}
