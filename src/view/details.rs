//! The details of one call, which come from reading a part of the trace again.

use anyhow::Result;
use cltrace_schema::api::Element;
use rustc_hash::FxHashMap;
use serde::Serialize;
use smallvec::SmallVec;

use super::commands::{CallKey, PlacedCommand, Wait, call_key};
use super::index::{Index, SpanId};
use super::uses;
use crate::analyse::findings::rules;
use crate::analyse::findings::rules::{Case, History};
use crate::model::command::Dependency;
use crate::model::kernel::Argument;
use crate::model::objects::{Object, ObjectId};
use crate::model::role::Role;
use crate::present::log::CallText;
use crate::present::row::RowBuilder;
use crate::units::{Nanos, Status, Text};
use crate::walk::filter::kernel_names;
use crate::walk::{Analysis, Step};

const TEXT_LIMIT: usize = 2000;
const MAX_AWAITED: usize = 100;

/// A call as a line of a list.
#[derive(Serialize, Clone)]
pub struct CallLine {
    pub span_id: SpanId,
    pub duration_ns: Option<Nanos>,
    pub tag: u32,
    pub name: &'static str,
    pub text: Text,
    pub is_failed: bool,
    /// What its command reads and writes of each object.
    pub uses: Vec<(ObjectId, String)>,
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
    /// The first events in its wait list, and how many there are.
    pub awaited: Vec<AwaitedEvent>,
    pub awaited_count: usize,
    /// Each broken rule, with its help.
    pub causes: Vec<(Text, Option<Text>)>,
}

#[derive(Serialize, Clone)]
pub struct AwaitedEvent {
    event: ObjectId,
    is_user_event: bool,
    /// The call that made it.
    start_ns: Option<Nanos>,
}

/// A call with its command, and the arrows along the wait lists that the command has or is in.
#[derive(Serialize)]
pub struct Selection {
    call: CallDetail,
    command: Option<PlacedCommand>,
    waits: Vec<Wait>,
}

impl Selection {
    pub fn new(call: CallDetail, index: &Index) -> Selection {
        let command = index.commands.of_call(index.key_of(call.line.span_id));
        let timed = command.filter(|command| command.is_timed);
        let waits = timed.map(|command| index.commands.waits_of(command.span_id())).unwrap_or_default();
        Selection { call, command: command.map(|command| command.placed()), waits }
    }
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
    pub fn detail(&mut self, step: &Step, span_id: SpanId, tag: u32) -> CallDetail {
        let (text, row) = (self.texts.of(step).0, self.rows.row(step));
        let status_code = row.status.filter(|_| row.function.has_status());
        let mut args: Vec<_> = row.named_args().map(|(name, value)| (name, value.to_string())).collect();
        args.extend(row.result.as_ref().map(|result| ("result", result.to_string())));
        let kernel_args = row.kernel.iter().flat_map(|kernel| &kernel.args);
        let mut objects: Vec<_> = named_objects(step)
            .into_iter()
            .map(|(_, object)| (object.id, object.made.map_or(Nanos(0), |made| made.time)))
            .collect();
        objects.sort();
        objects.dedup();
        let wait_list = wait_list(step);
        let awaited = |wait: &Dependency| AwaitedEvent {
            event: wait.event,
            is_user_event: wait.command.is_none(),
            start_ns: step.model.objects.get(wait.address).and_then(|event| Some(event.made?.time)),
        };
        CallDetail {
            line: CallLine {
                span_id,
                duration_ns: row.duration,
                tag,
                name: row.function.name,
                text,
                is_failed: !row.has_succeeded,
                uses: uses::describe(step),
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
            awaited: wait_list.iter().take(MAX_AWAITED).map(awaited).collect(),
            awaited_count: wait_list.len(),
            causes: causes(step),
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

fn wait_list(step: &Step) -> Vec<Dependency> {
    let parameter = match step.role {
        Role::Enqueues(enqueue) => enqueue.wait_list.map(usize::from),
        Role::WaitsForEvents => Some(1),
        _ => None,
    };
    parameter.map(|index| Dependency::listed(step, index, step.model)).unwrap_or_default()
}

/// The objects among a call's arguments, outputs and result, and among a launch's kernel arguments, with their handles.
pub fn named_objects<'a>(step: &Step<'a>) -> SmallVec<[(u64, &'a Object); 8]> {
    let (call, objects) = (step.call, &step.model.objects);
    let mut found = SmallVec::new();
    let given = |address| Some((address, objects.get(address)?));
    let created = |address| Some((address, objects.created(address)?));
    for (index, param) in call.function().params.iter().enumerate() {
        if matches!(param.ty.element, Element::Handle(_) | Element::KernelArg) {
            let by_value = param.pointee.is_none().then_some(call.args[index]);
            let find = |address| if param.out { created(address) } else { given(address) };
            found.extend(call.handles(index).chain(by_value).filter_map(find));
        }
    }
    if let (Role::Enqueues(_), Some(kernel)) = (step.role, step.model.kernel_of(call)) {
        for argument in kernel.arguments.iter() {
            if let Argument::Object { address, id, .. } = argument {
                // The address may belong to a newer object by now.
                found.extend(given(*address).filter(|(_, object)| object.id == *id));
            }
        }
    }
    if call.outcome().result != 0 {
        found.extend(created(call.outcome().result));
    }
    found
}

/// Collects the details of the given calls.
pub struct DetailCollector {
    /// With their tags.
    wanted: FxHashMap<CallKey, (SpanId, u32)>,
    last: u64,
    is_done: bool,
    builder: DetailBuilder,
    pub found: Vec<CallDetail>,
}

impl DetailCollector {
    pub fn new(span_ids: &[SpanId], index: &Index) -> DetailCollector {
        let calls =
            span_ids.iter().filter_map(|span_id| Some((*span_id, index.call_at(Some(span_id.lane), span_id.time)?)));
        let wanted = calls.map(|(span_id, call)| (index.key_of(span_id), (span_id, index.span(call).tag))).collect();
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
        if let Some((span_id, tag)) = self.wanted.remove(&call_key(step)) {
            self.found.push(self.builder.detail(step, span_id, tag));
        }
        self.is_done = step.start.0 > self.last || self.wanted.is_empty();
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}
