//! Makes the calls of a replay on this machine's devices. Any function of the API table goes through one path.

mod arguments;
mod contents;
mod object;
mod pointers;
mod unfinished;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use arguments::{Passed, check_plain_argument};
use cltrace_loader_shim::opencl::{Dispatch, OpenCl};
use cltrace_schema::api::{Kind, Returns};
use cltrace_schema::cl::*;
use cltrace_schema::format::data::Rows;
use object::{LocalContext, LocalObject};
use pointers::Relocations;
pub use unfinished::KernelTimes;
use unfinished::{RunningCommand, Unfinished};

use super::adapt::Edits;
use super::data::DataStore;
use super::device::{DeviceChoice, LocalDevice};
use super::op::{Instruction, Name, NameKind, Op, OpDetail};
use super::registry::Registry;
use super::window::Window;
use super::{calls, oclgrind};
use crate::units::{Status, Text};

/// The driver has refused a call that succeeded in the recording.
#[derive(Debug, thiserror::Error)]
#[error("{function} failed with {} on {device}", Status(*.status))]
pub struct CallFailure {
    pub function: &'static str,
    pub status: i32,
    pub device: Text,
    /// For a build.
    pub log: Option<Text>,
}

pub struct Player<'a> {
    data: &'a DataStore<'a>,
    devices: DeviceChoice,
    edits: &'a Edits,
    /// It is asked for the contents of objects, which their flags may forbid.
    inspects: bool,
    objects: Registry<LocalObject>,
    queues: BTreeSet<Name>,
    unfinished: Unfinished,
    relocations: Relocations,
    own_names: u64,
    /// A command waits for a user event that is not set yet.
    pub is_gated: bool,
    /// The devices that it has made contexts on.
    pub used: BTreeSet<Text>,
}

