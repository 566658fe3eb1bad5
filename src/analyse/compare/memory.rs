//! A run's peak of memory and the objects that it leaves, in a form that does not depend on timing.
//!
//! Some libraries keep a command's objects until its event callback has run. OpenCV then frees the buffers at once if
//! the callback runs on the program's thread, and else at its next allocation, which may never come. So in a process
//! whose callbacks release kernels or memory, a buffer counts until its last use, and the objects of the last commands
//! are no leaks.

use cltrace_schema::api::{Element, Kind, Returns};
use rustc_hash::{FxHashMap, FxHashSet};

use super::behaviour::Amounts;
use crate::model::Model;
use crate::model::command::Work;
use crate::model::detail::Detail;
use crate::model::kernel::Argument;
use crate::model::objects::Object;
use crate::model::role::{Role, Task};
use crate::read::Origin;
use crate::walk::Step;

/// An object is left to a callback only if no more callbacks than this were set after its last use.
const MAX_PENDING_CALLBACKS: u64 = 64;

/// The bytes that one thread has allocated and not freed.
#[derive(Default, Clone)]
struct MemoryLevel {
    bytes: u64,
    peak: u64,
    /// The calls that raised its peak.
    growth: Amounts,
}

impl MemoryLevel {
    fn rise(&mut self, origin: Origin, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.peak {
            self.growth.add(origin, self.bytes - self.peak);
            self.peak = self.bytes;
        }
    }

    fn fall(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_sub(bytes);
    }
}

#[derive(Default)]
struct ThreadMemory {
    level: MemoryLevel,
    /// Its level when the process set its first callback, and each allocation since, with the bytes whose last use
    /// came between it and the one before.
    before_callbacks: MemoryLevel,
    allocations: Vec<(Origin, u64, u64)>,
    /// The bytes whose last use came after its latest allocation.
    unused: u64,
    /// It has made an object or enqueued a command, so it is no driver's thread.
    has_worked: bool,
}

impl ThreadMemory {
    /// Its level if each buffer were freed after its last use.
    fn level_by_use(&self) -> MemoryLevel {
        let mut level = self.before_callbacks.clone();
        for &(origin, bytes, unused) in &self.allocations {
            level.fall(unused);
            level.rise(origin, bytes);
        }
        level
    }

    fn end_use(&mut self, held: &HeldObject) {
        let unused = self.allocations.get_mut(held.allocations).map_or(&mut self.unused, |(.., unused)| unused);
        *unused = unused.saturating_add(held.bytes);
    }
}

/// A live buffer, image, allocation or kernel, or an event that has a callback.
struct HeldObject {
    bytes: u64,
    thread: usize,
    site: u32,
    /// At its last use: its thread's allocations, and the waits and callbacks of the process.
    allocations: usize,
    waits: u64,
    callbacks: u64,
}

/// Follows the memory of one process.
#[derive(Default)]
pub struct PeakTracker {
    threads: FxHashMap<usize, ThreadMemory>,
    /// By address. Until the first callback it has only allocations, since the model knows enough of the objects.
    held: FxHashMap<u64, HeldObject>,
    /// The sites that have made an object which was released later.
    releasing_sites: FxHashSet<u32>,
    waits: u64,
    waits_before_last_allocation: u64,
    callbacks: u64,
    pub releases_in_callbacks: bool,
}

impl PeakTracker {
    pub fn has_callbacks(&self) -> bool {
        self.callbacks > 0
    }

    /// `is_nested` says that the call was made from inside another.
    #[inline]
    pub fn observe(&mut self, step: &Step, is_nested: bool) {
        match step.role {
            Role::None | Role::SetsArgument => {}
            _ if !step.succeeded() => {}
            Role::Enqueues(enqueue) if !self.has_callbacks() && enqueue.task != Task::FreesPointers => {}
            _ => self.apply(step, is_nested),
        }
    }

    fn apply(&mut self, step: &Step, is_nested: bool) {
        let result = step.outcome().result;
        match step.role {
            Role::Makes if matches!(step.function().returns, Returns::New(_)) => {
                match step.model.objects.created(result).map(|object| &object.detail) {
                    Some(Detail::Memory(memory)) => self.allocate(step, result, memory.footprint()),
                    Some(Detail::Kernel(_)) => self.hold(step, result, 0),
                    _ => self.threads.entry(step.thread.number).or_default().has_worked = true,
                }
            }
            Role::Allocates => self.allocate(step, result, step.arg("size").unwrap_or(0)),
            Role::Frees => self.free(step, step.args.last().copied().unwrap_or(0)),
            Role::Releases => {
                let Some(object) = step.model.objects.get(step.at(0)) else { return };
                if self.has_callbacks() && matches!(object.id.kind.family(), Kind::Mem | Kind::Kernel) {
                    let has_worked = self.threads.get(&step.thread.number).is_some_and(|thread| thread.has_worked);
                    self.releases_in_callbacks |= is_nested || !has_worked;
                }
                if self.has_callbacks() && object.references == 0 {
                    self.free(step, step.at(0));
                } else if object.released == Some(step.origin())
                    && let Some(held) = self.held_since_start(step, object)
                {
                    self.account_free(step.thread.number, &held);
                }
            }
            Role::Enqueues(enqueue) => {
                if enqueue.task == Task::FreesPointers && step.arg("pfn_free_func") == Some(0) {
                    step.handles(2).for_each(|address| self.free(step, address));
                }
                self.use_arguments(step);
                self.waits += u64::from(step.model.enqueued().is_some_and(|command| command.is_blocking));
            }
            Role::Finishes | Role::WaitsForEvents => self.waits += 1,
            Role::SetsEventCallback => {
                // Commands were not followed until now, so the first callback may be for any object.
                if !self.has_callbacks() {
                    let live = step.model.objects.with_addresses().filter(|(_, object)| object.references > 0);
                    let live =
                        live.filter_map(|(address, object)| Some((address, self.held_since_start(step, object)?)));
                    let live: Vec<_> = live.collect();
                    self.held.extend(live);
                    self.held.values_mut().for_each(|held| held.waits = self.waits);
                    self.threads.values_mut().for_each(|thread| thread.before_callbacks = thread.level.clone());
                }
                let is_new = !self.held.contains_key(&step.at(0));
                let made = step.model.objects.get(step.at(0)).and_then(|event| event.made).filter(|_| is_new);
                self.held.extend(made.map(|made| (step.at(0), self.held_now(step.thread.number, made.site, 0))));
                self.callbacks += 1;
            }
            _ => {}
        }
    }

