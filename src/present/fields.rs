//! What logs and exports show of a call, as named values, and a memory of how each was last written.

use rustc_hash::FxHashMap;

use crate::analyse::arguments;
use crate::analyse::model::command::Work;
use crate::analyse::model::role::{Role, Task};
use crate::analyse::value::Value;
use crate::analyse::walk::Step;
use crate::read::Call;
use crate::read::symbols::Location;
use crate::units::Text;

/// The call sites and backtraces that have been looked up.
#[derive(Default)]
pub struct Places {
    sites: Vec<Option<Text>>,
    backtraces: FxHashMap<(usize, u32), Backtrace>,
}

/// A stack in each form that is written, since one can recur millions of times.
pub struct Backtrace {
    number: usize,
    pub frames: Vec<Location>,
    pub lines: Vec<Value>,
    /// As a member of a JSON object.
    pub json: Vec<u8>,
}

impl Backtrace {
    fn new(number: usize, frames: Vec<Location>) -> Backtrace {
        let mut json = Vec::new();
        super::json::member(&mut json, "backtrace", &frames);
        Backtrace { number, lines: frames.iter().map(|at| Text::from(at.to_string()).into()).collect(), frames, json }
    }
}

impl Places {
    #[inline]
    pub fn site(&mut self, call: &Call) -> &Text {
        if self.sites.len() <= call.site.number {
            self.sites.resize(call.site.number + 1, None);
        }
        self.sites[call.site.number].get_or_insert_with(|| call.trace.backtrace(call.site, 0)[0].to_string().into())
    }

    /// The place in a [`Memo`] of the calls that are most like this one: those with its stack, or else its site.
    #[inline]
    pub fn kin(&mut self, call: &Call) -> usize {
        self.backtrace(call).map_or(2 * call.site.number, |backtrace| 2 * backtrace.number + 1)
    }

    #[inline]
    pub fn backtrace(&mut self, call: &Call) -> Option<&Backtrace> {
        let stack = Some(call.outcome().stack).filter(|stack| *stack != 0)?;
        let number = self.backtraces.len();
        let look_up = || Backtrace::new(number, call.trace.backtrace(call.site, stack));
        Some(self.backtraces.entry((call.site.process, stack)).or_insert_with(look_up))
    }
}

/// For a launch, the kernel's name and its arguments.
#[inline]
pub fn launch(step: &Step) -> Option<(Value, Value)> {
    let Role::Enqueues(enqueue) = step.role else { return None };
    let kernel = (enqueue.task == Task::Kernel).then(|| step.model.kernel_of(step))??;
    Some((kernel.entry.name.clone().into(), Value::Fields(arguments::named(kernel).collect())))
}

/// What a command did.
pub fn of_work(work: &Work) -> impl Iterator<Item = (&'static str, Value)> {
    let sizes = |sizes: &[u64]| {
        if sizes.is_empty() { Value::Null } else { Value::List(sizes.iter().copied().map(Value::Unsigned).collect()) }
    };
    let fields = match work {
        Work::Launch(launch) => [
            Some(("global_size", sizes(launch.range.global.used()))),
            Some(("local_size", sizes(launch.range.local.used()))),
        ],
        Work::Transfer { bytes, .. } => [Some(("bytes", Value::Unsigned(*bytes))), None],
        Work::Other => [None, None],
    };
    fields.into_iter().flatten()
}

/// Most values are the same as in the last call from their site, and copying their bytes is several
/// times faster than formatting them again.
#[derive(Default)]
pub struct Memo(Vec<Vec<Written>>);

pub struct Written {
    name: &'static str,
    value: Value,
    bytes: Vec<u8>,
}

pub struct SiteMemo<'a> {
    fields: &'a mut Vec<Written>,
    next: usize,
}

impl Memo {
    #[inline]
    pub fn at(&mut self, site: usize) -> SiteMemo<'_> {
        if self.0.len() <= site {
            self.0.resize_with(site + 1, Vec::new);
        }
        SiteMemo { fields: &mut self.0[site], next: 0 }
    }
}

impl SiteMemo<'_> {
    /// The bytes of the call's next field. `write` must depend on nothing but the name and the value.
    #[inline]
    pub fn next(&mut self, name: &'static str, value: Value, write: impl FnOnce(&mut Vec<u8>, &str, &Value)) -> &[u8] {
        if self.next == self.fields.len() {
            self.fields.push(Written { name: "", value: Value::Null, bytes: Vec::new() });
        }
        let written = &mut self.fields[self.next];
        self.next += 1;
        if !std::ptr::eq(written.name, name) || written.value != value {
            written.bytes.clear();
            write(&mut written.bytes, name, &value);
            (written.name, written.value) = (name, value);
        }
        &written.bytes
    }
}
