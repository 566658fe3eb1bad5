//! All that is shown of one call, taken while a walk passes it.

use anyhow::Result;
use cltrace_schema::api::{Element, Kind, Param};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::index::{Flow, Index, Spot};
use crate::analyse::findings::rules;
use crate::analyse::findings::rules::{Case, History};
use crate::model::kernel::Argument;
use crate::model::objects::{Object, ObjectId};
use crate::model::role::Role;
use crate::present::log::CallText;
use crate::present::row::RowBuilder;
use crate::read::symbols::Location;
use crate::units::{Nanos, Status, Text};
use crate::walk::{Analysis, Step};

const TEXT_LIMIT: usize = 2000;
/// An object's history shows this many of its first calls, and as many of its last.
pub const HISTORY_ENDS: usize = 100;

/// A call as a line of a list.
#[derive(Serialize, Clone)]
pub struct Line {
    pub spot: Spot,
    pub duration_ns: Option<Nanos>,
    pub name: &'static str,
    pub text: Text,
    pub is_failed: bool,
}

#[derive(Serialize, Clone)]
pub struct Detail {
    #[serde(flatten)]
    pub line: Line,
    pub status: Option<String>,
    pub status_code: Option<i32>,
    pub pid: u32,
    pub tid: u32,
    pub args: Vec<(&'static str, String)>,
    pub kernel: Option<Text>,
    pub kernel_args: Vec<(Text, String)>,
    /// Each object that it names, and when that was made.
    pub objects: Vec<(ObjectId, Nanos)>,
    /// Each broken rule, with its help.
    pub causes: Vec<(Text, Option<Text>)>,
    pub backtrace: Vec<Location>,
}

/// A call with its command, and the arrows that lead to and from them.
#[derive(Serialize)]
pub struct Selection {
    pub call: Detail,
    /// With its duration.
    pub command: Option<(Spot, u64)>,
    pub flows: Vec<Flow>,
}

/// Makes the [`Detail`] of calls.
pub struct DetailBuilder {
    texts: CallText,
    rows: RowBuilder,
}

impl Default for DetailBuilder {
    fn default() -> DetailBuilder {
        DetailBuilder { texts: CallText::default(), rows: RowBuilder::new(TEXT_LIMIT) }
    }
}

impl DetailBuilder {
    pub fn detail(&mut self, step: &Step, spot: Spot) -> Detail {
        let (text, row) = (self.texts.of(step).0, self.rows.row(step));
        let status_code = row.status.filter(|_| row.function.has_status());
        let mut args: Vec<_> = row.named_args().map(|(name, value)| (name, value.to_string())).collect();
        args.extend(row.result.as_ref().map(|result| ("result", result.to_string())));
        let kernel_args = row.kernel.iter().flat_map(|kernel| &kernel.args);
        let mut objects: Vec<_> =
            named_objects(step).map(|object| (object.id, object.made.map_or(Nanos(0), |made| made.time))).collect();
        objects.sort();
        objects.dedup();
        Detail {
            line: Line {
                spot,
                duration_ns: row.duration,
                name: row.function.name,
                text,
                is_failed: !row.has_succeeded,
            },
            status: status_code.map(|status| Status(status).to_string()),
            status_code,
            pid: row.pid,
            tid: row.tid,
            args,
            kernel: step.model.kernel_of(step).map(|kernel| kernel.entry.name.clone()),
            kernel_args: kernel_args.map(|argument| (argument.0.clone(), argument.1.to_string())).collect(),
            objects,
            causes: causes(step),
            backtrace: row
                .backtrace
                .as_ref()
                .map_or_else(|| step.trace.backtrace(step.site, 0), |frames| frames.to_vec()),
        }
    }
}

/// Why a call failed, with help. Causes that lie in earlier calls are shown in the call's finding instead.
fn causes(step: &Step) -> Vec<(Text, Option<Text>)> {
    if step.succeeded() || step.is_injected() {
        return Vec::new();
    }
    let case = Case { step: *step, history: &History::default(), is_whole: false };
    let broken = rules::broken(&rules::of(step.function()), &case);
    broken.into_iter().map(|(_, cause)| (cause.text.into(), cause.help.map(Text::from))).collect()
}

/// The objects among a call's arguments, outputs and result, and among a launch's kernel arguments.
fn named_objects<'a>(step: &Step<'a>) -> impl Iterator<Item = &'a Object> {
    let (call, objects) = (step.call, &step.model.objects);
    let holds_handles =
        |(_, param): &(usize, &Param)| matches!(param.ty.element, Element::Handle(_) | Element::KernelArg);
    let passed = call.function().params.iter().enumerate().filter(holds_handles).flat_map(move |(index, param)| {
        let find = move |address| if param.out { objects.created(address) } else { objects.get(address) };
        call.handles(index).chain(param.pointee.is_none().then_some(call.args[index])).filter_map(find)
    });
    let launched = matches!(step.role, Role::Enqueues(_))
        .then(|| step.model.kernel_of(call))
        .flatten()
        .into_iter()
        .flat_map(|kernel| kernel.arguments.iter());
    let bound = launched.filter_map(|argument| {
        if let Argument::Object { address, id, .. } = argument {
            objects.get(*address).filter(|object| object.id == *id)
        } else {
            None
        }
    });
    passed
        .chain(bound)
        .chain(Some(call.outcome().result).filter(|result| *result != 0).and_then(|result| objects.created(result)))
}

