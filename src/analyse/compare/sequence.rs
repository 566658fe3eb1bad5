//! Keeps what `diff` needs of each call: 20 bytes, in a sequence for each thread.

use std::collections::BTreeSet;
use std::hash::Hasher;

use cltrace_schema::cl::CL_PROGRAM_BINARY_SIZES;
use cltrace_schema::format::bytes::word;
use rustc_hash::FxHashSet;

use super::Ignored;
use super::behaviour::cache_neutral_name;
use super::bytes::ArgumentFormats;
use super::code::hash_of;
use super::identity::Identities;
use super::signature::{ComparedParams, Part, SignatureContext, mix};
use crate::model::kernel::Kernel;
use crate::model::role::{Enqueue, Role, Task};
use crate::units::Nanos;
use crate::walk::Step;

/// What a first comparison has shown that a second needs to know.
#[derive(Default, Clone)]
pub struct Adjustments {
    /// One run fills the program's own kernel cache, and the other loads binaries from it.
    pub caches_differ: bool,
    pub formats: ArgumentFormats,
}

/// A hash of a call's function and kernel, without its values. The lowest two bits are a [`CallClass`].
pub type CallShape = u32;

#[derive(Clone, Copy, PartialEq)]
pub enum CallClass {
    Launch,
    OtherWork,
    /// A query, a retain, or a call from a callback that interrupts the thread.
    Incidental,
    Release,
}

impl CallClass {
    pub fn of(shape: CallShape) -> CallClass {
        [CallClass::Launch, CallClass::OtherWork, CallClass::Incidental, CallClass::Release][shape as usize & 3]
    }

    pub fn is_work(self) -> bool {
        matches!(self, CallClass::Launch | CallClass::OtherWork)
    }
}

/// The half of a call's hash that stands for its values. The other says which objects it is given.
pub const VALUES: u64 = u64::MAX << 32;

/// One thread's calls.
#[derive(Default)]
pub struct Sequence {
    pub thread: usize,
    pub process: usize,
    pub shapes: Vec<CallShape>,
    pub hashes: Vec<u64>,
    pub starts: Vec<Nanos>,
    /// A hash of which of its own objects its work uses, in order.
    pub own_objects: u64,
    /// The other threads whose buffers and events it uses, up to two.
    pub suppliers: BTreeSet<u32>,
    /// The call sites from which it launches kernels.
    pub launch_sites: FxHashSet<usize>,
    /// It may be a driver's thread, since its first call came after the program had set an event callback.
    pub may_run_callbacks: bool,
}

impl Sequence {
    /// Moves the calls of some classes to a new sequence.
    pub fn extract(&mut self, is_wanted: impl Fn(CallClass) -> bool) -> Sequence {
        let (mut taken, mut kept) = (Sequence { thread: self.thread, ..Sequence::default() }, 0);
        for index in 0..self.shapes.len() {
            let (shape, hash, start) = (self.shapes[index], self.hashes[index], self.starts[index]);
            if is_wanted(CallClass::of(shape)) {
                taken.push(shape, hash, start);
            } else {
                (self.shapes[kept], self.hashes[kept], self.starts[kept]) = (shape, hash, start);
                kept += 1;
            }
        }
        self.shapes.truncate(kept);
        self.hashes.truncate(kept);
        self.starts.truncate(kept);
        self.shapes.shrink_to_fit();
        self.hashes.shrink_to_fit();
        self.starts.shrink_to_fit();
        taken
    }

    #[inline]
    fn push(&mut self, shape: CallShape, hash: u64, start: Nanos) {
        self.shapes.push(shape);
        self.hashes.push(hash);
        self.starts.push(start);
    }
}

/// All calls of a run.
#[derive(Default)]
pub struct Sequences {
    pub threads: Vec<Sequence>,
    /// The same for two runs that make as many objects of each class.
    pub objects_hash: u64,
    /// When each allocation of shared memory was made, which gives it a number.
    pub allocations: Vec<Nanos>,
    /// The sizes of the binaries that the program has loaded, and of those that it has asked the driver for.
    pub loaded_binaries: BTreeSet<u64>,
    pub saved_binaries: BTreeSet<u64>,
    /// See [`Adjustments`].
    pub caches_differ: bool,
    /// See [`SignatureContext`].
    pub formats: ArgumentFormats,
    pub addresses: u64,
}

struct SiteSignature {
    function_hash: u64,
    class: CallClass,
    params: ComparedParams,
    /// It makes or queries programs.
    concerns_binaries: bool,
}

#[derive(Default)]
pub struct SequenceRecorder {
    context: SignatureContext,
    caches_differ: bool,
    compares_sizes: bool,
    sites: Vec<Option<SiteSignature>>,
    /// By process.
    identities: Vec<Identities>,
    sequences: Sequences,
}

