//! `cltrace diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::{print, progress_bar, verdict};
use crate::analyse::compare::Ignored;
use crate::analyse::compare::behaviour::{Behaviour, Observer};
use crate::analyse::compare::diff::{self, Side};
use crate::analyse::findings::Inspector;
use crate::analyse::walk::Walk;
use crate::present::diff::{fill_in, write_text};
use crate::present::json;
use crate::present::style::warn;
use crate::read::Trace;
use crate::threads::both;

/// Compare what two runs did. Exits with 1 if they differ
#[derive(clap::Args)]
pub struct Diff {
    /// The earlier trace
    a: PathBuf,
    /// The later trace
    b: PathBuf,
    /// Functions, kernels or fields that do not count, such as 'clGet*', 'tune_*' or work_size
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn observe(trace: &Trace, ignore: &[String], keeps_sequences: bool) -> Result<Behaviour> {
    let walk = Walk::whole();
    let mut analyses = (Observer::new(Ignored::new(ignore), keeps_sequences), Inspector::new(trace, &walk));
    let walked = walk.ahead(trace, &mut analyses, progress_bar())?;
    Ok(analyses.0.finish(analyses.1, &walked))
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        let (a, b) = (Trace::open(&[self.a])?, Trace::open(&[self.b])?);
        let (old, new) = both(|| observe(&a, &self.ignore, true), || observe(&b, &self.ignore, true))?;
        let mut difference = diff::between(&old, &new);
        let (of_b, of_a) = difference.calls.iter_mut().flatten().partition(|row| row.side == Side::B);
        both(|| fill_in(of_a, &a), || fill_in(of_b, &b))?;
        print(|out| if self.json { json::write_line(out, &difference) } else { write_text(out, &difference) })?;
        a.notices().into_iter().chain(b.notices()).for_each(warn);
        Ok(verdict(difference.is_same))
    }
}
