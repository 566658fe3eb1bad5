//! Adds the objects that a call has made or handed out, and the outcome of each build.

use std::rc::Rc;

use cltrace_schema::api::{Effect, Element, Kind, Returns};
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::properties;

use super::Model;
use super::detail::{Context, Detail, Device, Event, Queue};
use super::kernel::Kernel;
use super::memory::Memory;
use super::objects::{Object, ObjectId};
use super::program::{Build, Code, Program};
use crate::read::Call;

/// The objects of calls in flight are searched linearly. So of those that one call makes, only this many wait for
/// its return, and the rest exist at once.
const MAX_BEING_CREATED: usize = 16;

impl Model {
    #[inline]
    pub(super) fn new_object(&mut self, call: &Call, kind: Kind) -> Object {
        let object = Object::new(self.objects.next_id(kind), Some(call.origin()));
        Object { commands_before: self.commands, thread: call.thread.number as u32, ..object }
    }

    pub(super) fn make(&mut self, call: &Call) {
        if let (Returns::New(kind), address @ 1..) = (call.function().returns, call.outcome().result) {
            if kind == Kind::Queue && self.is_default_queue_again(call, address) {
                self.retain(address, call.origin());
            } else {
                self.create(call, kind, address, 0);
            }
        }
        for (index, param) in
            call.function().params.iter().enumerate().filter(|(index, param)| param.out && call.args[*index] != 0)
        {
            let element =
                if param.ty.element == Element::Info { self.answer_element(call) } else { Some(param.ty.element) };
            let Some(Element::Handle(kind)) = element else { continue };
            for (nth, address) in call.handles(index).enumerate() {
                match param.effect {
                    Some(Effect::New) => self.create(call, kind, address, nth),
                    _ => _ = self.objects.find(address, kind),
                }
            }
        }
    }

    /// A device has one default queue in a context. Asking for it again returns that queue, and retains it.
    fn is_default_queue_again(&self, call: &Call, address: u64) -> bool {
        let is_alive =
            self.objects.get(address).is_some_and(|object| object.references > 0 && object.queue().is_some());
        is_alive && queue_properties(call).is_some_and(|bits| bits & CL_QUEUE_ON_DEVICE_DEFAULT != 0)
    }

    /// What a query's answer is made of. Programs repeat their queries, so the last is remembered.
    fn answer_element(&mut self, call: &Call) -> Option<Element> {
        let query = Some((call.site.number, call.arg("param_name")?));
        if self.last_query.0 != query {
            self.last_query = (query, call.answer_type().map(|ty| ty.element));
        }
        self.last_query.1
    }

    /// `nth` counts the objects that one call makes.
    fn create(&mut self, call: &Call, kind: Kind, address: u64, nth: usize) {
        let mut object = self.new_object(call, kind);
        let id = object.id;
        // The first argument is the context, or an object that lies in it.
        let source = self.objects.get(call.at(0));
        object.context = source.and_then(|source| source.context.clone());
        object.detail = match kind {
            Kind::Context => {
                object.context = Some(Rc::new(self.context(call, id)));
                Detail::None
            }
            Kind::Queue => {
                let device = self.objects.get(call.at(1)).and_then(Object::device).cloned();
                Detail::Queue(Rc::new(Queue {
                    id,
                    device,
                    properties: queue_properties(call).unwrap_or(0),
                    made: object.made,
                }))
            }
            Kind::CommandBuffer => {
                let queue = call.handles(1).find_map(|address| self.objects.get(address));
                object.context = queue.and_then(|queue| queue.context.clone());
                queue.map_or(Detail::None, |queue| queue.detail.clone())
            }
            Kind::Buffer | Kind::Image | Kind::Pipe => {
                let memory = Memory::made_by(call, id, &self.objects);
                self.bytes = self.bytes.saturating_add(memory.footprint());
                Detail::Memory(memory)
            }
            Kind::Program => Detail::Program(Rc::new(Program::made_by(call, id, &self.objects, &self.sources))),
            Kind::Kernel => Detail::Kernel(source.and_then(Object::kernel).cloned().unwrap_or_else(|| {
                Kernel::new(
                    call.text("kernel_name"),
                    source.and_then(Object::program).cloned(),
                    call.evidence().get(nth),
                )
            })),
            Kind::Event if call.function().name == "clCreateUserEvent" => Detail::Event(Event::User(None)),
            _ => Detail::None,
        };
        match nth {
            ..MAX_BEING_CREATED => self.objects.create(call.end.unwrap_or(call.start), address, object),
            _ => self.objects.insert(address, Rc::new(object)),
        }
    }

    fn context(&mut self, call: &Call, id: ObjectId) -> Context {
        let describe = |evidence: &Evidence| {
            let Evidence::Device { handle, answers } = evidence else { return None };
            let device = Rc::new(Device::new(self.objects.find(*handle, Kind::Device), *handle, answers));
            self.objects.get_mut(*handle)?.detail = Detail::Device(device.clone());
            Some(device)
        };
        Context { id, made: call.origin(), devices: call.evidence().iter().filter_map(describe).collect() }
    }

    pub(super) fn build(&mut self, call: &Call) {
        // A link that fails can still return a program, for its log.
        self.make(call);
        let evidence = call.evidence();
        // A call that was refused before the compiler ran leaves the earlier build as it was.
        if call.failed() && evidence.is_empty() {
            return;
        }
        let mut build = Build::begun_by(call, &self.objects, &self.sources);
        build.learn(call.trace, evidence, &self.objects, &self.sources);
        if let Some(program) = self.program_mut(call.program()) {
            build.options = program.next_options.take().unwrap_or(build.options);
            program.build = Some(Rc::new(build));
        }
    }

    pub(super) fn end_build(&mut self, note: &Call) {
        let begun = self.objects.get(note.at(0)).and_then(|object| object.program()?.build.as_deref());
        let Some(mut build) = begun.cloned() else { return };
        build.learn(note.trace, note.evidence(), &self.objects, &self.sources);
        if let Some(program) = self.program_mut(note.at(0)) {
            program.build = Some(Rc::new(build));
        }
    }

    pub(super) fn replace_program(&mut self, note: &Call) {
        let [Evidence::Replaced { source, options }] = &*note.evidence() else { return };
        let source = source.map(|key| self.sources.file(note.trace, None, &[key]));
        let Some(program) = self.program_mut(note.at(0)) else { return };
        program.next_options = options.as_ref().map(Into::into);
        if let Some(source) = source {
            program.overridden = program.overridden.take().or(program.source().cloned());
            program.code = Code::Source(source);
        }
    }

    fn program_mut(&mut self, address: u64) -> Option<&mut Program> {
        if let Detail::Program(program) = &mut self.objects.get_mut(address)?.detail {
            Some(Rc::make_mut(program))
        } else {
            None
        }
    }
}

/// The bitfield that a call of either `clCreateCommandQueue*` asks for.
pub fn queue_properties(call: &Call) -> Option<u64> {
    if call.function().params.get(2)?.pointee.is_none() {
        return Some(call.at(2));
    }
    let entries = properties::entries(&call.words("properties")?);
    entries.into_iter().find(|(key, _)| *key == u64::from(CL_QUEUE_PROPERTIES))?.1.first().copied()
}
