//! The viewer as one file. It holds the totals and every finding, and as much detail as stays small.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use super::index::Spot;
use super::lanes::Picture;
use super::page;
use super::session::{Selection, Session};
use crate::analyse::filter::Filter;
use crate::read::Trace;

const MAX_SLICES: usize = 300_000;
const MAX_CALLS: usize = 20_000;
/// Of a larger trace, this many calls are kept before each finding and from the end.
const CONTEXT: usize = 50;

#[derive(Serialize)]
struct Snapshot<'a> {
    overview: &'a serde_json::Value,
    pictures: Vec<Picture>,
    is_exact: bool,
    selections: Vec<Selection>,
}

pub fn write(mut out: impl Write, trace: &Trace, filter: &Filter) -> Result<()> {
    let mut session = Session::load(trace, filter, |_, _| {})?;
    let index = &session.index;
    let is_exact = index.lanes.iter().map(|lane| lane.spans.len()).sum::<usize>() <= MAX_SLICES;
    let width = if is_exact { f64::MAX } else { (MAX_SLICES / index.lanes.len()).max(16) as f64 };
    let pictures: Vec<_> = index.lanes.iter().map(|lane| lane.picture(0, index.end, width, index.end)).collect();

    let total = index.calls.len();
    let findings =
        ["errors", "probes", "leaks"].into_iter().filter_map(|list| session.overview[list].as_array()).flatten();
    let places = findings
        .filter_map(|finding| finding["start_ns"].as_u64())
        .map(|time| index.calls.partition_point(|call| index.span(*call).start <= time));
    let mut kept: BTreeSet<_> = (0..if total <= MAX_CALLS { total } else { MAX_CALLS / 2 }).collect();
    for place in places.chain([total]) {
        kept.extend(place.saturating_sub(if kept.len() < MAX_CALLS { CONTEXT } else { 1 })..place);
    }
    let spots: Vec<_> = kept
        .into_iter()
        .map(|place| Spot { lane: index.calls[place].0, time: index.span(index.calls[place]).start })
        .collect();
    let omitted = [
        (spots.len() < total).then(|| {
            format!(
                "it lists {} of the {total} calls: the first and the last, and those that lead up to each finding",
                spots.len()
            )
        }),
        (!is_exact).then(|| "its timeline merges short calls and commands, and has no totals for a range".to_owned()),
    ];
    session.overview["omitted"] = omitted.into_iter().flatten().collect();

    let selections: Vec<_> = session.details(&spots)?.into_iter().map(|call| session.selection(call)).collect();
    let mut packed = std::io::BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
    serde_json::to_writer(&mut packed, &Snapshot { overview: &session.overview, pictures, is_exact, selections })?;
    let packed = packed.into_inner().map_err(|error| error.into_error())?.finish()?;
    Ok(out.write_all(page::html(Some(&packed))?.as_bytes())?)
}
