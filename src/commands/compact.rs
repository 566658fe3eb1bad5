//! `cltrace compact`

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
use crate::walk::checkpoints::Checkpointer;
use crate::walk::state::WalkStatus;
use crate::walk::{Analysis, Walk, Walked};

/// Shrink a trace that was made without `record`, and store its symbols and checkpoints
#[derive(clap::Args)]
pub struct CompactArgs {
    #[command(flatten)]
    traces: Traces,
}

impl CompactArgs {
    pub fn run(self) -> Result<ExitCode> {
        self.traces.read(|trace| {
            let (walked, mut checkpoints) = walk_whole(trace, &mut (), progress_bar())?;
            let (header, payload) = finish::block_of(&finish::symbols(trace, &walked.catalog));
            for file in &trace.files {
                let name = Text::from(file.path.to_string_lossy());
                let mut rewrite = || {
                    let progress = Progress::new("packing");
                    let show = |share| progress.show(share);
                    let is_done = compact(&file.path, file.header.run, &mut checkpoints, (header, &payload), show)?;
                    ensure!(is_done, "a process is still recording into it");
                    Ok(Bytes(file.path.metadata()?.len()))
                };
                let size = rewrite().with_context(|| format!("{} is left as it was", file.path.display()))?;
                print(|out| writeln!(out, "{name}: {size}, from {}", Bytes(file.len)))?;
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}

/// Walks the whole trace, and makes its checkpoints on the way.
pub fn walk_whole<'t>(
    trace: &'t Trace,
    analysis: &mut impl Analysis,
    mut meanwhile: impl FnMut(&WalkStatus) -> Result<()>,
) -> Result<(Walked<'t>, Spool)> {
    let (mut checkpointer, mut spool) = (Checkpointer::new(trace), Spool::new(trace));
    let walked = Walk::whole().run_pipelined(trace, analysis, |status| {
        if let Some((header, payload)) = checkpointer.make_if_due(status) {
            spool.add(header, &payload);
        }
        meanwhile(status)
    })?;
    Ok((walked, spool))
}
