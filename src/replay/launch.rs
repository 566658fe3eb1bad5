//! Cuts one launch out of a trace, with its memory, and runs it alone.

use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use cltrace_schema::api::Kind;
use cltrace_schema::settings::steering;
use indexmap::IndexMap;

use super::adapt::Edits;
use super::against::storages;
use super::compare::compare;
use super::data::{Data, DataStore};
use super::device::DeviceChoice;
use super::op::{Arg, Instruction, Launch, Name, NameKind, Op, Operand};
use super::outcome::LaunchOutcome;
use super::player::{CallFailure, Player};
use super::preflight::{self, Checker};
use super::slice::{Slice, Slicer};
use super::translate::{Strictness, is_replayable, translate};
use super::whole::Settings;
use super::window::Window;
use super::{calls, capture, oclgrind};
use crate::analyse::captures::{Capture, Captures, Contents};
use crate::analyse::histogram::Histogram;
use crate::read::Trace;
use crate::units::{Nanos, Text, listed};
use crate::walk::Walk;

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

/// A launch, as `--kernel` names it.
pub struct Selector {
    wanted: steering::Capture,
    has_number: bool,
}

pub struct LaunchSettings {
    pub source: Option<Vec<u8>>,
    /// Empty to let the driver choose.
    pub local: Option<Vec<u64>>,
    pub repeats: Option<u32>,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Selector> {
        Ok(Selector { wanted: steering::capture(text).map_err(anyhow::Error::msg)?, has_number: text.contains(':') })
    }

    pub(super) fn matches(&self, op: &Op) -> bool {
        op.launch().is_some_and(|launch| {
            let names = [&launch.entry.symbol, &launch.entry.name];
            launch.nth == self.wanted.nth && names.iter().any(|name| self.wanted.kernels.matches(name))
        })
    }

    /// The error for a trace that has no such launch.
    pub(super) fn not_found(trace: &Trace) -> anyhow::Error {
        let mut counts = IndexMap::<Text, u64>::new();
        let _ = translate(trace, Strictness::Skip, &mut |instruction| {
            if let Instruction::Call(op) = instruction
                && let Some(launch) = op.launch()
            {
                let count = counts.entry(launch.entry.name.clone()).or_default();
                *count = launch.nth.max(*count);
            }
            Ok(ControlFlow::Continue(()))
        });
        let launches =
            counts.iter().map(
                |(name, count)| {
                    if *count == 1 { format!("{}:1", &**name) } else { format!("{}:1 to {count}", &**name) }
                },
            );
        anyhow::anyhow!(
            "the trace has no such launch; it has {}",
            if counts.is_empty() { "none".to_owned() } else { listed(launches) }
        )
    }
}

/// The captured launch that is meant. `None` if the trace is replayable, and has not captured the one that is named.
pub(super) fn find_capture(trace: &Trace, selector: Option<&Selector>) -> Result<Option<Capture>> {
    let mut captures = Captures::default();
    if trace.processes.iter().any(|process| process.setting(steering::CAPTURE).is_some()) {
        Walk::whole().run_pipelined(trace, &mut captures, |_| Ok(()))?;
    }
    let label = |capture: &Capture| format!("{}:{}", &*capture.entry.symbol, capture.nth);
    let all = listed(captures.0.iter().map(label));
    let has_data = trace.processes.iter().any(is_replayable);
    let is_wanted = |capture: &Capture| {
        selector.is_none_or(|Selector { wanted, has_number }| {
            wanted.kernels.matches(&capture.entry.symbol) && (!has_number || wanted.nth == capture.nth)
        })
    };
    let has_none = captures.0.is_empty();
    captures.0.retain(|capture| is_wanted(capture) && (capture.launch.is_ok() || !has_data));
    match &captures.0[..] {
        [] if has_data && selector.is_some() => Ok(None),
        [] if has_data => bail!("these flags are for one launch: choose it with --kernel KERNEL:N"),
        [] if has_none => {
            bail!("the trace has no data and no captured launch: record with --replayable, or with --capture KERNEL")
        }
        [first, rest @ ..] if rest.iter().all(|other| label(other) == label(first)) => {
            Ok(captures.0.into_iter().next())
        }
        _ => bail!("choose one launch with --kernel; the trace has {all}"),
    }
}

/// Replays the run up to a launch, and reads the memory that the launch would get.
pub(super) fn cut_out(trace: &Trace, data: &DataStore, selector: &Selector, devices: &DeviceChoice) -> Result<Excerpt> {
    let edits = &Edits::default();
    preflight::check_trace(trace, data)?;
    preflight::check_calls(trace, data, &[devices], edits, |op| selector.matches(op))?;
    let (mut player, mut slicer) = (Player::new(data, devices, edits).inspecting(), Slicer::default());
    let mut found: Option<(Slice, Vec<(Window, Name)>)> = None;
    let translated = translate(trace, Strictness::Stop, &mut |instruction| {
        match found.is_none().then(|| slicer.follow(&instruction)).flatten().filter(|node| selector.matches(&node.op)) {
            Some(node) => {
                let mut slice = Slice::default();
                slice.add(&node, false);
                found = Some((slice, read_inputs(&mut player, &node.op)?));
            }
            None => player.follow(&instruction)?,
        }
        // The reads end only once the user events that they may wait for are set.
        Ok(if found.is_some() && !player.is_gated { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    if let Some((error, origin)) = translated.stopped {
        return Err(preflight::at_call(error, origin, &translated.walked));
    }
    let (slice, reads) = found.ok_or_else(|| Selector::not_found(trace))?;
    ensure!(!player.is_gated, "cannot replay the launch: it may wait for a user event that the program never set");
    let contents =
        |(storage, host): (Window, Name)| Ok((storage, Data::of(player.with_contents(host, <[u8]>::to_vec)?)));
    let before = reads.into_iter().map(contents).collect::<Result<_>>()?;
    player.finish()?;
    let mut setup = Vec::from_iter(
        slice
            .ops()
            .filter(|op| !op.result.is_some_and(|made| made.is(Kind::Event)) && op.object("event").is_none())
            .cloned(),
    );
    let mut launch = setup.pop().expect("a slice ends with its call");
    launch.set_waits(Vec::new());
    launch.event = None;
    Ok(Excerpt { setup, launch, before, after: None })
}

/// Enqueues reads of a launch's memory in the launch's place. If the replay must go on, the launch follows them.
fn read_inputs(player: &mut Player, op: &Op) -> Result<Vec<(Window, Name)>> {
    ensure!(!op.is_unplayable, "the launch failed in the recording; `cltrace repro` reproduces that");
    let (launch, queue) = op.launch().zip(op.object("command_queue")).context("it is no launch")?;
    let (mut reads, mut events) = (Vec::new(), op.waits().to_vec());
    for storage in storages(launch) {
        let [host, event] =
            [NameKind::Host, NameKind::Object(Kind::Event)].map(|kind| player.own_name(queue.process, kind));
        let mut read = Op { event: Some(event), ..storage.read(queue, host) };
        read.set_waits(op.waits().to_vec());
        player.play(&read)?;
        reads.push((storage, host));
        events.push(event);
    }
    if player.is_gated {
        let mut op = op.clone();
        op.set_waits(events);
        player.play(&op)?;
    }
    Ok(reads)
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
        let compare_one = |operand: &Operand| {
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
    pub fn details(&self) -> &Launch {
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