/// Takes the details of some calls.
pub struct Picker {
    /// By thread and start.
    wanted: FxHashMap<(usize, u64), Spot>,
    last: u64,
    has_passed: bool,
    builder: DetailBuilder,
    pub found: Vec<Detail>,
}

impl Picker {
    pub fn new(spots: &[Spot], index: &Index) -> Picker {
        let wanted =
            spots.iter().map(|spot| ((index.lanes[spot.lane as usize].owner as usize, spot.time), *spot)).collect();
        Picker {
            wanted,
            last: spots.iter().map(|spot| spot.time).max().unwrap_or(0),
            has_passed: false,
            builder: DetailBuilder::default(),
            found: Vec::new(),
        }
    }
}

impl Analysis for Picker {
    fn call(&mut self, step: &Step) -> Result<()> {
        if let Some(spot) = self.wanted.remove(&(step.thread.number, step.start.0)) {
            self.found.push(self.builder.detail(step, spot));
        }
        self.has_passed = step.start.0 > self.last || self.wanted.is_empty();
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.has_passed
    }
}

/// Finds the calls that name one object, from its creation to its release.
pub struct Biographer<'a> {
    index: &'a Index,
    process: usize,
    id: Option<ObjectId>,
    is_released: bool,
    pub count: usize,
    pub first: Vec<Spot>,
    pub last: std::collections::VecDeque<Spot>,
}

impl<'a> Biographer<'a> {
    pub fn new(index: &'a Index, process: usize, name: &str) -> Biographer<'a> {
        let id = name.split_once('#').and_then(|(kind, number)| {
            Some(ObjectId { kind: Kind::ALL.iter().find(|(_, own)| *own == kind)?.0, number: number.parse().ok()? })
        });
        Biographer {
            index,
            process,
            id,
            is_released: id.is_none(),
            count: 0,
            first: Vec::new(),
            last: Default::default(),
        }
    }
}

impl Analysis for Biographer<'_> {
    fn call(&mut self, step: &Step) -> Result<()> {
        let Some(object) =
            named_objects(step).find(|object| Some(object.id) == self.id && step.site.process == self.process)
        else {
            return Ok(());
        };
        self.is_released = object.released.is_some();
        self.count += 1;
        let spot = self.index.spot_of(step.thread.number, step.start);
        if self.first.len() < HISTORY_ENDS {
            self.first.extend(spot)
        } else {
            self.last.extend(spot)
        }
        self.last.drain(..self.last.len().saturating_sub(HISTORY_ENDS));
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_released
    }
}
