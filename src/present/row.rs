//! A call and its command as plain, typed data. The log, the exports and the viewer are all made from these rows.
//!
//! A command's times are known only some time after its call. So each has a row of its own, which a streamed
//! format can write at once.

use std::cell::OnceCell;
use std::rc::Rc;

use cltrace_schema::api::Function;
use cltrace_schema::names::status_name;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::model::arguments;
use crate::model::command::{Command, NdRange, Times, Work};
use crate::model::objects::ObjectId;
use crate::model::role::{Role, Task};
use crate::model::value::{Arguments, Value, ValueDecoder, serialize_fields};
use crate::read::Call;
use crate::read::symbols::Location;
use crate::units::{Nanos, Text};
use crate::walk::Step;

/// Its serialized fields are the keys of `log --json`.
#[derive(Serialize)]
pub struct CallRow {
    #[serde(skip)]
    pub function: &'static Function,
    pub name: &'static str,
    /// `None` for a call that never returned, and 0 for a function that has no status.
    pub status: Option<i32>,
    pub status_name: Option<&'static str>,
    #[serde(skip)]
    pub has_succeeded: bool,
    pub pid: u32,
    pub tid: u32,
    pub start_ns: Nanos,
    pub duration_ns: Option<Nanos>,
    #[serde(serialize_with = "serialize_fields")]
    pub args: Arguments,
    /// The function and the source line that made the call.
    pub site: Text,
    /// The handle or pointer that it returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(flatten)]
    pub kernel: Option<LaunchedKernel>,
    /// `--fail` answered in place of the driver.
    #[serde(rename = "injected", skip_serializing_if = "std::ops::Not::not")]
    pub is_injected: bool,
    /// Each format writes it through [`Backtrace::formatted`].
    #[serde(skip)]
    pub backtrace: Option<Rc<Backtrace>>,
}

#[derive(Serialize)]
pub struct LaunchedKernel {
    #[serde(rename = "kernel_name")]
    pub name: Text,
    #[serde(rename = "kernel_args", serialize_with = "serialize_fields")]
    pub args: Vec<(Text, Value)>,
}

/// A command that the device has run.
pub struct CommandRow<'a> {
    /// Its kernel's name, or a name such as `ReadBuffer`.
    pub name: &'a str,
    /// The function that enqueued it.
    pub function: &'static str,
    pub queue: ObjectId,
    pub times: Times,
    /// For a launch.
    pub work_size: Option<NdRange>,
    /// For a transfer.
    pub bytes: Option<u64>,
}

impl CommandRow<'_> {
    pub fn new(command: &Command, times: Times) -> CommandRow<'_> {
        let (work_size, bytes) = match &command.work {
            Work::Launch(launch) => (Some(launch.range), None),
            Work::Transfer { bytes, .. } => (None, Some(*bytes)),
            Work::Other => (None, None),
        };
        let function = command.function.name;
        CommandRow { name: command.name(), function, queue: command.queue.id, times, work_size, bytes }
    }
}

/// All the rows with one stack share it.
pub struct Backtrace {
    pub frames: Vec<Location>,
    formatted: OnceCell<Vec<u8>>,
}

impl Backtrace {
    /// The bytes that `format` appends. A stack can recur millions of times, so they are made only once, and the
    /// rows of one [`RowBuilder`] must all be given the same `format`.
    pub fn formatted(&self, format: impl FnOnce(&mut Vec<u8>, &[Location])) -> &[u8] {
        self.formatted.get_or_init(|| {
            let mut bytes = Vec::new();
            format(&mut bytes, &self.frames);
            bytes
        })
    }
}

/// Makes the rows of one trace's calls. It looks up the symbols of each call site and stack once.
#[derive(Default)]
pub struct RowBuilder {
    /// By the site's number.
    sites: FxHashMap<usize, Text>,
    /// By process and stack.
    backtraces: FxHashMap<(usize, u32), Rc<Backtrace>>,
}

impl RowBuilder {
    /// `text_limit` is the most bytes that the row holds of one string or run of bytes.
    pub fn row(&mut self, step: &Step, text_limit: usize) -> CallRow {
        let decoder = ValueDecoder { call: step.call, objects: &step.model.objects, limit: text_limit };
        let (function, status) = (step.function(), step.status());
        CallRow {
            function,
            name: function.name,
            status,
            status_name: status.filter(|_| function.has_status()).and_then(status_name),
            has_succeeded: step.succeeded(),
            pid: step.process().info.pid,
            tid: step.thread.tid,
            start_ns: step.start,
            duration_ns: step.duration(),
            args: decoder.each_argument().collect(),
            site: self.site(step),
            result: decoder.result(),
            kernel: launched_kernel(step),
            is_injected: step.is_injected(),
            backtrace: self.backtrace(step),
        }
    }

    fn site(&mut self, call: &Call) -> Text {
        let look_up = || call.trace.backtrace(call.site, 0)[0].to_string().into();
        self.sites.entry(call.site.number).or_insert_with(look_up).clone()
    }

    fn backtrace(&mut self, call: &Call) -> Option<Rc<Backtrace>> {
        let stack = call.outcome().stack;
        if stack == 0 {
            return None;
        }
        let look_up =
            || Rc::new(Backtrace { frames: call.trace.backtrace(call.site, stack), formatted: OnceCell::new() });
        Some(self.backtraces.entry((call.site.process, stack)).or_insert_with(look_up).clone())
    }
}

fn launched_kernel(step: &Step) -> Option<LaunchedKernel> {
    if !matches!(step.role, Role::Enqueues(enqueue) if enqueue.task == Task::Kernel) {
        return None;
    }
    let kernel = step.model.kernel_of(step)?;
    Some(LaunchedKernel { name: kernel.entry.name.clone(), args: arguments::named(kernel).collect() })
}
