//! Gives each distinct stack of a process an id, and stores it in the trace once.

use std::sync::Mutex;

use cltrace_schema::format::Frame;
use cltrace_schema::format::facts::{Fact, Symbol};
use rustc_hash::FxHashMap;

use crate::inside::sys::per_process::PerProcess;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::write::Stopped;
use crate::inside::write::recording::Recording;

/// Past this many stacks the process forgets which it has stored, and may store one again.
const MAX_REMEMBERED: usize = 1 << 13;

static TABLE: PerProcess<Mutex<Table>> = PerProcess::new();

#[derive(Default)]
struct Table {
    ids: FxHashMap<Stack, u32>,
    count: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Stack {
    Native(Vec<Frame>),
    Script { native: u32, frames: Vec<Symbol> },
}

pub fn native_stack(
    recording: &'static Recording,
    blocked: &SignalsBlocked,
    addresses: &[usize],
) -> Result<u32, Stopped> {
    id_of(recording, blocked, Stack::Native(recording.frames(blocked, addresses)?))
}

/// The frames of a script, whose interpreter has the stack `native`.
pub fn script_stack(recording: &'static Recording, native: u32, frames: Vec<Symbol>) -> Result<u32, Stopped> {
    id_of(recording, &SignalsBlocked::new(), Stack::Script { native, frames })
}

/// The lock is held until a new stack is in the trace, so that no thread uses its id sooner.
fn id_of(recording: &'static Recording, _blocked: &SignalsBlocked, stack: Stack) -> Result<u32, Stopped> {
    let mut table = TABLE.get().lock().map_err(|_| Stopped)?;
    if let Some(id) = table.ids.get(&stack) {
        return Ok(*id);
    }
    if table.ids.len() >= MAX_REMEMBERED {
        table.ids.clear();
    }
    table.count += 1;
    let id = table.count;
    recording.add_fact(&match stack.clone() {
        Stack::Native(frames) => Fact::Stack { id, frames },
        Stack::Script { native, frames } => Fact::ScriptStack { id, native, frames },
    })?;
    table.ids.insert(stack, id);
    Ok(id)
}
