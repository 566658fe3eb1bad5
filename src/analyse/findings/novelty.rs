//! Tells which successful calls are worth holding against the rules. A program repeats itself, so a
//! call is checked only when something that the rules look at is new.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use cltrace_schema::api::{Element, Function, Param, Returns, Shape};
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use rustc_hash::FxHasher;

use crate::model::detail::Detail;
use crate::model::kernel::Argument;
use crate::model::memory::Memory;
use crate::model::objects::Objects;
use crate::model::role::Role;
use crate::model::routine::Routine;
use crate::walk::Step;

const MAX_SEEN: usize = 50_000;

/// How each parameter of a function bears on the rules.
pub struct Aspects {
    /// The places of the parameters that count by their values, and of those that are handles.
    numbers: Vec<usize>,
    handles: Vec<usize>,
    pointers: Vec<(usize, Pointer)>,
    /// The places of a copy's source and target.
    ends: Option<(usize, usize)>,
    /// The function has rules beyond that its objects are alive.
    has_rules: bool,
}

#[derive(Clone, Copy)]
enum Pointer {
    /// Only whether it is NULL.
    Opaque,
    Handles,
    Pointee,
    /// Its bytes, and the object whose storage the image is to use.
    ImageDescription,
    /// An address, and the allocation that it lies in.
    Shared,
    KernelArgument,
}

impl Aspects {
    pub fn of(function: &Function, role: Role) -> Aspects {
        let has_rules = matches!(
            role,
            Role::SetsArgument
                | Role::Enqueues(_)
                | Role::Builds
                | Role::WaitsForEvents
                | Role::SetsUserEvent
                | Role::SetsEventCallback
        ) || function.name.starts_with("clCommand")
            || matches!(function.returns, Returns::New(_) | Returns::Allocation);
        let end = |names: [&str; 2]| names.into_iter().find_map(|name| function.param(name));
        let ends = end(["src_buffer", "src_image"]).zip(end(["dst_buffer", "dst_image"]));
        let mut aspects = Aspects { numbers: Vec::new(), handles: Vec::new(), pointers: Vec::new(), ends, has_rules };
        let is_judged = |param: &Param| !param.out || param.name == "image_row_pitch";
        for (index, param) in function.params.iter().enumerate().filter(|(_, param)| is_judged(param)) {
            let mut add = |pointer| aspects.pointers.push((index, pointer));
            match (param.ty.element, param.ty.shape) {
                (Element::Handle(_), Shape::Value) => aspects.handles.push(index),
                (Element::Handle(_), _) => add(Pointer::Handles),
                _ if !has_rules => {}
                (Element::KernelArg, _) => add(Pointer::KernelArgument),
                (Element::Pointer, Shape::Value) if function.name.contains("SVM") => add(Pointer::Shared),
                (Element::Pointer | Element::Text, _) => add(Pointer::Opaque),
                _ if param.out => add(Pointer::Opaque),
                (_, Shape::Value) => aspects.numbers.push(index),
                (Element::ImageDesc, _) => add(Pointer::ImageDescription),
                (Element::Size | Element::ImageFormat | Element::BufferRegion, _) | (_, Shape::Properties(_)) => {
                    add(Pointer::Pointee)
                }
                _ => {}
            }
        }
        aspects
    }

    /// The same for two calls from one site that the rules cannot tell apart. `None` when no rule can be broken.
    #[inline(always)]
    pub fn fingerprint(&self, step: &Step) -> Option<u64> {
        let mut print = Print {
            hasher: FxHasher::with_seed(step.site.number),
            objects: &step.model.objects,
            step,
            has_released: false,
        };
        self.numbers.iter().for_each(|index| print.hasher.write_u64(step.args[*index]));
        for index in &self.handles {
            print.object(step.args[*index]);
        }
        for &(index, pointer) in &self.pointers {
            match (step.args[index] != 0).then(|| (pointer, step.cell(index))) {
                None => print.hasher.write_u64(0),
                Some((Pointer::Pointee, Cell::Bytes(bytes))) => print.hasher.write(bytes),
                Some((Pointer::Handles, Cell::Bytes(bytes))) => print.objects(bytes),
                Some((Pointer::KernelArgument, Cell::Bytes(bytes))) if bytes.len() == 8 => print.object(word(bytes)),
                Some((Pointer::ImageDescription, Cell::Bytes(bytes))) => print.image_description(bytes),
                Some((Pointer::Shared, _)) => print.shared(step.args[index]),
                Some(_) => {}
            }
        }
        if let Some((source, target)) = self.ends {
            let root = |index: usize| step.model.objects.get(step.args[index])?.memory().map(Memory::root);
            print.hasher.write_u8((root(source) == root(target)).into());
        }
        (self.has_rules || print.has_released).then(|| print.hasher.finish())
    }
}

struct Print<'a> {
    hasher: FxHasher,
    objects: &'a Objects,
    step: &'a Step<'a>,
    has_released: bool,
}

impl Print<'_> {
    #[inline(never)]
    fn objects(&mut self, addresses: &[u8]) {
        addresses.chunks_exact(8).for_each(|address| self.object(word(address)));
    }

    #[inline(never)]
    fn image_description(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
        self.objects(&bytes[bytes.len().saturating_sub(8)..]);
    }

    #[inline(never)]
    fn shared(&mut self, address: u64) {
        let allocation = self.step.model.allocation_at(address).map(|(start, allocation)| (start, allocation.size));
        (address, allocation).hash(&mut self.hasher);
    }

    #[inline(always)]
    fn object(&mut self, address: u64) {
        let Some(object) = self.objects.get(address) else { return };
        if object.released.is_some_and(|release| release.time != self.step.start) {
            self.has_released = true;
            object.id.hash(&mut self.hasher);
        }
        self.hasher.write_usize(
            object.context.as_ref().map_or(0, |context| context.id.number as usize) << 8 | object.id.kind as usize,
        );
        match &object.detail {
            // Plain buffers of one size are alike.
            Detail::Memory(memory) if memory.parent.is_none() && memory.image.is_none() => {
                (memory.size, memory.flags).hash(&mut self.hasher)
            }
            Detail::Memory(_) | Detail::Queue(_) => self.hasher.write_u64(object.id.number),
            Detail::Kernel(kernel) => {
                (kernel.entry.program.as_ref().map(Rc::as_ptr), kernel.entry.hash).hash(&mut self.hasher);
                for argument in if self.step.site.kernel.is_some_and(|at| at > 0) { &*kernel.arguments } else { &[] } {
                    match *argument {
                        Argument::Unset => self.hasher.write_u8(1),
                        Argument::Size(size) => self.hasher.write_u64(size),
                        Argument::Object { address, size, .. } => {
                            (size, self.objects.get(address).is_some_and(|object| object.released.is_some()))
                                .hash(&mut self.hasher)
                        }
                        _ => self.hasher.write_u8(2),
                    }
                }
            }
            _ => {}
        }
    }
}

/// The latest fingerprints, each with the group that its call went to.
#[derive(Default)]
pub struct Seen(Routine<u64, Option<u32>>);

impl Seen {
    #[inline]
    pub fn get(&mut self, fingerprint: u64) -> Option<Option<u32>> {
        self.0.find(fingerprint).map(|place| self.0[place])
    }

    pub fn insert(&mut self, fingerprint: u64, group: Option<u32>) {
        if self.0.values().len() >= MAX_SEEN {
            self.0 = Routine::default();
        }
        self.0.add(fingerprint, group);
    }
}
