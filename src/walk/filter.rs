//! The filters that all readers share.

use cltrace_schema::settings::{Patterns, steering};

use super::Step;
use super::coverage::{Coverage, GapKind};
use crate::read::{Call, Process, Site, Trace};
use crate::units::{Nanos, listed};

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
            coverage.add(GapKind::Filtered, format!("only the calls that pass {} are read", listed(self.flags())));
        }
    }

    pub fn admits_process(&self, process: &Process) -> bool {
        self.process.is_empty() || self.process.contains(&process.info.pid)
    }

    /// The part of the filter that is the same for all calls from one site.
    pub fn admits_site(&self, trace: &Trace, site: &Site) -> bool {
        self.function.as_ref().is_none_or(|patterns| patterns.matches(site.function.name))
            && self.admits_process(&trace.processes[site.process])
    }

    /// A note has a time and a process, and is about no function, kernel or thread.
    pub fn admits_note(&self, note: &Call) -> bool {
        self.function.is_none()
            && self.kernel.is_none()
            && self.admits_site(note.trace, note.site)
            && self.admits_time(note.start)
    }

    #[inline]
    pub fn admits_time(&self, start: Nanos) -> bool {
        self.from.is_none_or(|from| start >= from) && self.to.is_none_or(|to| start < to)
    }

    #[inline]
    pub fn admits(&self, step: &Step) -> bool {
        let admits_kernel = |patterns: &Patterns| match step.model.kernel_of(step) {
            Some(kernel) => patterns.matches(&kernel.entry.name) || patterns.matches(&kernel.entry.symbol),
            None => step.text("kernel_name").is_some_and(|name| patterns.matches(&name)),
        };
        (self.thread.is_empty() || self.thread.contains(&step.thread.tid))
            && self.admits_time(step.start)
            && !(self.failed && step.succeeded())
            && self.kernel.as_ref().is_none_or(admits_kernel)
    }
}
