//! The peak of device memory over all processes, and which calls made the memory that was held then.

use rustc_hash::FxHashMap;

use crate::analyse::per_path::PerPath;
use crate::model::role::{Role, Task};
use crate::read::Origin;
use crate::walk::Step;

#[derive(Default, Clone, Copy)]
pub struct Held {
    pub bytes: u64,
    pub objects: u64,
}

/// Copying all holdings at each new peak would take quadratic time. So each is copied when it next changes.
#[derive(Default)]
struct Holding {
    now: Held,
    /// What it was at the peak of this size.
    saved: (u64, Held),
}

impl Holding {
    fn at_peak(&self, peak: u64) -> Held {
        if self.saved.0 == peak { self.saved.1 } else { self.now }
    }
}

#[derive(Default)]
pub struct MemoryPeak {
    pub bytes: u64,
    total: u64,
    by_process: Vec<u64>,
    holdings: PerPath<Holding>,
    /// By process and address. The model forgets an allocation as it is freed.
    allocations: FxHashMap<(usize, u64), (Origin, u64)>,
}

impl MemoryPeak {
    pub fn observe(&mut self, step: &Step) {
        let (process, result) = (step.site.process, step.outcome().result);
        match step.role {
            _ if !step.succeeded() => {}
            Role::Makes => {
                if let Some(memory) = step.model.objects.created(result).and_then(|object| object.memory()) {
                    self.change(step.origin(), memory.footprint(), u64::saturating_add);
                }
            }
            Role::Releases => {
                if let Some(object) = step.model.objects.get(step.at(0))
                    && let (Some(memory), Some(made)) = (object.memory(), object.made)
                    && object.released == Some(step.origin())
                    // A forked child releases its own copy.
                    && step.catalog.site(made).process == process
                {
                    self.change(made, memory.footprint(), u64::saturating_sub);
                }
            }
            Role::Allocates => {
                let bytes = step.model.allocations.get(&result).map_or(0, |allocation| allocation.footprint());
                self.free(process, result);
                self.allocations.insert((process, result), (step.origin(), bytes));
                self.change(step.origin(), bytes, u64::saturating_add);
            }
            Role::Frees => self.free(process, step.args.last().copied().unwrap_or(0)),
            Role::Enqueues(enqueue) if enqueue.task == Task::FreesPointers => {
                let freed = step.handles(2).filter(|address| !step.model.allocations.contains_key(address));
                freed.for_each(|address| self.free(process, address));
            }
            _ => {}
        }
        self.by_process.resize(self.by_process.len().max(process + 1), 0);
        let before = std::mem::replace(&mut self.by_process[process], step.model.device_bytes());
        self.total = self.total.saturating_sub(before).saturating_add(self.by_process[process]);
        self.bytes = self.bytes.max(self.total);
    }

    fn free(&mut self, process: usize, address: u64) {
        if let Some((made, bytes)) = self.allocations.remove(&(process, address)) {
            self.change(made, bytes, u64::saturating_sub);
        }
    }

    fn change(&mut self, made: Origin, bytes: u64, apply: impl Fn(u64, u64) -> u64) {
        if bytes > 0 {
            let holding = self.holdings.at(made);
            holding.saved = (self.bytes, holding.at_peak(self.bytes));
            holding.now = Held { bytes: apply(holding.now.bytes, bytes), objects: apply(holding.now.objects, 1) };
        }
    }

    /// What the calls of one path had made, and the program still held, when the peak was first reached.
    pub fn held_by(&self, origin: Origin) -> Held {
        self.holdings.get(origin).map(|holding| holding.at_peak(self.bytes)).unwrap_or_default()
    }
}
