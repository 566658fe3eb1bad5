//! Turns a launch that `--capture` has stored into the calls that set it up.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use cltrace_schema::api::Kind;
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::{CapturedArgument, ImageShape};
use cltrace_schema::image::Format;
use zerocopy::IntoBytes;

use super::calls;
use super::data::Data;
use super::launch::Excerpt;
use super::op::{Arg, LaunchDetail, MemoryArgument, Name, NameKind, Op, OpDetail};
use super::window::{ElementType, Window};
use crate::analyse::captures::Capture;
use crate::model::program::{Code, Program};
use crate::model::source::parameter::Takes;
use crate::read::Trace;

struct Builder {
    ops: Vec<Op>,
    context: Name,
    /// How many objects of each kind there are.
    counts: [u64; Kind::ALL.len()],
}

/// With `has_own_source`, the caller will replace the program, so the trace need not have it.
pub fn excerpt(capture: &Capture, trace: &Trace, has_own_source: bool) -> Result<Excerpt> {
    let captured = capture.launch.as_ref().ok().with_context(|| capture.refusal().unwrap_or_default())?;
    let (before, after) = capture.contents(trace)?;
    let first = |kind| Name { process: 0, kind: NameKind::Object(kind), number: 1 };
    let [context, queue, program, kernel] = [Kind::Context, Kind::Queue, Kind::Program, Kind::Kernel].map(first);
    let mut ops = vec![calls::create_context(context), calls::create_queue(context, queue, 0)];
    let recorded = capture.entry.program.as_ref().context("the trace lacks the kernel's program")?;
    if !has_own_source {
        ops.extend(program_calls(recorded, context, program, trace)?);
    }
    ops.push(calls::create_kernel(program, kernel, &capture.entry.symbol));

    let mut builder = Builder { ops, context, counts: [0; _] };
    let storages = captured
        .storages
        .iter()
        .zip(&before)
        .map(|(storage, bytes)| builder.storage(storage.image, bytes.len() as u64));
    let storages = storages.collect::<Result<Vec<_>>>()?;
    for (index, argument) in captured.arguments.iter().enumerate() {
        let (size, value) =
            builder.argument(argument, &storages).with_context(|| format!("cannot set argument {index}"))?;
        let args = [
            ("kernel", Arg::Object(kernel)),
            ("arg_index", Arg::Number(index as u64)),
            ("arg_size", Arg::Number(size)),
            ("arg_value", value),
        ];
        let is_declared = capture.entry.parameter(index).is_some_and(|parameter| parameter.takes == Takes::Value);
        let detail = if is_declared { OpDetail::None } else { OpDetail::UndeclaredArgument };
        builder.ops.push(Op { detail, ..Op::new("clSetKernelArg", args) });
    }
    let operands = capture.arrays().into_iter().map(|array| MemoryArgument {
        name: array.name,
        storage: storages[array.storage],
        range: array.range,
        element: ElementType::of(array.element),
    });
    let detail = OpDetail::Launch(Rc::new(LaunchDetail {
        entry: capture.entry.clone(),
        nth: capture.nth,
        operands: operands.collect(),
    }));
    let sizes = [&captured.offset, &captured.global, &captured.local].map(Vec::as_slice);
    ensure!(
        sizes.iter().all(|own| [0, captured.global.len()].contains(&own.len())),
        "the trace is damaged: the work sizes disagree"
    );
    builder.ops.iter_mut().for_each(|op| op.device = capture.device.clone());
    let launch = Op { detail, device: capture.device.clone(), ..calls::launch(queue, kernel, sizes) };
    Ok(Excerpt {
        setup: builder.ops,
        launch,
        before: storages.into_iter().zip(before.into_iter().map(Data::of)).collect(),
        after,
    })
}

/// A program that was linked from one source is built as that source was compiled.
pub fn compiled(program: &Rc<Program>) -> &Rc<Program> {
    match &program.code {
        Code::Linked(inputs) if inputs.len() == 1 => &inputs[0],
        _ => program,
    }
}

