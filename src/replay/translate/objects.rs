//! The calls that make contexts, queues, programs and kernels, and the references that keep objects alive.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cltrace_schema::api::Kind;
use cltrace_schema::cl::*;
use cltrace_schema::format::blob_key;
use cltrace_schema::properties;
use rustc_hash::FxHashMap;

use super::Translator;
use super::support::{DEVICE_QUEUE, SHARES_GRAPHICS};
use crate::model::program::{Code, Program};
use crate::model::queue_properties;
use crate::model::role::Role;
use crate::read::Trace;
use crate::replay::calls;
use crate::replay::data::{Data, DataStore};
use crate::replay::op::{Arg, Instruction, Name, NameKind, Op, OpDetail};
use crate::walk::Step;

/// The programs that were made from binaries, each with the program that the binary came from.
pub type Binaries = FxHashMap<Name, Rc<Program>>;

impl Translator<'_> {
    /// Gives the calls that do the same on any driver.
    pub(super) fn adjust_creation(&mut self, step: &Step, mut op: Op) -> Result<Vec<Op>> {
        let (context, device) = (op.object("context"), op.device.clone());
        let mut ops = match (op.name(), context, op.result) {
            ("clCreateContext" | "clCreateContextFromType", _, Some(context)) => vec![calls::create_context(context)],
            (_, Some(context), Some(queue)) if queue.is(Kind::Queue) => {
                let properties = queue_properties(step).unwrap_or(0);
                ensure!(properties & CL_QUEUE_ON_DEVICE == 0, DEVICE_QUEUE);
                let kept = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
                vec![calls::create_queue(context, queue, properties & kept)]
            }
            ("clCreateProgramWithSource", Some(context), Some(name)) => {
                vec![from_source(
                    context,
                    name,
                    step.model.objects.created(step.outcome().result).and_then(|object| object.program()),
                )?]
            }
            ("clCreateProgramWithBinary", Some(context), Some(name)) => {
                let binary = Data::unknown(first_length(step).context("the trace lacks the binary's length")?);
                vec![Op { detail: OpDetail::Binary(None), ..calls::create_from_binary(context, name, binary) }]
            }
            // Drivers list a program's kernels in different orders.
            ("clCreateKernelsInProgram", ..) => {
                let program = op.object("program").context("the trace lacks the program")?;
                let kernels = step.handles(2).filter_map(|address| step.model.objects.created(address));
                let create = kernels.filter_map(|object| {
                    let name = Name::of(step.site.process, object.id);
                    Some(calls::create_kernel(program, name, &object.kernel()?.entry.symbol))
                });
                create.collect()
            }
            ("clCreateBufferWithProperties" | "clCreateImageWithProperties" | "clCreatePipe", ..) => {
                ensure!(properties::entries(&step.words("properties").unwrap_or_default()).is_empty(), SHARES_GRAPHICS);
                vec![op]
            }
            _ => {
                self.add_build(step, &mut op);
                vec![op]
            }
        };
        ops.iter_mut().for_each(|op| op.device = device.clone());
        Ok(ops)
    }

    /// For a call that is not played.
    pub(super) fn sketch_creation(&mut self, step: &Step, op: &mut Op) {
        match op.name() {
            // The list holds the recorded platform's address.
            "clCreateContext" | "clCreateContextFromType" => {
                let platform = [CL_CONTEXT_PLATFORM.into(), 0, 0];
                op.set("properties", if step.at(0) == 0 { Arg::NULL } else { Arg::sizes(&platform) })
            }
            "clCreateProgramWithBinary" => {
                op.set("binaries", Arg::Source(Data::unknown(first_length(step).unwrap_or(0))))
            }
            _ => self.add_build(step, op),
        }
    }

    fn add_build(&self, step: &Step, op: &mut Op) {
        let program = step.model.objects.created(step.program()).filter(|_| step.role == Role::Builds);
        let Some(program) = program.and_then(|object| object.program()) else { return };
        let build = program.build.as_ref().filter(|build| build.origin.time == step.start);
        // `--override` and `--build-options` gave the driver other options.
        if let Some(build) = build.filter(|build| *build.options != *String::from_utf8_lossy(&build.own_options)) {
            op.set("options", Arg::String(build.options.as_bytes().into()));
        }
        op.detail = match program.code {
            Code::Binary(_) => {
                OpDetail::Binary(self.memory.binaries.get(&Name::of(step.site.process, program.id)).cloned())
            }
            _ => OpDetail::Build(program.clone()),
        };
    }

    /// The program's source was edited by `--override`, which the trace says only before the build.
    pub(super) fn replace_source(&mut self, note: &Step) -> Result<()> {
        let Some(object) = note.model.objects.get(note.at(0)) else { return Ok(()) };
        if let Some((program, context)) =
            object.program().filter(|program| program.overridden.is_some()).zip(object.context.as_ref())
        {
            let [context_name, name] = [context.id, object.id].map(|id| Name::of(note.site.process, id));
            self.push(Op {
                device: context.devices.first().cloned(),
                ..from_source(context_name, name, Some(program))?
            });
        }
        Ok(())
    }

    /// Follows a call that is not made.
    pub(super) fn observe(&mut self, step: &Step) {
        let Some(object) = step.model.objects.get(step.at(0)) else { return };
        let name = Name::of(step.site.process, object.id);
        match step.role {
            Role::Retains
                if object.references == 1
                    && object.made.is_some()
                    && !name.is(Kind::Device)
                    && !self.objects.contains_key(&name) =>
            {
                self.objects.insert(name, 0);
                self.push(Instruction::Retain(name));
            }
            Role::Releases if object.references == 0 && self.objects.get(&name) == Some(&0) => self.release(name),
            Role::SetsEventCallback if step.at(1) == CL_COMPLETE as u64 => {
                self.objects.entry(name).and_modify(|callbacks| *callbacks += 1);
            }
            Role::QueriesEvent => self.add_poll(step, name),
            _ => {}
        }
    }

    /// The driver is about to tell the program that a command is over.
    pub(super) fn end_callback(&mut self, note: &Step) {
        let Some(object) = note.model.objects.get(note.at(0)) else { return };
        let name = Name::of(note.site.process, object.id);
        let Some(callbacks) = self.objects.get_mut(&name) else { return };
        *callbacks = callbacks.saturating_sub(1);
        let is_last = *callbacks == 0 && object.references == 0;
        if note.at(1) == CL_COMPLETE as u64 {
            self.push(calls::wait_for(vec![name]));
        }
        if is_last {
            self.release(name);
        }
    }

    pub(super) fn release(&mut self, name: Name) {
        self.objects.remove(&name);
        if name.kind != NameKind::Host {
            self.memory.forget(name);
        }
        self.push(Instruction::Release(name));
    }
}

fn first_length(step: &Step) -> Option<u64> {
    step.words("lengths")?.first().copied()
}

fn from_source(context: Name, name: Name, program: Option<&Rc<Program>>) -> Result<Op> {
    let source = program.and_then(|program| program.source()).filter(|source| source.is_whole);
    let (program, source) = program.zip(source).context("the trace does not hold all of the source")?;
    Ok(Op { detail: OpDetail::Program(program.clone()), ..calls::create_from_source(context, name, &source.bytes) })
}

/// If the call loads a binary that the run has built from source, another device can build that source.
pub fn find_source(op: &mut Op, trace: &Trace, by_hash: &FxHashMap<u64, Rc<Program>>, binaries: &mut Binaries) {
    if let (OpDetail::Binary(_), Some(name), false) = (&op.detail, op.result, by_hash.is_empty()) {
        let binary = op.data_mut().and_then(|data| DataStore::new(trace).load(data).ok());
        let source = binary.and_then(|binary| by_hash.get(&blob_key(&binary)).cloned());
        binaries.extend(source.clone().map(|source| (name, source)));
        op.detail = OpDetail::Binary(source);
    }
}
