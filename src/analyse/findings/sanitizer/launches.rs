//! The launches whose checks are not over, among which a finding has its suspects.

use std::collections::VecDeque;

use cltrace_schema::format::MAX_REPEATABLE;
use rustc_hash::FxHashMap;

use super::EnqueueCall;
use super::nans::NanCounts;
use crate::analyse::FxIndexMap;
use crate::analyse::findings::finding::Draft;
use crate::analyse::findings::rules::Cause;
use crate::analyse::findings::suspects::Suspect;
use crate::model::kernel::Argument;
use crate::model::source::parameter::Parameter;
use crate::units::counted;
use crate::walk::Step;

/// A finding lists no more groups of suspects than this.
const MAX_LISTED: usize = 8;

#[derive(Clone)]
pub struct SanitizedLaunch {
    number: u64,
    queue: u64,
    pub call: EnqueueCall,
    pub uses: Vec<PointerArgument>,
    pub nans: Vec<NanCounts>,
}

/// An argument that leads to an allocation, from the byte `offset` on.
#[derive(Clone, Copy)]
pub struct PointerArgument {
    pub parameter: usize,
    pub allocation: u64,
    pub offset: u64,
}

#[derive(Default)]
pub struct UncheckedLaunches {
    /// By the sanitizer's number for their queue, oldest first.
    queues: FxHashMap<u64, VecDeque<SanitizedLaunch>>,
    /// The latest few with a note for each pair of a queue and a kernel object, until they are checked.
    noted: FxHashMap<[u64; 2], Vec<SanitizedLaunch>>,
}

/// The launches that may have changed an allocation, oldest first.
pub struct Suspects<'a> {
    note: &'a Step<'a>,
    allocation: u64,
    launches: Vec<&'a SanitizedLaunch>,
}

impl SanitizedLaunch {
    pub fn new(note: &Step, call: EnqueueCall) -> SanitizedLaunch {
        let to_use =
            |words: &[u64]| PointerArgument { parameter: words[0] as usize, allocation: words[1], offset: words[2] };
        let uses = note.words("uses").unwrap_or_default().chunks_exact(3).map(to_use).collect();
        SanitizedLaunch { number: note.at(0), queue: note.at(1), call, uses, nans: Vec::new() }
    }

    pub fn parameter(&self, index: usize) -> Option<&Parameter> {
        self.call.kernel.as_ref()?.entry.parameter(index)
    }

    pub fn argument(&self, index: usize) -> Option<&Argument> {
        self.call.kernel.as_ref()?.arguments.get(index)
    }

    pub fn kernel_label(&self) -> String {
        self.call.kernel.as_ref().map_or("a kernel".to_owned(), |kernel| format!("kernel \"{}\"", kernel.entry.name))
    }

    pub fn parameter_label(&self, index: usize) -> String {
        match self.parameter(index) {
            Some(parameter) => format!("`{}`", parameter.name),
            None if index == usize::MAX => "a pointer from clSetKernelExecInfo".to_owned(),
            None => format!("argument {index}"),
        }
    }

    fn nth(&self) -> Option<u64> {
        self.call.kernel.as_ref().map(|kernel| kernel.launch_number)
    }
}

impl UncheckedLaunches {
    /// A launch that repeats an unchecked one has no note. If one comes after all, it replaces this entry.
    pub fn add_if_repeat(&mut self, call: &EnqueueCall) {
        let (Some(models), Some(kernel)) = (self.noted.get(&call.handles), &call.kernel) else { return };
        let is_same = |model: &&SanitizedLaunch| {
            model.uses.iter().all(|used| model.argument(used.parameter) == kernel.arguments.get(used.parameter))
        };
        if let Some(model) = models.iter().filter(is_same).max_by_key(|model| model.uses.len())
            && let Some(launches) = self.queues.get_mut(&model.queue)
        {
            let number = launches.back().map_or(model.number, |latest| latest.number);
            launches.push_back(SanitizedLaunch { number, call: call.clone(), ..model.clone() });
        }
    }

    pub fn add(&mut self, launch: SanitizedLaunch) {
        let launches = self.queues.entry(launch.queue).or_default();
        let is_same_call = |other: &SanitizedLaunch| {
            (other.call.thread, other.call.origin) == (launch.call.thread, launch.call.origin)
        };
        let is_as_late = |other: &&SanitizedLaunch| other.call.origin.time >= launch.call.origin.time;
        let from_back = launches.iter().rev().take_while(is_as_late).position(is_same_call);
        from_back.into_iter().for_each(|from_back| _ = launches.remove(launches.len() - 1 - from_back));
        let models = self.noted.entry(launch.call.handles).or_default();
        models.drain(..models.len().saturating_sub(MAX_REPEATABLE - 1));
        models.push(launch.clone());
        launches.push_back(launch);
    }

    pub fn count(&self) -> usize {
        self.queues.values().flatten().filter(|launch| !launch.call.has_failed).count()
    }

