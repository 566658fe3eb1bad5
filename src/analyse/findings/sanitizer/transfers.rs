//! Findings about transfers: the host has used memory that one owned, or one has run past an SVM allocation.

use super::EnqueueCall;
use crate::analyse::findings::finding::Draft;
use crate::analyse::findings::rules::cause;
use crate::read::Origin;
use crate::units::counted;
use crate::walk::Step;

const HELP: &str = "wait for the transfer's event or call clFinish first, or make the transfer blocking";

pub struct WatchedTransfer {
    call: EnqueueCall,
    size: u64,
    is_read: bool,
}

impl WatchedTransfer {
    pub fn new(note: &Step, call: EnqueueCall) -> WatchedTransfer {
        WatchedTransfer { call, size: note.at(1), is_read: note.at(2) != 0 }
    }

    fn memory(&self) -> String {
        format!("the {} of a non-blocking {}", if self.is_read { "destination" } else { "source" }, self.call.name)
    }

    /// The finding is at the code that has touched the memory.
    pub fn touched(&self, note: &Step) -> Draft {
        let (verb, size) = (if self.is_read { "uses" } else { "changes" }, counted(self.size, "byte"));
        let cause = cause!(
            0,
            "it touches offset {} of the transfer's {size}, and nothing has waited for the transfer",
            note.at(1)
        )
        .help(HELP)
        .note("the transfer was enqueued", Some(self.call.origin));
        let code =
            EnqueueCall { origin: Origin { stack: note.at(2) as u32, ..note.origin() }, ..EnqueueCall::unknown(note) };
        let draft = code.draft("host_memory_touched", format!("the host {verb} {} too early", self.memory()), cause);
        Draft { other: Some(self.call.origin), ..draft }
    }

    pub fn ended(&self, note: &Step) -> Option<Draft> {
        let size = counted(self.size, "byte");
        let cause =
            cause!(0, "its {size} were changed or freed before anything had waited for the transfer").help(HELP);
        let summary = format!("the host changes {} too early", self.memory());
        (note.at(1) != 0).then(|| self.call.draft("host_memory_changed", summary, cause))
    }
}

pub fn overrun(note: &Step, call: &EnqueueCall) -> Option<Draft> {
    let cause = cause!(
        0,
        "the allocation has {}, and the command writes up to offset {}",
        counted(note.at(0), "byte"),
        note.at(1)
    );
    let summary = format!("{} writes past the end of an SVM allocation", call.name);
    (!call.has_failed).then(|| call.draft("overrun", summary, cause))
}
