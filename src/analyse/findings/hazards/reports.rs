//! What the checks share: a short record of a call, words for what it uses, and the hazards found so far.

use std::fmt::{self, Display};
use std::rc::Rc;

use cltrace_schema::api::Function;

use crate::analyse::FxIndexMap;
use crate::analyse::findings::finding::Draft;
use crate::analyse::findings::rules::Cause;
use crate::analyse::findings::{Hazard, UnreadKernel};
use crate::model::access::{Access, Certainty, Target, TargetKind};
use crate::model::graph::Point;
use crate::model::kernel::Entry;
use crate::model::objects::ObjectId;
use crate::model::program::Code;
use crate::model::region::Region;
use crate::read::{CallPath, Origin};
use crate::walk::Step;

/// The most different hazards that are kept, of the certain ones and of the possible ones.
const MAX_HAZARDS: usize = 10_000;

/// A call that a hazard may later be reported at.
#[derive(Clone)]
pub struct Source {
    pub origin: Origin,
    pub function: &'static Function,
    pub kernel: Option<Rc<Entry>>,
    pub thread: usize,
    process: usize,
    /// It passed the filter.
    is_admitted: bool,
}

/// A command, for as long as a check needs it.
pub struct Enqueued {
    pub source: Source,
    pub point: Point,
    pub queue: ObjectId,
    pub is_in_order: bool,
    pub is_blocking: bool,
    pub event: Option<ObjectId>,
}

/// A hazard, before it is put in words.
pub struct Claim<'a> {
    pub name: &'static str,
    pub at: &'a Source,
    pub other: Option<Origin>,
    pub parameter: Option<usize>,
    pub is_certain: bool,
}

#[derive(PartialEq, Eq, Hash, Clone, Copy)]
struct ReportKey {
    name: &'static str,
    paths: (CallPath, Option<CallPath>),
    kernel: u64,
    parameter: Option<usize>,
    is_certain: bool,
}

#[derive(Default)]
pub struct Reports {
    drafts: FxIndexMap<ReportKey, Draft>,
    /// How many are possible, and how many certain.
    counts: [usize; 2],
    /// The process may have made calls that the trace lacks, so nothing is certain.
    pub lacks_calls: bool,
    /// A certain hazard was not kept.
    pub is_past_limit: bool,
    /// By the hash of the name.
    pub unread_kernels: FxIndexMap<u64, UnreadKernel>,
}

impl Source {
    pub fn of(step: &Step, is_admitted: bool) -> Source {
        Source {
            origin: step.origin(),
            function: step.function(),
            kernel: step.model.kernel_of(step).map(|kernel| kernel.entry.clone()),
            thread: step.thread.number,
            process: step.site.process,
            is_admitted,
        }
    }

    pub fn claim(&self, name: &'static str, is_certain: bool) -> Claim<'_> {
        Claim { name, at: self, other: None, parameter: None, is_certain }
    }

    pub fn parameter_name(&self, index: usize) -> String {
        let parameter = self.kernel.as_ref().and_then(|kernel| kernel.parameter(index));
        parameter.map_or_else(|| format!("arg{index}"), |parameter| parameter.name.to_string())
    }

    /// What the command has been given, as in `buffer#2` or `weights (buffer#2)`.
    pub fn operand(&self, target: &Target, parameter: Option<usize>) -> String {
        let name = match target.kind {
            TargetKind::Object(id, _) => id.to_string(),
            TargetKind::Allocation => format!("the shared memory at {:#x}", target.bounds.start),
            TargetKind::Host => "host memory".to_owned(),
        };
        parameter.map_or_else(|| name.clone(), |index| format!("{} ({name})", self.parameter_name(index)))
    }

    /// As in `writes bytes 0 to 63 of out (buffer#2)`.
    pub fn action(&self, access: &Access) -> String {
        let (verb, operand) = (verb(access.is_write()), self.operand(&access.target, access.parameter));
        match access.certainty {
            Certainty::Exact => format!("{verb}s {} of {operand}", bytes_in(&access.target, access.region)),
            Certainty::Somewhere => format!("{verb}s some of {operand}"),
            Certainty::Possible | Certainty::Assumed => format!("may {verb} {operand}"),
        }
    }
}

/// `kernel "blur"`, or the function.
impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kernel {
            Some(kernel) => write!(f, "kernel \"{}\"", kernel.name),
            None => f.write_str(self.function.name),
        }
    }
}

pub fn verb(is_write: bool) -> &'static str {
    if is_write { "write" } else { "read" }
}

/// A region of the target's storage, counted from the target's start.
pub fn bytes_in(target: &Target, region: Region) -> String {
    match target.kind {
        TargetKind::Host => format!("bytes {:#x} to {:#x}", region.start(), region.end() - 1),
        _ => region.moved_to(region.start().saturating_sub(target.bounds.start)).unwrap_or(region).to_string(),
    }
}

impl Reports {
    /// Counts a hazard, and returns its index. `explain` gives the summary and the cause of the first of a group.
    pub fn add(&mut self, claim: Claim, explain: impl FnOnce() -> (String, Cause)) -> Option<usize> {
        let Claim { name, at, other, parameter, .. } = claim;
        let (is_certain, kernel) = (claim.is_certain && !self.lacks_calls, at.kernel.as_ref());
        let paths = (at.origin.path(), other.map(Origin::path));
        let key = ReportKey { name, paths, kernel: kernel.map_or(0, |kernel| kernel.hash), parameter, is_certain };
        if !at.is_admitted {
            return None;
        } else if self.counts[usize::from(is_certain)] >= MAX_HAZARDS && !self.drafts.contains_key(&key) {
            self.is_past_limit |= is_certain;
            return None;
        }
        let entry = self.drafts.entry(key);
        let index = entry.index();
        let draft = entry.or_insert_with(|| {
            self.counts[usize::from(is_certain)] += 1;
            let (summary, mut cause) = explain();
            if self.lacks_calls {
                cause = cause.note("the trace may lack calls that make this right", None);
            }
            let hazard = Hazard { name, summary: summary.into(), is_possible: !is_certain };
            let draft = Draft::of_hazard(hazard, at.origin, at.process, at.thread);
            Draft { other, subject: kernel.map(|kernel| kernel.name.clone()), causes: vec![cause], ..draft }
        });
        draft.count += 1;
        Some(index)
    }

    pub fn add_if_unread(&mut self, launch: &Source) {
        if let Some(kernel) = launch.kernel.as_ref().filter(|kernel| launch.is_admitted && !kernel.usage().is_from_body)
        {
            self.unread_kernels.entry(kernel.hash).or_insert_with(|| UnreadKernel {
                name: kernel.name.clone(),
                is_binary: kernel.program.as_ref().is_some_and(|program| matches!(program.code, Code::Binary(_))),
            });
        }
    }

    /// Makes a certain hazard a possible one, for this reason.
    pub fn weaken(&mut self, index: usize, reason: &str) {
        let draft = &mut self.drafts[index];
        draft.hazard.iter_mut().for_each(|hazard| hazard.is_possible = true);
        draft.notes.push((reason.to_owned(), None));
    }

    /// A possible hazard is left out if the same one is certain too.
    pub fn into_drafts(self) -> Vec<Draft> {
        let is_needed =
            |key: &ReportKey| key.is_certain || !self.drafts.contains_key(&ReportKey { is_certain: true, ..*key });
        self.drafts.iter().filter(|(key, _)| is_needed(key)).map(|(_, draft)| draft.clone()).collect()
    }
}
