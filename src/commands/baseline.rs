//! `cltrace baseline`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};

use super::diff::observe;
use super::print;
use crate::analyse::compare::baseline;
use crate::analyse::compare::behaviour::Behaviour;
use crate::output::{Destination, FileAccess};
use crate::read::Trace;
use crate::read::callers::Libraries;
use crate::units::{Text, counted, listed};
use crate::walk::coverage::{Coverage, GapKind};

/// A baseline for thousands of kernels is still far smaller.
const MAX_BYTES: u64 = 16 << 20;

/// Write or update the limits that `check` holds a run against
#[derive(clap::Args)]
pub struct BaselineArgs {
    /// One trace for each run. Several runs give the tolerances
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// The file to write. If it exists, your edits and comments in it are kept
    #[arg(short, long, value_name = "FILE.toml")]
    output: PathBuf,
    /// Functions, kernels or fields that do not count, such as 'clEnqueueMap*', 'tune_*' or work_size
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Add a time budget for each kernel, which holds on this device only
    #[arg(long)]
    times: bool,
    /// Accept these gaps in what a trace shows. Any other is refused
    #[arg(long, value_name = "GAPS", value_delimiter = ',')]
    allow: Vec<GapKind>,
    #[command(flatten)]
    libraries: Libraries,
}

/// A baseline, and its text.
pub fn load(path: &Path) -> Result<(baseline::Baseline, String)> {
    let read = || {
        ensure!(!crate::read::file::is_trace(path), "it is a trace, and no baseline");
        ensure!(path.metadata()?.len() <= MAX_BYTES, "a baseline has at most {} MiB", MAX_BYTES >> 20);
        Ok(String::from_utf8_lossy(&std::fs::read(path)?).into_owned())
    };
    let text = read().with_context(|| format!("cannot read {}", path.display()))?;
    Ok((baseline::Baseline::parse(&text).map_err(|mistake| anyhow!("{}:{mistake}", path.display()))?, text))
}

impl BaselineArgs {
    pub fn run(self) -> Result<ExitCode> {
        let destination = Destination::new(&self.output, &[])?;
        let has_old = !destination.is_stream() && self.output.metadata().is_ok_and(|old| old.len() > 0);
        let (old, old_text) = has_old.then(|| load(&self.output)).transpose()?.unzip();
        let mut ignore = old.as_ref().map(|old| old.ignore.clone()).unwrap_or_default();
        ignore.extend(self.ignore.iter().filter(|name| !ignore.contains(name)).cloned().collect::<Vec<_>>());
        let runs = self
            .traces
            .iter()
            .map(|path| usable_run(path, &ignore, &self.allow, &self.libraries))
            .collect::<Result<Vec<_>>>()?;
        let has_times = self.times || old.is_some_and(|old| old.device.is_some());
        ensure!(runs.iter().all(|run| run.run.status == runs[0].run.status), "the runs have different exit statuses");
        ensure!(
            !has_times || runs.iter().all(|run| run.devices == runs[0].devices),
            "time budgets need runs from one device"
        );

        let (text, kept) =
            baseline::update(old_text.as_deref(), &baseline::Baseline::measure(&runs, ignore, has_times)?)?;
        destination.write(FileAccess::Shared, |mut file| Ok(file.write_all(text.as_bytes())?))?;
        // The stream may be stdout.
        if destination.is_stream() {
            return Ok(ExitCode::SUCCESS);
        }
        print(|out| {
            let coverage: Coverage = runs.iter().flat_map(|run| run.run.coverage.gaps()).cloned().collect();
            writeln!(out, "wrote {} from {}", self.output.display(), coverage.qualify(counted(runs.len(), "run")))?;
            if kept.is_empty() { Ok(()) } else { writeln!(out, "kept your edits of {}", Text::from(listed(kept))) }
        })
    }
}

fn usable_run(path: &Path, ignore: &[String], allowed: &[GapKind], libraries: &Libraries) -> Result<Behaviour> {
    let behaviour = observe(&Trace::open(&[path.to_owned()])?.with_libraries(libraries), ignore)?;
    let run = &behaviour.run;
    // One file is all that this command takes of a run.
    let allowed = [allowed, &[GapKind::MissingFile]].concat();
    let death = behaviour.findings.iter().find_map(|finding| finding.ending.as_ref());
    let problem = if let Some(gap) = run.coverage.obstacles(&allowed).first() {
        gap.with_remedy()
    } else if behaviour.calls.is_empty() {
        "it has no OpenCL call".to_owned()
    } else if run.status.is_none() {
        format!("its program {}", run.ending)
    } else if let Some(line) = run.death_lines().into_iter().next().or(death.map(ToString::to_string)) {
        line
    } else {
        return Ok(behaviour);
    };
    Err(anyhow!("{} cannot be a baseline: {problem}", path.display()))
}
