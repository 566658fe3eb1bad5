//! Rules for every handle that a call is given: it is a live object, of the right kind and context.

use cltrace_schema::api::{Effect, Element, Function, Kind, Param, Shape};
use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;

use super::{Case, Cause, Rule, cause, require};
use crate::model::detail::Event;
use crate::model::objects::Object;
use crate::units::listed;

pub fn rules(_function: &Function) -> &'static [Rule] {
    &[null, released, not_an_object, wrong_kind, other_context, device_outside_context]
}

/// A handle among a call's inputs.
struct Given<'a> {
    param: &'static Param,
    /// Its index, if the parameter is a list.
    item: Option<usize>,
    kind: Kind,
    address: u64,
    object: Option<&'a Object>,
}

fn given<'a>(case: &Case<'a>) -> impl Iterator<Item = Given<'a>> {
    let (call, objects) = (case.call, &case.model.objects);
    let holds_handles = |(index, param): (usize, &'static Param)| match param.ty.element {
        Element::Handle(kind) if !param.out => Some((index, param, kind)),
        _ => None,
    };
    call.function().params.iter().enumerate().filter_map(holds_handles).flat_map(move |(index, param, kind)| {
        let list = if let Cell::Bytes(bytes) = call.cell(index) { bytes } else { &[] };
        let single = (param.ty.shape == Shape::Value).then_some((None, call.args[index]));
        let items = list.chunks_exact(8).enumerate().map(|(item, bytes)| (Some(item), word(bytes)));
        single.into_iter().chain(items).map(move |(item, address)| Given {
            param,
            item,
            kind,
            address,
            object: objects.get(address),
        })
    })
}

impl Given<'_> {
    fn name(&self) -> String {
        self.item.map_or(self.param.name.to_owned(), |item| format!("{}[{item}]", self.param.name))
    }

    fn status(&self) -> i32 {
        if self.param.name == "event_wait_list" { CL_INVALID_EVENT_WAIT_LIST } else { invalid(self.kind) }
    }
}

/// The status for a bad handle of this kind.
pub fn invalid(kind: Kind) -> i32 {
    match kind {
        Kind::Platform => CL_INVALID_PLATFORM,
        Kind::Device => CL_INVALID_DEVICE,
        Kind::Context => CL_INVALID_CONTEXT,
        Kind::Queue => CL_INVALID_COMMAND_QUEUE,
        Kind::Mem | Kind::Buffer | Kind::Image | Kind::Pipe => CL_INVALID_MEM_OBJECT,
        Kind::Sampler => CL_INVALID_SAMPLER,
        Kind::Program => CL_INVALID_PROGRAM,
        Kind::Kernel => CL_INVALID_KERNEL,
        Kind::Event => CL_INVALID_EVENT,
        Kind::Semaphore => CL_INVALID_SEMAPHORE_KHR,
        Kind::CommandBuffer => CL_INVALID_COMMAND_BUFFER_KHR,
        Kind::MutableCommand => CL_INVALID_MUTABLE_COMMAND_KHR,
        Kind::Accelerator => CL_INVALID_ACCELERATOR_INTEL,
    }
}

fn null(case: &Case) -> Option<Cause> {
    require!(!case.succeeded());
    let name = case.function().name;
    let may_be_null = |given: &Given| match given.kind {
        Kind::Platform => case.status() != Some(CL_INVALID_PLATFORM),
        Kind::Device if name.starts_with("clGetKernel") || name == "clSharedMemAllocINTEL" => true,
        // Extensions often let NULL stand for any device, or for none.
        Kind::Device => name.ends_with(char::is_uppercase) && case.status() != Some(CL_INVALID_DEVICE),
        Kind::Queue => name.starts_with("clCommand"),
        _ => ["mem_list", "content_size_buffer"].contains(&given.param.name),
    };
    let given = given(case).find(|given| given.address == 0 && !may_be_null(given))?;
    let earlier = case.history.failed_to_give.get(&given.kind.family()).copied();
    let help = earlier.map_or(
        "pass the handle that the creating call returned, and check that it was assigned".to_owned(),
        |origin| format!("check the status of {} before its result is used", case.catalog.site(origin).function.name),
    );
    Some(cause!(given.status(), "{} is NULL", given.name()).help(help).follows(earlier))
}

