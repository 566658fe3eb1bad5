//! `cltrace diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::progress::Progress;
use super::{print, progress_bar, verdict};
use crate::analyse::compare::behaviour::Behaviour;
use crate::analyse::compare::diff::Side;
use crate::analyse::compare::explain::Describer;
use crate::analyse::compare::{Adjustments, Ignored, Observer, diff};
use crate::analyse::findings::Inspector;
use crate::output::threads::both;
use crate::present::diff::{add_changes, fill_in, write_text};
use crate::present::json;
use crate::present::style::warn;
use crate::read::Trace;
use crate::read::callers::Libraries;
use crate::walk::Walk;
use crate::walk::coverage::GapKind;

/// How many records lie between two updates of the progress bar.
const PROGRESS_INTERVAL: u64 = 1 << 16;

/// Compare what two runs did. Exits with 1 if they differ, or if a trace lacks calls
#[derive(clap::Args)]
pub struct DiffArgs {
    /// The earlier trace
    a: PathBuf,
    /// The later trace
    b: PathBuf,
    /// Functions, kernels or fields that do not count, such as 'clGet*', 'tune_*' or work_size
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Accept these gaps in what a trace shows. With any other, the runs are never the same
    #[arg(long, value_name = "GAPS", value_delimiter = ',')]
    allow: Vec<GapKind>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    libraries: Libraries,
}

/// For `baseline` and `check`, which need no sequence of calls.
pub fn observe(trace: &Trace, ignore: &[String]) -> Result<Behaviour> {
    observe_with(trace, Observer::new(Ignored::new(ignore), None), true)
}

fn observe_with(trace: &Trace, observer: Observer, has_spare_core: bool) -> Result<Behaviour> {
    let mut walk = Walk::whole();
    let mut analyses = (observer, Inspector::new(trace, &walk));
    let mut walked = if has_spare_core {
        walk.run_pipelined(trace, &mut analyses, progress_bar())?
    } else {
        let progress = Progress::new("reading");
        while walk.run_for(trace, PROGRESS_INTERVAL, &mut analyses)? {
            progress.show(walk.progress(trace));
        }
        walk.finish(trace, &mut analyses)?
    };
    Ok(analyses.0.finish(analyses.1, &mut walked))
}

impl DiffArgs {
    pub fn run(self) -> Result<ExitCode> {
        Ignored::validate(&self.ignore.join(",")).map_err(|problem| anyhow!("--ignore: {problem}"))?;
        let open = |path| Trace::open(&[path]).map(|trace| trace.with_libraries(&self.libraries));
        let (a, b) = (open(self.a)?, open(self.b)?);
        let ignored = || Ignored::new(&self.ignore);
        // Each trace has a thread already. Without cores for two more, handing calls over to them only costs time.
        let has_spare_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() >= 4);
        let observe_both = |adjustments: &Adjustments| {
            let observe =
                |trace| observe_with(trace, Observer::new(ignored(), Some(adjustments.clone())), has_spare_cores);
            both(|| observe(&a), || observe(&b))
        };
        let mut runs = observe_both(&Adjustments::default())?;
        let (notes, adjustments) = (diff::notes(&runs.0, &runs.1), diff::adjustments(&runs.0, &runs.1));
        if let Some(adjustments) = &adjustments {
            drop(runs);
            runs = observe_both(adjustments)?;
        }
        let ((mut old, mut new), formats) = (runs, adjustments.unwrap_or_default().formats);
        let mut difference = diff::between(&mut old, &mut new, &ignored(), &self.allow, notes);

        let (of_b, of_a) = difference.calls.iter_mut().flatten().partition(|row| row.side == Side::B);
        let fill = |rows, trace, allocations| {
            fill_in(rows, trace, &Describer { ignored: ignored(), formats: &formats, allocations })
        };
        both(|| fill(of_a, &a, &old.sequences.allocations), || fill(of_b, &b, &new.sequences.allocations))?;
        difference.calls.iter_mut().for_each(|rows| add_changes(rows));
        print(|out| if self.json { json::write_line(out, &difference) } else { write_text(out, &difference) })?;
        a.notices().into_iter().chain(b.notices()).for_each(warn);
        Ok(verdict(difference.is_same))
    }
}
