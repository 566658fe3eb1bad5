//! Hashes all that the rules look at in a call. A program repeats itself, so the rules run only for a call whose
//! fingerprint is new.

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
use crate::walk::Step;

/// Which parameters of one function go into a fingerprint, and how.
pub struct Fingerprinter {
    /// The indices of the parameters that count by their values, and of those that are handles.
    numbers: Vec<usize>,
    handles: Vec<usize>,
    pointers: Vec<(usize, PointerUse)>,
    /// The indices of a copy's source and target.
    copy_operands: Option<(usize, usize)>,
    /// The function has rules beyond that its objects are alive.
    has_rules: bool,
}

#[derive(Clone, Copy)]
enum PointerUse {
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

impl Fingerprinter {
    pub fn new(function: &Function, role: Role) -> Fingerprinter {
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
        let copy_operands = end(["src_buffer", "src_image"]).zip(end(["dst_buffer", "dst_image"]));
        let mut fingerprinter =
            Fingerprinter { numbers: Vec::new(), handles: Vec::new(), pointers: Vec::new(), copy_operands, has_rules };
        let is_checked = |param: &Param| !param.out || param.name == "image_row_pitch";
        for (index, param) in function.params.iter().enumerate().filter(|(_, param)| is_checked(param)) {
            let mut add = |pointer| fingerprinter.pointers.push((index, pointer));
            match (param.ty.element, param.ty.shape) {
                (Element::Handle(_), Shape::Value) => fingerprinter.handles.push(index),
                (Element::Handle(_), _) => add(PointerUse::Handles),
                _ if !has_rules => {}
                (Element::KernelArg, _) => add(PointerUse::KernelArgument),
                (Element::Pointer, Shape::Value) if function.name.contains("SVM") => add(PointerUse::Shared),
                (Element::Pointer | Element::Text, _) => add(PointerUse::Opaque),
                _ if param.out => add(PointerUse::Opaque),
                (_, Shape::Value) => fingerprinter.numbers.push(index),
                (Element::ImageDesc, _) => add(PointerUse::ImageDescription),
                (Element::Size | Element::ImageFormat | Element::BufferRegion, _) | (_, Shape::Properties(_)) => {
                    add(PointerUse::Pointee)
                }
                _ => {}
            }
        }
        fingerprinter
    }

    /// The same for two failures with the same arguments, inputs, status and stack, on objects in a like state.
    pub fn of_failure(&self, step: &Step) -> u64 {
        let mut hasher = FxHasher::with_seed(step.site.number);
        hasher.write_u64(step.end.map_or(step.start.0, |_| 0));
        hasher.write_u64(self.of_success(step).unwrap_or(0));
        step.args.iter().for_each(|word| hasher.write_u64(*word));
        if !sets_plain_value(step) {
            step.recorded().iter().for_each(|word| hasher.write_u64(*word));
            hasher.write(step.pointees());
        }
        hasher.finish()
    }

    /// The same for two calls from one site that the rules cannot tell apart. `None` when no rule can be broken.
    #[inline]
    pub fn of_success(&self, step: &Step) -> Option<u64> {
        let mut hash = CallHasher {
            hasher: FxHasher::with_seed(step.site.number),
            objects: &step.model.objects,
            step,
            has_released: false,
        };
        self.numbers.iter().for_each(|index| hash.hasher.write_u64(step.args[*index]));
        for index in &self.handles {
            hash.object(step.args[*index]);
        }
        for &(index, pointer) in &self.pointers {
            match (step.args[index] != 0).then(|| (pointer, step.cell(index))) {
                None => hash.hasher.write_u64(0),
                Some((PointerUse::Pointee, Cell::Bytes(bytes))) => hash.hasher.write(bytes),
                Some((PointerUse::Handles, Cell::Bytes(bytes))) => hash.objects(bytes),
                Some((PointerUse::KernelArgument, Cell::Bytes(bytes))) if bytes.len() == 8 => hash.object(word(bytes)),
                Some((PointerUse::ImageDescription, Cell::Bytes(bytes))) => hash.image_description(bytes),
                Some((PointerUse::Shared, _)) => hash.shared(step.args[index]),
                Some(_) => {}
            }
        }
        if let Some((source, target)) = self.copy_operands {
            let root = |index: usize| step.model.objects.get(step.args[index])?.memory().map(Memory::root);
            hash.hasher.write_u8((root(source) == root(target)).into());
        }
        (self.has_rules || hash.has_released).then(|| hash.hasher.finish())
    }
}

struct CallHasher<'a> {
    hasher: FxHasher,
    objects: &'a Objects,
    step: &'a Step<'a>,
    has_released: bool,
}

impl CallHasher<'_> {
    fn objects(&mut self, addresses: &[u8]) {
        addresses.chunks_exact(8).for_each(|address| self.object(word(address)));
    }

    fn image_description(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
        self.objects(&bytes[bytes.len().saturating_sub(8)..]);
    }

    fn shared(&mut self, address: u64) {
        let allocation = self.step.model.allocation_at(address).map(|(start, allocation)| (start, allocation.size));
        (address, allocation).hash(&mut self.hasher);
    }

    #[inline]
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

/// The rules tell a kernel argument's bytes apart only where they are NULL, a handle or a pointer to shared memory.
fn sets_plain_value(step: &Step) -> bool {
    let is_plain = |address| {
        address != 0 && step.model.objects.get(address).is_none() && step.model.allocation_at(address).is_none()
    };
    step.role == Role::SetsArgument && matches!(step.cell(3), Cell::Bytes(bytes) if is_plain(word(bytes)))
}
