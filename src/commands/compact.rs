//! `cltrace compact`

use std::fs::File;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::progress::Progress;
use super::{Traces, print, progress_bar};
use crate::read::Trace;
use crate::record::compact::compact;
use crate::record::finish;
use crate::record::spool::Spool;
use crate::units::{Bytes, Text};
use crate::walk::bookmark::{Checkpoints, Pause};
use crate::walk::{Analysis, Walk, Walked};

/// Shrink a trace that was made without `record`, and store its symbols and checkpoints
#[derive(clap::Args)]
pub struct Compact {
    #[command(flatten)]
    traces: Traces,
}

impl Compact {
    pub fn run(self) -> Result<ExitCode> {
        self.traces.read(|trace| {
            let (walked, mut checkpoints) = walk_whole(trace, &mut (), progress_bar())?;
            let (header, payload) = finish::block_of(&finish::symbols(trace, &walked.catalog));
            for file in &trace.files {
                let name = Text::from(file.path.to_string_lossy());
                let mut rewrite = || {
                    let progress = Progress::new("packing");
                    ensure!(
                        compact(&file.path, file.header.run, checkpoints.take(), (header, &payload), |share| progress
                            .show(share))?,
                        "a process is still recording into it"
                    );
                    Ok(Bytes(file.path.metadata()?.len()))
                };
                let size = rewrite().with_context(|| format!("{} is left as it was", file.path.display()))?;
                print(|out| writeln!(out, "{name}: {size}, from {}", Bytes(file.len)))?;
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}

/// Gives the checkpoints of the walk too, for the trace's first file.
pub fn walk_whole<'t>(
    trace: &'t Trace,
    analysis: &mut impl Analysis,
    mut meanwhile: impl FnMut(&Pause) -> Result<()>,
) -> Result<(Walked<'t>, Option<File>)> {
    let (mut checkpoints, mut spool) =
        (Checkpoints::new(trace), Spool::beside(trace.files.first().map(|file| &*file.path)));
    let walked = Walk::whole().ahead(trace, analysis, |pause| {
        checkpoints.take(pause).into_iter().for_each(|block| spool.add(block));
        meanwhile(pause)
    })?;
    Ok((walked, spool.file))
}
