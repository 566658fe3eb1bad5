//! Time, launches, bytes and memory by the user's own line, as a table and as a call tree.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::analyse::FxIndexMap;
use crate::read::Origin;
use crate::read::callers::{caller_index, file_name};
use crate::read::symbols::Location;
use crate::units::{Bytes, Nanos, Text};

const NO_STACK: &str = "(calls without a stack)";

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    #[default]
    Line,
    Function,
    /// The executable or library, or the file of a script
    Module,
}

#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct Costs {
    pub calls: u64,
    /// The time in those calls.
    pub host_ns: Nanos,
    /// The time of the commands that they enqueued.
    pub device_ns: Nanos,
    /// Some of that time is estimated from a sample.
    pub is_estimate: bool,
    pub launches: u64,
    /// In transfers.
    pub bytes: Bytes,
    /// The memory that they made, and that the program held when its device memory peaked.
    pub peak_bytes: Bytes,
    pub peak_objects: u64,
}

/// The calls of one function with one stack.
pub struct PathCosts {
    pub first: Origin,
    pub function: &'static str,
    pub backtrace: Vec<Location>,
    pub costs: Costs,
}

#[derive(Serialize)]
pub struct CallerRow {
    pub name: Text,
    /// `None` for the row of the calls that have no stack, and so no caller.
    pub caller: Option<Location>,
    /// The OpenCL function in which most of the host time went.
    pub function: &'static str,
    /// When its first call began.
    pub start_ns: Nanos,
    #[serde(flatten)]
    pub costs: Costs,
    /// In a tree, the callers that it has called. Its costs include theirs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<CallerRow>,
}

/// The paths that share a row, by the frame that stands for them.
type CallerGroups<'a> = FxIndexMap<Option<Location>, Group<'a>>;

#[derive(Default)]
struct Group<'a> {
    paths: Vec<&'a PathCosts>,
    children: CallerGroups<'a>,
}

impl Costs {
    pub fn add(&mut self, other: &Costs) {
        self.calls += other.calls;
        self.host_ns += other.host_ns;
        self.device_ns += other.device_ns;
        self.is_estimate |= other.is_estimate;
        self.launches += other.launches;
        self.bytes.0 = self.bytes.0.saturating_add(other.bytes.0);
        self.peak_bytes.0 = self.peak_bytes.0.saturating_add(other.peak_bytes.0);
        self.peak_objects += other.peak_objects;
    }
}

impl Grouping {
    /// The part of a frame that all in its group share.
    fn key(self, frame: &Location) -> Location {
        let line = frame.source_line();
        match self {
            Grouping::Line => line,
            Grouping::Function if frame.function.is_none() => line,
            Grouping::Function => Location { line: None, offset: 0, ..line },
            Grouping::Module => Location { module: line.module.or(line.file), ..Location::default() },
        }
    }

    fn name(self, key: &Location) -> Text {
        match (self, key.short_name()) {
            (Grouping::Function, Some(function)) => format!("{} ({})", &*function, key.file_name()).into(),
            (Grouping::Module, _) => key.module.as_deref().map_or("unknown", file_name).into(),
            _ => key.brief(),
        }
    }
}

/// The frames under which a call lies in the tree, outermost first. `None` stands for the unknown frames around a call
/// that has no stack. A recursive call goes back to the frame that it repeats.
pub fn tree_path(origin: Origin, backtrace: &[Location], grouping: Grouping) -> Vec<Option<Location>> {
    let frames = &backtrace[caller_index(backtrace)..];
    let Some(caller) = frames.first() else { return vec![None] };
    let mut path = if origin.stack == 0 { vec![None] } else { Vec::new() };
    if origin.stack == 0 && caller.is_library {
        return path;
    }
    let is_shown = |frame: &&Location| match caller.is_library {
        true => frame.function.is_some() || caller.function.is_none(),
        false => !frame.is_library,
    };
    for key in frames.iter().rev().filter(is_shown).map(|frame| Some(grouping.key(frame))) {
        path.truncate(path.iter().position(|outer| *outer == key).unwrap_or(path.len()));
        path.push(key);
    }
    path
}

/// A row for each caller, with the most time first.
pub fn table(paths: &[PathCosts], grouping: Grouping) -> Vec<CallerRow> {
    let mut groups = CallerGroups::default();
    for path in paths {
        let caller = tree_path(path.first, &path.backtrace, grouping).pop().flatten();
        groups.entry(caller).or_default().paths.push(path);
    }
    rows(groups, grouping)
}

/// The roots of the call tree.
pub fn tree(paths: &[PathCosts], grouping: Grouping) -> Vec<CallerRow> {
    let mut roots = CallerGroups::default();
    for path in paths {
        let mut level = &mut roots;
        for frame in tree_path(path.first, &path.backtrace, grouping) {
            let group = level.entry(frame).or_default();
            group.paths.push(path);
            level = &mut group.children;
        }
    }
    rows(roots, grouping)
}

fn rows(groups: CallerGroups, grouping: Grouping) -> Vec<CallerRow> {
    let row = |(caller, group): (Option<Location>, Group)| {
        let (mut costs, mut by_function) = (Costs::default(), BTreeMap::<_, Nanos>::new());
        for path in &group.paths {
            costs.add(&path.costs);
            *by_function.entry(path.function).or_default() += path.costs.host_ns;
        }
        CallerRow {
            name: caller.as_ref().map_or(NO_STACK.into(), |caller| grouping.name(caller)),
            caller,
            function: by_function.into_iter().max_by_key(|(_, time)| *time).map_or("", |(function, _)| function),
            start_ns: group.paths.iter().map(|path| path.first.time).min().unwrap_or_default(),
            costs,
            children: rows(group.children, grouping),
        }
    };
    let mut rows: Vec<_> = groups.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.costs.host_ns + row.costs.device_ns));
    rows
}
