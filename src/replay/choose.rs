//! Finds the launch that `--kernel` names, and gets the memory that it began with.

use std::ops::ControlFlow;

use anyhow::{Context, Result, bail, ensure};
use cltrace_schema::api::Kind;
use cltrace_schema::settings::steering;
use indexmap::IndexMap;

use super::adapt::Edits;
use super::against::storages;
use super::data::{Data, DataStore};
use super::device::DeviceChoice;
use super::launch::Excerpt;
use super::op::{Instruction, Name, NameKind, Op};
use super::player::Player;
use super::preflight;
use super::slice::{CallSubset, Slicer};
use super::translate::{Strictness, is_replayable, translate};
use super::window::Window;
use crate::analyse::captures::{Capture, Captures};
use crate::read::Trace;
use crate::units::{Text, listed};
use crate::walk::Walk;

/// A launch, as `--kernel` names it.
pub struct Selector {
    wanted: steering::Capture,
    has_number: bool,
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
    preflight::check_calls(trace, data, &[devices], edits, |op| selector.matches(op))?;
    let (mut player, mut slicer) = (Player::new(data, devices, edits).inspecting(), Slicer::default());
    let mut found: Option<(CallSubset, Vec<(Window, Name)>)> = None;
    let translated = translate(trace, Strictness::Stop, &mut |instruction| {
        match found.is_none().then(|| slicer.follow(&instruction)).flatten().filter(|node| selector.matches(&node.op)) {
            Some(node) => {
                let mut slice = CallSubset::default();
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
