//! The filters that all readers share.

use cltrace_schema::settings::{Patterns, steering};

use super::Step;
use super::coverage::{Coverage, GapKind};
use crate::read::{Call, Process, Site, Trace};
use crate::units::{Nanos, Text, listed};

#[derive(clap::Args, Default, Clone)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only these functions, such as 'clEnqueue*,clFinish'
    #[arg(long, value_name = "NAMES", value_parser = steering::functions)]
    pub function: Option<Patterns>,
    /// Only calls on these kernels, such as 'gemm*'
    #[arg(long, value_name = "NAMES", value_parser = patterns)]
    pub kernel: Option<Patterns>,
    /// Only these threads
    #[arg(long, value_name = "TID", value_delimiter = ',')]
    pub thread: Vec<u32>,
    /// Only these processes
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    pub process: Vec<u32>,
    /// Only calls that began at or after this time, such as 1.5 (seconds) or 200ms
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub from: Option<Nanos>,
    /// Only calls that began before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub to: Option<Nanos>,
    /// Only calls that failed or never returned
    #[arg(long)]
    pub failed: bool,
}

fn patterns(list: &str) -> Result<Patterns, std::convert::Infallible> {
    Ok(Patterns::new(list))
}

/// Seconds, or a number with a unit.
pub fn time(text: &str) -> Result<Nanos, String> {
    steering::time(text).map(|duration| Nanos(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
}

impl Filter {
    /// The flags that were given.
    fn flags(&self) -> Vec<&'static str> {
        let Filter { function, kernel, thread, process, from, to, failed } = self;
        let flags = [
            ("--function", function.is_some()),
            ("--kernel", kernel.is_some()),
            ("--thread", !thread.is_empty()),
            ("--process", !process.is_empty()),
            ("--from", from.is_some()),
            ("--to", to.is_some()),
            ("--failed", *failed),
        ];
        flags.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.flags().is_empty()
    }

    pub fn add_gap(&self, coverage: &mut Coverage) {
        if !self.is_empty() {
            coverage.add(GapKind::Filtered, format!("only the calls that match {} are read", listed(self.flags())));
        }
    }

    pub fn admits_process(&self, process: &Process) -> bool {
        self.process.is_empty() || self.process.contains(&process.info.pid)
    }

    pub fn admits_function(&self, name: &str) -> bool {
        self.function.as_ref().is_none_or(|patterns| patterns.matches(name))
    }

    /// `names` are from [`kernel_names`].
    pub fn admits_kernel(&self, names: &[Text]) -> bool {
        self.kernel.as_ref().is_none_or(|patterns| names.iter().any(|name| patterns.matches(name)))
    }

    pub fn admits_outcome(&self, has_succeeded: bool) -> bool {
        !(self.failed && has_succeeded)
    }

    pub fn admits_thread(&self, tid: u32) -> bool {
        self.thread.is_empty() || self.thread.contains(&tid)
    }

    /// The part of the filter that is the same for all calls from one site.
    pub fn admits_site(&self, trace: &Trace, site: &Site) -> bool {
        self.admits_function(site.function.name) && self.admits_process(&trace.processes[site.process])
    }

    /// A note has a time and a process, and is about no function, kernel or thread.
    pub fn admits_note(&self, note: &Call) -> bool {
        self.function.is_none()
            && self.kernel.is_none()
            && self.admits_process(note.process())
            && self.admits_time(note.start)
    }

    pub fn admits_time(&self, start: Nanos) -> bool {
        self.from.is_none_or(|from| start >= from) && self.to.is_none_or(|to| start < to)
    }

    /// The part of the filter that [`Filter::admits_site`] leaves open.
    pub fn admits(&self, step: &Step) -> bool {
        self.admits_thread(step.thread.tid)
            && self.admits_time(step.start)
            && self.admits_outcome(step.succeeded())
            && (self.kernel.is_none() || self.admits_kernel(&kernel_names(step)))
    }
}

/// The names by which `--kernel` finds a call: its kernel's name and symbol, or the name that it asked for.
pub fn kernel_names(step: &Step) -> Vec<Text> {
    match step.model.kernel_of(step) {
        Some(kernel) => vec![kernel.entry.name.clone(), kernel.entry.symbol.clone()],
        None => step.text("kernel_name").into_iter().collect(),
    }
}
