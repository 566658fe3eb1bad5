//! A launch that took an argument from another thread.
//!
//! Threads may share a kernel under a lock, or one may set it up for another. The mistake is a thread that sets an
//! argument, has it replaced by another thread before any launch, and then launches without setting it again.

use cltrace_schema::format::calls::Cell;
use rustc_hash::FxHashMap;

use super::reports::{Claim, Reports, Source};
use crate::analyse::findings::rules::cause;
use crate::model::arguments;
use crate::read::Origin;
use crate::walk::Step;

/// The most replaced arguments that are remembered for one kernel.
const MAX_REPLACED: usize = 256;
const MAX_ARGUMENTS: usize = 4096;

/// By the address of the kernel.
#[derive(Default)]
pub struct SharedKernels(FxHashMap<u64, ArgumentSetters>);

#[derive(Default)]
struct ArgumentSetters {
    launches: u64,
    latest: Vec<Option<Setting>>,
    /// With the index of the argument.
    replaced: Vec<(usize, Setting)>,
}

#[derive(Clone, Copy)]
struct Setting {
    thread: usize,
    tid: u32,
    origin: Origin,
    /// A hash.
    value: u64,
    /// How many launches came before it.
    launches: u64,
}

impl SharedKernels {
    #[inline]
    pub fn set_argument(&mut self, step: &Step) {
        let (kernel, index, thread) = (self.0.entry(step.at(0)).or_default(), step.at(1) as usize, step.thread.number);
        if index >= MAX_ARGUMENTS {
            return;
        } else if kernel.latest.len() <= index {
            kernel.latest.resize(index + 1, None);
        }
        let value = if let Cell::Bytes(bytes) = step.cell(3) { xxhash_rust::xxh3::xxh3_64(bytes) } else { step.at(2) };
        let setting = Setting { thread, tid: step.thread.tid, origin: step.origin(), value, launches: kernel.launches };
        kernel.replaced.retain(|(at, old)| (*at, old.thread) != (index, thread));
        let is_lost = |old: &Setting| {
            old.thread != thread && old.launches == kernel.launches && kernel.replaced.len() < MAX_REPLACED
        };
        if let Some(old) = kernel.latest[index].replace(setting).filter(is_lost) {
            kernel.replaced.push((index, old));
        }
    }

    pub fn launch(&mut self, step: &Step, launch: &Source, reports: &mut Reports) {
        let Some(kernel) = self.0.get_mut(&step.at(1)) else { return };
        kernel.launches += 1;
        let own: Vec<_> = kernel.replaced.extract_if(.., |(_, old)| old.thread == launch.thread).collect();
        let differs = |(index, own): (usize, Setting)| {
            kernel.latest[index].filter(|it| it.value != own.value).map(|it| (index, own, it))
        };
        let Some((index, own, other)) = own.into_iter().find_map(differs) else { return };
        reports.add(Claim { other: Some(other.origin), ..launch.claim("shared_kernel", true) }, || {
            let (name, given) = (launch.parameter_name(index), step.model.kernel_of(step));
            let given = given
                .filter(|kernel| index < kernel.arguments.len())
                .map(|kernel| arguments::name_and_value(kernel, index).1);
            let given = given.map_or_else(String::new, |value| format!(" with {value}"));
            let cause = cause!(
                0,
                "thread {} set {name}, and thread {} replaced it{given} before this launch",
                own.tid,
                other.tid
            )
            .help("give each thread its own kernel, or hold a lock from the first clSetKernelArg until the launch")
            .note("this thread's value was set", Some(own.origin))
            .note("the other thread's value was set", Some(other.origin));
            (format!("{launch} is launched with an argument from another thread"), cause)
        });
    }

    pub fn release(&mut self, address: u64) {
        self.0.remove(&address);
    }
}
