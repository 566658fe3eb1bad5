//! A call and its command as plain, typed data. The log, the exports and the viewer are all made from these rows.
//!
//! A command's times are known only some time after its call. So each has a row of its own, which a streamed
//! format can write at once.

use std::rc::Rc;

use cltrace_schema::api::Function;
use cltrace_schema::settings::Patterns;
use rustc_hash::FxHashMap;

use super::cached::Cached;
use crate::model::arguments;
use crate::model::command::{Command, NdRange, Times, Work};
use crate::model::kernel::{Argument, Entry, Kernel};
use crate::model::objects::ObjectId;
use crate::model::role::{Role, Task};
use crate::model::value::{Value, ValueDecoder};
use crate::read::symbols::Location;
use crate::read::{Call, CallPath};
use crate::units::{Nanos, Text};
use crate::walk::Step;

pub struct CallRow {
    pub function: &'static Function,
    pub thread: Cached<ThreadIds>,
    pub start: Nanos,
    /// `None` for a call that never returned.
    pub duration: Option<Nanos>,
    /// `None` for a call that never returned, and 0 for a function that has no status.
    pub status: Cached<Option<i32>>,
    pub has_succeeded: bool,
    /// `--fail` answered in place of the driver.
    pub is_injected: bool,
    /// One for each of the function's parameters.
    pub args: Vec<Cached<Value>>,
    /// The handle or pointer that it returned.
    pub result: Option<Value>,
    pub kernel: Option<LaunchedKernel>,
    /// For a transfer that was enqueued.
    pub bytes: Option<u64>,
    /// The function and the source line that made the call, which may be a wrapper's.
    pub site: Cached<Text>,
    /// The user's own function and line.
    pub caller: Caller,
    /// For a failure, and where `--backtrace` has asked for one.
    pub backtrace: Option<Backtrace>,
}

#[derive(Default, PartialEq)]
pub struct ThreadIds {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Default)]
pub struct LaunchedKernel {
    pub name: Cached<Text>,
    pub args: Vec<Cached<(Text, Value)>>,
    /// What these were decoded from.
    entry: Option<Rc<Entry>>,
    passed: Vec<Option<Argument>>,
}

/// All the rows with one call path share these.
pub type Caller = Rc<Cached<Text>>;
pub type Backtrace = Rc<Cached<Vec<Location>>>;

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
        let work_size = if let Work::Launch(launch) = &command.work { Some(launch.range) } else { None };
        let bytes = command.bytes();
        let function = command.function.name;
        CommandRow { name: command.name(), function, queue: command.queue.id, times, work_size, bytes }
    }
}

impl CallRow {
    /// A row with only the fields that are the same for all calls from a site.
    fn for_site(call: &Call) -> CallRow {
        CallRow {
            function: call.function(),
            thread: Cached::default(),
            start: Nanos(0),
            duration: None,
            status: Cached::default(),
            has_succeeded: false,
            is_injected: false,
            args: call.function().params.iter().map(|_| Cached::default()).collect(),
            result: None,
            kernel: None,
            site: Cached::new(call.trace.backtrace(call.site, 0)[0].to_string().into()),
            bytes: None,
            caller: Caller::default(),
            backtrace: None,
        }
    }

    /// Whether it names the object: as an argument, an output or its result, or among its kernel's arguments.
    pub fn names(&self, object: ObjectId) -> bool {
        let of_kernel = self.kernel.iter().flat_map(|kernel| &kernel.args).map(|argument| &argument.1);
        self.args.iter().map(|value| &**value).chain(&self.result).chain(of_kernel).any(|value| value.names(object))
    }

    pub fn named_args(&self) -> impl Iterator<Item = (&'static str, &Cached<Value>)> {
        self.function.params.iter().map(|param| param.name).zip(&self.args)
    }
}

