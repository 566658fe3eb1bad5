//! Finds what cannot be replayed, before the first command runs.

use std::ops::ControlFlow;

use anyhow::{Error, Result, anyhow, bail, ensure};
use cltrace_schema::api::Kind;
use cltrace_schema::cl::*;

use super::adapt::Edits;
use super::data::DataStore;
use super::device::{DeviceChoice, LocalDevice};
use super::op::{Instruction, Op, OpDetail};
use super::player::{CallFailure, Player};
use super::translate::{Strictness, Translated, is_replayable, translate};
use crate::model::program::Program;
use crate::read::{Origin, Trace};
use crate::units::{Bytes, listed};
use crate::walk::coverage::{Coverage, GapKind};
use crate::walk::{Walk, Walked};

const OTHER_DEVICE: &str = "choose another device with --device";

/// Fails unless the trace has every call and all data.
pub fn check_trace(trace: &Trace, data: &DataStore) -> Result<()> {
    check_coverage(&Walk::to_end(trace).all(trace, &mut ())?.coverage).and_then(|()| data.verify())
}

fn check_coverage(coverage: &Coverage) -> Result<()> {
    for gap in coverage.gaps() {
        let remedy = match gap.kind {
            GapKind::Cut | GapKind::Damaged => "record it again",
            GapKind::Newer => "use the cltrace that recorded it",
            GapKind::Running => "wait until the program has ended",
            GapKind::Narrowed => "record it again without these flags",
            GapKind::Paused => "record it again without the pause",
            _ => continue,
        };
        bail!("cannot replay: {}; {remedy}", &*gap.text);
    }
    Ok(())
}

/// Says which call an error is about.
pub fn at_call(error: Error, origin: Option<Origin>, walked: &Walked) -> Error {
    let Some(origin) = origin else { return error };
    let function = walked.catalog.site(origin).function;
    match function.is_note() {
        true => error.context("cannot replay"),
        false => {
            error.context(format!("cannot replay {} at {}", function.name, &*walked.caller(origin).brief_position()))
        }
    }
}

/// Reads the calls up to the first that `is_last`, and fails if the trace lacks something, or if one of the
/// devices cannot make a call.
pub fn check_calls<'t>(
    trace: &'t Trace,
    data: &DataStore,
    choices: &[&DeviceChoice],
    edits: &Edits,
    is_last: impl Fn(&Op) -> bool,
) -> Result<Translated<'t>> {
    ensure!(
        trace.processes.iter().all(is_replayable) && !trace.processes.is_empty(),
        "the trace has no data and no captured launch: record with --replayable, or with --capture KERNEL"
    );
    let mut checkers = Vec::from_iter(choices.iter().map(|choice| Checker::new(data, choice, edits)));
    let mut translated = translate(trace, Strictness::Stop, &mut |mut instruction| {
        match &mut instruction {
            Instruction::Call(op) if !op.is_unplayable => op.data_mut().map_or(Ok(()), |sent| data.check(sent))?,
            Instruction::Compare(_, received) => data.check(received)?,
            _ => {}
        }
        checkers.iter_mut().try_for_each(|checker| checker.check(&instruction))?;
        let is_done = matches!(&instruction, Instruction::Call(op) if is_last(op));
        Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    match translated.stopped.take() {
        // A gap in the trace is the better explanation, where there is one.
        Some((error, origin)) => check_trace(trace, data).and(Err(at_call(error, origin, &translated.walked))),
        None => check_coverage(&translated.walked.coverage).and_then(|()| data.verify()).map(|()| translated),
    }
}

/// Checks each call against what one choice of devices can do.
pub struct Checker<'a> {
    choice: &'a DeviceChoice,
    /// It makes contexts and programs, to try the builds that may need an extension.
    builder: Player<'a>,
    /// A device that would run an out-of-order queue in order.
    lacks_reordering: Option<String>,
}

