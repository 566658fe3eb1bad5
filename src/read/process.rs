//! What the trace says of one process.

use std::collections::BTreeSet;

use cltrace_schema::format::facts::{self, Job, Lifetime, Module, Symbol};
use cltrace_schema::format::{Frame, ProcessId};
use cltrace_schema::settings::{BUILD_VARIABLES, Patterns, steering};
use rustc_hash::FxHashMap;

use super::End;
use super::clock::Clock;
use crate::units::{Text, shortened};

#[derive(Default)]
pub struct Process {
    pub id: ProcessId,
    /// Empty when damage took the process's first facts.
    pub info: facts::Process,
    pub clock: Clock,
    pub modules: FxHashMap<u32, Module>,
    pub stacks: FxHashMap<u32, Vec<Frame>>,
    /// For a stack below an interpreter, the id of the native one and the script's frames.
    pub scripts: FxHashMap<u32, (u32, Vec<Symbol>)>,
    /// The functions that `--backtrace` named. `None` in a trace of release 0.1.0, which has no stacks for callers.
    pub asked_backtraces: Option<Patterns>,
    pub untraced: BTreeSet<Text>,
    /// `None` in a trace of release 0.1.0.
    pub lifetime: Option<Lifetime>,
    pub job: Option<Job>,
    /// The status that it passed to `exit`.
    pub(super) exited: Option<i32>,
    pub end: End,
    /// A thread was in a slow path of the tracer when the trace was last written.
    pub was_in_tracer: bool,
    /// It is the program that `cltrace record` started.
    pub is_launched: bool,
    /// Which of the trace's files holds it.
    pub file: usize,
}

impl Process {
    /// The value of one of the variables that steered its recording.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.info.steering.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Whether `--exclude` has left some functions out.
    pub fn excludes_calls(&self) -> bool {
        self.setting(steering::EXCLUDE).is_some()
    }

    /// Whether a driver may have added options of its environment, which change what a source means, to each build.
    pub fn has_hidden_build_options(&self) -> bool {
        let mut options = self.info.environment.iter().filter(|(name, _)| BUILD_VARIABLES.contains(&name.as_str()));
        options.any(|(_, value)| ["-D", "-U", "-I", "-include", "-cl-std"].iter().any(|option| value.contains(option)))
    }

    pub fn command(&self) -> Text {
        command_line(&self.info.command)
    }

    /// Tells it from the other processes of a run.
    pub fn label(&self) -> Text {
        const WIDTH: usize = 60;
        let rank = self.info.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        match self.command() {
            command if command.is_empty() => "a process".into(),
            command => format!("{} (pid {}{rank})", shortened(&command, WIDTH), self.info.pid).into(),
        }
    }

    /// The program's name, with the rank in a parallel job.
    pub fn name(&self) -> Text {
        let program = self.info.command.first().and_then(|path| path.rsplit('/').next()).unwrap_or("unknown");
        self.info.rank.map_or_else(|| program.into(), |rank| format!("{program} (rank {rank})").into())
    }
}

/// The words as a shell would take them.
pub fn command_line(words: &[String]) -> Text {
    words.iter().map(|word| shlex::try_quote(word).unwrap_or(word.into())).collect::<Vec<_>>().join(" ").into()
}
