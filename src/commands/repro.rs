//! `cltrace repro`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::{Traces, extract, print, progress_bar};
use crate::analyse::findings::{Finding, Inspector};
use crate::present::style::warn;
use crate::read::Trace;
use crate::replay::child::{self, Answer};
use crate::replay::choose::Selector;
use crate::replay::device::DeviceChoice;
use crate::replay::repro::{self, Reproducer};
use crate::units::{Bytes, counted};
use crate::walk::Walk;

/// Write a small C program that reproduces the first failure, crash or hazard, or one launch
#[derive(clap::Args)]
pub struct ReproArgs {
    /// The folder for repro.c, its kernel sources and its data
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Reproduce the kernel's first or Nth launch. The trace may be replayed up to there
    #[arg(long, value_name = "KERNEL[:N]")]
    kernel: Option<String>,
    /// The device for that replay, which gives the expected results if the trace has none
    #[arg(long, requires = "kernel")]
    device: Option<String>,
    /// Overwrite existing files that have other contents
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    traces: Traces,
}

impl ReproArgs {
    pub fn run(self) -> Result<ExitCode> {
        let Some(selector) = self.kernel.as_deref().map(Selector::parse).transpose()? else {
            let listing = self.traces.read(|trace| self.save(repro::of_finding(trace, &first_finding(trace)?)?))?;
            return print(|out| out.write_all(listing.as_bytes()));
        };
        let of_launch = |devices: Option<&dyn Fn() -> Result<DeviceChoice>>| {
            self.traces.read(|trace| self.save(repro::of_launch(trace, &selector, devices)?))
        };
        // SAFETY: the command has started no thread yet.
        unsafe { child::serve(|_| of_launch(Some(&|| DeviceChoice::new(self.device.as_deref())))) }?;
        let listing = match child::ask(&self.traces.traces, std::process::Stdio::null())? {
            Answer::Done(listing) => listing,
            Answer::Refused(message) => bail!(message),
            Answer::Crashed(how) => {
                warn(format!("{how}, so the reproducer has only what the trace holds"));
                of_launch(None)?
            }
        };
        print(|out| out.write_all(listing.as_bytes()))
    }

    /// Returns what to print.
    fn save(&self, Reproducer { files, subject, calls, warnings }: Reproducer) -> Result<String> {
        extract::write(&self.output, &files, self.force)?;
        warnings.iter().for_each(warn);
        let (folder, size) =
            (self.output.to_string_lossy(), Bytes(files.values().map(|bytes| bytes.len() as u64).sum()));
        let listing: String = files.keys().map(|path| format!("{}\n", self.output.join(path).display())).collect();
        let quoted = shlex::try_quote(&folder).unwrap_or_default();
        Ok(format!(
            "{listing}{subject}\n{} and {size} of files; run it with: cd {quoted} && cc repro.c -lOpenCL && ./a.out\n",
            counted(calls, "call")
        ))
    }
}

fn first_finding(trace: &Trace) -> Result<Finding> {
    let walk = Walk::whole();
    let mut inspector = Inspector::new(trace, &walk);
    let walked = walk.run_pipelined(trace, &mut inspector, progress_bar())?;
    let found = inspector.finish(&walked).errors.into_iter().find(|finding| finding.is_error() && !finding.is_injected);
    let none = walked.coverage.qualify("the trace has no failure, crash or hazard");
    found.with_context(|| format!("{none}; choose a launch with --kernel KERNEL:N"))
}