impl SequenceRecorder {
    pub fn new(ignored: Ignored, Adjustments { caches_differ, formats }: Adjustments) -> SequenceRecorder {
        let (compares_sizes, compares_devices) = (!ignored.has("size"), !ignored.has("device"));
        let compares_sources = !caches_differ && !ignored.has("source");
        let context = SignatureContext {
            ignored,
            compares_sources,
            compares_devices,
            borrowed_formats: formats,
            ..SignatureContext::default()
        };
        SequenceRecorder { context, caches_differ, compares_sizes, ..SequenceRecorder::default() }
    }

    /// Makes room for all that the trace has named so far.
    pub fn grow(&mut self, step: &Step) {
        self.sites.resize_with(step.catalog.sites.len(), || None);
        self.identities.resize_with(step.trace.processes.len(), Identities::default);
        self.sequences.threads.resize_with(step.catalog.threads.len(), Sequence::default);
    }

    /// A call that does not count can still make objects that others use.
    pub fn skip(&mut self, step: &Step) {
        self.identities[step.site.process].add_results(step, None, false);
    }

    pub fn add(&mut self, step: &Step, kernel: Option<&Kernel>, is_nested: bool, has_callbacks: bool) {
        let site = self.sites[step.site.number]
            .get_or_insert_with(|| SiteSignature::new(step, &self.context.ignored, self.caches_differ));
        let identities = &mut self.identities[step.site.process];
        let entry = kernel.map(|kernel| &*kernel.entry);
        let shape = (site.function_hash ^ entry.map_or(0, |entry| entry.hash)) as CallShape & !3;
        let mut signature = self.context.sign(step, entry, shape, &site.params, identities);
        match step.role {
            // With its arguments, a launch can be compared even where the order of calls cannot.
            Role::Enqueues(Enqueue { task: Task::Kernel, .. }) => {
                signature.values.write_u64(identities.arguments(step.at(1)).sum)
            }
            Role::SetsArgument | Role::SetsPointerArgument if step.succeeded() => {
                let count = kernel.map_or(0, |kernel| kernel.arguments.len() as u64);
                if step.at(1) < count {
                    identities.arguments(step.at(0)).set(step.at(1) as usize, mix(signature.values.finish()));
                }
            }
            Role::Allocates => self.sequences.allocations.push(step.start),
            _ if site.concerns_binaries => self.sequences.add_binaries(step),
            _ => {}
        }
        identities.add_results(step, Some(shape), self.compares_sizes);

        let class = if is_nested && site.class.is_work() { CallClass::Incidental } else { site.class };
        let sequence = &mut self.sequences.threads[step.thread.number];
        if sequence.shapes.is_empty() {
            (sequence.thread, sequence.process) = (step.thread.number, step.site.process);
            sequence.may_run_callbacks = has_callbacks;
        }
        if class == CallClass::Launch {
            sequence.launch_sites.insert(step.site.number);
        }
        if class.is_work() {
            sequence.own_objects = mix(sequence.own_objects) ^ signature.own_objects;
            if let Some(supplier) = signature.supplier.filter(|_| sequence.suppliers.len() < 2) {
                sequence.suppliers.insert(supplier);
            }
        }
        let hash = mix(signature.values.finish()) & VALUES | signature.objects >> 32;
        sequence.push(shape | class as CallShape, hash, step.start);
    }

    /// Also gives the names of the fields that it has ignored.
    pub fn finish(mut self) -> (Sequences, Ignored) {
        self.sequences.threads.retain(|sequence| !sequence.hashes.is_empty());
        let objects_hash =
            self.identities.iter().fold(0u64, |sum, identities| sum.wrapping_add(identities.objects_hash));
        let SignatureContext { formats, addresses, ignored, .. } = self.context;
        (Sequences { objects_hash, caches_differ: self.caches_differ, formats, addresses, ..self.sequences }, ignored)
    }
}

impl SiteSignature {
    #[cold]
    fn new(step: &Step, ignored: &Ignored, caches_differ: bool) -> SiteSignature {
        let function = step.function();
        let class = match step.role {
            Role::Enqueues(Enqueue { task: Task::Kernel, .. }) => CallClass::Launch,
            Role::Releases | Role::Frees => CallClass::Release,
            Role::Retains => CallClass::Incidental,
            _ if function.name.starts_with("clGet") => CallClass::Incidental,
            _ => CallClass::OtherWork,
        };
        let concerns_binaries = ["clCreateProgramWithBinary", "clGetProgramInfo"].contains(&function.name);
        let (name, mut params) = match cache_neutral_name(function.name) {
            "clCreateProgram" if caches_differ => ("clCreateProgram", ComparedParams::default()),
            _ => (function.name, ComparedParams::new(function, ignored)),
        };
        params.parts.retain(|(_, part)| !caches_differ || step.role != Role::Builds || *part == Part::Options);
        SiteSignature { function_hash: hash_of(name), class, params, concerns_binaries }
    }
}

impl Sequences {
    fn add_binaries(&mut self, step: &Step) {
        if step.arg("param_name") == Some(CL_PROGRAM_BINARY_SIZES.into()) {
            self.saved_binaries.extend(step.bytes("param_value").unwrap_or_default().chunks_exact(8).map(word));
        }
        self.loaded_binaries.extend(step.words("lengths").into_iter().flatten());
    }
}
