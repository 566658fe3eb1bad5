//! `cltrace replay`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Result, bail};
use cltrace_schema::settings::steering;
use serde_json::{Value, json};

use super::progress::Progress;
use super::{Traces, UNUSABLE, print};
use crate::output::{Destination, FileAccess};
use crate::present::json;
use crate::present::style::{ERROR, STRONG, Styled, warn};
use crate::read::Trace;
use crate::replay::adapt::{Edits, read_source};
use crate::replay::child::{self, Answer};
use crate::replay::choose::Selector;
use crate::replay::device::DeviceChoice;
use crate::replay::launch::{self, LaunchSettings};
use crate::replay::suite::{self, Rendered, ReplayVerdict, SuiteCase};
use crate::replay::whole::{self, Settings};
use crate::replay::{is_replayable, show};
use crate::units::{Text, counted};

const ONE_LAUNCH: &str = "One launch";

/// Run a trace again without its program, on any device, and compare the results
#[derive(clap::Args)]
#[command(mut_arg("traces", |arg| arg.help("A trace of `record --replayable` or `--capture`. Several runs, or a folder, make a test suite")))]
pub struct ReplayArgs {
    /// A device's number, a part of its name or its platform's, or oclgrind [default: the recorded one, or else the first]
    #[arg(long)]
    device: Option<String>,
    /// Run this device too, and list the launches whose results differ between the two
    #[arg(long, value_name = "DEVICE")]
    against: Option<String>,
    /// Numbers match when they differ by this much, or by this share [default: 0, and rounding with --against]
    #[arg(long, value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Build the edited sources and options in this folder, which `extract` has written
    #[arg(long = "override", value_name = "DIR")]
    overrides: Option<PathBuf>,
    /// Build with these options in place of the recorded ones
    #[arg(long, allow_hyphen_values = true)]
    options: Option<String>,
    /// Add these options to every build
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    build_options: Option<String>,
    /// Print JSON. What kernels print then goes to stderr
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE.xml")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    traces: Traces,
    /// Run only the kernel's first or Nth launch
    #[arg(long, value_name = "KERNEL[:N]", help_heading = ONE_LAUNCH)]
    kernel: Option<String>,
    /// Build this file in place of the recorded source
    #[arg(long, value_name = "FILE", help_heading = ONE_LAUNCH)]
    source: Option<PathBuf>,
    /// Another local size, such as 64 or 16x16, or auto
    #[arg(long, value_name = "SIZE", value_parser = local_size, help_heading = ONE_LAUNCH)]
    local: Option<LocalSize>,
    /// How often to run it for the times [default: 10, and 1 on Oclgrind]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000), help_heading = ONE_LAUNCH)]
    repeat: Option<u32>,
}

#[derive(Clone)]
struct LocalSize(Vec<u64>);

fn local_size(text: &str) -> Result<LocalSize, String> {
    let sizes = text
        .split(['x', 'X', ','])
        .filter(|_| text != "auto")
        .map(|size| size.trim().parse().ok().filter(|size| *size > 0));
    sizes.collect::<Option<_>>().map(LocalSize).ok_or_else(|| "write 64, 16x16 or auto".to_owned())
}

fn tolerance(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|number| *number >= 0.0).ok_or_else(|| "write a number from 0 up, such as 1e-5".to_owned())
}

impl ReplayArgs {
    pub fn run(self) -> Result<ExitCode> {
        let libraries = self.traces.libraries.clone();
        // SAFETY: the command has started no thread yet.
        unsafe { child::serve(|traces| Traces { traces, libraries }.read(|trace| self.replay(trace))) }?;

        let inputs = Vec::from_iter(self.source.as_deref());
        let junit = self.junit.as_ref().map(|path| Destination::new(path, &inputs)).transpose()?;
        let runs = suite::runs(&self.traces.traces)?;
        let is_suite = runs.len() > 1 || self.traces.traces.iter().any(|path| path.is_dir());
        let cases = runs.iter().map(|files| self.run_case(files, is_suite)).collect::<Result<Vec<_>>>()?;
        if let Some(junit) = junit {
            junit.write(FileAccess::Shared, |mut file| Ok(suite::write_junit(&mut file, &cases)?))?;
        }
        let worst = cases.iter().map(|case| case.outcome.verdict).max().unwrap_or(ReplayVerdict::Passed);
        match (is_suite, &cases[0].outcome) {
            (true, _) => print(|out| write_suite(out, &cases, self.json))?,
            (_, Rendered { verdict: ReplayVerdict::Refused, summary, .. }) => bail!("{summary}"),
            (_, only) => print(|out| out.write_all(if self.json { &only.json } else { &only.text }.as_bytes()))?,
        };
        Ok(match worst {
            ReplayVerdict::Passed => ExitCode::SUCCESS,
            ReplayVerdict::Failed => ExitCode::FAILURE,
            ReplayVerdict::Refused => ExitCode::from(UNUSABLE),
        })
    }