impl<'a> Checker<'a> {
    pub fn new(data: &'a DataStore, choice: &'a DeviceChoice, edits: &'a Edits) -> Checker<'a> {
        Checker { choice, builder: Player::new(data, choice, edits), lacks_reordering: None }
    }

    pub fn check(&mut self, instruction: &Instruction) -> Result<()> {
        match (instruction, &self.lacks_reordering) {
            (Instruction::Call(op), _) if !op.is_unplayable && !op.is_command() => self.check_call(op),
            (Instruction::Gated(true), Some(device)) => bail!(
                "cannot replay: the program holds commands back with a user event on an out-of-order queue, \
                 and {device} has no such queues; {OTHER_DEVICE}"
            ),
            (Instruction::Retain(_) | Instruction::Release(_), _) => self.builder.follow(instruction),
            _ => Ok(()),
        }
    }

    fn check_call(&mut self, op: &Op) -> Result<()> {
        let device = self.choice.pick(op.device.as_deref()).clone();
        if device.is(op.device.as_deref()) {
            return Ok(());
        }
        check_features(op, &device)?;
        let is_out_of_order = |bits| bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
        if op.result.is_some_and(|result| result.is(Kind::Queue))
            && op.number("properties").is_some_and(is_out_of_order)
            && !is_out_of_order(device.number(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES))
        {
            self.lacks_reordering = Some(device.name.to_string());
        }
        match &op.detail {
            OpDetail::Build(program) | OpDetail::Binary(Some(program)) if op.result.is_none() => {
                let missing = missing_extensions(op, program, &device);
                let built = if missing.is_empty() { Ok(()) } else { self.builder.play(op) };
                match built.err().and_then(|error| error.downcast::<CallFailure>().ok()) {
                    Some(_) => Err(anyhow!(
                        "the program does not build for {}, which lacks {}; {OTHER_DEVICE}, or edit it with --override",
                        device.name,
                        listed(missing)
                    )),
                    None => Ok(()),
                }
            }
            // A failure here shows again in the run.
            _ if op.result.is_some_and(|result| result.is(Kind::Context) || result.is(Kind::Program)) => {
                let _ = (op.arg("options").is_none()).then(|| self.builder.play(op));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn check_features(op: &Op, device: &LocalDevice) -> Result<()> {
    let lacks = |what: &str| anyhow!("{} has no {what}; {OTHER_DEVICE}", device.name);
    let makes = |kind| op.result.is_some_and(|result| result.is(kind));
    match (&op.detail, op.number("size").filter(|_| makes(Kind::Buffer))) {
        (OpDetail::Binary(None), _) if makes(Kind::Program) => bail!(
            "it loads a binary for {}, and the trace has no source to build for {}; record again with the program's \
             cache of binaries turned off or emptied",
            op.device.as_ref().map_or("another device".into(), |recorded| recorded.name.clone()),
            device.name
        ),
        (OpDetail::Allocation(..), _) if device.number(CL_DEVICE_SVM_CAPABILITIES) == 0 => {
            Err(lacks("shared virtual memory"))
        }
        (_, Some(size)) if (1..size).contains(&device.number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)) => {
            Err(lacks(&format!("room for a buffer of {}", Bytes(size))))
        }
        _ if (makes(Kind::Image) || makes(Kind::Sampler)) && device.number(CL_DEVICE_IMAGE_SUPPORT) == 0 => {
            Err(lacks("images"))
        }
        _ if makes(Kind::Pipe) && device.number(CL_DEVICE_MAX_PIPE_ARGS) == 0 => Err(lacks("pipes")),
        _ if op.arg("il").is_some() && !device.takes_il() => Err(lacks("compiler for SPIR-V")),
        _ => Ok(()),
    }
}

/// The extensions of the recorded device that the program's text names or needs, and that this device lacks.
fn missing_extensions(op: &Op, program: &Program, device: &LocalDevice) -> Vec<String> {
    let recorded =
        op.device.as_ref().and_then(|recorded| recorded.answers.text(CL_DEVICE_EXTENSIONS)).unwrap_or_default();
    let has_word = |word: &str| program.files().iter().any(|file| file.has_word(word));
    let is_used = |extension: &&str| has_word(extension) || *extension == "cl_khr_fp64" && has_word("double");
    recorded
        .split_whitespace()
        .filter(|extension| !device.has_extension(extension))
        .filter(is_used)
        .map(str::to_owned)
        .collect()
}
