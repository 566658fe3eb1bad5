//! The viewer as one file. It holds the totals and every finding, and as much detail as stays small.
//! Two walks make it, so that no call has to be held until it is known to matter.

mod sketch;
mod survey;

use std::io::{BufWriter, Write};
use std::sync::Mutex;
use std::sync::mpsc::channel;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::Value;
use sketch::{Drawing, Sketch};
use survey::Surveyor;

use super::{overview, page};
use crate::analyse::timeline::Timeline;
use crate::read::Trace;
use crate::threads::both;
use crate::walk::Walk;
use crate::walk::bookmark::Pause;
use crate::walk::filter::Filter;

#[derive(Serialize)]
struct Snapshot {
    overview: Value,
    #[serde(flatten)]
    drawing: Drawing,
}

/// `show` is called often, with the share that is done.
pub fn write(mut out: impl Write, trace: &Trace, filter: &Filter, show: impl Fn(f64) + Sync) -> Result<()> {
    let done = Mutex::new([0f64; 2]);
    let advance = |walk: usize, pause: &Pause| {
        if let Ok(mut done) = done.lock() {
            done[walk] = pause.progress;
            show(done[0].midpoint(done[1]));
        }
        Ok(())
    };
    let (sender, surveyed) = channel();
    let first = || {
        let (walk, sender) = (Walk::of(trace, filter), sender);
        let mut analyses = (overview::analyses(trace, &walk), Surveyor::default());
        let walked = walk.ahead(trace, &mut analyses, |pause| advance(0, pause))?;
        let overview = overview::finish(analyses.0, &walked)?;
        let _ = sender.send(analyses.1.finish(&overview));
        anyhow::Ok(overview)
    };
    let second = || {
        // If the first walk fails, its error is the result.
        let mut timeline = Timeline::new(Sketch::new(move || surveyed.recv().unwrap_or_default()));
        let walked = Walk::of(trace, filter).ahead(trace, &mut timeline, |pause| advance(1, pause))?;
        anyhow::Ok(timeline.canvas.finish(&walked.catalog.threads))
    };
    let (mut overview, (drawing, outline)) = both(first, second)?;

    let (listed, calls) = (drawing.selections.len() as u64, drawing.calls);
    let omitted = [
        (listed < calls).then(|| {
            format!(
                "it lists {listed} of the {calls} calls: the first and the last, and those that lead up to each finding"
            )
        }),
        (!drawing.is_exact)
            .then(|| "its timeline merges short calls and commands, and has no totals for a range".to_owned()),
    ];
    (overview["timeline"], overview["omitted"]) = (outline, omitted.into_iter().flatten().collect());
    let mut packed = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
    serde_json::to_writer(&mut packed, &Snapshot { overview, drawing })?;
    let packed = packed.into_inner().map_err(|error| error.into_error())?.finish()?;
    Ok(out.write_all(page::html(Some(&packed))?.as_bytes())?)
}
