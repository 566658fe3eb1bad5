//! What logs and exports show of a call, as named values.

use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::memo::{Fields, Format};
use crate::model::command::Work;
use crate::model::kernel::Kernel;
use crate::model::key::Key;
use crate::model::role::{Role, Task};
use crate::model::value::{Decoder, Value};
use crate::read::Call;
use crate::read::symbols::Location;
use crate::units::Text;
use crate::walk::Step;

/// The call sites and backtraces that have been looked up.
#[derive(Default)]
pub struct Places {
    sites: Vec<Option<Text>>,
    backtraces: FxHashMap<(usize, u32), Backtrace>,
}

pub struct Backtrace {
    pub frames: Vec<Location>,
    written: Option<Vec<u8>>,
}

impl Backtrace {
    /// One stack can recur millions of times, so `write` runs only once.
    #[inline]
    pub fn written(&mut self, write: impl FnOnce(&mut Vec<u8>, &[Location])) -> &[u8] {
        self.written.get_or_insert_with(|| {
            let mut bytes = Vec::new();
            write(&mut bytes, &self.frames);
            bytes
        })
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

    #[inline(always)]
    pub fn backtrace(&mut self, call: &Call) -> Option<&mut Backtrace> {
        let stack = Some(call.outcome().stack).filter(|stack| *stack != 0)?;
        let look_up = || Backtrace { frames: call.trace.backtrace(call.site, stack), written: None };
        Some(self.backtraces.entry((call.site.process, stack)).or_insert_with(look_up))
    }
}

/// The kernel that a call launches.
#[inline(always)]
pub fn launched<'a>(step: &Step<'a>) -> Option<&'a Kernel> {
    let Role::Enqueues(enqueue) = step.role else { return None };
    (enqueue.task == Task::Kernel).then(|| step.model.kernel_of(step))?
}

impl<F: Format> Fields<'_, F> {
    /// No field that comes and goes may lie before these.
    #[inline]
    pub fn arguments(&mut self, decoder: &Decoder) {
        let (params, args) = (&decoder.call.function().params[..], decoder.call.args);
        let mut index = self.keep_numbers(args);
        while let Some(param) = params.get(index) {
            match decoder.key(index) {
                Some(key) => self.keyed(param.name, key, || decoder.argument(index)),
                None => self.put(param.name, decoder.argument(index)),
            }
            index += 1 + self.keep_numbers(&args[index + 1..]);
        }
    }

    /// The call's site, and what it returned.
    #[inline(always)]
    pub fn site_and_result(&mut self, decoder: &Decoder, places: &mut Places) {
        self.keyed("site", 0, || places.site(decoder.call).clone().into());
        if let Some(result) = decoder.result() {
            self.put("result", result);
        }
    }

    /// For a launch, the kernel's name and its arguments.
    #[inline(always)]
    pub fn launch(&mut self, step: &Step) {
        if let Some(kernel) = launched(step) {
            self.keyed("kernel_name", kernel.entry.hash, || kernel.entry.name.clone().into());
            self.kernel_arguments("kernel_args", kernel);
        }
    }

    /// What a command did.
    #[inline]
    pub fn work(&mut self, work: &Work) {
        match work {
            Work::Launch(launch) => {
                self.sizes("global_size", launch.range.global.used());
                self.sizes("local_size", launch.range.local.used());
            }
            Work::Transfer { bytes, .. } => self.put("bytes", Value::Unsigned(*bytes)),
            Work::Other => {}
        }
    }

    #[inline(always)]
    fn sizes(&mut self, name: &'static str, sizes: &[u64]) {
        let list = || Value::List(sizes.iter().copied().map(Value::Unsigned).collect());
        match Key::of_bytes(sizes.as_bytes()).filter(|_| !sizes.is_empty()) {
            Some(key) => self.keyed(name, key, list),
            None => self.keyed(name, 0, || Value::Null),
        }
    }
}
