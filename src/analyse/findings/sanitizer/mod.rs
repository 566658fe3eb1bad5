//! Turns the notes of `record --sanitize` into findings, and into gaps where it has not checked.

mod launches;
mod memory;
mod nans;
mod transfers;

use std::collections::BTreeSet;

use cltrace_schema::settings::steering::{self, Sanitize};
use launches::{SanitizedLaunch, UncheckedLaunches};
use rustc_hash::FxHashMap;
use transfers::WatchedTransfer;

use super::Hazard;
use super::finding::Draft;
use super::groups::Groups;
use super::rules::Cause;
use crate::model::command::{Command, Work};
use crate::model::kernel::Kernel;
use crate::model::role::Role;
use crate::read::{Origin, Trace};
use crate::units::{Text, counted};
use crate::walk::Step;
use crate::walk::coverage::{Coverage, GapKind};

/// The tracer has fewer reasons than this for leaving something out.
const MAX_GAPS: usize = 64;

#[derive(Default)]
pub struct Sanitizer {
    is_on: bool,
    counts_nans: bool,
    /// By the number of the thread. The notes that describe a launch or a transfer come during its call.
    latest: FxHashMap<usize, EnqueueCall>,
    processes: FxHashMap<usize, ProcessState>,
    /// Each follows "--sanitize did not check".
    skipped: BTreeSet<Text>,
}

#[derive(Default)]
struct ProcessState {
    launches: UncheckedLaunches,
    /// Those that are being watched, by their numbers.
    transfers: FxHashMap<u64, WatchedTransfer>,
    has_made_nan: bool,
}

#[derive(Clone)]
struct EnqueueCall {
    name: &'static str,
    origin: Origin,
    process: usize,
    thread: usize,
    has_failed: bool,
    is_in_order: bool,
    kernel: Option<Kernel>,
    /// Those of a launch's queue and kernel.
    handles: [u64; 2],
    /// The parameters whose earlier contents the kernel may read. They are known only under `--sanitize=nan`.
    inputs: Vec<usize>,
}

impl EnqueueCall {
    /// Stands for a call that the trace or the filter leaves out.
    fn unknown(note: &Step) -> EnqueueCall {
        let (origin, process, thread) = (note.origin(), note.site.process, note.thread.number);
        EnqueueCall {
            name: "a transfer",
            origin,
            process,
            thread,
            has_failed: false,
            is_in_order: false,
            kernel: None,
            handles: [note.at(0), note.at(1)],
            inputs: Vec::new(),
        }
    }

    fn draft(&self, name: &'static str, summary: String, cause: Cause) -> Draft {
        let hazard = Hazard { name, summary: summary.into(), is_possible: false };
        let subject = self.kernel.as_ref().map(|kernel| kernel.entry.name.clone());
        Draft { subject, causes: vec![cause], ..Draft::of_hazard(hazard, self.origin, self.process, self.thread) }
    }
}

impl Sanitizer {
    pub fn new(trace: &Trace) -> Sanitizer {
        let values = || trace.processes.iter().filter_map(|process| process.setting(steering::SANITIZE));
        let counts_nans = values().any(|value| steering::sanitize(value) == Ok(Some(Sanitize::Nan)));
        Sanitizer { is_on: values().next().is_some(), counts_nans, ..Sanitizer::default() }
    }

    #[inline]
    pub fn call(&mut self, step: &Step) {
        if self.is_on && matches!(step.role, Role::Enqueues(_)) {
            self.remember(step);
        }
    }

    #[inline(never)]
    fn remember(&mut self, step: &Step) {
        let command = step.model.enqueued();
        let kernel = |command: &Command| {
            if let Work::Launch(launch) = &command.work { Some(launch.kernel.clone()) } else { None }
        };
        let call = EnqueueCall {
            name: step.function().name,
            has_failed: step.failed(),
            is_in_order: command.is_some_and(|command| command.queue.is_in_order()),
            kernel: command.and_then(kernel),
            inputs: if self.counts_nans { nans::inputs_of(step) } else { Vec::new() },
            ..EnqueueCall::unknown(step)
        };
        self.processes.entry(call.process).or_default().launches.add_if_repeat(&call);
        self.latest.insert(step.thread.number, call);
    }

    /// Is given each note whose name begins with `sanitize_`.
    pub fn note(&mut self, note: &Step, groups: &mut Groups) {
        let process = self.processes.entry(note.site.process).or_default();
        let mut current_call = || self.latest.remove(&note.thread.number).unwrap_or_else(|| EnqueueCall::unknown(note));
        let (mut drafts, mut skipped) = (Vec::new(), Vec::<Text>::new());
        match note.function().name {
            "sanitize_launch" => process.launches.add(SanitizedLaunch::new(note, current_call())),
            "sanitize_overrun" => drafts.push(memory::overrun(note, &process.launches)),
            "sanitize_read_only_changed" => drafts.push(memory::read_only_changed(note, &process.launches)),
            "sanitize_nans" => process.launches.add_nans(note),
            "sanitize_checked" => {
                for launch in process.launches.checked_by(note) {
                    match nans::first_made_by(launch, &process.launches, note) {
                        Ok(draft) => drafts.extend(draft),
                        // The NaNs that the first one spreads are not news.
                        Err(_) if process.has_made_nan => {}
                        Err(reason) => skipped.push(reason.into()),
                    }
                    process.has_made_nan |= !drafts.is_empty();
                }
                process.launches.remove_checked(note);
            }
            "sanitize_transfer" => _ = process.transfers.insert(note.at(0), WatchedTransfer::new(note, current_call())),
            "sanitize_transfer_overrun" => drafts.extend(transfers::overrun(note, &current_call())),
            "sanitize_touched" => drafts.extend(process.transfers.get(&note.at(0)).map(|it| it.touched(note))),
            "sanitize_transfer_ended" => {
                drafts.extend(process.transfers.remove(&note.at(0)).and_then(|it| it.ended(note)))
            }
            "sanitize_skipped" => skipped.extend(note.text("reason")),
            _ => {}
        }
        drafts.into_iter().for_each(|draft| _ = groups.add_and_count(draft));
        self.skipped.extend(skipped.into_iter().take(MAX_GAPS.saturating_sub(self.skipped.len())));
    }

    pub fn add_gaps(&self, coverage: &mut Coverage) {
        let launches: usize = self.processes.values().map(|process| process.launches.count()).sum();
        let transfers: usize = self.processes.values().map(|process| process.transfers.len()).sum();
        let left = [(launches, "launch"), (transfers, "transfer")].into_iter().filter(|(count, _)| *count > 0);
        let left = left.map(|(count, noun)| format!("{} whose end the process did not see", counted(count, noun)));
        for what in self.skipped.iter().map(|reason| String::from(&**reason)).chain(left) {
            coverage.add(GapKind::Unchecked, format!("--sanitize did not check {what}"));
        }
    }
}
