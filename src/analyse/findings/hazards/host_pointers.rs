//! Buffers made with `CL_MEM_USE_HOST_PTR`. A driver may work on a copy, and bring the program's own memory up to date
//! only for a map or a read.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::reports::{Claim, Enqueued, Reports};
use crate::analyse::findings::rules::cause;
use crate::model::access::{Access, Storage, Target};
use crate::model::objects::ObjectId;
use crate::read::Origin;

#[derive(Default)]
pub struct HostPointers(FxHashMap<ObjectId, Backed>);

struct Backed {
    address: u64,
    made: Origin,
    /// It has been mapped or read since a command first wrote it, or else its memory is shared memory.
    is_fetched: bool,
    is_written: bool,
    /// The latest write, if nothing has used it.
    result: Option<(Rc<Enqueued>, Access)>,
}

impl HostPointers {
    pub fn add(&mut self, id: ObjectId, address: u64, is_shared_memory: bool, made: Origin) {
        self.0.insert(id, Backed { address, made, is_fetched: is_shared_memory, is_written: false, result: None });
    }

    /// Where the storage of the target begins in the program's memory.
    pub fn address_of(&self, target: &Target) -> Option<u64> {
        if let Storage::Object(id) = target.storage { self.0.get(&id).map(|backed| backed.address) } else { None }
    }

    pub fn follow(&mut self, command: &Rc<Enqueued>, accesses: &[Access]) {
        if self.0.is_empty() {
            return;
        }
        let name = command.source.function.name;
        let fetches = name.contains("Map") || name.starts_with("clEnqueueRead");
        let writes = || accesses.iter().filter(|access| access.is_write());
        // What a kernel updates in place may only serve its other results, as the state of a random generator does.
        let has_other_result = writes().any(|write| self.address_of(&write.target).is_none());
        for access in accesses {
            let Storage::Object(id) = access.target.storage else { continue };
            let Some(backed) = self.0.get_mut(&id) else { continue };
            let is_read =
                || accesses.iter().any(|other| !other.is_write() && other.target.storage == access.target.storage);
            if fetches {
                backed.is_fetched |= backed.is_written;
                backed.result = None;
            } else if !access.is_write() {
                backed.result.take_if(|(writer, _)| !Rc::ptr_eq(writer, command));
            } else if access.is_certain() && !name.starts_with("clEnqueueWrite") && !(has_other_result && is_read()) {
                (backed.is_written, backed.result) = (true, Some((command.clone(), access.clone())));
            }
        }
    }

    /// Without `reports`, the buffer may still be used unseen.
    pub fn release(&mut self, id: ObjectId, reports: Option<&mut Reports>) {
        if let Some((backed, reports)) = self.0.remove(&id).zip(reports) {
            backed.report(reports);
        }
    }

    /// The process has exited.
    pub fn finish(&self, reports: &mut Reports) {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(id, _)| **id);
        all.into_iter().for_each(|(_, backed)| backed.report(reports));
    }
}

impl Backed {
    fn report(&self, reports: &mut Reports) {
        let Some((command, write)) = &self.result else { return };
        let source = &command.source;
        reports.add(
            Claim { parameter: write.parameter, ..source.claim("stale_host_pointer", !self.is_fetched) },
            || {
                let object = source.operand(&write.target, None);
                let cause = cause!(0, "it {}, and no later command maps, reads or uses that", source.action(write))
                    .help(
                        "map it before the host uses it: a driver may work on a copy, and clFinish does not fetch that",
                    )
                    .note(format!("{object} was made with CL_MEM_USE_HOST_PTR"), Some(self.made));
                (format!("{source} writes a CL_MEM_USE_HOST_PTR buffer that is never mapped or read afterwards"), cause)
            },
        );
    }
}
