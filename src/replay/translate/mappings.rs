//! Mappings, and allocations of shared virtual memory.

use anyhow::{Context, Result, ensure};
use cltrace_schema::cl::*;

use super::support::FINE_GRAINED;
use super::{Translator, bounds};
use crate::replay::calls;
use crate::replay::data::Data;
use crate::replay::op::{Arg, Effect, Name, NameKind, Op, OpDetail};
use crate::replay::window::Window;
use crate::walk::Step;

impl Translator<'_> {
    pub(super) fn add_mapping(&mut self, step: &Step, op: &mut Op) -> Result<()> {
        let flags = step.arg("map_flags").or(step.arg("flags")).unwrap_or(0);
        let (address, window) = match step.arg("svm_ptr").zip(step.arg("size")) {
            Some((address, size)) => {
                let (allocation, offset) = self.memory.find_shared(step, address, size).context(FINE_GRAINED)?;
                op.set("svm_ptr", Arg::Pointer(allocation, offset));
                (address, Window::of_bytes(allocation, offset, size))
            }
            None => (step.outcome().result, bounds::window(step, "")?),
        };
        let host = self.memory.new_host(step);
        op.result = Some(host);
        let is_read = flags == 0 || flags & CL_MAP_READ != 0;
        let pitch = |name| step.words(name).and_then(|pitch| pitch.first().copied()).unwrap_or(0);
        let rows = window.rows(pitch("image_row_pitch"), pitch("image_slice_pitch"));
        op.detail = OpDetail::Map(window, is_read.then(|| self.expect(step, op, host, address, rows)));
        self.memory.mappings.entry((step.site.process, address)).or_default().push((
            host,
            window,
            flags != CL_MAP_READ,
        ));
        // What the program writes reaches the device with the unmapping.
        op.effects.iter_mut().for_each(|effect| (effect.writes, effect.replaces) = (false, false));
        Ok(())
    }

    pub(super) fn add_unmapping(&mut self, step: &Step, op: &mut Op) -> Result<()> {
        let param = if op.object("memobj").is_some() { "mapped_ptr" } else { "svm_ptr" };
        let key = (step.site.process, step.arg(param).unwrap_or(0));
        let mappings = self.memory.mappings.get_mut(&key).context("it ends a mapping that the trace does not have")?;
        let is_of_object = |(_, window, _): &(Name, Window, bool)| match op.object("memobj") {
            Some(object) => window.memory == object,
            None => window.memory.kind == NameKind::Shared,
        };
        let (host, window, is_written) =
            mappings.remove(mappings.iter().rposition(is_of_object).context("it unmaps another object")?);
        if mappings.is_empty() {
            self.memory.mappings.remove(&key);
        }
        if self.memory.arriving.get(&key).is_some_and(|arriving| arriving.readback.host == host) {
            self.memory.arriving.remove(&key);
        }
        op.set(param, Arg::Pointer(host, 0));
        op.detail = OpDetail::Unmap(host, window, is_written.then(|| Data::unknown(window.size())));
        let memory = step.arg("memobj").and_then(|address| step.model.objects.get(address)?.memory());
        let root = memory.and_then(|memory| Window::of_memory(key.0, memory.ancestors().last().unwrap_or(memory)));
        let storage = root.or_else(|| Some(self.memory.allocation_at(step, key.1)?.0)).filter(|_| is_written);
        op.effects.extend(storage.map(|all| Effect { storage: all.memory, writes: true, replaces: all == window }));
        self.memory.ended.push(host);
        Ok(())
    }

    pub(super) fn add_allocation(&mut self, step: &Step, op: &mut Op) -> Result<()> {
        ensure!(step.at(1) & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0, FINE_GRAINED);
        self.memory.allocated += 1;
        let name = Name { process: step.site.process, kind: NameKind::Shared, number: self.memory.allocated };
        let (window, address) = (Window::of_bytes(name, 0, step.at(2)), step.outcome().result);
        self.memory.allocations.insert((step.site.process, address), window);
        (op.result, op.detail) = (Some(name), OpDetail::Allocation(window, address));
        Ok(())
    }

    /// The player frees an allocation once no command uses it, so only the order of such a command is left.
    pub(super) fn add_free_or_hint(&mut self, step: &Step, op: &mut Op) {
        let freed = match step.arg("pfn_free_func") {
            Some(0) => step.words("svm_pointers").unwrap_or_default(),
            _ => Vec::from_iter(step.arg("svm_pointer")),
        };
        let freed =
            freed.into_iter().filter_map(|address| self.memory.allocations.remove(&(step.site.process, address)));
        self.memory.ended.extend(freed.map(|window| window.memory));
        if let Some(queue) = op.object("command_queue") {
            let (Op { function, args, .. }, waits) =
                (calls::on_queue("clEnqueueMarkerWithWaitList", queue), op.waits().to_vec());
            (op.function, op.args) = (function, args);
            op.set_waits(waits);
        }
    }
}
