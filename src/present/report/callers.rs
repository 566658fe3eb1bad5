//! The tables of a report that go by the user's own lines.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::section::{TableRow, Top, marked, write_rows, write_section};
use crate::analyse::report::callers::{CallerRow, Costs};
use crate::present::table::percent;
use crate::units::{Bytes, Nanos};

/// A caller is tiny if it has less than this share of each cost.
const TINY_SHARE: f64 = 0.005;
/// A tree needs rows for the outer callers too, so it gets this many times those of a table by default.
const TREE_FACTOR: usize = 2;
/// Deeper callers are indented no further.
const MAX_DEPTH: usize = 12;
const COSTS: [&str; 4] = ["host", "device", "launches", "bytes"];

fn sum(rows: &[CallerRow]) -> Costs {
    let mut all = Costs::default();
    rows.iter().for_each(|row| all.add(&row.costs));
    all
}

/// The largest share that it has of any cost.
fn weight(own: &Costs, all: &Costs) -> f64 {
    let amounts = |costs: &Costs| [costs.host_ns.0, costs.device_ns.0, costs.launches, costs.bytes.0];
    amounts(own).into_iter().zip(amounts(all)).map(|(own, all)| own as f64 / all.max(1) as f64).fold(0.0, f64::max)
}

/// What a caller has none of stays blank.
fn cells(name: String, costs: &Costs) -> Vec<String> {
    let unless = |is_none: bool, text: String| if is_none { String::new() } else { text };
    vec![
        name,
        costs.host_ns.to_string(),
        unless(costs.device_ns == Nanos(0), marked(costs.is_estimate, costs.device_ns)),
        unless(costs.launches == 0, costs.launches.to_string()),
        unless(costs.bytes == Bytes(0), costs.bytes.to_string()),
    ]
}

pub fn write_table(out: &mut impl Write, callers: &[CallerRow], top: Top) -> io::Result<()> {
    let all = sum(callers);
    let row = |row: &CallerRow| {
        let mut cells = cells(row.name.to_string(), &row.costs);
        cells.push(row.function.to_owned());
        TableRow { cells, is_tiny: weight(&row.costs, &all) < TINY_SHARE }
    };
    write_section(out, "Callers", &[&["<caller"], &COSTS[..], &["<mostly in"]].concat(), callers.iter().map(row), top)
}

pub fn write_tree(out: &mut impl Write, roots: &[CallerRow], top: Top) -> io::Result<()> {
    let (all, mut nodes) = (sum(roots), Vec::new());
    let mut pending: Vec<_> = roots.iter().rev().map(|root| (0, root)).collect();
    while let Some((depth, row)) = pending.pop() {
        nodes.push((nodes.len(), weight(&row.costs, &all), depth, row));
        pending.extend(row.children.iter().rev().map(|child| (depth + 1, child)));
    }
    // A caller weighs at least as much as one that it calls, so the heaviest make a whole tree.
    let count = nodes.len();
    nodes.retain(|(_, weight, ..)| top.0.is_some() || *weight >= TINY_SHARE);
    nodes.sort_by(|a, b| b.1.total_cmp(&a.1));
    nodes.truncate(top.0.unwrap_or(TREE_FACTOR * top.rows()));
    nodes.sort_by_key(|(index, ..)| *index);
    let indented = |(_, _, depth, row): (_, _, usize, &CallerRow)| {
        cells(format!("{}{}", "  ".repeat(depth.min(MAX_DEPTH)), row.name), &row.costs)
    };
    write_rows(out, "Call tree", &[&["<caller"], &COSTS[..]].concat(), nodes.into_iter().map(indented).collect(), count)
}

pub fn write_peak(out: &mut impl Write, callers: &[CallerRow], peak: Bytes, top: Top) -> io::Result<()> {
    let holders = callers.iter().filter(|row| row.costs.peak_objects > 0);
    let mut rows: Vec<_> =
        holders.map(|row| (row.costs.peak_bytes, row.name.to_string(), row.costs.peak_objects.to_string())).collect();
    let unheld = Bytes(peak.0.saturating_sub(sum(callers).peak_bytes.0));
    if !rows.is_empty() && unheld.0 > 0 {
        rows.push((unheld, "(released, and still in use)".to_owned(), String::new()));
    }
    rows.sort_by_key(|(bytes, ..)| Reverse(*bytes));
    let row = |(bytes, name, objects): (Bytes, String, String)| {
        let share = bytes.0 as f64 / peak.0.max(1) as f64;
        TableRow { cells: vec![name, objects, bytes.to_string(), percent(share)], is_tiny: share < TINY_SHARE }
    };
    let title = format!("Device memory at its peak of {peak}");
    write_section(out, &title, &["<made at", "objects", "bytes", "share"], rows.into_iter().map(row), top)
}
