//! The commands that narrow down a fault which a launch may have caused.

use cltrace_schema::settings::steering;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::model::command::{Command, Work};
use crate::model::kernel::Kernel;
use crate::read::{Process, Trace, command_line};
use crate::units::Text;

/// A replay is suggested for so many different kernels.
const MAX_KERNELS: usize = 4;

/// The launches that may have caused a fault.
#[derive(Clone)]
pub struct Suspect {
    /// Each kernel's name, and its earliest such launch, counted from 1.
    launches: Vec<(Text, u64)>,
    /// No other launch can have caused it.
    is_only_one: bool,
}

#[derive(Serialize, Clone)]
pub struct NextStep {
    pub purpose: &'static str,
    pub commands: Vec<Text>,
}

impl Suspect {
    /// `None` if none of the commands is a launch.
    pub fn among<'a>(commands: impl IntoIterator<Item = &'a Command>) -> Option<Suspect> {
        let launch = |command: &'a Command| {
            if let Work::Launch(launch) = &command.work { Some((command.id.serial, &launch.kernel)) } else { None }
        };
        let mut all: Vec<_> = commands.into_iter().filter_map(launch).collect();
        all.sort_by_key(|(serial, _)| *serial);
        let mut seen = FxHashSet::default();
        let firsts = all.iter().map(|(_, kernel)| kernel).filter(|kernel| seen.insert(&*kernel.entry.symbol));
        let launches: Vec<_> =
            firsts.take(MAX_KERNELS).map(|kernel| (kernel.entry.symbol.clone(), kernel.launch_number)).collect();
        (!launches.is_empty()).then_some(Suspect { launches, is_only_one: false })
    }

    /// The launch that had this kernel is the cause.
    pub fn only(kernel: &Kernel) -> Suspect {
        Suspect { launches: vec![(kernel.entry.symbol.clone(), kernel.launch_number)], is_only_one: true }
    }

    /// The command itself has failed.
    pub fn of(command: &Command) -> Option<Suspect> {
        if let Work::Launch(launch) = &command.work { Some(Suspect::only(&launch.kernel)) } else { None }
    }

    /// Leaves out the recordings that this one already is.
    pub fn next_steps(&self, trace: &Trace, process: &Process) -> Vec<NextStep> {
        let program = match trace.launches.values().next() {
            Some(only) if trace.launches.len() == 1 => command_line(&only.command),
            _ => process.command(),
        };
        let record = |options: &str| Text::from(format!("cltrace record {options} -- {}", &*program));
        let replays = self.launches.iter().map(|(kernel, number)| {
            let launch = command_line(&[format!("{}:{number}", &**kernel)]);
            Text::from(format!("cltrace replay suspect.cltrace --kernel {} --device oclgrind", &*launch))
        });
        let replayable = [record("--replayable -o suspect.cltrace")].into_iter().chain(replays).collect();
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
            (true, "to find the kernel's line", replayable),
        ];
        steps
            .into_iter()
            .filter(|(helps, ..)| *helps)
            .map(|(_, purpose, commands)| NextStep { purpose, commands })
            .collect()
    }
}
