//! The commands that narrow down a fault which a launch may have caused.

use cltrace_schema::settings::steering;
use serde::Serialize;

use crate::model::command::{Command, Work};
use crate::read::{Process, Trace, command_line};
use crate::units::Text;

/// A launch that may have caused a fault.
#[derive(Clone)]
pub struct Suspect {
    pub kernel: Text,
    /// Counts the launches of kernels with that name, from 1.
    pub number: u64,
    /// No other launch can have caused it.
    pub is_only_one: bool,
}

#[derive(Serialize, Clone)]
pub struct NextStep {
    pub purpose: &'static str,
    pub commands: Vec<Text>,
}

impl Suspect {
    /// The first launch among the commands.
    pub fn among<'a>(commands: impl IntoIterator<Item = &'a Command>) -> Option<Suspect> {
        let launch = |command: &'a Command| {
            if let Work::Launch(launch) = &command.work { Some((command.id.serial, &launch.kernel)) } else { None }
        };
        let launches: Vec<_> = commands.into_iter().filter_map(launch).collect();
        let (_, first) = launches.iter().min_by_key(|(serial, _)| *serial)?;
        Some(Suspect { kernel: first.entry.symbol.clone(), number: first.launch_number, is_only_one: false })
    }

    /// The command itself has failed.
    pub fn of(command: &Command) -> Option<Suspect> {
        Suspect::among([command]).map(|suspect| Suspect { is_only_one: true, ..suspect })
    }

    /// Leaves out the recordings that this one already is.
    pub fn next_steps(&self, trace: &Trace, process: &Process) -> Vec<NextStep> {
        let program = match trace.launches.values().next() {
            Some(only) if trace.launches.len() == 1 => command_line(&only.command),
            _ => process.command(),
        };
        let record = |options: &str| Text::from(format!("cltrace record {options} -- {}", &*program));
        let launch = command_line(&[format!("{}:{}", &*self.kernel, self.number)]);
        let replay = format!("cltrace replay suspect.cltrace --kernel {} --device oclgrind", &*launch);
        let steps = [
            (
                !self.is_only_one && process.setting(steering::SYNC).is_none(),
                "to find the launch",
                vec![record("--sync")],
            ),
            (
                process.setting(steering::SANITIZE).is_none(),
                "to find a write outside a buffer",
                vec![record("--sanitize")],
            ),
            (true, "to find the kernel's line", vec![record("--replayable -o suspect.cltrace"), replay.into()]),
        ];
        steps
            .into_iter()
            .filter(|(helps, ..)| *helps)
            .map(|(_, purpose, commands)| NextStep { purpose, commands })
            .collect()
    }
}
