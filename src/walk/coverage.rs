//! What a reading of a trace may lack. "No errors" is true only of what was seen, so every verdict is worded here,
//! and `check` asks here whether it may pass.

use std::collections::BTreeSet;

use cltrace_schema::settings::steering;
use serde::Serialize;
use serde::ser::SerializeStruct;

use crate::model::Model;
use crate::read::{End, Notice, Trace};
use crate::units::{Text, listed};

/// The kinds that have a name on the command line are those that a user may choose to accept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum GapKind {
    #[value(skip)]
    Cut,
    #[value(skip)]
    Damaged,
    /// It has records of a later release.
    #[value(skip)]
    Newer,
    /// A process has not ended yet
    Running,
    /// A process could not be recorded, or an earlier run's trace was set aside
    MissingProcess,
    /// Only some of a run's files or of a job's ranks are read
    MissingFile,
    /// The trace does not say how a process ended
    UnknownEnding,
    /// The program looked up an extension function that cltrace does not know
    Untraced,
    /// The recording left calls out, by --delay, --duration, --exclude or --max-size
    Narrowed,
    /// The program itself paused the recording.
    #[value(skip)]
    Paused,
    #[value(skip)]
    Filtered,
    /// Only the start of the trace is read so far.
    #[value(skip)]
    Preview,
    /// There were more distinct failures than cltrace examines
    Limit,
    /// --sanitize could not check some memory or some launches
    Unchecked,
    #[value(skip)]
    NotCompared,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub kind: GapKind,
    pub text: Text,
    /// Every reader prints it on stderr.
    #[serde(skip)]
    pub is_notice: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Coverage {
    gaps: Vec<Gap>,
}

impl GapKind {
    /// As in JSON, and on the command line.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

impl Gap {
    /// Its text, and the flag with which `check` would accept it.
    pub fn with_remedy(&self) -> String {
        match clap::ValueEnum::to_possible_value(&self.kind) {
            Some(kind) => format!("{}; to accept that, pass --allow {}", &*self.text, kind.get_name()),
            None => (*self.text).to_owned(),
        }
    }
}

impl FromIterator<Gap> for Coverage {
    fn from_iter<I: IntoIterator<Item = Gap>>(gaps: I) -> Coverage {
        Coverage { gaps: gaps.into_iter().collect() }
    }
}

impl Coverage {
    /// What the recording lacks. `models` are those of the processes where a walk has ended.
    pub(super) fn of(trace: &Trace, models: &[Model]) -> Coverage {
        let mut coverage = Coverage { gaps: trace.notices().iter().map(gap_of).collect() };
        let having =
            |end| listed(trace.processes.iter().filter(|process| process.end == end).map(|process| process.label()));
        let has = |end| trace.processes.iter().any(|process| process.end == end);
        if has(End::Running) {
            coverage.add(GapKind::Running, format!("the trace is still growing, from {}", having(End::Running)));
        } else if trace.is_live() {
            coverage.add(GapKind::Running, "the run is not over, so the trace may still grow");
        }
        if has(End::Unknown) && !trace.has_loss() {
            coverage.add(GapKind::UnknownEnding, format!("the trace does not say how {} ended", having(End::Unknown)));
        }

        let mut flags = BTreeSet::new();
        for (process, model) in trace.processes.iter().zip(models) {
            // A size limit that is reached pauses the recording for good, and any other changes nothing.
            let narrows =
                |name: &str| steering::NARROWING.contains(&name) && (name != steering::MAX_SIZE || model.is_paused);
            let own = process.info.steering.iter().filter(|(name, _)| narrows(name));
            flags.extend(own.map(|(name, value)| steering::flag(name, value)));
        }
        if !flags.is_empty() {
            coverage.add(GapKind::Narrowed, format!("the trace leaves calls out: {}", Vec::from_iter(flags).join(" ")));
        } else if models.iter().any(|model| model.has_gaps) {
            coverage.add(GapKind::Paused, "the trace leaves calls out: the program paused the recording");
        }
        coverage
    }

    pub fn add(&mut self, kind: GapKind, text: impl Into<Text>) {
        self.gaps.push(Gap { kind, text: text.into(), is_notice: false });
    }

    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    pub fn is_whole(&self) -> bool {
        self.gaps.is_empty()
    }

    pub fn has(&self, kind: GapKind) -> bool {
        self.gaps.iter().any(|gap| gap.kind == kind)
    }

    /// The gaps that make a check fail, except those of the `allowed` kinds. A pause is the program's own choice of
    /// what to measure.
    pub fn obstacles(&self, allowed: &[GapKind]) -> Vec<&Gap> {
        let is_harmless = |kind| matches!(kind, GapKind::Paused | GapKind::NotCompared) || allowed.contains(&kind);
        self.gaps.iter().filter(|gap| !is_harmless(gap.kind)).collect()
    }

    /// Whether a count may be lower than the program's, so that a low one proves nothing.
    pub fn may_lack_calls(&self) -> bool {
        use GapKind::*;
        [Cut, Damaged, Running, MissingProcess, Narrowed, Filtered, Preview].into_iter().any(|kind| self.has(kind))
    }

    /// Limits a claim to what was seen: `0 errors`, or `0 errors in what was seen (cut, filtered)`.
    pub fn qualify(&self, claim: impl std::fmt::Display) -> String {
        let kinds: BTreeSet<_> = self.gaps.iter().map(|gap| gap.kind).collect();
        match kinds.into_iter().map(GapKind::name).collect::<Vec<_>>().join(", ") {
            kinds if kinds.is_empty() => claim.to_string(),
            kinds => format!("{claim} in what was seen ({kinds})"),
        }
    }
}

impl Serialize for Coverage {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Coverage", 2)?;
        fields.serialize_field("is_whole", &self.is_whole())?;
        fields.serialize_field("gaps", &self.gaps)?;
        fields.end()
    }
}

fn gap_of(notice: &Notice) -> Gap {
    let kind = match notice {
        Notice::Cut { .. } | Notice::Stopped { .. } => GapKind::Cut,
        Notice::Damaged { .. } => GapKind::Damaged,
        Notice::Newer { .. } => GapKind::Newer,
        Notice::Untraced(_) => GapKind::Untraced,
        Notice::Unrecorded(_) | Notice::SetAside { .. } => GapKind::MissingProcess,
        Notice::MissingFiles { .. } | Notice::MissingRanks { .. } => GapKind::MissingFile,
    };
    Gap { kind, text: notice.to_string().into(), is_notice: notice.is_warning() }
}
