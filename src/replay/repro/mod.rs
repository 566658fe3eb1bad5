//! Cuts a failure or a launch out of a trace, and writes it as a C program.

mod arguments;
mod program;
mod select;

use anyhow::{Context, Result, ensure};
use cltrace_schema::api::Kind;
use cltrace_schema::cl::{CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR};
use select::{ReproSelection, Wanted, select};

use super::adapt::Edits;
use super::choose::{Selector, cut_out, find_capture};
use super::data::{Data, DataStore};
use super::device::DeviceChoice;
use super::launch::Excerpt;
use super::op::{Arg, Name, NameKind, Op, OpDetail};
use super::window::ElementType;
use super::{capture, is_replayable, preflight};
use crate::analyse::findings::Finding;
use crate::export::files::Files;
use crate::model::memory::HOST_ACCESS;
use crate::read::Trace;
use crate::units::{Status, Text};

/// A launch that depends on more commands than this gets a copy of its memory in their place.
const MAX_COMMANDS: usize = 30;

pub struct Reproducer {
    pub files: Files,
    /// What it reproduces, in one line.
    pub subject: Text,
    pub calls: usize,
    pub warnings: Vec<String>,
}

/// What the C program does.
#[derive(Default)]
struct Script {
    /// The lines of the comment at its top.
    description: Vec<Text>,
    statements: Vec<Statement>,
    checks: Vec<Check>,
    /// Where the expected results come from, as in "the recorded run".
    reference: Text,
    warnings: Vec<String>,
}

struct Statement {
    op: Op,
    /// It is one of the calls that the reproducer is about.
    is_subject: bool,
}

/// Compares what a read of the script has brought.
struct Check {
    host: Name,
    label: Text,
    element: ElementType,
    expected: Data,
}

pub fn of_finding(trace: &Trace, finding: &Finding) -> Result<Reproducer> {
    let data = &DataStore::new(trace);
    data.verify()?;
    let ReproSelection { mut script, lacks_inputs, .. } = select(trace, &Wanted::Finding(finding))?;
    ensure!(
        script.statements.iter().any(|statement| statement.is_subject),
        "the first finding is about no call that can be reproduced; choose a launch with --kernel KERNEL:N"
    );
    let subject = finding.subject.as_ref().map(|subject| format!(" for {}", &**subject)).unwrap_or_default();
    let headline = match (&finding.hazard, finding.status, &finding.ending) {
        (Some(hazard), ..) => format!("Hazard: {}", &*hazard.summary),
        (_, Some(status), _) => format!("{}{subject} fails with {}", finding.name, Status(status)),
        (.., Some(ending)) if finding.name.is_empty() => format!("With these commands unfinished, {}", &**ending),
        (.., Some(ending)) => format!("During {}{subject}, {}", finding.name, &**ending),
        _ => format!("{}{subject} fails", finding.name),
    };
    script.description =
        [headline.into()].into_iter().chain(finding.causes.iter().map(|cause| cause.text.clone())).collect();
    if lacks_inputs {
        script.warnings.push("the commands that filled some memory are too many, and are left out; --kernel KERNEL:N copies the memory in their place".to_owned());
    }
    program::write(script, data)
}

/// `devices` is for a replay, where the trace alone does not give a short reproducer with results.
pub fn of_launch(
    trace: &Trace,
    selector: &Selector,
    devices: Option<&dyn Fn() -> Result<DeviceChoice>>,
) -> Result<Reproducer> {
    let data = &DataStore::new(trace);
    if let Some(capture) = find_capture(trace, Some(selector))? {
        return program::write(of_excerpt(capture::excerpt(&capture, trace, false)?, "the recorded run".into()), data);
    }
    ensure!(trace.processes.iter().all(is_replayable), "a process of the trace was not recorded with --replayable");
    preflight::check_trace(trace, data)?;
    let ReproSelection { mut script, lacks_inputs, launch } = select(trace, &Wanted::Launch(selector))?;
    let launch = launch.ok_or_else(|| Selector::not_found(trace))?;
    script.description = vec![headline(&launch)];
    let is_long =
        lacks_inputs || script.statements.iter().filter(|statement| statement.op.is_command()).count() > MAX_COMMANDS;
    if launch.is_unplayable || !is_long && !script.checks.is_empty() {
        return program::write(script, data);
    }
    let replay = |devices: DeviceChoice| {
        let mut excerpt = cut_out(trace, data, selector, &devices)?;
        excerpt.after = Some(excerpt.run(data, &devices, &Edits::default(), 1)?.results);
        anyhow::Ok((excerpt, Text::from(format!("a replay on {}", &*devices.pick(launch.device.as_deref()).name))))
    };
    match devices.context("a replay has crashed").and_then(|devices| devices().and_then(replay)) {
        Ok((excerpt, reference)) => script = of_excerpt(excerpt, reference),
        Err(error) if lacks_inputs => return Err(error.context("the launch depends on too many commands to list")),
        Err(error) => script.warnings.push(format!("there may be no results to check: {error:#}")),
    }
    program::write(script, data)
}

fn headline(launch: &Op) -> Text {
    launch
        .launch()
        .map(|launch| format!("Launch {} of the kernel {}", launch.nth, &*launch.entry.name).into())
        .unwrap_or_default()
}

fn of_excerpt(excerpt: Excerpt, reference: Text) -> Script {
    let mut script = Script { description: vec![headline(&excerpt.launch)], reference, ..Script::default() };
    // The memory is written below, so it needs no earlier contents.
    for mut op in excerpt.setup.iter().cloned() {
        if let Some(flags) =
            op.number("flags").filter(|_| op.result.is_some_and(|made| made.is(Kind::Buffer) || made.is(Kind::Image)))
        {
            let of_host = HOST_ACCESS | CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
            op.set("flags", Arg::Number(flags & !of_host));
            op.set("host_ptr", Arg::NULL);
            op.detail = OpDetail::None;
        }
        script.add(op);
    }
    if let Some(queue) = excerpt.launch.object("command_queue") {
        excerpt.before.iter().for_each(|(storage, data)| script.add(storage.write(queue, data.clone())));
    }
    script.statements.push(Statement { op: excerpt.launch.clone(), is_subject: true });
    script.add_checks(&excerpt);
    script
}

impl Script {
    fn add(&mut self, op: Op) {
        self.statements.push(Statement { op, is_subject: false });
    }

    /// Reads and checks each storage that the launch changes or may write.
    fn add_checks(&mut self, excerpt: &Excerpt) {
        let Some(queue) = excerpt.launch.object("command_queue") else { return };
        self.add(super::calls::on_queue("clFinish", queue));
        for (number, ((storage, _), after)) in (1..).zip(excerpt.before.iter().zip(excerpt.after.iter().flatten())) {
            let operands = excerpt.details().operands.iter().filter(|operand| operand.storage == *storage);
            let is_only_read =
                excerpt.launch.effects.iter().any(|effect| effect.storage == storage.memory && !effect.writes);
            let Some(operand) = operands.max_by_key(|operand| operand.range.len()).filter(|_| !is_only_read) else {
                continue;
            };
            let host = Name::own(queue.process, NameKind::Host, number);
            let mut read = storage.read(queue, host);
            read.set_blocking(true);
            self.add(read);
            let element = operand.element.or_bytes(operand.range.start as u64, storage.size());
            self.checks.push(Check { host, label: operand.name.clone(), element, expected: Data::of(after.clone()) });
        }
    }
}
