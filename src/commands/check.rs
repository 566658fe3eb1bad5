//! `cltrace check`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::diff::observe;
use super::record::RecordArgs;
use super::recording::Recording;
use super::{UNUSABLE, baseline, print, verdict};
use crate::analyse::compare::check::{CheckOutcome, Measured};
use crate::output::{Destination, FileAccess};
use crate::present::check::{Checked, has_passed, write_junit, write_markdown, write_text};
use crate::present::json;
use crate::read::Trace;
use crate::units::{counted, listed};
use crate::walk::coverage::GapKind;

/// How long to wait for processes that outlive the program, before the check fails for them.
const GRACE_PERIOD: Duration = Duration::from_secs(3);

/// Fail on a new failure or leak, a crash, a budget exceeded, or a run that did not do its work
#[derive(clap::Args)]
#[command(override_usage = "cltrace check [OPTIONS] <TRACE>...\n       cltrace check [OPTIONS] -- <PROGRAM>...")]
pub struct CheckArgs {
    /// The trace. Several are read as one run
    #[arg(value_name = "TRACE", required_unless_present = "command", conflicts_with = "command")]
    traces: Vec<PathBuf>,
    /// The limits, from `cltrace baseline`. Without them, any failure but a harmless probe fails the check
    #[arg(long, value_name = "FILE.toml")]
    baseline: Option<PathBuf>,
    /// Accept these gaps in what the trace shows. Any other fails the check
    #[arg(long, value_name = "GAPS", value_delimiter = ',')]
    allow: Vec<GapKind>,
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

impl CheckArgs {
    pub fn run(mut self) -> Result<ExitCode> {
        let baseline = self.baseline.as_deref().map(baseline::load).transpose()?.map(|(baseline, _)| baseline);
        let inputs: Vec<_> = self.baseline.iter().map(PathBuf::as_path).collect();
        let destination =
            |path: &Option<PathBuf>| path.as_ref().map(|path| Destination::new(path, &inputs)).transpose();
        // A wrong name is better found before a long run, but the run may make or remove the file.
        destination(&self.junit).and(destination(&self.markdown))?;
        let (is_own_recording, mut left_running) = (!self.command.is_empty(), Vec::new());
        let libraries = self.recording.libraries.clone();
        if is_own_recording {
            self.recording.quiet = true;
            let stdout = if self.json { std::io::stderr().into() } else { Stdio::inherit() };
            let record = RecordArgs { recording: self.recording, command: self.command, names_only_programs: true };
            let Ok(recorded) = record.record(stdout, GRACE_PERIOD)? else { return Ok(ExitCode::from(UNUSABLE)) };
            ensure!(!recorded.files.is_empty(), "no trace was written, so there is nothing to check");
            (self.traces, left_running) = (recorded.files, recorded.left_running);
        }
        let mut trace = Trace::open(&self.traces)?.with_libraries(&libraries);
        trace.is_own_recording = is_own_recording;
        trace.forget_arguments();
        let mut run = observe(&trace, baseline.as_ref().map_or(&[], |baseline| &baseline.ignore))?;
        if !left_running.is_empty() && !run.run.coverage.has(GapKind::Running) {
            let names = listed(left_running.iter().map(|(pid, name)| format!("{name} (pid {pid})")));
            run.run
                .coverage
                .add(GapKind::Running, format!("the program has left {names} running, which may yet call OpenCL"));
        }
        let mut coverage = run.run.coverage.clone();
        if run.left_to_callbacks > 0 {
            let objects = counted(run.left_to_callbacks, "object");
            coverage.add(
                GapKind::NotCompared,
                format!("{objects} that event callbacks had not yet released at exit did not count as leaks"),
            );
        }
        let measured = Measured::new(&run, baseline.as_ref());
        let mut checks = measured.against(baseline.as_ref(), &self.allow);
        let changes = measured.changes(baseline.as_ref(), &mut checks);
        for skipped in checks.iter().filter(|check| check.outcome == CheckOutcome::Skipped) {
            coverage.add(GapKind::NotCompared, format!("{} was skipped", &*skipped.name));
        }
        let checked = &Checked { checks: &checks, changes: &changes, run: &run, coverage: &coverage };
        if let Some(junit) = destination(&self.junit)? {
            junit.write(FileAccess::Shared, |mut file| Ok(write_junit(&mut file, checked)?))?;
        }
        if let Some(markdown) = destination(&self.markdown)? {
            markdown.append(|mut file| Ok(write_markdown(&mut file, checked)?))?;
        }
        print(|out| match self.json {
            true => json::write_line(
                out,
                &json!({"passed": has_passed(&checks), "coverage": coverage, "run": run.run, "changes": changes, "checks": checks}),
            ),
            false => write_text(out, checked),
        })?;
        Ok(verdict(has_passed(&checks)))
    }
}
