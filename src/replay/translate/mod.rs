//! Turns a trace's calls into instructions, and proves on the way that each pointer has the bytes that its call states.
//!
//! The calls of all threads become one sequence, in the order in which they began. A wait in that sequence can only
//! hang if it depends on a user event that a later call sets. So while there is such an event, a wait is put off until
//! the moment at which it returned in the recording.

mod arguments;
mod bounds;
mod kernels;
mod mappings;
mod memory;
mod objects;
mod support;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::{Error, Result, bail, ensure};
use cltrace_schema::format::data::Piece;
use cltrace_schema::settings::steering;
use rustc_hash::FxHashMap;
use support::Treatment;
use zerocopy::FromBytes;

use super::data::Data;
use super::op::{Arg, Instruction, Name, NameKind, Op};
use crate::analyse::histogram::Histogram;
use crate::model::command::{Command, Work};
use crate::model::program::Program;
use crate::model::role::{Note, Role};
use crate::read::{Origin, Process, Trace};
use crate::units::{Nanos, Text};
use crate::walk::{Analysis, Step, Walk, Walked};

/// Takes each instruction, and says whether it wants more.
pub type Sink<'a> = &'a mut dyn FnMut(Instruction) -> Result<ControlFlow<()>>;

/// What to do about a call that cannot be replayed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    Stop,
    /// Leave it out. What it has made is then missing for any call that needs it.
    Skip,
}

pub struct Translated<'t> {
    pub walked: Walked<'t>,
    pub totals: Totals,
    /// The error that ended it, and the call that it is about.
    pub stopped: Option<(Error, Option<Origin>)>,
}

#[derive(Default)]
pub struct Totals {
    /// The calls that are replayed.
    pub calls: u64,
    /// Those that are left out because they failed, without queries.
    pub failed_calls: u64,
    /// The reads and maps, whether or not the trace has their data.
    pub readbacks: u64,
    pub end: Nanos,
    /// The recorded times, by kernel.
    pub kernels: FxHashMap<Text, Histogram>,
}

struct Translator<'a> {
    sink: Sink<'a>,
    strictness: Strictness,
    totals: Totals,
    stopped: Option<(Error, Option<Origin>)>,
    is_done: bool,
    /// By site.
    treatments: Vec<Option<Treatment>>,
    /// The instructions from the first that waits for its data.
    held: VecDeque<HeldOp>,
    /// The objects that the program holds, each with the number of callbacks that keep it alive too.
    objects: FxHashMap<Name, u32>,
    /// The programs whose binaries the program has asked for, by the binary's hash.
    binary_sources: FxHashMap<u64, Rc<Program>>,
    /// How often each kernel has been launched, by process and symbol.
    launches: FxHashMap<(usize, u64), u64>,
    memory: memory::MemoryState,
    /// The user events that are not set, each with whether a command waits for it.
    user_events: FxHashMap<Name, bool>,
    gates: usize,
    /// The waits that are put off, by the time at which they returned.
    postponed: BTreeMap<Nanos, Vec<Instruction>>,
    own_names: u64,
}

struct HeldOp {
    instruction: Instruction,
    /// The thread whose note will have the data, and the time at which the call returned.
    awaits: Option<(usize, Nanos)>,
}

pub fn is_replayable(process: &Process) -> bool {
    process.setting(steering::REPLAYABLE).is_some_and(steering::is_on)
}

pub fn translate<'t>(trace: &'t Trace, strictness: Strictness, sink: Sink) -> Result<Translated<'t>> {
    let mut translator = Translator {
        sink,
        strictness,
        totals: Totals::default(),
        stopped: None,
        is_done: false,
        treatments: Vec::new(),
        held: VecDeque::new(),
        objects: FxHashMap::default(),
        binary_sources: FxHashMap::default(),
        launches: FxHashMap::default(),
        memory: Default::default(),
        user_events: FxHashMap::default(),
        gates: 0,
        postponed: BTreeMap::new(),
        own_names: 0,
    };
    let walked = Walk::whole().run_pipelined(trace, &mut translator, |_| Ok(()))?;
    translator.resume_waits(Nanos::MAX);
    // A process that is killed between a call and its note has no more calls in that thread.
    for held in translator.held.iter_mut().filter(|held| held.awaits.is_some()) {
        held.give_up(true);
    }
    translator.deliver();
    Ok(Translated { walked, totals: translator.totals, stopped: translator.stopped })
}

