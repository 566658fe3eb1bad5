//! The viewer as one file. It holds the totals, every finding, and a limited amount of detail.
//!
//! The trace is walked twice: the first walk chooses the calls to keep, and the second describes them. One walk
//! would have to hold every call in memory until the findings are known.

mod builder;
mod kept;
mod selector;

use std::io::{BufWriter, Write};

use anyhow::Result;
use builder::{SnapshotBuilder, SnapshotContent};
use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use selector::CallSelector;
use serde::Serialize;
use serde_json::Value;

use super::{overview, page};
use crate::analyse::timeline::Timeline;
use crate::output::threads::both;
use crate::read::Trace;
use crate::walk::Walk;
use crate::walk::filter::Filter;
use crate::walk::state::WalkStatus;

#[derive(Serialize)]
struct Snapshot {
    overview: Value,
    #[serde(flatten)]
    content: SnapshotContent,
}

/// `show` is called often, with the share that is done.
pub fn write(mut out: impl Write, trace: &Trace, filter: &Filter, show: impl Fn(f64) + Sync) -> Result<()> {
    let done = Mutex::new([0f64; 2]);
    let show_progress = |walk: usize, status: &WalkStatus| {
        let mut done = done.lock();
        done[walk] = status.progress;
        show(done[0].midpoint(done[1]));
        Ok(())
    };
    let (sender, chosen_calls) = crossbeam_channel::bounded(1);
    let first = || {
        let (walk, sender) = (Walk::of(trace, filter), sender);
        let mut analyses = (overview::analyses(trace, &walk), CallSelector::default());
        let walked = walk.run_pipelined(trace, &mut analyses, |status| show_progress(0, status))?;
        let overview = overview::finish(analyses.0, &walked)?;
        let _ = sender.send(analyses.1.finish(&overview));
        anyhow::Ok(overview)
    };
    let second = || {
        // If the first walk fails, its error is the result.
        let mut timeline = Timeline::new(SnapshotBuilder::new(move || chosen_calls.recv().unwrap_or_default()));
        let walked = Walk::of(trace, filter).run_pipelined(trace, &mut timeline, |status| show_progress(1, status))?;
        anyhow::Ok(timeline.canvas.finish(&walked))
    };
    let (mut overview, (content, summary)) = both(first, second)?;

    let (listed, calls) = (content.selections.len() as u64, content.calls);
    let omitted = [
        (listed < calls).then(|| {
            format!("it lists {listed} of the {calls} calls: the first and the last, and those that the pages link to")
        }),
        content
            .commands
            .is_none()
            .then(|| "its timeline merges short calls and commands, and has no totals for a range".to_owned()),
    ];
    (overview["timeline"], overview["omitted"]) = (summary, omitted.into_iter().flatten().collect());
    let mut packed = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
    serde_json::to_writer(&mut packed, &Snapshot { overview, content })?;
    let packed = packed.into_inner().map_err(|error| error.into_error())?.finish()?;
    Ok(out.write_all(page::html(Some(&packed))?.as_bytes())?)
}
