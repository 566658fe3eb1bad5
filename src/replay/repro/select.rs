//! Chooses the calls of a reproducer, and the recorded results that it can check.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::Result;
use cltrace_schema::api::Kind;
use cltrace_schema::cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

use super::{Check, Script, Statement};
use crate::analyse::findings::{Finding, FindingKind};
use crate::read::Trace;
use crate::replay::calls;
use crate::replay::choose::Selector;
use crate::replay::data::Data;
use crate::replay::op::{Arg, Instruction, Name, Op, OpDetail};
use crate::replay::preflight::at_call;
use crate::replay::slice::{CallSubset, SliceNode, Slicer};
use crate::replay::translate::{Strictness, translate};
use crate::units::Nanos;

/// Of a queue's unfinished commands, so many of the latest are suspects for a crash or a failed wait.
const MAX_SUSPECTS: usize = 16;

pub enum Wanted<'a> {
    Launch(&'a Selector),
    Finding(&'a Finding),
}

pub struct ReproSelection {
    pub script: Script,
    pub lacks_inputs: bool,
    /// The launch that was wanted.
    pub launch: Option<Op>,
}

struct Chooser<'a> {
    wanted: &'a Wanted<'a>,
    /// The starts of the calls that a finding is about.
    times: BTreeSet<Nanos>,
    slicer: Slicer,
    slice: CallSubset,
    subjects: BTreeMap<u64, Rc<SliceNode>>,
    /// By queue, the latest commands that the program has not waited for.
    unfinished: BTreeMap<Name, VecDeque<Rc<SliceNode>>>,
    /// The storages that a subject has written and that are not checked yet.
    unchecked: BTreeMap<Name, Rc<SliceNode>>,
    /// By host memory, the reads whose results are wanted.
    reads: BTreeMap<Name, Rc<SliceNode>>,
    checks: Vec<Check>,
}

pub fn select(trace: &Trace, wanted: &Wanted) -> Result<ReproSelection> {
    let (times, strictness) = match wanted {
        Wanted::Finding(finding) => {
            let times = finding.other.iter().map(|other| other.start_ns).chain([finding.start_ns]);
            (times.collect(), Strictness::Skip)
        }
        Wanted::Launch(_) => (BTreeSet::new(), Strictness::Stop),
    };
    let mut chooser = Chooser {
        wanted,
        times,
        slicer: Slicer::default(),
        slice: CallSubset::default(),
        subjects: BTreeMap::new(),
        unfinished: BTreeMap::new(),
        unchecked: BTreeMap::new(),
        reads: BTreeMap::new(),
        checks: Vec::new(),
    };
    let translated = translate(trace, strictness, &mut |instruction| Ok(chooser.follow(&instruction)))?;
    if let Some((error, origin)) = translated.stopped.filter(|_| chooser.subjects.is_empty()) {
        return Err(at_call(error, origin, &translated.walked));
    }
    if let Wanted::Finding(
        finding @ Finding { kind: FindingKind::Crash | FindingKind::Stopped | FindingKind::Polling, .. },
    ) = wanted
    {
        chooser.add_unfinished(|queue| trace.processes[queue.process].info.pid == finding.pid);
    }
    Ok(chooser.finish())
}