fn program_calls(program: &Rc<Program>, context: Name, name: Name, trace: &Trace) -> Result<[Op; 2]> {
    let (compiled, binary) =
        (compiled(program), program.build.as_ref().and_then(|build| trace.blob(*build.binaries.first()?)));
    let create = match (&compiled.code, binary) {
        (Code::Source(source), _) => Op {
            detail: OpDetail::Program(compiled.clone()),
            ..calls::create_from_source(context, name, &source.bytes)
        },
        (Code::Il(il), _) => {
            let args = [
                ("context", Arg::Object(context)),
                ("il", Arg::Bytes(il.to_vec())),
                ("length", Arg::Number(il.len() as u64)),
            ];
            Op::new("clCreateProgramWithIL", args).making(name)
        }
        (_, Some(binary)) => calls::create_from_binary(context, name, Data::of(binary.to_vec())),
        _ => bail!("{} was not built from one source: pass --source, or record with --binaries", program.id),
    };
    Ok([create, calls::build(name, compiled)])
}

impl Builder {
    fn make(&mut self, kind: Kind, op: impl FnOnce(Name) -> Op) -> Name {
        self.counts[kind as usize] += 1;
        let name = Name { process: 0, kind: NameKind::Object(kind), number: self.counts[kind as usize] };
        self.ops.push(op(name).making(name));
        name
    }

    fn storage(&mut self, image: Option<ImageShape>, size: u64) -> Result<Window> {
        let context = self.context;
        let Some(ImageShape { kind, order, data_type, extent: extent @ [width, height, depth] }) = image else {
            return Ok(Window::of_bytes(
                self.make(Kind::Buffer, |name| calls::create_buffer(context, name, size)),
                0,
                size,
            ));
        };
        let backing = (kind == CL_MEM_OBJECT_IMAGE1D_BUFFER).then(|| self.storage(None, size)).transpose()?;
        let layers = if kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { height } else { depth };
        let description = [kind.into(), width, height, depth, layers, 0, 0, 0];
        let args = [
            ("context", Arg::Object(context)),
            ("flags", Arg::Number(CL_MEM_READ_WRITE)),
            ("image_format", Arg::Bytes([order, data_type].as_bytes().into())),
            ("image_desc", Arg::ImageDescription(description, backing.map(|window| window.memory))),
        ];
        let memory = self.make(Kind::Image, |_| Op::new("clCreateImage", args));
        let window = Format { order, data_type }.size().map(|pixel| Window {
            memory,
            origin: [0; 3],
            region: extent,
            image: Some((kind, pixel)),
        });
        let fits = |window: &Window| {
            window.size() == size
                && extent.into_iter().fold(window.image.map_or(1, |(_, pixel)| pixel), u64::saturating_mul) == size
        };
        window.filter(fits).context("an image's format is unknown, or does not fit its bytes")
    }

    /// Returns its size and its value.
    fn argument(&mut self, argument: &CapturedArgument, storages: &[Window]) -> Result<(u64, Arg)> {
        let object = match *argument {
            CapturedArgument::Bytes(ref bytes) => return Ok((bytes.len() as u64, Arg::Bytes(bytes.clone()))),
            CapturedArgument::Size(size) => return Ok((size, Arg::NULL)),
            CapturedArgument::Sampler { is_normalized, addressing, filter } => {
                let args = [
                    ("context", Arg::Object(self.context)),
                    ("normalized_coords", Arg::Number(is_normalized.into())),
                    ("addressing_mode", Arg::Number(addressing.into())),
                    ("filter_mode", Arg::Number(filter.into())),
                ];
                self.make(Kind::Sampler, |_| Op::new("clCreateSampler", args))
            }
            CapturedArgument::Memory { storage, origin, size } => match storages.get(storage as usize) {
                Some(whole) if whole.size() == size => whole.memory,
                Some(whole) => {
                    let args = [
                        ("buffer", Arg::Object(whole.memory)),
                        ("buffer_create_type", Arg::Number(CL_BUFFER_CREATE_TYPE_REGION.into())),
                        ("buffer_create_info", Arg::sizes(&[origin, size])),
                    ];
                    self.make(Kind::Buffer, |_| Op::new("clCreateSubBuffer", args))
                }
                None => bail!("the trace lacks its memory"),
            },
        };
        Ok((8, Arg::Objects(vec![object])))
    }
}