    fn run_case(&self, files: &[PathBuf], is_suite: bool) -> Result<SuiteCase> {
        let (name, began) = (Text::from(files[0].to_string_lossy()), Instant::now());
        let unfinished = |verdict, label: &str, summary: String| Rendered {
            verdict,
            text: format!("{} {}\n", Styled(ERROR, label), Text::from(&summary)),
            json: format!("{}\n", json!({"passed": false, "error": summary})),
            summary,
        };
        let outcome = match child::ask(files, if self.json { io::stderr().into() } else { Stdio::inherit() })? {
            Answer::Done(rendered) => rendered,
            Answer::Refused(message) => unfinished(ReplayVerdict::Refused, "refused:", message),
            Answer::Crashed(how) => unfinished(
                ReplayVerdict::Failed,
                "FAILED:",
                format!("{how}; with --device oclgrind, a kernel's bad access is reported"),
            ),
        };
        if is_suite && !self.json {
            print(|out| writeln!(out, "{}\n{}", Styled(STRONG, format_args!("== {name}")), outcome.text))?;
        }
        Ok(SuiteCase { name, seconds: began.elapsed().as_secs_f64(), outcome })
    }

    fn replay(&self, trace: &Trace) -> Result<Rendered> {
        let selector = self.kernel.as_deref().map(Selector::parse).transpose()?;
        let own = LaunchSettings {
            source: self.source.as_deref().map(read_source).transpose()?,
            local: self.local.clone().map(|local| local.0),
            repeats: self.repeat,
        };
        let edits = Edits {
            overrides: self.overrides.clone(),
            options: self.options.clone(),
            more_options: self.build_options.clone(),
            ..Edits::default()
        };
        let settings = Settings {
            devices: DeviceChoice::new(self.device.as_deref())?,
            against: self.against.as_deref().map(|device| DeviceChoice::new(Some(device))).transpose()?,
            edits,
            tolerance: self.tolerance,
        };
        let has_only_captures = !trace.processes.iter().any(is_replayable)
            && trace.processes.iter().any(|process| process.setting(steering::CAPTURE).is_some());
        let is_one_launch = selector.is_some() || own.source.is_some() || own.local.is_some() || own.repeats.is_some();

        let (mut text, mut json) = (Vec::new(), Vec::new());
        let (passed, summary) = if is_one_launch || has_only_captures {
            let outcome = launch::replay(trace, selector.as_ref(), &settings, own)?;
            show::write_launch(&mut text, &outcome).and_then(|()| json::write_line(&mut json, &outcome))?;
            (outcome.passed, format!("launch {}:{} on {}", outcome.kernel, outcome.launch, outcome.device))
        } else {
            let progress = Progress::new("replaying");
            let outcome = whole::replay(trace, &settings, &|share| progress.show(share))?;
            show::write_run(&mut text, &outcome).and_then(|()| json::write_line(&mut json, &outcome))?;
            (outcome.passed, show::run_verdict(&outcome))
        };
        if let Some(folder) = self.overrides.as_ref().filter(|_| !settings.edits.has_overridden.get()) {
            warn(format!(
                "--override replaced nothing: no file in {} differs from what the trace builds",
                folder.display()
            ));
        }
        let verdict = if passed { ReplayVerdict::Passed } else { ReplayVerdict::Failed };
        Ok(Rendered { verdict, summary, text: String::from_utf8(text)?, json: String::from_utf8(json)? })
    }
}

fn write_suite(out: &mut impl Write, cases: &[SuiteCase], as_json: bool) -> io::Result<()> {
    let [passed, failed, refused] = [ReplayVerdict::Passed, ReplayVerdict::Failed, ReplayVerdict::Refused]
        .map(|verdict| suite::count(cases, verdict));
    if as_json {
        let describe = |SuiteCase { name, outcome, .. }: &SuiteCase| {
            Ok(
                json!({"trace": name, "verdict": outcome.verdict, "outcome": serde_json::from_str::<Value>(&outcome.json)?}),
            )
        };
        let traces = cases.iter().map(describe).collect::<io::Result<Vec<_>>>()?;
        return json::write_line(out, &json!({"passed": passed == cases.len(), "traces": traces}));
    }
    for SuiteCase { name, outcome, .. } in cases.iter().filter(|case| case.outcome.verdict != ReplayVerdict::Passed) {
        writeln!(out, "{name}: {}", Text::from(&outcome.summary))?;
    }
    let all = counted(cases.len(), "trace");
    writeln!(out, "{} {all}: {passed} passed, {failed} failed, {refused} refused", Styled(STRONG, "cltrace replay"))
}
