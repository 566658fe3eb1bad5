//! The time that each program took to build. Builds of the same code with the same options share a row.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::advice::{Candidates, Habit};
use crate::analyse::FxIndexMap;
use crate::model::objects::ObjectId;
use crate::read::Origin;
use crate::read::symbols::Location;
use crate::units::{Nanos, Text, listed};
use crate::walk::{Step, Walked};

/// A few variants of a program, such as one for each precision, are no habit.
const MIN_VARIANTS: usize = 4;

#[derive(Serialize)]
pub struct BuildRow {
    /// The first of them.
    pub program: ObjectId,
    pub kernels: Vec<Text>,
    pub options: Text,
    pub count: u64,
    pub failures: u64,
    /// With the other calls in which the driver compiled it.
    pub total_ns: Nanos,
    pub start_ns: Nanos,
    pub site: Location,
}

#[derive(Default)]
pub struct Builds {
    /// By the function, a hash of the code, and the options. Each has its first call, and the time of its repeats.
    rows: FxIndexMap<(&'static str, u64, Text), (BuildRow, Origin, Nanos)>,
    /// Each row that has succeeded in a process, with the devices that it was for.
    done: FxHashSet<(usize, usize, Vec<u64>)>,
    /// By process, the row of each program's latest build, and whether that build was a repeat.
    programs: FxHashMap<(usize, ObjectId), (usize, bool)>,
}

impl Builds {
    pub fn add(&mut self, step: &Step, candidates: &mut Candidates) {
        let Some(object) = step.model.objects.created(step.program()) else { return };
        let (Some(program), Some(duration)) = (object.program(), step.duration()) else { return };
        let options = step.text("options").unwrap_or_default();
        let code = program.fingerprint().unwrap_or(program.made.time.0);
        let entry = self.rows.entry((step.function().name, code, options.clone()));
        let number = entry.index();
        let new = BuildRow {
            program: program.id,
            kernels: Vec::new(),
            options,
            count: 0,
            failures: 0,
            total_ns: Nanos(0),
            start_ns: step.start,
            site: Location::default(),
        };
        let (row, _, repeats) = entry.or_insert((new, step.origin(), Nanos(0)));
        row.count += 1;
        row.failures += u64::from(step.failed());
        row.total_ns += duration;
        if let Some(names) = program.build.as_ref().and_then(|build| build.demangled_kernels()) {
            row.kernels = names;
        }
        let devices = step
            .words("device_list")
            .or_else(|| Some(object.context.as_ref()?.devices.iter().map(|device| device.address).collect()));
        let is_repeat = step.succeeded() && !self.done.insert((step.site.process, number, devices.unwrap_or_default()));
        if is_repeat {
            let id = candidates.find(Habit::RepeatedBuild, step.origin(), number as u64, || row.label());
            candidates.charge(id, duration);
            *repeats += duration;
        }
        self.programs.insert((step.site.process, program.id), (number, is_repeat));
    }

    /// For a call that does not build, but in which the driver has compiled a program or one of its kernels.
    pub fn add_compiling(&mut self, step: &Step, duration: Nanos) {
        let Some(object) = step.model.objects.get(step.at(0)) else { return };
        let program = object.program().or_else(|| object.kernel()?.entry.program.as_ref());
        if let Some((number, is_repeat)) =
            program.and_then(|program| self.programs.get(&(step.site.process, program.id)))
        {
            let (row, _, repeats) = &mut self.rows[*number];
            row.total_ns += duration;
            *repeats += if *is_repeat { duration } else { Nanos(0) };
        }
    }

    /// Adds a candidate for each source that one line builds with many values of the same macros.
    pub fn find_variants(&self, walked: &Walked, candidates: &mut Candidates) {
        let mut families: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((function, code, options), (row, origin, repeats)) in &self.rows {
            let (macros, others) = split_options(options);
            let names: Vec<_> = macros.keys().cloned().collect();
            let key = (function, code, others, names, walked.caller(*origin).source_line());
            if row.failures == 0 {
                families.entry(key).or_default().push((row, *origin, row.total_ns - *repeats, macros));
            }
        }
        for (number, family) in families.values().filter(|family| family.len() >= MIN_VARIANTS).enumerate() {
            let (first, _, _, first_macros) = &family[0];
            let macros = family.iter().flat_map(|(.., macros)| macros);
            let varied = macros.filter(|(name, value)| first_macros.get(*name) != Some(value));
            let varied: BTreeSet<_> = varied.map(|(name, _)| format!("-D{name}")).collect();
            if varied.is_empty() {
                continue;
            }
            let subject = || format!("{} builds of {} differ only in {}", family.len(), first.label(), listed(varied));
            let id = candidates.find(Habit::SimilarBuilds, family[1].1, number as u64, subject);
            family[1..].iter().for_each(|(_, _, time, _)| candidates.charge(id, *time));
        }
    }

    pub fn rows(self, walked: &Walked) -> Vec<BuildRow> {
        let locate = |(row, origin, _)| BuildRow { site: walked.caller(origin), ..row };
        let mut rows: Vec<_> = self.rows.into_values().map(locate).collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}

impl BuildRow {
    fn label(&self) -> String {
        self.kernels.first().map_or(self.program.to_string(), |name| format!("the program of kernel \"{name}\""))
    }
}

/// The macros that a build's options define, with their values, and its other options.
fn split_options(options: &str) -> (BTreeMap<String, String>, Vec<String>) {
    let (mut macros, mut others) = (BTreeMap::new(), Vec::new());
    let mut words = shlex::Shlex::new(options);
    while let Some(word) = words.next() {
        match word.strip_prefix("-D") {
            Some(joined) => {
                let definition = if joined.is_empty() { words.next().unwrap_or_default() } else { joined.to_owned() };
                let (name, value) = definition.split_once('=').unwrap_or((&definition, ""));
                macros.insert(name.to_owned(), value.to_owned());
            }
            None => others.push(word),
        }
    }
    (macros, others)
}
