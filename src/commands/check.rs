//! `cltrace check`

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::diff::observe;
use super::record::Record;
use super::recording::Recording;
use super::{UNUSABLE, baseline, print, verdict};
use crate::analyse::compare::check::Measured;
use crate::present::check::{has_passed, write_junit, write_markdown, write_text};
use crate::present::json;
use crate::read::Trace;

/// Fail on a new failure or leak, a crash, a budget exceeded, or a run that did not do its work
#[derive(clap::Args)]
#[command(override_usage = "cltrace check [OPTIONS] <TRACE>...\n       cltrace check [OPTIONS] -- <PROGRAM>...")]
pub struct Check {
    /// The trace. Several are read as one run
    #[arg(value_name = "TRACE", required_unless_present = "command", conflicts_with = "command")]
    traces: Vec<PathBuf>,
    /// The limits, from `cltrace baseline`. Without them, any failure but a harmless probe fails the check
    #[arg(long, value_name = "FILE.toml")]
    baseline: Option<PathBuf>,
    /// Print JSON. The program's own output then goes to stderr
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE.xml")]
    junit: Option<PathBuf>,
    /// Also append a summary in Markdown, as to $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE.md")]
    markdown: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Recording, when a program is given")]
    recording: Recording,
    /// A program to record and then check, and its arguments
    #[arg(value_name = "PROGRAM", last = true, help_heading = "Arguments")]
    command: Vec<OsString>,
}

impl Check {
    pub fn run(mut self) -> Result<ExitCode> {
        let baseline = self.baseline.as_deref().map(baseline::load).transpose()?.map(|(baseline, _)| baseline);
        if !self.command.is_empty() {
            self.recording.quiet = true;
            let stdout = if self.json { std::io::stderr().into() } else { Stdio::inherit() };
            let record = Record { recording: self.recording, command: self.command };
            let Ok(recorded) = record.record(stdout)? else { return Ok(ExitCode::from(UNUSABLE)) };
            ensure!(!recorded.files.is_empty(), "no trace was written, so there is nothing to check");
            self.traces = recorded.files;
        }
        let run =
            observe(&Trace::open(&self.traces)?, baseline.as_ref().map_or(&[], |baseline| &baseline.ignore), false)?;
        let measured = Measured::new(&run);
        let checks = measured.against(baseline.as_ref());
        let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
        if let Some(path) = &self.junit {
            File::create(path)
                .and_then(|mut file| write_junit(&mut file, &checks, &run))
                .with_context(|| cannot_write(path))?;
        }
        if let Some(path) = &self.markdown {
            let file = File::options().create(true).append(true).open(path);
            file.and_then(|mut file| write_markdown(&mut file, &checks, &run)).with_context(|| cannot_write(path))?;
        }
        print(|out| match self.json {
            true => json::write_line(out, &json!({"passed": has_passed(&checks), "run": run.run, "checks": checks})),
            false => write_text(out, &checks, &run),
        })?;
        Ok(verdict(has_passed(&checks)))
    }
}