impl Chooser<'_> {
    fn follow(&mut self, instruction: &Instruction) -> ControlFlow<()> {
        if let Instruction::Compare(readback, expected) = instruction
            && let Some(read) = self.reads.remove(&readback.host)
        {
            self.slice.add(&read, true);
            let label =
                readback.writer.as_ref().map_or_else(|| readback.memory.to_string().into(), |(_, name)| name.clone());
            self.checks.push(Check {
                host: readback.host,
                label,
                element: readback.element,
                expected: expected.clone(),
            });
        }
        if let Some(node) = self.slicer.follow(instruction) {
            self.examine(&node);
        }
        self.unchecked.retain(|storage, writer| self.slicer.is_last_write(*storage, writer));
        let is_found = match self.wanted {
            Wanted::Launch(_) => !self.subjects.is_empty(),
            Wanted::Finding(_) => self.times.is_empty(),
        };
        if is_found && self.unchecked.is_empty() && self.reads.is_empty() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn examine(&mut self, node: &Rc<SliceNode>) {
        let op = &node.op;
        let is_subject = match self.wanted {
            Wanted::Launch(selector) => self.subjects.is_empty() && selector.matches(op),
            Wanted::Finding(Finding {
                kind: FindingKind::Crash | FindingKind::Stopped | FindingKind::Polling, ..
            }) => false,
            Wanted::Finding(_) => op.origin.is_some_and(|origin| self.times.remove(&origin.time)),
        };
        let (queue, waits) =
            (op.object("command_queue"), op.blocks() || matches!(op.name(), "clFinish" | "clWaitForEvents"));
        if is_subject {
            // A wait fails, hangs or crashes because of the commands that it waits for.
            if op.is_unplayable || self.is_in_flight() {
                let process = op.names().next().map(|name| name.process);
                if waits || self.is_in_flight() {
                    self.add_unfinished(|other| Some(other.process) == process);
                }
                self.slicer.releases_before(op).iter().for_each(|release| self.slice.add(release, false));
            }
            self.add_subject(node);
        }
        if let OpDetail::Read(readback) | OpDetail::Map(_, Some(readback)) = &op.detail {
            let reads_result = op.effects.iter().any(|effect| self.unchecked.remove(&effect.storage).is_some());
            if reads_result || is_subject {
                self.reads.insert(readback.host, node.clone());
            }
        }
        match queue {
            _ if op.is_unplayable => {}
            Some(queue) if waits => _ = self.unfinished.remove(&queue),
            Some(queue) if op.is_command() => {
                let commands = self.unfinished.entry(queue).or_default();
                commands.push_back(node.clone());
                commands.drain(..commands.len().saturating_sub(MAX_SUSPECTS));
            }
            _ if waits => self.unfinished.values_mut().for_each(|commands| {
                let is_awaited =
                    |command: &Rc<SliceNode>| command.op.event.is_some_and(|event| op.waits().contains(&event));
                commands.drain(..commands.iter().rposition(is_awaited).map_or(0, |last| last + 1));
            }),
            _ => {}
        }
    }

    fn is_in_flight(&self) -> bool {
        matches!(self.wanted, Wanted::Finding(Finding { kind: FindingKind::InFlight, .. }))
    }

    fn add_unfinished(&mut self, is_meant: impl Fn(Name) -> bool) {
        let queues = self.unfinished.iter().filter(|(queue, _)| is_meant(**queue));
        Vec::from_iter(queues.flat_map(|(_, commands)| commands).cloned())
            .iter()
            .for_each(|node| self.add_subject(node));
    }

    fn add_subject(&mut self, node: &Rc<SliceNode>) {
        // A driver refuses a call whatever its memory holds.
        let is_refused = node.op.is_unplayable && !self.is_in_flight();
        self.slice.add(node, !is_refused);
        self.subjects.insert(node.number, node.clone());
        let written = node.op.effects.iter().filter(|effect| effect.writes && !node.op.is_unplayable);
        self.unchecked.extend(written.map(|effect| (effect.storage, node.clone())));
    }

    /// The subjects keep the order that they had among themselves. Any other command ends before the next call.
    fn finish(self) -> ReproSelection {
        let is_launch = matches!(self.wanted, Wanted::Launch(_));
        let is_subject = |node: &Rc<SliceNode>| self.subjects.contains_key(&node.number);
        let user_events = self.slice.ops().filter_map(|op| op.result).filter(|made| made.is(Kind::Event));
        let events = BTreeSet::from_iter(self.subjects.values().filter_map(|node| node.op.event).chain(user_events));
        let awaited = self.subjects.values().filter(|_| !is_launch).flat_map(|node| node.op.waits());
        let asked_about = self.subjects.values().filter_map(|node| node.op.object("event"));
        let awaited = BTreeSet::from_iter(awaited.copied().filter(|event| events.contains(event)).chain(asked_about));
        let queues = Vec::from_iter(self.slice.ops().filter(|op| op.result.is_some_and(|made| made.is(Kind::Queue))));
        let is_in_order = queues.len() == 1
            && queues[0].number("properties").is_some_and(|bits| bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0);
        let pointed_to = BTreeSet::from_iter(
            self.slice.ops().filter(|op| !matches!(op.detail, OpDetail::Unmap(..))).flat_map(Op::names),
        );
        let first_subject = self.subjects.keys().next().copied().unwrap_or(0);

        let mut script = Script { reference: "the recorded run".into(), ..Script::default() };
        for node in self.slice.nodes.values() {
            let (mut op, is_subject) = (node.op.clone(), is_subject(node));
            if op.result.or(op.object("event")).is_some_and(|event| event.is(Kind::Event) && !awaited.contains(&event))
                && !is_subject
            {
                continue;
            }
            if !op.is_unplayable || op.waits().iter().any(|event| !awaited.contains(event)) {
                op.set_waits(
                    op.waits().iter().copied().filter(|event| is_subject && awaited.contains(event)).collect(),
                );
            }
            op.event = op.event.filter(|event| awaited.contains(event));
            let queue = op.object("command_queue").filter(|_| op.is_command());
            let is_checked = |host: &Name| self.checks.iter().any(|check| check.host == *host);
            // A mapping becomes a plain transfer.
            op = match (queue, &op.detail) {
                (Some(queue), OpDetail::Unmap(_, window, Some(data))) if !is_subject => {
                    window.write(queue, Data::clone(data))
                }
                (Some(queue), OpDetail::Map(window, _)) => match op.result {
                    Some(host) if is_checked(&host) && !is_subject => window.read(queue, host),
                    Some(host) if !is_subject && !pointed_to.contains(&host) && !self.is_unmapped(host) => continue,
                    _ => op,
                },
                _ => op,
            };
            // A read that checks the subjects comes after all of them, on whatever queue.
            if !is_subject
                && !is_in_order
                && node.number > first_subject
                && op.args.iter().any(|arg| matches!(arg, Arg::Destination(..)))
            {
                script.finish_queues();
            }
            if !is_subject {
                op.set_blocking(true);
            }
            let needs_wait = !is_subject && (!is_in_order || op.event.is_some()) && !op.blocks();
            script.statements.push(Statement { op, is_subject });
            queue.filter(|_| needs_wait).into_iter().for_each(|queue| script.add(calls::on_queue("clFinish", queue)));
        }
        let launch = self.subjects.values().next().filter(|_| is_launch).map(|node| node.op.clone());
        script.checks = self.checks;
        ReproSelection { script, lacks_inputs: self.slice.lacks_inputs, launch }
    }

    /// Whether a subject ends the mapping.
    fn is_unmapped(&self, mapping: Name) -> bool {
        self.subjects.values().any(|node| node.op.names().any(|name| name == mapping))
    }
}

impl Script {
    /// Waits for all commands, and first sets the user events that they may wait for.
    pub(super) fn finish_queues(&mut self) {
        let made = |kind| {
            Vec::from_iter(
                self.statements
                    .iter()
                    .filter(|statement| !statement.op.is_unplayable)
                    .filter_map(|statement| statement.op.result)
                    .filter(|made| made.is(kind)),
            )
        };
        let (mut events, mut queues) = (made(Kind::Event), made(Kind::Queue));
        events.retain(|event| !self.statements.iter().any(|statement| statement.op.object("event") == Some(*event)));
        queues.retain(|queue| {
            let mut calls = self
                .statements
                .iter()
                .rev()
                .map(|statement| &statement.op)
                .filter(|op| op.names().any(|name| name == *queue));
            calls.next().is_some_and(|last| last.is_command() && !last.blocks())
        });
        events.into_iter().for_each(|event| self.add(Op::new("clSetUserEventStatus", [("event", Arg::Object(event))])));
        queues.into_iter().for_each(|queue| self.add(calls::on_queue("clFinish", queue)));
    }
}
