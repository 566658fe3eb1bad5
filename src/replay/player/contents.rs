//! Reads and writes the host memory of transfers and mappings.

use std::borrow::Cow;
use std::rc::Rc;

use anyhow::{Result, ensure};
use cltrace_loader_shim::opencl::OpenCl;

use super::object::LocalObject;
use super::{CallFailure, Player};
use crate::replay::data::Data;
use crate::replay::op::{Name, NameKind};
use crate::replay::window::Window;

impl Player<'_> {
    /// Host memory, once its command is over.
    fn arrived(&self, host: Name) -> Result<Rc<LocalObject>> {
        let object = self.object(host)?;
        let Some(event) = &object.arrival else { return Ok(object) };
        let device = &event.context.device;
        // SAFETY: the object holds the event.
        let waited = unsafe { device.cl.wait_for_events(&[event.handle]) };
        let failure =
            |status| CallFailure { function: "clWaitForEvents", status, device: device.name.clone(), log: None };
        waited.map_err(|error| failure(error.status()))?;
        Ok(object)
    }

    /// Lends out what a read or a map has brought, with any pointers as they would be in the recording.
    pub fn with_contents<T>(&self, host: Name, work: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let object = self.arrived(host)?;
        // SAFETY: the rows lie in the object's memory or its mapping, which no command changes any more.
        let bytes_of = |run: std::ops::Range<u64>| unsafe {
            std::slice::from_raw_parts((object.handle + run.start) as *const u8, (run.end - run.start) as usize)
        };
        let mut bytes = match &Vec::from_iter(object.rows.runs().map(bytes_of))[..] {
            &[all] => Cow::Borrowed(all),
            rows => Cow::Owned(rows.concat()),
        };
        if !self.relocations.is_empty() {
            self.relocations.undo(bytes.to_mut());
        }
        Ok(work(&bytes))
    }

    /// Puts into a mapping what the program had left there.
    pub(super) fn fill(&self, mapping: Name, data: &Data) -> Result<()> {
        let object = self.arrived(mapping)?;
        ensure!(data.size == object.rows.size(), "the trace is damaged: the mapping has another size");
        // SAFETY: the rows lie in the mapping, which is for writing.
        let bytes_of = |run: std::ops::Range<u64>| unsafe {
            std::slice::from_raw_parts_mut((object.handle + run.start) as *mut u8, (run.end - run.start) as usize)
        };
        if object.rows.span() == data.size {
            let bytes = bytes_of(0..data.size);
            self.data.load_into(data, bytes)?;
            self.relocations.apply(mapping.process, bytes);
        } else {
            let bytes = self.data.load(data)?;
            let rows = bytes.chunks(object.rows.extent[0].max(1) as usize);
            object.rows.runs().zip(rows).for_each(|(run, row)| bytes_of(run).copy_from_slice(row));
        }
        Ok(())
    }

    /// Reads memory through a queue, after the commands that the queue is sure to run first.
    pub fn read(&mut self, queue: Name, window: Window) -> Result<Vec<u8>> {
        let host = self.own_name(queue.process, NameKind::Host);
        let mut read = window.read(queue, host);
        read.set_blocking(true);
        self.play(&read)?;
        let bytes = self.with_contents(host, <[u8]>::to_vec)?;
        self.release(host).map(|()| bytes)
    }
}