impl LaunchedKernel {
    fn update(&mut self, kernel: &Kernel) {
        if !self.entry.as_ref().is_some_and(|entry| Rc::ptr_eq(entry, &kernel.entry)) {
            self.name.set(kernel.entry.name.clone());
            self.entry = Some(kernel.entry.clone());
            self.passed.clear();
        }
        self.args.resize_with(kernel.arguments.len(), Cached::default);
        self.passed.resize(kernel.arguments.len(), None);
        for (index, argument) in kernel.arguments.iter().enumerate() {
            if self.passed[index].as_ref() != Some(argument) {
                self.args[index].set(arguments::name_and_value(kernel, index));
                self.passed[index] = Some(argument.clone());
            }
        }
    }
}

/// Makes the rows of one trace's calls, for one output format. Each call site has one row, which its calls update.
pub struct RowBuilder {
    text_limit: usize,
    /// By the site's number.
    sites: FxHashMap<usize, SiteRow>,
    /// By call path, and whether the call has succeeded.
    paths: FxHashMap<(CallPath, bool), (Caller, Option<Backtrace>)>,
}

struct SiteRow {
    row: CallRow,
    /// Each argument of its last call that was a plain number. Such an argument is decoded again only when it changes.
    last_passed: Vec<Option<u64>>,
    last_path: Option<(CallPath, bool)>,
}

impl RowBuilder {
    /// `text_limit` is the most bytes that a row holds of one string or run of bytes.
    pub fn new(text_limit: usize) -> RowBuilder {
        RowBuilder { text_limit, sites: FxHashMap::default(), paths: FxHashMap::default() }
    }

    pub fn row(&mut self, step: &Step) -> &CallRow {
        let new_site =
            || SiteRow { row: CallRow::for_site(step), last_passed: vec![None; step.args.len()], last_path: None };
        let SiteRow { row, last_passed, last_path } = self.sites.entry(step.site.number).or_insert_with(new_site);
        let path = (step.origin().path(), step.succeeded());
        if last_path.replace(path) != Some(path) {
            let look_up = || (Rc::new(Cached::new(step.caller().to_string().into())), shown_backtrace(step));
            (row.caller, row.backtrace) = self.paths.entry(path).or_insert_with(look_up).clone();
        }
        row.thread.set(ThreadIds { pid: step.process().info.pid, tid: step.thread.tid });
        row.start = step.start;
        row.duration = step.duration();
        row.status.set(step.status());
        row.has_succeeded = step.succeeded();
        row.is_injected = step.is_injected();
        row.bytes = step.model.enqueued().and_then(Command::bytes);

        let decoder = ValueDecoder { call: step.call, objects: &step.model.objects, limit: self.text_limit };
        for (index, (value, last_passed)) in row.args.iter_mut().zip(last_passed).enumerate() {
            let passed = Some(step.args[index]);
            if *last_passed != passed {
                value.set(decoder.argument(index));
                *last_passed = passed.filter(|_| decoder.is_plain_number(index));
            }
        }
        row.result = decoder.result();
        match launched_kernel(step) {
            Some(kernel) => row.kernel.get_or_insert_default().update(kernel),
            None => row.kernel = None,
        }
        row
    }
}

/// Most stacks are there only for the caller. In a trace of release 0.1.0, none is.
fn shown_backtrace(step: &Step) -> Option<Backtrace> {
    let stack = step.outcome().stack;
    let is_asked_for = |patterns: &Patterns| patterns.matches(step.function().name);
    let is_shown = !step.succeeded()
        || step.role == Role::Builds
        || step.process().asked_backtraces.as_ref().is_none_or(is_asked_for);
    (stack != 0 && is_shown).then(|| Rc::new(Cached::new(step.trace.backtrace(step.site, stack))))
}

fn launched_kernel<'a>(step: &Step<'a>) -> Option<&'a Kernel> {
    match step.role {
        Role::Enqueues(enqueue) if enqueue.task == Task::Kernel => step.model.kernel_of(step),
        _ => None,
    }
}
