//! Keeps what `diff` needs of each call: 20 bytes, in a sequence for each thread.

use std::collections::BTreeSet;
use std::hash::Hasher;

use cltrace_schema::cl::CL_PROGRAM_BINARY_SIZES;
use cltrace_schema::format::bytes::word;
use rustc_hash::FxHashSet;

use super::Ignored;
use super::behaviour::cache_blind;
use super::bytes::Formats;
use super::code::hash_of;
use super::identity::Identities;
use super::signature::{Part, Recipe, Signer, mixed};
use crate::model::role::{Enqueue, Role, Task};
use crate::units::Nanos;
use crate::walk::Step;

/// What a first comparison has shown that a second needs to know.
#[derive(Default, Clone)]
pub struct Adjustments {
    /// One run fills the program's own kernel cache, and the other loads binaries from it.
    pub spans_cache: bool,
    pub formats: Formats,
}

/// Stands for a function and its kernel. The lowest two bits are a [`Class`].
pub type Shape = u32;

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Launch,
    OtherWork,
    /// A query, a retain, or a call from a callback that interrupts the thread.
    Incidental,
    Release,
}

impl Class {
    pub fn of(shape: Shape) -> Class {
        [Class::Launch, Class::OtherWork, Class::Incidental, Class::Release][shape as usize & 3]
    }

    pub fn is_work(self) -> bool {
        matches!(self, Class::Launch | Class::OtherWork)
    }
}

/// The half of a call's hash that stands for its values. The other says which objects it is given.
pub const VALUES: u64 = u64::MAX << 32;

