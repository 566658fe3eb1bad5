//! The time that each program took to build. Builds of the same code with the same options share a row.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::advice::{Candidates, Habit};
use crate::analyse::FxIndexMap;
use crate::model::objects::ObjectId;
use crate::read::Origin;
use crate::read::symbols::Location;
use crate::units::{Nanos, Text};
use crate::walk::{Step, Walked};

#[derive(Serialize)]
pub struct BuildRow {
    /// The first of them.
    pub program: ObjectId,
    pub kernels: Vec<Text>,
    pub options: Text,
    pub count: u64,
    pub failures: u64,
    pub total_ns: Nanos,
    pub start_ns: Nanos,
    pub site: Location,
}

#[derive(Default)]
pub struct Builds {
    /// By the function, a hash of the code, and the options.
    rows: FxIndexMap<(&'static str, u64, Text), (BuildRow, Origin)>,
    /// Each row that has succeeded in a process, with the devices that it was for.
    done: FxHashSet<(usize, usize, Vec<u64>)>,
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
        let (row, _) = entry.or_insert((new, step.origin()));
        row.count += 1;
        row.failures += u64::from(step.failed());
        row.total_ns += duration;
        if let Some(names) = program.build.as_ref().and_then(|build| build.kernel_names.as_ref()) {
            row.kernels.clone_from(names);
        }
        let devices = step
            .words("device_list")
            .or_else(|| Some(object.context.as_ref()?.devices.iter().map(|device| device.address).collect()));
        if step.succeeded() && !self.done.insert((step.site.process, number, devices.unwrap_or_default())) {
            let subject = || {
                row.kernels.first().map_or(row.program.to_string(), |name| format!("the program of kernel \"{name}\""))
            };
            let id = candidates.find(Habit::RepeatedBuild, step.origin(), number as u64, subject);
            candidates.charge(id, duration);
        }
    }

    pub fn rows(self, walked: &Walked) -> Vec<BuildRow> {
        let locate = |(row, origin)| BuildRow { site: walked.caller(origin), ..row };
        let mut rows: Vec<_> = self.rows.into_values().map(locate).collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}