impl Analysis for Translator<'_> {
    fn call(&mut self, step: &Step) -> Result<()> {
        let has_returned = |held: &&mut HeldOp| {
            held.awaits.is_some_and(|(thread, end)| thread == step.thread.number && end <= step.start)
        };
        self.held.iter_mut().rev().find(has_returned).into_iter().for_each(|held| held.give_up(false));
        self.handle(step, Translator::add_call);
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        self.handle(step, Translator::add_note);
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        if let (Work::Launch(launch), Some(times)) = (&command.work, command.times()) {
            self.totals.kernels.entry(launch.kernel.entry.name.clone()).or_default().add(times.duration);
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}

impl Translator<'_> {
    fn handle(&mut self, step: &Step, add: fn(&mut Self, &Step) -> Result<()>) {
        self.totals.end = self.totals.end.max(step.start);
        self.resume_waits(step.start);
        let added = add(self, step);
        self.deliver();
        if let (Err(error), Strictness::Stop, false) = (added, self.strictness, self.is_done) {
            (self.stopped, self.is_done) = (Some((error, Some(step.origin()))), true);
        }
    }

    fn add_call(&mut self, step: &Step) -> Result<()> {
        self.treatments.resize(self.treatments.len().max(step.site.number + 1), None);
        match *self.treatments[step.site.number].get_or_insert_with(|| Treatment::of(step.function())) {
            Treatment::Call(function) => {
                self.count_launch(step);
                self.totals.failed_calls += u64::from(step.failed());
                match (!step.failed()).then(|| self.add_playable(step, function)) {
                    Some(Ok(())) => self.totals.calls += 1,
                    Some(Err(error)) if step.succeeded() => return Err(error),
                    _ => self.add_unplayable(step, function),
                }
            }
            Treatment::Observed(Some(function)) if !step.succeeded() => self.add_unplayable(step, function),
            _ if !step.succeeded() => {}
            Treatment::Observed(_) => self.observe(step),
            Treatment::Refused(reason) => bail!(reason),
        }
        Ok(())
    }

    fn add_note(&mut self, step: &Step) -> Result<()> {
        match (step.role, step.function().name) {
            (Role::Note(Note::EventEnded), _) => self.end_callback(step),
            (Role::Note(Note::ProgramReplaced), _) => self.replace_source(step)?,
            (_, "binary_received") => {
                let program = step.model.objects.get(step.at(0)).and_then(|object| object.program());
                if let Some(program) = program.filter(|program| program.source().is_some()) {
                    self.binary_sources.insert(step.at(1), program.clone());
                }
            }
            (_, "data_received") => self.receive(step, data_of(step)?),
            (_, "data_sent") => {
                let is_own = |held: &&mut HeldOp| held.awaits.is_some_and(|(thread, _)| thread == step.thread.number);
                if let Some(HeldOp { instruction: Instruction::Call(op), awaits }) =
                    self.held.iter_mut().rev().find(is_own)
                {
                    let (sent, wanted) = (data_of(step)?, op.data_mut().expect("it waits for data"));
                    ensure!(sent.size == wanted.size, "the trace is damaged: the call's data has another size");
                    (*wanted, *awaits) = (sent, None);
                    objects::find_source(op, step.trace, &self.binary_sources, &mut self.memory.binaries);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds a call of the program's, which waits for its data if it has any.
    fn push_call(&mut self, step: &Step, mut op: Op) {
        let lacks_data = op.data_mut().is_some_and(|data| !data.is_known());
        let awaits = step.end.filter(|_| lacks_data && is_replayable(step.process()));
        op.is_unplayable |= lacks_data && step.end.is_none();
        op.origin = Some(step.origin());
        self.held.push_back(HeldOp { instruction: op.into(), awaits: awaits.map(|end| (step.thread.number, end)) });
    }

    fn push(&mut self, instruction: impl Into<Instruction>) {
        self.held.push_back(HeldOp { instruction: instruction.into(), awaits: None });
    }

    fn deliver(&mut self) {
        while let Some(HeldOp { instruction, .. }) =
            self.held.pop_front_if(|held| held.awaits.is_none() && !self.is_done)
        {
            let origin = match &instruction {
                Instruction::Call(op) => op.origin,
                Instruction::Compare(readback, _) => Some(readback.origin),
                _ => None,
            };
            match (self.sink)(instruction) {
                Ok(flow) => self.is_done = flow.is_break(),
                Err(error) => (self.stopped, self.is_done) = (Some((error, origin)), true),
            }
        }
    }

    fn own_name(&mut self, step: &Step, kind: NameKind) -> Name {
        self.own_names += 1;
        Name::own(step.site.process, kind, self.own_names)
    }
}

impl HeldOp {
    /// The data has not come. That is as it should be for a mapping which the program never used.
    fn give_up(&mut self, is_last: bool) {
        self.awaits = None;
        let Instruction::Call(op) = &mut self.instruction else { return };
        if let super::op::OpDetail::Unmap(_, _, data) = &mut op.detail {
            *data = None;
        } else if is_last && op.is_command() && op.args.iter().any(|arg| matches!(arg, Arg::Source(_))) {
            op.is_unplayable = true;
        }
    }
}

fn data_of(note: &Step) -> Result<Data> {
    let bytes = note.bytes("pieces").unwrap_or_default();
    let pieces = bytes.chunks(size_of::<Piece>()).map(|piece| Piece::read_from_bytes(piece).ok());
    match pieces.collect() {
        Some(pieces) => Ok(Data::stored(note.process().id, pieces)),
        None => bail!("the trace is damaged: a note about data is malformed"),
    }
}
