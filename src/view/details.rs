//! The details of one call, and the history of one object. Both come from reading a part of the trace again.

use std::collections::VecDeque;

use anyhow::Result;
use cltrace_schema::api::{Element, Kind};
use rustc_hash::FxHashMap;
use serde::Serialize;
use smallvec::SmallVec;

use super::index::{Flow, Index, SpanId};
use crate::analyse::findings::rules;
use crate::analyse::findings::rules::{Case, History};
use crate::model::kernel::Argument;
use crate::model::objects::{Object, ObjectId};
use crate::model::role::Role;
use crate::present::log::CallText;
use crate::present::row::RowBuilder;
use crate::read::symbols::Location;
use crate::units::{Nanos, Status, Text};
use crate::walk::filter::kernel_names;
use crate::walk::{Analysis, Step};

const TEXT_LIMIT: usize = 2000;
/// An object's history shows this many of its first calls, and as many of its last.
pub const HISTORY_ENDS: usize = 100;

/// A call as a line of a list.
#[derive(Serialize, Clone)]
pub struct CallLine {
    pub span_id: SpanId,
    pub duration_ns: Option<Nanos>,
    pub name: &'static str,
    pub text: Text,
    pub is_failed: bool,
}

#[derive(Serialize, Clone)]
pub struct CallDetail {
    #[serde(flatten)]
    pub line: CallLine,
    pub status: Option<String>,
    pub status_code: Option<i32>,
    pub pid: u32,
    pub tid: u32,
    pub args: Vec<(&'static str, String)>,
    pub kernel: Option<Text>,
    /// The names by which the kernel filter finds it.
    pub kernel_names: Vec<Text>,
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
    pub call: CallDetail,
    /// The command's span, and its duration.
    pub command: Option<(SpanId, u64)>,
    pub flows: Vec<Flow>,
}

/// Makes the [`CallDetail`] of calls.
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
    pub fn detail(&mut self, step: &Step, span_id: SpanId) -> CallDetail {
        let (text, row) = (self.texts.of(step).0, self.rows.row(step));
        let status_code = row.status.filter(|_| row.function.has_status());
        let mut args: Vec<_> = row.named_args().map(|(name, value)| (name, value.to_string())).collect();
        args.extend(row.result.as_ref().map(|result| ("result", result.to_string())));
        let kernel_args = row.kernel.iter().flat_map(|kernel| &kernel.args);
        let mut objects: Vec<_> = named_objects(step)
            .into_iter()
            .map(|object| (object.id, object.made.map_or(Nanos(0), |made| made.time)))
            .collect();
        objects.sort();
        objects.dedup();
        CallDetail {
            line: CallLine {
                span_id,
                duration_ns: row.duration,
                name: row.function.name,
                text,
                is_failed: !row.has_succeeded,
            },
            status: status_code.map(|status| Status(status).to_string()),
            status_code,
            pid: row.thread.pid,
            tid: row.thread.tid,
            args,
            kernel: step.model.kernel_of(step).map(|kernel| kernel.entry.name.clone()),
            kernel_names: kernel_names(step),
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
fn named_objects<'a>(step: &Step<'a>) -> SmallVec<[&'a Object; 8]> {
    let (call, objects) = (step.call, &step.model.objects);
    let mut found = SmallVec::new();
    for (index, param) in call.function().params.iter().enumerate() {
        if matches!(param.ty.element, Element::Handle(_) | Element::KernelArg) {
            let by_value = param.pointee.is_none().then_some(call.args[index]);
            let find = |address| if param.out { objects.created(address) } else { objects.get(address) };
            found.extend(call.handles(index).chain(by_value).filter_map(find));
        }
    }
    if let (Role::Enqueues(_), Some(kernel)) = (step.role, step.model.kernel_of(call)) {
        for argument in kernel.arguments.iter() {
            if let Argument::Object { address, id, .. } = argument {
                // The address may belong to a newer object by now.
                found.extend(objects.get(*address).filter(|object| object.id == *id));
            }
        }
    }
    if call.outcome().result != 0 {
        found.extend(objects.created(call.outcome().result));
    }
    found
}

/// Collects the details of the given calls.
pub struct DetailCollector {
    /// By thread and start.
    wanted: FxHashMap<(usize, u64), SpanId>,
    last: u64,
    is_done: bool,
    builder: DetailBuilder,
    pub found: Vec<CallDetail>,
}

impl DetailCollector {
    pub fn new(span_ids: &[SpanId], index: &Index) -> DetailCollector {
        let wanted = span_ids
            .iter()
            .map(|span_id| ((index.lanes[span_id.lane as usize].owner as usize, span_id.time), *span_id))
            .collect();
        DetailCollector {
            wanted,
            last: span_ids.iter().map(|span_id| span_id.time).max().unwrap_or(0),
            is_done: false,
            builder: DetailBuilder::default(),
            found: Vec::new(),
        }
    }
}

impl Analysis for DetailCollector {
    fn call(&mut self, step: &Step) -> Result<()> {
        if let Some(span_id) = self.wanted.remove(&(step.thread.number, step.start.0)) {
            self.found.push(self.builder.detail(step, span_id));
        }
        self.is_done = step.start.0 > self.last || self.wanted.is_empty();
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}

/// Finds the calls that name one object, from its creation to its release.
pub struct ObjectHistory<'a> {
    index: &'a Index,
    process: usize,
    id: Option<ObjectId>,
    is_released: bool,
    pub count: usize,
    pub first: Vec<SpanId>,
    pub last: VecDeque<SpanId>,
}

impl<'a> ObjectHistory<'a> {
    pub fn new(index: &'a Index, process: usize, name: &str) -> ObjectHistory<'a> {
        let id = name.split_once('#').and_then(|(kind, number)| {
            Some(ObjectId { kind: Kind::ALL.iter().find(|(_, name)| *name == kind)?.0, number: number.parse().ok()? })
        });
        ObjectHistory {
            index,
            process,
            id,
            is_released: id.is_none(),
            count: 0,
            first: Vec::new(),
            last: VecDeque::new(),
        }
    }
}

impl Analysis for ObjectHistory<'_> {
    fn call(&mut self, step: &Step) -> Result<()> {
        let Some(object) = named_objects(step)
            .into_iter()
            .find(|object| Some(object.id) == self.id && step.site.process == self.process)
        else {
            return Ok(());
        };
        self.is_released = object.released.is_some();
        self.count += 1;
        let span_id = self.index.call_id(step.thread.number, step.start);
        if self.first.len() < HISTORY_ENDS {
            self.first.extend(span_id)
        } else {
            self.last.extend(span_id)
        }
        self.last.drain(..self.last.len().saturating_sub(HISTORY_ENDS));
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_released
    }
}