impl<'a> Player<'a> {
    pub fn new(data: &'a DataStore, devices: &DeviceChoice, edits: &'a Edits) -> Player<'a> {
        Player {
            data,
            devices: devices.clone(),
            edits,
            inspects: false,
            objects: Registry::default(),
            queues: BTreeSet::new(),
            unfinished: Unfinished::default(),
            relocations: Relocations::default(),
            own_names: 0,
            is_gated: false,
            used: BTreeSet::new(),
        }
    }

    /// A player that can read and write any object, and that times every launch.
    pub fn inspecting(mut self) -> Player<'a> {
        (self.inspects, self.unfinished.times_all) = (true, true);
        self
    }

    /// It compares nothing.
    pub fn follow(&mut self, instruction: &Instruction) -> Result<()> {
        match *instruction {
            Instruction::Call(ref op) if !op.is_unplayable => return self.play(op),
            Instruction::Call(_) | Instruction::Compare(..) => {}
            Instruction::Retain(name) => {
                self.objects.retain(name);
                self.queues.extend(Some(name).filter(|name| name.is(Kind::Queue)));
            }
            Instruction::Release(name) => self.release(name)?,
            Instruction::Gated(is_gated) => self.is_gated = is_gated,
        }
        Ok(())
    }

    pub fn release(&mut self, name: Name) -> Result<()> {
        if name.is(Kind::Queue) && self.queues.remove(&name) && !self.is_gated {
            self.play(&calls::on_queue("clFinish", name))?;
        }
        self.relocations.remove(name);
        self.objects.release(name);
        Ok(())
    }

    /// Waits for all commands, unless one waits for a user event.
    pub fn finish(&mut self) -> Result<()> {
        if !self.is_gated {
            for function in ["clFlush", "clFinish"] {
                self.queues.clone().into_iter().try_for_each(|queue| self.play(&calls::on_queue(function, queue)))?;
            }
        }
        Ok(())
    }

    pub fn take_times(&mut self) -> impl Iterator<Item = (Text, KernelTimes)> + use<> {
        self.unfinished.collect(false);
        std::mem::take(&mut self.unfinished.kernels).into_iter()
    }

    pub fn play(&mut self, op: &Op) -> Result<()> {
        // Shared memory is freed with its last user.
        if op.name() == "clSVMFree" {
            return Ok(());
        }
        let context = op.names().next().map(|name| self.object(name)).transpose()?.map(|object| object.context.clone());
        let device =
            context.as_ref().map_or_else(|| self.devices.pick(op.device.as_deref()), |context| &context.device).clone();
        let adapted = self.edits.adapt(op, &device)?;
        let op = adapted.as_ref().map_or(op, |adapted| &adapted.op);
        let mut passed = self.pass(op, &device)?;
        match &op.detail {
            OpDetail::Unmap(mapping, _, Some(data)) => self.fill(*mapping, data)?,
            _ if op.name() == "clSetKernelArg" => check_plain_argument(op, &passed.objects[0])?,
            _ if context.is_none() => oclgrind::save_log(),
            _ => {}
        }

        let is_timed = op.launch().is_some_and(|launch| self.unfinished.count_launch(&launch.entry.name));
        let kernel_arguments = op.launch().and(passed.objects.get(1)).map(|kernel| kernel.arguments.borrow());
        let in_use =
            passed.objects.iter().chain(kernel_arguments.iter().flat_map(|arguments| arguments.values().flatten()));
        let in_use = Vec::from_iter(in_use.filter(|object| !matches!(object.kind, NameKind::Object(_))).cloned());
        drop(kernel_arguments);
        let has_memory =
            !in_use.is_empty() || passed.source.is_some() || passed.destination.is_some() || op.result.is_some();
        let event_index = op.function.row.event().filter(|_| is_timed || has_memory || op.event.is_some());
        event_index.inspect(|index| passed.ask_for_event(*index));

        let enqueued = Instant::now();
        let result = call(op, &device, &passed)?;
        let context = context.unwrap_or_else(|| Rc::new(LocalContext { device: device.clone(), handle: result }));
        let event = event_index.map(|_| {
            Rc::new(LocalObject::new(NameKind::Object(Kind::Event), passed.output(event_index), context.clone()))
        });
        if let Some((name, event)) = op.event.zip(event.clone()) {
            self.objects.insert(name, event);
        }
        let made = self.keep_results(op, result, &context, event.as_ref(), &mut passed)?;
        if let Some(event) = event.filter(|_| is_timed || has_memory) {
            let timed = op.launch().filter(|_| is_timed).map(|launch| (launch.entry.name.clone(), enqueued));
            let objects = in_use.into_iter().chain(made).collect();
            self.unfinished.add(RunningCommand { event, source: passed.source.take(), _objects: objects, timed });
            self.unfinished.collect(!self.is_gated);
        }
        match op.detail {
            OpDetail::Blank(window) | OpDetail::Allocation(window, _) => self.clear(window, op),
            _ => Ok(()),
        }
    }

    /// Registers what the call has made or changed, and returns the new object.
    fn keep_results(
        &mut self,
        op: &Op,
        result: u64,
        context: &Rc<LocalContext>,
        event: Option<&Rc<LocalObject>>,
        passed: &mut Passed,
    ) -> Result<Option<Rc<LocalObject>>> {
        if let Some((_, index)) = op.kernel_setting() {
            passed.objects[0].arguments.borrow_mut().insert(index, passed.objects[1..].to_vec());
        }
        let Some(name) = op.result.or(passed.destination.as_ref().map(|(name, _)| *name)) else { return Ok(None) };
        let mut object = LocalObject::new(name.kind, result, context.clone());
        object.parents = Vec::from_iter(
            passed.objects.iter().filter(|parent| parent.kind != NameKind::Object(Kind::Event)).cloned(),
        );
        object.arrival = event.filter(|_| !op.blocks()).cloned();
        match (&op.detail, passed.destination.take()) {
            (_, Some((_, memory))) => {
                (object.handle, object.rows) = (memory.address(), Rows::contiguous(memory.size()));
                object.memory = Some(memory);
            }
            (OpDetail::Map(window, _), _) => {
                let param = |name| op.function.row.param(name);
                object.handle = param("svm_ptr").map_or(result, |index| passed.words[index]);
                object.rows =
                    window.rows(passed.output(param("image_row_pitch")), passed.output(param("image_slice_pitch")));
                ensure!(object.handle != 0, "the driver has mapped it to NULL");
            }
            (&OpDetail::Allocation(window, recorded), _) => {
                object.rows = window.rows(0, 0);
                self.relocations.add(name, window.size(), recorded, result);
            }
            _ if op.name() == "clCloneKernel" => object.arguments = passed.objects[0].arguments.clone(),
            _ if name.is(Kind::Queue) => _ = self.queues.insert(name),
            _ if name.is(Kind::Context) => _ = self.used.insert(context.device.name.clone()),
            _ => {}
        }
        let uses_host_memory =
            op.arg("host_ptr").and(op.number("flags")).is_some_and(|flags| flags & CL_MEM_USE_HOST_PTR != 0);
        if let Some(memory) = passed.source.take_if(|_| uses_host_memory) {
            // SAFETY: the call has just made the object.
            unsafe { memory.lend_to(&object) };
        }
        let object = Rc::new(object);
        self.objects.insert(name, object.clone());
        Ok(Some(object))
    }

    /// The recording began with zeros too. The program's queues may be waiting for a user event, so it takes a new one.
    fn clear(&mut self, window: Window, creation: &Op) -> Result<()> {
        let queue = self.own_name(window.memory.process, NameKind::Object(Kind::Queue));
        self.play(&calls::create_queue(creation.object("context").context("it has no context")?, queue, 0))?;
        // A driver may lack the function, or allow more memory to be created than it can fill.
        let _ = self.play(&window.clear(queue)).and_then(|()| self.play(&calls::on_queue("clFinish", queue)));
        self.queues.remove(&queue);
        self.release(queue)
    }

    /// The translator counts its own names upwards, and a player counts down.
    pub fn own_name(&mut self, process: usize, kind: NameKind) -> Name {
        self.own_names += 1;
        Name::own(process, kind, (1 << 61) - self.own_names)
    }
}

/// Returns the handle or the pointer that the function returns, if it returns one.
fn call(op: &Op, device: &LocalDevice, passed: &Passed) -> Result<u64> {
    let (cl, row) = (device.cl, op.function.row);
    // SAFETY: each handle is live and of this driver. The translator has proven that each array has the length that the
    // other arguments state, and that each transfer stays inside its memory.
    let register = unsafe { cl.invoke(op.function.in_loader, &passed.words) };
    let register = register.with_context(|| format!("the OpenCL loader has no {}", row.name))?;
    let status = match row.returns {
        Returns::Status => register as i32,
        Returns::Allocation if register == 0 => CL_MEM_OBJECT_ALLOCATION_FAILURE,
        _ => passed.output(row.error_code()) as i32,
    };
    if status == CL_SUCCESS {
        return Ok(register);
    }
    let program = if row.returns == Returns::Status { passed.words[0] } else { register };
    // SAFETY: a function that takes options is given a program, or returns one or NULL.
    let log = || unsafe { cl.get_program_build_info(program, device.handle, CL_PROGRAM_BUILD_LOG) }.text().ok();
    let log = (op.arg("options").is_some() && program != 0).then(log).flatten().map(|log| log.trim().into());
    Err(CallFailure { function: row.name, status, device: device.name.clone(), log }.into())
}
