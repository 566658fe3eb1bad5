//! Translates a call's arguments by their types in the API table. No address from the trace is kept: a pointer becomes
//! the bytes that were recorded behind it, or NULL.

use anyhow::{Context, Result, anyhow, bail, ensure};
use cltrace_schema::api::layout::Extent;
use cltrace_schema::api::{Element, Kind, Length, Param, Returns, Shape};
use cltrace_schema::format::bytes::word;
use cltrace_schema::properties::Awaited;

use super::Translator;
use crate::model::objects::Object;
use crate::model::role::Role;
use crate::replay::op::{Arg, Exported, Name, Op};
use crate::walk::Step;

/// The pointers that may be NULL whatever their count says.
const OPTIONAL: [&str; 7] =
    ["global_work_offset", "local_work_size", "arg_value", "lengths", "sizes", "options", "device_list"];
/// The room that a call which failed is given for an output.
const MAX_OUTPUT: u64 = 1 << 20;

impl Translator<'_> {
    /// Adds a call that has succeeded or never returned.
    pub(super) fn add_playable(&mut self, step: &Step, function: &'static Exported) -> Result<()> {
        let args = (0..step.args.len()).map(|index| self.argument(step, index));
        let mut op = self.op(step, function, args.collect::<Result<_>>()?);
        ensure!(step.end.is_some() || op.function.row.returns == Returns::Status, "it never returned");
        self.add_memory(step, &mut op)?;
        self.add_kernel_details(step, &mut op)?;
        let ops = self.adjust_creation(step, op)?;
        for op in ops {
            self.objects.extend(op.result.into_iter().chain(op.event).map(|name| (name, 0)));
            self.add_in_order(step, op);
        }
        self.release_ended();
        Ok(())
    }

    /// Adds a call with what is known of its arguments, so that `repro` can show how it fails.
    pub(super) fn add_unplayable(&mut self, step: &Step, function: &'static Exported) {
        let argument = |index: usize| {
            let param = &step.function().params[index];
            let named = |address| step.model.objects.get(address).map(|object| Name::of(step.site.process, object.id));
            match (self.argument(step, index), param.ty.element, param.ty.shape) {
                (Ok(Arg::Device), ..) if step.args[index] == 0 => Arg::NULL,
                (Ok(Arg::Output(_)), _, Shape::One | Shape::Array(_)) if step.args[index] == 0 => Arg::NULL,
                (Ok(arg), ..) => arg,
                (_, Element::Handle(_), Shape::Value) => named(step.args[index]).map_or(Arg::NULL, Arg::Object),
                (_, Element::Handle(_), _) if step.args[index] != 0 => {
                    Arg::Objects(step.handles(index).filter_map(named).collect())
                }
                _ => step.bytes(param.name).map_or(Arg::NULL, |bytes| Arg::Bytes(bytes.into())),
            }
        };
        let mut op = self.op(step, function, (0..step.args.len()).map(argument).collect());
        op.is_unplayable = true;
        self.sketch_memory(step, &mut op);
        let _ = self.add_kernel_details(step, &mut op);
        self.sketch_creation(step, &mut op);
        self.push_call(step, op);
    }

    fn op(&self, step: &Step, function: &'static Exported, args: Vec<Arg>) -> Op {
        let (objects, process) = (&step.model.objects, step.site.process);
        let made =
            |address| objects.created(address).filter(|object| object.made.is_some_and(|made| made.time == step.start));
        let result = matches!(function.row.returns, Returns::New(_)).then(|| made(step.outcome().result)).flatten();
        let event = match step.role {
            Role::Enqueues(enqueue) => step.handles(enqueue.event.into()).next().and_then(made),
            _ => None,
        };
        let context = result.or_else(|| objects.get(step.at(0))).and_then(|object| object.context.as_ref());
        let name = |object: &Object| Name::of(process, object.id);
        let device = context.and_then(|context| context.devices.first().cloned());
        let mut op = Op { args, result: result.map(name), event: event.map(name), device, ..Op::blank(function) };
        // Each context has one device in a replay.
        for (index, param) in function.row.params.iter().enumerate() {
            if let (Shape::Array(Length::Counted(count)), Element::Handle(Kind::Device)) =
                (param.ty.shape, param.ty.element)
                && step.args[usize::from(count)] > 0
            {
                op.args[usize::from(count)] = Arg::Number((step.args[index] != 0 || step.failed()).into());
            }
        }
        op
    }

    fn argument(&self, step: &Step, index: usize) -> Result<Arg> {
        let (param, raw) = (&step.function().params[index], step.args[index]);
        let count = match param.pointee.map(|pointee| step.function().pointees[pointee].extent) {
            Some(Extent::Fixed(count)) => count.into(),
            Some(Extent::Counted(at) | Extent::Texts { count: at, .. } | Extent::Filled { capacity: at, .. }) => {
                step.args[usize::from(at)]
            }
            _ => 0,
        };
        let size = count.saturating_mul(param.ty.element.size() as u64);
        let whole = || step.bytes(param.name).filter(|bytes| bytes.len() as u64 == size).ok_or_else(|| lacks(param));
        Ok(match (param.ty.shape, param.ty.element) {
            (Shape::ErrorCode, _) => Arg::Output(4),
            _ if Some(index) == step.function().event() => Arg::Event,
            _ if param.out => Arg::Output(size.min(MAX_OUTPUT)),
            (Shape::Value, Element::Handle(Kind::Platform)) if raw != 0 => Arg::Platform,
            (Shape::Value, Element::Handle(Kind::Device)) => Arg::Device,
            (Shape::Value, Element::Handle(kind)) => Arg::Object(self.name(step, raw, kind)?),
            // What such a pointer leads to depends on the function, and is added later.
            (_, Element::Pointer) => Arg::NULL,
            (Shape::Value, element) => {
                ensure!(
                    element.size() == 8 || u32::try_from(raw).is_ok(),
                    "the trace is damaged: {} is too large",
                    param.name
                );
                Arg::Number(raw)
            }
            (Shape::Array(_) | Shape::Properties(_), _) if raw == 0 && count == 0 => Arg::NULL,
            _ if raw == 0 && OPTIONAL.contains(&param.name) => Arg::NULL,
            (Shape::Array(_), Element::Handle(Kind::Device)) => Arg::Device,
            (Shape::Array(_), Element::Handle(kind)) => {
                let bytes = if count == 0 { Default::default() } else { whole()? };
                Arg::Objects(bytes.chunks(8).map(|handle| self.name(step, word(handle), kind)).collect::<Result<_>>()?)
            }
            (Shape::String, _) => Arg::String(step.bytes(param.name).ok_or_else(|| lacks(param))?.into()),
            (Shape::Properties(_), _) => {
                let words = step.words(param.name).unwrap_or_default();
                let end = words.iter().fold(Awaited::Key, |awaited, word| awaited.after(*word));
                ensure!(end == Awaited::Nothing, lacks(param));
                Arg::sizes(&words)
            }
            // A program's source is taken from the model.
            (_, Element::Text) if param.name == "strings" => Arg::NULL,
            (_, Element::Text) => {
                let keys =
                    step.texts(param.name).filter(|keys| keys.len() as u64 == count).ok_or_else(|| lacks(param))?;
                let texts = keys.into_iter().map(|key| Some(step.trace.blob(key)?.to_vec()));
                Arg::Strings(texts.collect::<Option<_>>().ok_or_else(|| lacks(param))?)
            }
            (_, Element::ImageDesc) => {
                let bytes = whole()?;
                let at = |index: usize| word(&bytes[8 * index..][..8]);
                let backing = (at(8) != 0).then(|| self.name(step, at(8), Kind::Mem)).transpose()?;
                Arg::ImageDescription(std::array::from_fn(at), backing)
            }
            _ if size == 0 => Arg::Bytes(Vec::new()),
            _ => Arg::Bytes(whole()?.into()),
        })
    }

    /// The object at an address, which the replay has made. The player knows whether it is still alive.
    pub(super) fn name(&self, step: &Step, address: u64, kind: Kind) -> Result<Name> {
        let object = step.model.objects.get(address).filter(|object| object.id.kind.family() == kind.family());
        let object =
            object.with_context(|| format!("it is given a {} that no call in the trace has made", kind.name()))?;
        let name = Name::of(step.site.process, object.id);
        if object.made.is_none() || object.references > 0 && !self.objects.contains_key(&name) {
            bail!("it uses {name}, which another process made, or a call that is not replayed");
        }
        Ok(name)
    }
}

fn lacks(param: &Param) -> anyhow::Error {
    anyhow!("the trace does not hold all of its {}", param.name)
}
