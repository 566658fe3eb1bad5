//! Tells which successful calls are worth holding against the rules. A program repeats itself, so a
//! call is checked only when something that the rules look at is new.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use cltrace_schema::api::{Element, Function, Returns, Shape};
use cltrace_schema::format::calls::Cell;
use rustc_hash::FxHasher;

use crate::analyse::model::detail::Detail;
use crate::analyse::model::kernel::Argument;
use crate::analyse::model::objects::Objects;
use crate::analyse::model::role::Role;
use crate::analyse::routine::Routine;
use crate::analyse::walk::Step;

const MAX_SEEN: usize = 50_000;

/// How each parameter of a function bears on the rules.
pub struct Aspects {
    parts: Vec<(usize, Part)>,
    /// The function has rules beyond that its objects are alive.
    has_rules: bool,
}

#[derive(Clone, Copy)]
enum Part {
    Handle,
    Handles,
    Number,
    /// Only whether it is NULL.
    Pointer,
    Pointee,
    KernelArgument,
}

impl Aspects {
    pub fn of(function: &Function, role: Role) -> Aspects {
        let has_rules = matches!(role, Role::SetsArgument | Role::Enqueues(_))
            || matches!(function.returns, Returns::New(_) | Returns::Allocation);
        let part = |(index, param): (usize, &cltrace_schema::api::Param)| {
            let part = match (param.ty.element, param.ty.shape) {
                _ if param.out => return None,
                (Element::Handle(_), Shape::Value) => Part::Handle,
                (Element::Handle(_), _) => Part::Handles,
                _ if !has_rules => return None,
                (Element::KernelArg, _) => Part::KernelArgument,
                (Element::Pointer, _) if !function.name.contains("SVM") => Part::Pointer,
                (_, Shape::Value) => Part::Number,
                (Element::Size | Element::ImageFormat | Element::ImageDesc | Element::BufferRegion, _) => Part::Pointee,
                _ => return None,
            };
            Some((index, part))
        };
        Aspects { parts: function.params.iter().enumerate().filter_map(part).collect(), has_rules }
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
        for &(index, part) in &self.parts {
            let value = step.args[index];
            let address = match (part, value) {
                (Part::Handle, _) => Some(value),
                (Part::KernelArgument, 1..) => match step.cell(index) {
                    Cell::Bytes(bytes) => bytes.try_into().ok().map(u64::from_le_bytes),
                    _ => None,
                },
                (Part::Number, _) | (_, 0) => {
                    print.hasher.write_u64(value);
                    None
                }
                _ => {
                    print.pointee(part, index);
                    None
                }
            };
            if let Some(address) = address {
                print.object(address);
            }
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
    fn pointee(&mut self, part: Part, index: usize) {
        match (part, self.step.cell(index)) {
            (Part::Handles, _) => self.step.handles(index).for_each(|address| self.object(address)),
            (Part::Pointee, Cell::Bytes(bytes)) => self.hasher.write(bytes),
            _ => {}
        }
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
            // Plain buffers of one size are alike, unless a copy has the same one at both ends.
            Detail::Memory(memory)
                if memory.parent.is_none() && memory.image.is_none() && self.step.at(1) != self.step.at(2) =>
            {
                (memory.size, memory.flags).hash(&mut self.hasher)
            }
            Detail::Memory(_) | Detail::Queue(_) => self.hasher.write_u64(object.id.number),
            Detail::Kernel(kernel) => {
                (kernel.entry.program.as_ref().map(Rc::as_ptr), kernel.entry.hash).hash(&mut self.hasher);
                for argument in kernel.arguments.iter().filter(|_| matches!(self.step.role, Role::Enqueues(_))) {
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