    fn held_now(&self, thread: usize, site: u32, bytes: u64) -> HeldObject {
        let allocations = self.threads.get(&thread).map_or(0, |thread| thread.allocations.len());
        HeldObject { bytes, thread, site, allocations, waits: self.waits, callbacks: self.callbacks }
    }

    /// What `held` would have had for an object from before the first callback. `None` for an object that is not followed.
    fn held_since_start(&self, step: &Step, object: &Object) -> Option<HeldObject> {
        let bytes = match &object.detail {
            Detail::Memory(memory) => memory.footprint(),
            Detail::Kernel(_) => 0,
            _ => return None,
        };
        let site = step.catalog.site(object.made?);
        let is_followed = site.process == step.site.process && matches!(site.function.returns, Returns::New(_));
        let (thread, site) = (object.thread as usize, site.number as u32);
        is_followed.then_some(HeldObject { bytes, thread, site, allocations: 0, waits: self.waits, callbacks: 0 })
    }

    fn hold(&mut self, step: &Step, address: u64, bytes: u64) {
        self.threads.entry(step.thread.number).or_default().has_worked = true;
        if !self.has_callbacks() && step.role != Role::Allocates {
            return;
        }
        // Another thread's release of what lay here can begin after this call, and still end before it.
        if let Some(old) = self.held.insert(address, self.held_now(step.thread.number, step.origin().site, bytes)) {
            self.account_free(old.thread, &old);
        }
    }

    fn allocate(&mut self, step: &Step, address: u64, bytes: u64) {
        let thread = self.threads.entry(step.thread.number).or_default();
        if self.callbacks > 0 {
            thread.allocations.push((step.origin(), bytes, std::mem::take(&mut thread.unused)));
        }
        self.waits_before_last_allocation = self.waits;
        self.hold(step, address, bytes);
        self.threads.entry(step.thread.number).or_default().level.rise(step.origin(), bytes);
    }

    fn free(&mut self, step: &Step, address: u64) {
        if let Some(held) = self.held.remove(&address) {
            self.account_free(step.thread.number, &held);
        }
    }

    fn account_free(&mut self, thread: usize, held: &HeldObject) {
        self.releasing_sites.insert(held.site);
        self.threads.entry(thread).or_default().level.fall(held.bytes);
        if self.has_callbacks() {
            self.threads.entry(held.thread).or_default().end_use(held);
        }
    }

    /// Notes a use of the objects that a command is given, directly or as its kernel's arguments.
    fn use_arguments(&mut self, step: &Step) {
        self.threads.entry(step.thread.number).or_default().has_worked = true;
        let params = step.function().params.iter().zip(step.args);
        let direct = params.filter(|(param, _)| {
            matches!(param.ty.element, Element::Handle(Kind::Mem | Kind::Kernel) | Element::Pointer)
        });
        let arguments = match step.model.enqueued().map(|command| &command.work) {
            Some(Work::Launch(launch)) => &launch.kernel.arguments[..],
            _ => &[],
        };
        let passed = arguments.iter().filter_map(|argument| match argument {
            Argument::Object { address, .. } | Argument::Pointer(address) => Some(address),
            _ => None,
        });
        for &address in direct.map(|(_, address)| address).chain(passed) {
            let start = step.model.allocation_at(address).map_or(address, |(start, _)| start);
            if let Some(&HeldObject { thread, site, bytes, .. }) = self.held.get(&start) {
                self.held.insert(start, self.held_now(thread, site, bytes));
            }
        }
    }

    /// Takes the objects that were left to callbacks out of the model, and returns how many there were.
    pub fn remove_left_to_callbacks(&mut self, model: &mut Model) -> u64 {
        let is_pending = |held: &HeldObject| {
            self.releases_in_callbacks
                && (1..=MAX_PENDING_CALLBACKS).contains(&(self.callbacks - held.callbacks))
                && held.waits >= self.waits_before_last_allocation
                && self.releasing_sites.contains(&held.site)
        };
        let mut count = 0;
        for (address, held) in self.held.iter().filter(|(_, held)| is_pending(held)) {
            model.objects.disown(*address);
            model.allocations.remove(address);
            self.threads.entry(held.thread).or_default().end_use(held);
            count += 1;
        }
        count
    }

    /// The calls that raised the peak of the thread whose peak is highest.
    pub fn peak(&self) -> Amounts {
        let level = |thread: &ThreadMemory| match self.releases_in_callbacks {
            true => thread.level_by_use(),
            false => thread.level.clone(),
        };
        let levels = self.threads.iter().map(|(number, thread)| (number, level(thread)));
        levels.max_by_key(|(number, level)| (level.peak, **number)).map(|(_, level)| level.growth).unwrap_or_default()
    }
}
