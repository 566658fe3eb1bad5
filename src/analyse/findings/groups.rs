//! Failures with the same cause and stack are shown once, with a count.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::finding::{Draft, Finding, FindingKind, Hazard};
use super::rules::BuildLog;
use crate::analyse::FxIndexMap;
use crate::read::symbols::Location;
use crate::units::Text;
use crate::walk::Walked;

/// What the findings of a group share, besides where they happen.
#[derive(PartialEq, Eq, Hash)]
struct CauseKey {
    kind: FindingKind,
    hazard: Option<Hazard>,
    status: Option<i32>,
    subject: Option<Text>,
    rules: Vec<usize>,
    is_injected: bool,
    is_unexamined: bool,
    compiler_errors: BTreeSet<String>,
}

impl CauseKey {
    fn of(draft: &Draft) -> CauseKey {
        CauseKey {
            kind: draft.kind,
            hazard: draft.hazard.clone(),
            status: draft.status,
            subject: draft.subject.clone(),
            rules: draft.rules.clone(),
            is_injected: draft.is_injected,
            is_unexamined: draft.is_unexamined,
            compiler_errors: draft.builds.first().map(compiler_errors).unwrap_or_default(),
        }
    }
}

/// The errors of a build, without what differs between two tries: the names of temporary files, and numbers.
fn compiler_errors(build: &BuildLog) -> BTreeSet<String> {
    let plain = |message: &str| {
        let is_kept = |word: &&str| !word.contains('/') && !word.starts_with(|first: char| first.is_ascii_digit());
        message.split([' ', '(', ')']).filter(is_kept).collect()
    };
    let errors: BTreeSet<_> =
        build.diagnostics.iter().filter(|diagnostic| diagnostic.is_error).map(|error| plain(&error.message)).collect();
    if errors.is_empty() { build.log.lines().map(plain).collect() } else { errors }
}

/// The first draft of each group, by its site, its stack and its cause.
#[derive(Default)]
pub struct Groups(FxIndexMap<(u32, u32, CauseKey), Draft>);

impl Groups {
    /// The index of the draft's group. If the group is new, `complete` fills in what only its first draft needs.
    pub fn find_or_add(&mut self, draft: Draft, complete: impl FnOnce(Draft) -> Draft) -> u32 {
        let entry = self.0.entry((draft.origin.site, draft.origin.stack, CauseKey::of(&draft)));
        let index = entry.index() as u32;
        entry.or_insert_with(|| complete(draft));
        index
    }

    /// Counts one more occurrence, and returns whether it is the group's first.
    pub fn count(&mut self, index: u32) -> bool {
        let first = &mut self.0[index as usize];
        first.count += 1;
        first.count == 1
    }

    pub fn add_and_count(&mut self, draft: Draft) -> bool {
        let index = self.find_or_add(draft, |draft| draft);
        self.count(index)
    }

    pub fn into_drafts(self) -> Vec<Draft> {
        self.0.into_values().collect()
    }
}

/// Looks up source lines, and joins the groups that differ only in their process or in copies of one line.
pub fn merge(mut drafts: Vec<Draft>, walked: &Walked) -> Vec<Finding> {
    drafts.sort_by_key(|draft| {
        (matches!(draft.kind, FindingKind::Crash | FindingKind::Stopped | FindingKind::Polling), draft.origin.time)
    });
    let (mut merged, mut index_by_stack) = (FxIndexMap::<_, Finding>::default(), FxHashMap::default());
    for draft in drafts {
        let (origin, cause, count) = (draft.origin, CauseKey::of(&draft), draft.count);
        let process = &walked.trace.processes[draft.process];
        let end = draft.fate.map(|_| (&process.info.command, process.end));
        let mut earlier = draft.causes.iter().filter_map(|cause| cause.follows);
        let follows = earlier.find_map(|origin| index_by_stack.get(&(origin.site, origin.stack)).copied());
        let finding = Finding { follows, ..draft.finish(walked) };
        let lines: Vec<_> = finding.backtrace.iter().map(Location::source_line).collect();
        let entry = merged.entry((finding.name, cause, end, lines));
        index_by_stack.insert((origin.site, origin.stack), entry.index());
        entry.and_modify(|first| first.count += count).or_insert(finding);
    }
    merged.into_values().collect()
}