/// One thread's calls.
#[derive(Default)]
pub struct Sequence {
    pub thread: usize,
    pub process: usize,
    pub shapes: Vec<Shape>,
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
    pub fn extract(&mut self, is_wanted: impl Fn(Class) -> bool) -> Sequence {
        let (mut taken, mut kept) = (Sequence { thread: self.thread, ..Sequence::default() }, 0);
        for index in 0..self.shapes.len() {
            let (shape, hash, start) = (self.shapes[index], self.hashes[index], self.starts[index]);
            if is_wanted(Class::of(shape)) {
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
    fn push(&mut self, shape: Shape, hash: u64, start: Nanos) {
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
    pub census: u64,
    /// When each allocation of shared memory was made, which gives it a number.
    pub allocations: Vec<Nanos>,
    /// The sizes of the binaries that the program has loaded, and of those that it has asked the driver for.
    pub loaded_binaries: BTreeSet<u64>,
    pub saved_binaries: BTreeSet<u64>,
    /// See [`Adjustments`].
    pub spans_cache: bool,
    /// See [`Signer`].
    pub formats: Formats,
    pub addresses: u64,
}

struct Site {
    function_hash: u64,
    class: Class,
    recipe: Recipe,
    /// It makes or queries programs.
    concerns_binaries: bool,
}

#[derive(Default)]
pub struct Recorder {
    signer: Signer,
    spans_cache: bool,
    minds_sizes: bool,
    sites: Vec<Option<Site>>,
    /// By process.
    identities: Vec<Identities>,
    sequences: Sequences,
}

impl Recorder {
    pub fn new(ignored: Ignored, Adjustments { spans_cache, formats }: Adjustments) -> Recorder {
        let (minds_sizes, minds_devices) = (!ignored.has("size"), !ignored.has("device"));
        let minds_sources = !spans_cache && !ignored.has("source");
        let signer = Signer { ignored, minds_sources, minds_devices, borrowed_formats: formats, ..Signer::default() };
        Recorder { signer, spans_cache, minds_sizes, ..Recorder::default() }
    }

    /// Makes room for all that the trace has named so far.
    pub fn grow(&mut self, step: &Step) {
        self.sites.resize_with(step.catalog.sites.len(), || None);
        self.identities.resize_with(step.trace.processes.len(), Identities::default);
        self.sequences.threads.resize_with(step.catalog.threads.len(), Sequence::default);
    }

    /// A call that does not count can still make objects that others use.
    #[inline]
    pub fn skip(&mut self, step: &Step) {
        self.identities[step.site.process].add_results(step, None, false);
    }

    #[inline]
    pub fn add(&mut self, step: &Step, kernel_hash: u64, is_nested: bool, has_callbacks: bool) {
        let site =
            self.sites[step.site.number].get_or_insert_with(|| Site::new(step, &self.signer.ignored, self.spans_cache));
        let identities = &mut self.identities[step.site.process];
        let shape = (site.function_hash ^ kernel_hash) as Shape & !3;
        let mut signature = self.signer.sign(step, shape, &site.recipe, identities);
        match step.role {
            // With its arguments, a launch can be compared even where the order of calls cannot.
            Role::Enqueues(Enqueue { task: Task::Kernel, .. }) => {
                signature.values.write_u64(identities.arguments(step.at(1)).sum)
            }
            Role::SetsArgument | Role::SetsPointerArgument if step.succeeded() => {
                let count = step.model.kernel_of(step).map_or(0, |kernel| kernel.arguments.len() as u64);
                if step.at(1) < count {
                    identities.arguments(step.at(0)).set(step.at(1) as usize, mixed(signature.values.finish()));
                }
            }
            Role::Allocates => self.sequences.allocations.push(step.start),
            _ if site.concerns_binaries => self.sequences.add_binaries(step),
            _ => {}
        }
        identities.add_results(step, Some(shape), self.minds_sizes);

        let class = if is_nested && site.class.is_work() { Class::Incidental } else { site.class };
        let sequence = &mut self.sequences.threads[step.thread.number];
        if sequence.shapes.is_empty() {
            (sequence.thread, sequence.process) = (step.thread.number, step.site.process);
            sequence.may_run_callbacks = has_callbacks;
        }
        if class == Class::Launch {
            sequence.launch_sites.insert(step.site.number);
        }
        if class.is_work() {
            sequence.own_objects = mixed(sequence.own_objects) ^ signature.own_objects;
            if let Some(supplier) = signature.supplier.filter(|_| sequence.suppliers.len() < 2) {
                sequence.suppliers.insert(supplier);
            }
        }
        let hash = mixed(signature.values.finish()) & VALUES | signature.objects >> 32;
        sequence.push(shape | class as Shape, hash, step.start);
    }

    /// Also gives the names of the fields that it has ignored.
    pub fn finish(mut self) -> (Sequences, Ignored) {
        self.sequences.threads.retain(|sequence| !sequence.hashes.is_empty());
        let census = self.identities.iter().fold(0u64, |sum, identities| sum.wrapping_add(identities.census));
        let Signer { formats, addresses, ignored, .. } = self.signer;
        (Sequences { census, spans_cache: self.spans_cache, formats, addresses, ..self.sequences }, ignored)
    }
}

impl Site {
    #[cold]
    fn new(step: &Step, ignored: &Ignored, spans_cache: bool) -> Site {
        let function = step.function();
        let class = match step.role {
            Role::Enqueues(Enqueue { task: Task::Kernel, .. }) => Class::Launch,
            Role::Releases | Role::Frees => Class::Release,
            Role::Retains => Class::Incidental,
            _ if function.name.starts_with("clGet") => Class::Incidental,
            _ => Class::OtherWork,
        };
        let concerns_binaries = ["clCreateProgramWithBinary", "clGetProgramInfo"].contains(&function.name);
        let (name, mut recipe) = match cache_blind(function.name) {
            "clCreateProgram" if spans_cache => ("clCreateProgram", Recipe::default()),
            _ => (function.name, Recipe::new(function, ignored)),
        };
        recipe.parts.retain(|(_, part)| !spans_cache || step.role != Role::Builds || *part == Part::Options);
        Site { function_hash: hash_of(name), class, recipe, concerns_binaries }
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