fn released(case: &Case) -> Option<Cause> {
    let is_gone = |given: &Given| {
        given.object.is_some_and(|object| is_gone(case, object, given.param.effect == Some(Effect::Release)))
    };
    let given = given(case).find(is_gone)?;
    let object = given.object?;
    let cause = match given.param.effect {
        Some(Effect::Release) => {
            cause!(given.status(), "{} is released again, and the program has no reference left", object.label())
                .help("release once for each creation and each retain, and set the handle to NULL afterwards")
        }
        _ => cause!(given.status(), "{} is {}, which the program has released", given.name(), object.label())
            .help("release it after its last use, or retain it for as long as this code needs it"),
    };
    Some(cause.made(object).note("its last reference was released", object.released))
}

/// Whether the program has released the object in an earlier call, and nothing keeps it alive for it.
pub fn is_gone(case: &Case, object: &Object, is_release: bool) -> bool {
    let is_kept = || {
        matches!(object.event(), Some(Event::Command { has_callback: true, .. } | Event::User(_)) if case.succeeded())
            || case.model.keeps(object)
    };
    case.is_whole && object.released.is_some_and(|release| release != case.origin()) && (is_release || !is_kept())
}

fn not_an_object(case: &Case) -> Option<Cause> {
    require!(!case.succeeded() && case.is_whole);
    let is_blamed = |given: &Given| case.status().is_none_or(|status| status == given.status());
    let given = given(case).find(|given| given.address != 0 && given.object.is_none() && is_blamed(given))?;
    let cause = cause!(
        given.status(),
        "{} is {:#x}, which is no live {} that a call has given to the program",
        given.name(),
        given.address,
        given.kind.name()
    );
    let help = "look for a handle that was never assigned, or the address of a handle where the handle belongs";
    Some(cause.help(help).follows(case.history.failed_to_give.get(&given.kind.family()).copied()))
}

fn wrong_kind(case: &Case) -> Option<Cause> {
    require!(!case.succeeded());
    given(case).find_map(|given| {
        let by_name = [Kind::Buffer, Kind::Image, Kind::Pipe]
            .into_iter()
            .find(|kind| given.kind == Kind::Mem && given.param.name.ends_with(kind.name()));
        let (wanted, found) = (by_name.unwrap_or(given.kind), given.object?.id);
        require!(
            found.kind.family() != wanted.family() || by_name.is_some() && ![wanted, Kind::Mem].contains(&found.kind),
        );
        Some(
            cause!(
                given.status(),
                "{} is {}, and must be of the kind {}",
                given.name(),
                given.object?.label(),
                wanted.name()
            )
            .made(given.object?),
        )
    })
}

fn other_context(case: &Case) -> Option<Cause> {
    // AMD's copy between two devices is meant for buffers of two contexts.
    require!(case.function().name != "clEnqueueCopyBufferP2PAMD");
    // The specification has long said nothing of a header's context.
    let checked = given(case).filter(|given| given.param.name != "input_headers" || case.failed());
    let mut with_context = checked.filter_map(|given| Some((given.object?.context.as_ref()?, given.object?, given)));
    let (home, first, _) = with_context.next()?;
    let (context, object, given) = with_context.find(|(context, ..)| context.id != home.id)?;
    let first = if first.id == home.id { "the call".to_owned() } else { first.label() };
    let cause = cause!(
        CL_INVALID_CONTEXT,
        "{} is {} of {}, but {first} belongs to {}",
        given.name(),
        object.label(),
        context.id,
        home.id
    );
    let cause =
        cause.help("make all the objects that are used together in one context; one context can hold several devices");
    Some(
        [home, context]
            .into_iter()
            .fold(cause, |cause, context| cause.note(format!("{} was made", context.id), Some(context.made))),
    )
}

fn device_outside_context(case: &Case) -> Option<Cause> {
    // Some drivers take a sub-device in its parent's context.
    require!(case.failed());
    let context = case.subject()?.context.as_ref().filter(|context| !context.devices.is_empty())?;
    let is_outside = |given: &Given| {
        given.kind == Kind::Device && context.devices.iter().all(|device| device.address != given.address)
    };
    let (object, name) = given(case)
        .filter(is_outside)
        .find_map(|given| Some((given.object.filter(|object| object.id.kind == Kind::Device)?, given.name())))?;
    let own = listed(context.devices.iter().map(|device| format!("{} ({})", device.id, device.name)));
    let cause = cause!(CL_INVALID_DEVICE, "{name} is {}, which is not in {}; that has {own}", object.id, context.id);
    Some(
        cause
            .help("pass a device of the context, or make the context with this device too")
            .note(format!("{} was made", context.id), Some(context.made)),
    )
}
