//! Kernel arguments and launches.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use cltrace_schema::api::Kind;
use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;

use super::Translator;
use super::support::FINE_GRAINED;
use crate::model::kernel::{Argument, Kernel};
use crate::model::role::{Enqueue, Role, Task};
use crate::model::source::parameter::Takes;
use crate::replay::calls;
use crate::replay::op::{Arg, LaunchDetail, MemoryArgument, Op, OpDetail};
use crate::replay::window::{ElementType, Window};
use crate::walk::Step;

fn launched<'a>(step: &Step<'a>) -> Option<&'a Kernel> {
    matches!(step.role, Role::Enqueues(Enqueue { task: Task::Kernel, .. })).then(|| step.model.kernel_of(step.call))?
}

impl Translator<'_> {
    /// Launches that fail count too, as they do for `--capture`.
    pub(super) fn count_launch(&mut self, step: &Step) {
        if let Some(kernel) = launched(step) {
            *self.launches.entry((step.site.process, kernel.entry.hash)).or_default() += 1;
        }
    }

    pub(super) fn add_kernel_details(&mut self, step: &Step, op: &mut Op) -> Result<()> {
        match op.name() {
            "clSetKernelArg" => self.add_argument(step, op)?,
            "clSetKernelArgSVMPointer" if step.at(2) != 0 => {
                op.set("arg_value", self.memory.shared_pointer(step, step.at(2), 0).context(FINE_GRAINED)?)
            }
            "clSetKernelExecInfo" => {
                let value = step.bytes("param_value").unwrap_or_default();
                if step.at(1) == u64::from(CL_KERNEL_EXEC_INFO_SVM_PTRS) {
                    ensure!(value.len().is_multiple_of(8), "the trace is damaged: a pointer is cut short");
                    let pointers = value.chunks(8).map(|address| self.memory.find_shared(step, word(address), 0));
                    op.set("param_value", Arg::Pointers(pointers.collect::<Option<_>>().context(FINE_GRAINED)?));
                } else {
                    ensure!(value.iter().all(|byte| *byte == 0), FINE_GRAINED);
                }
            }
            _ => self.add_launch(step, op),
        }
        Ok(())
    }

    /// Eight bytes may be a handle, which the driver would follow.
    fn add_argument(&self, step: &Step, op: &mut Op) -> Result<()> {
        let Some(Arg::Bytes(bytes)) = op.arg("arg_value") else { return Ok(()) };
        if bytes.len() != 8 || word(bytes) == 0 {
            return Ok(());
        }
        let parameter = step.model.kernel_of(step).and_then(|kernel| kernel.entry.parameter(step.at(1) as usize));
        let takes = parameter.map_or(Takes::Unknown, |parameter| parameter.takes);
        let passed = step.model.objects.passed_as(bytes).map(|object| object.id.kind);
        match (takes, passed) {
            (Takes::Value, _) => {}
            (Takes::Unknown, None) => op.detail = OpDetail::UndeclaredArgument,
            (Takes::Global | Takes::Constant, Some(kind @ Kind::Buffer))
            | (Takes::Image { .. }, Some(kind @ Kind::Image))
            | (Takes::Pipe, Some(kind @ Kind::Pipe))
            | (Takes::Sampler, Some(kind @ Kind::Sampler))
            | (Takes::Unknown, Some(kind)) => {
                op.set("arg_value", Arg::Objects(vec![self.name(step, word(bytes), kind)?]))
            }
            (_, Some(kind)) if op.is_unplayable => {
                op.set("arg_value", Arg::Objects(vec![self.name(step, word(bytes), kind)?]))
            }
            _ => bail!("argument {} is no object of the kind that the kernel takes", step.at(1)),
        }
        Ok(())
    }

    fn add_launch(&mut self, step: &Step, op: &mut Op) {
        let Some(kernel) = launched(step) else { return };
        if let ("clEnqueueTask", Some(queue), Some(own)) = (op.name(), op.object("command_queue"), op.object("kernel"))
        {
            let (Op { function, args, .. }, waits) =
                (calls::launch(queue, own, [&[], &[1], &[1]]), op.waits().to_vec());
            (op.function, op.args) = (function, args);
            op.set_waits(waits);
        }
        let operands = (0..kernel.arguments.len()).filter_map(|index| self.operand(step, kernel, index)).collect();
        let nth = self.launches.get(&(step.site.process, kernel.entry.hash)).copied().unwrap_or(1);
        let launch = Rc::new(LaunchDetail { entry: kernel.entry.clone(), nth, operands });
        if !op.is_unplayable {
            self.memory.note_writer(&launch, &op.effects);
        }
        op.detail = OpDetail::Launch(launch);
    }

    fn operand(&self, step: &Step, kernel: &Kernel, index: usize) -> Option<MemoryArgument> {
        let parameter = kernel.entry.parameter(index);
        let (storage, start, size, element) = match kernel.arguments[index] {
            Argument::Object { address, id, .. } if id.kind != Kind::Pipe => {
                let memory = step.model.objects.get(address)?.memory().filter(|memory| memory.id == id)?;
                let storage = Window::of_memory(step.site.process, memory.ancestors().last().unwrap_or(memory))?;
                let start = memory.ancestors().fold(memory.origin, |start, parent| start.saturating_add(parent.origin));
                match memory.image.as_deref() {
                    Some(image) => (storage, start, u64::MAX, ElementType::of_image(image)),
                    None => (storage, start, memory.size, ElementType::of_parameter(parameter)),
                }
            }
            Argument::Pointer(address) => {
                let (storage, start) = self.memory.allocation_at(step, address)?;
                (storage, start, u64::MAX, ElementType::of_parameter(parameter))
            }
            _ => return None,
        };
        let end = start.saturating_add(size).min(storage.size());
        Some(MemoryArgument {
            name: parameter.map_or_else(|| format!("arg{index}").into(), |parameter| parameter.name.clone()),
            storage,
            range: start.min(end) as usize..end as usize,
            element: element.or_bytes(0, end.saturating_sub(start)),
        })
    }
}
