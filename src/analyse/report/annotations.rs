//! What the tracer's notes add to a report: the program's named ranges, and what was done to it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::settings::steering;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::analyse::histogram::{Histogram, Spread};
use crate::analyse::ranges::{Range, Ranges};
use crate::model::role::{Note, Role};
use crate::read::Trace;
use crate::units::{Nanos, Text, counted};
use crate::walk::Step;

/// A program may put a counter in each name. Past this many names, the rest share a row.
const MAX_NAMES: usize = 10_000;
const MAX_INTERVENTIONS: usize = 100;

#[derive(Serialize)]
pub struct RangeRow {
    pub name: Text,
    pub count: u64,
    #[serde(flatten)]
    pub time: Spread,
    pub first_start_ns: Nanos,
}

#[derive(Default)]
pub struct Annotations {
    ranges: Ranges,
    durations: FxHashMap<Text, (Histogram, Nanos)>,
    /// Each line, and how often it applies.
    done: BTreeMap<String, u64>,
    has_captured: bool,
    has_replaced: bool,
    skipped_waits: u64,
}

impl Annotations {
    pub fn observe(&mut self, note: &Step) {
        if let Some(range) = self.ranges.observe(note) {
            self.add(range);
        }
        self.skipped_waits += u64::from(note.role == Role::Note(Note::WaitSkipped));
        let object = note.model.objects.get(note.at(0));
        let kernel =
            || object.and_then(|object| object.kernel()).map(|kernel| kernel.entry.name.clone()).unwrap_or_default();
        let evidence = note.evidence();
        self.has_captured |= matches!(*evidence, [Evidence::Capture { .. }]);
        self.has_replaced |= matches!(*evidence, [Evidence::Replaced { .. }]);
        let line = match &*evidence {
            [Evidence::Capture { nth, launch: Ok(_) }] => format!("captured launch {nth} of kernel \"{}\"", kernel()),
            [Evidence::Capture { nth, launch: Err(reason) }] => {
                format!("did not capture launch {nth} of kernel \"{}\": {reason}", kernel())
            }
            [Evidence::Replaced { source, options }] => {
                let changes = source
                    .map(|_| "an edited source".to_owned())
                    .into_iter()
                    .chain(options.iter().map(|options| format!("the options \"{options}\"")));
                format!(
                    "built {} with {}",
                    object.map_or("a program".to_owned(), |object| object.id.to_string()),
                    changes.collect::<Vec<_>>().join(" and ")
                )
            }
            _ => return,
        };
        let line = if self.done.len() < MAX_INTERVENTIONS { line } else { "did more of the same".to_owned() };
        *self.done.entry(line).or_default() += 1;
    }

    pub fn close(&mut self, process: usize, end: Nanos) {
        self.ranges.close(process, end).into_iter().for_each(|range| self.add(range));
    }

    fn add(&mut self, range: Range) {
        let name = if self.durations.len() < MAX_NAMES || self.durations.contains_key(&range.name) {
            range.name
        } else {
            "(other ranges)".into()
        };
        self.durations.entry(name).or_insert((Histogram::default(), range.start)).0.add(range.end - range.start);
    }

    pub fn range_rows(&self) -> Vec<RangeRow> {
        let row = |(name, (durations, first)): (&Text, &(Histogram, Nanos))| RangeRow {
            name: name.clone(),
            count: durations.count(),
            time: durations.spread(),
            first_start_ns: *first,
        };
        let mut rows: Vec<_> = self.durations.iter().map(row).collect();
        rows.sort_by_key(|row| (Reverse(row.time.total_ns), row.first_start_ns));
        rows
    }

    pub fn interventions(&self, trace: &Trace) -> Vec<Text> {
        let was_asked = |name| trace.processes.iter().any(|process| process.setting(name).is_some());
        let done = self
            .done
            .iter()
            .map(|(line, count)| if *count > 1 { format!("{line}, {count} times") } else { line.clone() });
        let undone = [
            (was_asked(steering::CAPTURE) && !self.has_captured).then(|| "captured nothing: no kernel of that name had that many launches".to_owned()),
            (was_asked(steering::OVERRIDE) && !self.has_replaced)
                .then(|| "replaced nothing: no file in the folder is an edited one of a program that was built from source; is the program's binary cache on?".to_owned()),
            (self.skipped_waits > 0).then(|| format!("did not wait for {}, since a user event was unset or a callback was running", counted(self.skipped_waits, "command"))),
        ];
        done.chain(undone.into_iter().flatten()).map(Text::from).collect()
    }
}
