//! The name and the class of each span. Many spans share one tag.

use std::hash::BuildHasher;

use cltrace_schema::api::{Kind, Returns};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use crate::model::command::{Command, Work};
use crate::model::role::{Role, Task};
use crate::read::{CallPath, Origin};
use crate::units::Text;
use crate::walk::Step;
use crate::walk::filter::kernel_names;

/// A program can give every range a different name. Past this many names, new ranges are all called "range".
const MAX_RANGE_NAMES: usize = 50_000;

#[derive(Serialize)]
pub struct Tag {
    pub name: Text,
    pub class: SpanClass,
    pub kernel: Option<Text>,
    /// The names by which the kernel filter finds a call.
    #[serde(skip)]
    pub kernel_names: Vec<Text>,
    /// The first call with this tag. All others have the same path.
    #[serde(skip)]
    pub origin: Option<Origin>,
}

impl Tag {
    fn new(name: &str, class: SpanClass) -> Tag {
        Tag { name: name.into(), class, kernel: None, kernel_names: Vec::new(), origin: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanClass {
    Failed,
    InFlight,
    Launch,
    Transfer,
    Wait,
    Build,
    Other,
    Queued,
    Range,
    Untimed,
}

impl SpanClass {
    /// In the order of their discriminants.
    pub const ALL: [SpanClass; 10] = {
        use SpanClass::*;
        [Failed, InFlight, Launch, Transfer, Wait, Build, Other, Queued, Range, Untimed]
    };

    pub fn of(step: &Step) -> SpanClass {
        match step.role {
            _ if step.end.is_none() => SpanClass::InFlight,
            _ if step.failed() => SpanClass::Failed,
            Role::Builds => SpanClass::Build,
            Role::Finishes | Role::WaitsForEvents => SpanClass::Wait,
            Role::Enqueues(enqueue) if enqueue.task == Task::Kernel => SpanClass::Launch,
            Role::Enqueues(enqueue) if matches!(enqueue.task, Task::Transfer { .. }) => SpanClass::Transfer,
            _ => SpanClass::Other,
        }
    }

    pub fn has_succeeded(self) -> bool {
        !matches!(self, SpanClass::Failed | SpanClass::InFlight)
    }
}

/// Spans with the same key share a tag. A function is given by the address of its name, and a kernel by a hash.
#[derive(PartialEq, Eq, Hash)]
enum TagKey {
    Call { path: CallPath, kernel: u64, class: SpanClass },
    Command { function: usize, kernel: u64, class: SpanClass },
    Stage(&'static str),
    Range(Text),
}

/// Each method returns an index into `all`.
#[derive(Default)]
pub struct Tags {
    pub all: Vec<Tag>,
    numbers: FxHashMap<TagKey, u32>,
    range_names: usize,
}

impl Tags {
    /// `make` is called for the first span with this key.
    fn find_or_add(&mut self, key: TagKey, make: impl FnOnce() -> Tag) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.all.push(make());
            self.all.len() as u32 - 1
        })
    }

    pub fn of_call(&mut self, step: &Step, class: SpanClass) -> u32 {
        let (function, entry) = (step.function(), step.model.kernel_of(step).map(|kernel| &kernel.entry));
        let kernel = match entry {
            Some(entry) => entry.hash,
            None if function.returns == Returns::New(Kind::Kernel) => FxBuildHasher.hash_one(kernel_names(step)),
            None => 0,
        };
        let origin = step.origin();
        self.find_or_add(TagKey::Call { path: origin.path(), kernel, class }, || Tag {
            kernel: entry.map(|entry| entry.name.clone()),
            kernel_names: kernel_names(step),
            origin: Some(origin),
            ..Tag::new(function.name, class)
        })
    }

    pub fn of_command(&mut self, command: &Command) -> u32 {
        let (class, kernel) = match &command.work {
            Work::Launch(launch) => (SpanClass::Launch, launch.kernel.entry.hash),
            Work::Transfer { .. } => (SpanClass::Transfer, 0),
            Work::Other => (SpanClass::Other, 0),
        };
        let key = TagKey::Command { function: command.function.name.as_ptr().addr(), kernel, class };
        self.find_or_add(key, || Tag::new(command.name(), class))
    }

    pub fn of_stage(&mut self, stage: &'static str, class: SpanClass) -> u32 {
        self.find_or_add(TagKey::Stage(stage), || Tag::new(stage, class))
    }

    pub fn of_range(&mut self, name: &str) -> u32 {
        let (name, known) = (if self.range_names < MAX_RANGE_NAMES { name } else { "range" }, self.all.len());
        let tag = self.find_or_add(TagKey::Range(name.into()), || Tag::new(name, SpanClass::Range));
        self.range_names += self.all.len() - known;
        tag
    }
}