    pub fn add_nans(&mut self, note: &Step) {
        let mut launches = self.queues.get_mut(&note.at(1)).into_iter().flatten();
        launches
            .find(|launch| launch.number == note.at(0))
            .into_iter()
            .for_each(|launch| launch.nans.extend(NanCounts::of(note)));
    }

    /// Those that a note which begins with a launch and a queue is about.
    pub fn checked_by(&self, note: &Step) -> impl Iterator<Item = &SanitizedLaunch> {
        let latest = note.at(0);
        self.queues.get(&note.at(1)).into_iter().flatten().take_while(move |launch| launch.number <= latest)
    }

    pub fn remove_checked(&mut self, note: &Step) {
        self.noted.retain(|_, models| {
            models.retain(|launch| launch.queue != note.at(1) || launch.number > note.at(0));
            !models.is_empty()
        });
        let (count, queue) = (self.checked_by(note).count(), note.at(1));
        if self
            .queues
            .get_mut(&queue)
            .is_some_and(|launches| launches.drain(..count).count() > 0 && launches.is_empty())
        {
            self.queues.remove(&queue);
        }
    }

    /// A check can see the work of any unchecked launch, except of those behind it in an in-order queue.
    pub fn suspects<'a>(&'a self, note: &'a Step, allocation: u64) -> Suspects<'a> {
        let is_later = |launch: &SanitizedLaunch| {
            launch.queue == note.at(1) && launch.number > note.at(0) && launch.call.is_in_order
        };
        let is_suspect = |launch: &&SanitizedLaunch| {
            !launch.call.has_failed && !is_later(launch) && launch.uses.iter().any(|it| it.allocation == allocation)
        };
        let mut launches: Vec<_> = self.queues.values().flatten().filter(is_suspect).collect();
        launches.sort_by_key(|launch| launch.number);
        Suspects { note, allocation, launches }
    }
}

impl<'a> Suspects<'a> {
    pub fn first(&self) -> Option<&'a SanitizedLaunch> {
        self.launches.first().copied()
    }

    pub fn uses(&self, launch: &'a SanitizedLaunch) -> impl Iterator<Item = PointerArgument> {
        launch.uses.iter().copied().filter(|used| used.allocation == self.allocation)
    }

    /// The parameters through which a launch has the allocation.
    pub fn parameters(&self, launch: &'a SanitizedLaunch) -> String {
        Vec::from_iter(self.uses(launch).map(|used| launch.parameter_label(used.parameter))).join(" or ")
    }

    /// Launches of one kernel from one line, with the allocation in the same parameters, make one group.
    fn groups(&self) -> Vec<Vec<&'a SanitizedLaunch>> {
        let mut groups = FxIndexMap::<_, Vec<_>>::default();
        for launch in &self.launches {
            let key = (launch.call.origin.path(), launch.kernel_label(), self.parameters(launch));
            groups.entry(key).or_default().push(*launch);
        }
        groups.into_values().collect()
    }

    /// A launch that stands for all, if they are of one group.
    pub fn culprit(&self) -> Option<&'a SanitizedLaunch> {
        self.first().filter(|_| self.groups().len() == 1)
    }

    /// A finding at the first of them, which says which launches they are and how to narrow that down.
    pub fn draft(&self, name: &'static str, summary: String, mut cause: Cause) -> Draft {
        let Some(first) = self.first() else {
            let cause = cause.note("the launch is not in the part of the trace that was read", None);
            return EnqueueCall::unknown(self.note).draft(name, summary, cause);
        };
        let groups = self.groups();
        for group in groups.iter().take(MAX_LISTED) {
            let (launch, kernel) = (group[0], group[0].kernel_label());
            let which = match (launch.nth(), group[group.len() - 1].nth(), group.len()) {
                (Some(only), _, 1) => format!("launch {only} of {kernel}"),
                (Some(from), Some(to), count) => {
                    format!("one of {count} launches of {kernel}, from launch {from} to {to}")
                }
                (.., count) => format!("one of {}", counted(count, "launch")),
            };
            cause = match groups.len() {
                1 => cause.note(format!("it was {which}"), None),
                _ => cause.note(
                    format!("it may have been {which}, through {}, enqueued", self.parameters(launch)),
                    Some(launch.call.origin),
                ),
            };
        }
        if groups.len() > MAX_LISTED {
            cause = cause
                .note(format!("it may have been a launch from one of {} more lines", groups.len() - MAX_LISTED), None);
        }
        if self.launches.len() > 1 {
            cause = cause.note("to find the launch, record again with --sync too", None);
        }
        let suspect = first.call.kernel.as_ref().filter(|_| self.launches.len() == 1).map(Suspect::only);
        let draft = Draft { suspect, ..first.call.draft(name, summary, cause) };
        Draft { subject: draft.subject.filter(|_| groups.len() == 1), ..draft }
    }
}
