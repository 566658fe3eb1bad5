//! Runs one launch alone, with its memory.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cltrace_schema::api::Kind;

use super::adapt::Edits;
use super::choose::{Selector, cut_out, find_capture};
use super::compare::compare;
use super::data::{Data, DataStore};
use super::device::DeviceChoice;
use super::op::{Arg, LaunchDetail, MemoryArgument, Op};
use super::outcome::LaunchOutcome;
use super::player::{CallFailure, Player};
use super::preflight::Checker;
use super::whole::Settings;
use super::window::Window;
use super::{calls, capture, oclgrind};
use crate::analyse::captures::Contents;
use crate::analyse::histogram::Histogram;
use crate::read::Trace;
use crate::units::{Nanos, Text};

/// One launch with all that it needs.
pub struct Excerpt {
    /// The calls that make its objects and set its arguments.
    pub setup: Vec<Op>,
    pub launch: Op,
    /// The memory that its arguments lie in, with the contents before it.
    pub before: Vec<(Window, Data)>,
    /// The contents after it, where they are known.
    pub after: Option<Contents>,
}

pub struct LaunchSettings {
    pub source: Option<Vec<u8>>,
    /// Empty to let the driver choose.
    pub local: Option<Vec<u64>>,
    pub repeats: Option<u32>,
}

pub fn replay(
    trace: &Trace,
    selector: Option<&Selector>,
    settings: &Settings,
    own: LaunchSettings,
) -> Result<LaunchOutcome> {
    let (data, target) = (&DataStore::new(trace), settings.against.as_ref().unwrap_or(&settings.devices));
    // The calls before the launch run on the recorded device, which may be much faster than the one that is asked for.
    let reference = || match settings.against {
        Some(_) => settings.devices.clone(),
        None => DeviceChoice::new(None).unwrap_or_else(|_| target.clone()),
    };
    let mut excerpt = match (find_capture(trace, selector)?, selector) {
        (Some(capture), _) if settings.against.is_none() => capture::excerpt(&capture, trace, own.source.is_some())?,
        (Some(capture), _) => Excerpt { after: None, ..capture::excerpt(&capture, trace, false)? },
        (None, selector) => cut_out(trace, data, selector.context("no launch is named")?, &reference())?,
    };
    let is_captured = excerpt.launch.origin.is_none() && settings.against.is_none();
    // A kernel that is suspected of an overrun may crash any other device.
    let reference = (!is_captured && !target.is_oclgrind()).then(reference);
    if let Some(reference) = &reference {
        excerpt.after = Some(excerpt.run(data, reference, &Edits::default(), 1)?.results);
    }

    excerpt.edit(&own)?;
    let repeats = own.repeats.unwrap_or(if target.is_oclgrind() { 1 } else { 10 });
    let ran = excerpt.run(data, target, &settings.edits, repeats)?;
    let launch = excerpt.details();
    let compare_all = |after: &Contents| {
        let compare_one = |operand: &MemoryArgument| {
            let index = excerpt.before.iter().position(|(storage, _)| *storage == operand.storage)?;
            let [old, new] = [after, &ran.results].map(|storages| storages.get(index)?.get(operand.range.clone()));
            Some((operand.name.clone(), compare(operand.element, old?, new?, settings.tolerance())))
        };
        Vec::from_iter(launch.operands.iter().filter_map(compare_one))
    };
    let (outputs, reports) =
        (excerpt.after.as_ref().map(compare_all), target.is_oclgrind().then(oclgrind::take_reports));
    let name_of = |choice: &DeviceChoice| choice.pick(excerpt.launch.device.as_deref()).name.clone();
    Ok(LaunchOutcome {
        passed: outputs.iter().flatten().all(|(_, comparison)| comparison.mismatches == 0)
            && reports.iter().all(Vec::is_empty),
        kernel: launch.entry.name.clone(),
        launch: launch.nth,
        device: name_of(target),
        repeats,
        time: ran
            .on_device
            .filter(|times| times.count() == u64::from(repeats) && !target.is_oclgrind())
            .map(|times| times.spread()),
        host_time: ran.on_host.spread(),
        outputs,
        reference: reference.as_ref().map(name_of),
        reports,
    })
}

pub struct Ran {
    /// The memory after the first run.
    pub results: Contents,
    on_device: Option<Histogram>,
    on_host: Histogram,
}

impl Excerpt {
    pub fn details(&self) -> &LaunchDetail {
        self.launch.launch().expect("an excerpt is of a launch")
    }

    fn edit(&mut self, settings: &LaunchSettings) -> Result<()> {
        if let Some(local) = &settings.local {
            let dimensions = self.launch.number("work_dim").unwrap_or(0);
            ensure!([0, dimensions].contains(&(local.len() as u64)), "the local size needs {dimensions} dimensions");
            self.launch.set("local_work_size", Arg::sizes(local));
        }
        let Some(source) = &settings.source else { return Ok(()) };
        ensure!(!source.is_empty(), "the kernel's code is empty");
        let recorded = self.details().entry.program.clone().context("the trace lacks the kernel's program")?;
        let context = self.setup.iter().filter_map(|op| op.result).find(|made| made.is(Kind::Context));
        let is_of_program = |op: &Op| op.result.or(op.object("program")).is_some_and(|name| name.is(Kind::Program));
        self.setup.retain(|op| !is_of_program(op));
        let at =
            self.setup.iter().position(|op| op.name() == "clCreateKernel").context("the trace lacks the kernel")?;
        let (context, program) =
            context.zip(self.setup[at].object("program")).context("the trace lacks the kernel's context")?;
        let calls =
            [calls::create_from_source(context, program, source), calls::build(program, capture::compiled(&recorded))];
        self.setup.splice(at..at, calls);
        Ok(())
    }

    /// Launches the kernel `repeats` times, each from the same memory.
    pub fn run(&self, data: &DataStore, devices: &DeviceChoice, edits: &Edits, repeats: u32) -> Result<Ran> {
        let mut checker = Checker::new(data, devices, edits);
        self.setup.iter().try_for_each(|op| checker.check(&op.clone().into())).context("cannot replay the launch")?;
        drop(checker);
        let mut player = Player::new(data, devices, edits).inspecting();
        self.setup.iter().try_for_each(|op| player.play(op)).map_err(explain_build)?;
        let queue = self.launch.object("command_queue").context("the trace lacks the launch's queue")?;
        let (mut results, mut on_host) = (Vec::new(), Histogram::default());
        for round in 0..repeats {
            self.before.iter().try_for_each(|(storage, data)| player.play(&storage.write(queue, data.clone())))?;
            let began = Instant::now();
            player.play(&self.launch).and_then(|()| player.play(&calls::on_queue("clFinish", queue)))?;
            on_host.add(Nanos(began.elapsed().as_nanos() as u64));
            if round == 0 {
                results = self.before.iter().map(|(storage, _)| player.read(queue, *storage)).collect::<Result<_>>()?;
            }
        }
        Ok(Ran { results, on_device: player.take_times().next().map(|(_, kernel)| kernel.times), on_host })
    }
}

/// Prints the compiler's log, if the error has one.
fn explain_build(error: anyhow::Error) -> anyhow::Error {
    let Some(CallFailure { log: Some(log), device, .. }) = error.downcast_ref() else { return error };
    log.lines().for_each(|line| eprintln!("{}", Text::from(line)));
    let advice = format!("the kernel does not build for {}; --options and --source change what is built", &**device);
    error.context(advice)
}
