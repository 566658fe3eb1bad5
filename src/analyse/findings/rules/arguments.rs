//! Rules for setting a kernel's arguments: the bytes that are passed, against the parameter's declaration.

use std::rc::Rc;

use cltrace_schema::api::{Function, Kind};
use cltrace_schema::cl::*;

use super::case::flags;
use super::handles::{invalid, is_gone};
use super::{Case, Cause, Rule, cause, require};
use crate::model::detail::Device;
use crate::model::kernel::{Argument, Entry};
use crate::model::objects::Object;
use crate::model::source::parameter::{Parameter, Takes};
use crate::model::source::types::{Layout, Numeric};
use crate::read::End;
use crate::units::listed;

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.name {
        "clSetKernelArg" => &[
            index_past_last,
            wrong_size,
            local_with_value,
            missing_value,
            wrong_object,
            crash_on_value,
            released_object,
            other_context,
            image_access,
        ],
        "clGetKernelArgInfo" | "clSetKernelArgSVMPointer" | "clSetKernelArgMemPointerINTEL" => &[index_past_last],
        _ => &[],
    }
}

/// `argument 1 (float gain)`, or just the index where the declaration is unknown.
pub fn label(entry: &Entry, index: usize) -> String {
    entry.parameter(index).map_or(format!("argument {index}"), |parameter| format!("argument {index} ({parameter})"))
}

/// The start of a message about the argument that the call sets.
fn subject(case: &Case) -> Option<String> {
    let entry = &case.kernel()?.entry;
    Some(format!("kernel \"{}\": {}", entry.name, label(entry, case.at(1) as usize)))
}

fn parameter<'a>(case: &Case<'a>) -> Option<&'a Parameter> {
    case.kernel()?.entry.parameter(case.at(1) as usize)
}

fn passed<'a>(case: &Case<'a>) -> Option<&'a Object> {
    let objects = &case.step.model.objects;
    objects.get(u64::from_le_bytes(*case.bytes("arg_value")?.first_chunk()?))
}

fn index_past_last(case: &Case) -> Option<Cause> {
    let (entry, index) = (&case.kernel()?.entry, case.at(1));
    let count = entry.count.filter(|count| index >= *count as u64)?;
    let names = entry
        .parameters()
        .filter(|_| count > 0)
        .map(|all| format!(": {}", listed(all.iter().map(|parameter| &parameter.name))))
        .unwrap_or_default();
    let cause = cause!(
        CL_INVALID_ARG_INDEX,
        "arg_index is {index}, and kernel \"{}\" has {}{names}",
        entry.name,
        crate::units::counted(count, "argument")
    );
    Some(if count > 0 { cause.help(format!("indices count from 0, so the last is {}", count - 1)) } else { cause })
}

fn wrong_size(case: &Case) -> Option<Cause> {
    let (size, object) = (case.at(2), passed(case));
    let Some(parameter) = parameter(case).filter(|parameter| parameter.takes != Takes::Unknown) else {
        let object = object.filter(|object| object.memory().is_some() && size != 8 && case.failed())?;
        let cause = cause!(
            CL_INVALID_ARG_SIZE,
            "{}: arg_value points to the cl_mem of {}, which has 8 bytes, and arg_size is {size}",
            subject(case)?,
            object.id
        );
        return Some(cause.help("pass sizeof(cl_mem)"));
    };
    let wanted = parameter.size().filter(|wanted| *wanted != size)?;
    // The specification asks for a handle's size only where there is a handle.
    require!(!(parameter.takes_handle() && case.at(3) == 0 && case.succeeded()));
    let cause = |what: &str| {
        Some(cause!(CL_INVALID_ARG_SIZE, "{} takes {what}{wanted} bytes, and arg_size is {size}", subject(case)?))
    };
    Some(match (parameter.takes, parameter.layout) {
        (Takes::Sampler, _) => cause("a cl_sampler of ")?.help("pass sizeof(cl_sampler) and the address of the handle"),
        (Takes::Value, _) if size == 8 && object.is_some_and(|object| object.memory().is_some()) => {
            cause("")?.help(format!(
                "the value passed is {}: check the index, or declare the parameter as a __global pointer",
                object?.id
            ))
        }
        // Drivers take a three-lane vector without its padding.
        (Takes::Value, Some(Layout::Numeric(Numeric { lanes: 3, width, .. })))
            if size == 3 * width as u64 && case.succeeded() =>
        {
            return None;
        }
        (Takes::Value, Some(Layout::Numeric(Numeric { lanes: 3, .. }))) => {
            cause("")?.help(format!("a vector of three takes the space of four: pass a cl_{}", parameter.type_name))
        }
        (Takes::Value, Some(Layout::Numeric(_))) => cause("")?.help(format!(
            "convert the value to the kernel's type, {}, in a variable of its own, and pass that",
            parameter.type_name
        )),
        (Takes::Value, _) => cause("")?
            .help("give the host's struct the same fields, with cl_ types, and mind the padding before vectors"),
        _ if object.is_some() => cause("a cl_mem of ")?
            .help("pass sizeof(cl_mem): arg_size is the size of the handle, not of the buffer's contents"),
        _ => cause("a cl_mem of ")?
            .help("put the data in a buffer, and pass sizeof(cl_mem) and the address of its handle"),
    })
}

fn local_with_value(case: &Case) -> Option<Cause> {
    require!(parameter(case)?.is_local());
    let cause = match (case.at(2), case.at(3)) {
        (_, 1..) => cause!(CL_INVALID_ARG_VALUE, "{} is local memory, so arg_value must be NULL", subject(case)?),
        (0, _) if !may_allow_no_local_memory(case) => {
            cause!(CL_INVALID_ARG_SIZE, "{} is local memory, and arg_size is 0", subject(case)?)
        }
        _ => return None,
    };
    Some(cause.help("pass the bytes that one work-group needs, and NULL"))
}

/// A platform of OpenCL 3.1 takes a size of 0. Its devices may be older, so they cannot prove an accepted call wrong.
fn may_allow_no_local_memory(case: &Case) -> bool {
    let is_new = |device: &Rc<Device>| device.version().is_some_and(|version| version >= (3, 1));
    case.succeeded() || case.devices().is_some_and(|devices| devices.iter().any(is_new))
}

fn missing_value(case: &Case) -> Option<Cause> {
    require!(matches!(parameter(case)?.takes, Takes::Value | Takes::Sampler | Takes::Image { .. }) && case.at(3) == 0);
    Some(
        cause!(CL_INVALID_ARG_VALUE, "{} needs a value, and arg_value is NULL", subject(case)?)
            .help("pass the value's address; NULL is for __local pointers and null buffers"),
    )
}

fn wrong_object(case: &Case) -> Option<Cause> {
    let wanted = match parameter(case)?.takes {
        Takes::Global | Takes::Constant => Kind::Buffer,
        Takes::Image { .. } => Kind::Image,
        Takes::Sampler => Kind::Sampler,
        _ => return None,
    };
    let address = u64::from_le_bytes((*case.bytes("arg_value")?).try_into().ok()?);
    let (start, status) =
        (format!("{} takes an object of the kind {}", subject(case)?, wanted.name()), invalid(wanted));
    match passed(case) {
        Some(object) if [wanted, Kind::Mem].contains(&object.id.kind) => None,
        Some(object) => {
            Some(cause!(status, "{start}, and is given {}", object.id).help("check the index").made(object))
        }
        None if address == 0 => {
            let earlier = case.history.failed_to_give.get(&wanted.family()).copied();
            (wanted != Kind::Buffer).then(|| cause!(status, "{start}, and is given NULL").follows(earlier))
        }
        None if case.model.allocation_at(address).is_some() => Some(
            cause!(status, "{start}, and is given a pointer to shared memory")
                .help("set it with clSetKernelArgSVMPointer"),
        ),
        None => (case.is_whole && !case.succeeded()).then(|| {
            cause!(status, "{start}, and arg_value points to {address:#x}, which is none")
                .help("pass the address of the handle, as in &buffer")
        }),
    }
}

/// The value of a call that never returned is not in the trace. But a driver only copies a number, where it follows
/// a handle. An unfinished kernel could have crashed the process too, so then nothing is said.
fn crash_on_value(case: &Case) -> Option<Cause> {
    require!(case.end.is_none() && case.at(3) != 0 && case.bytes("arg_value").is_none());
    let handle = match parameter(case).filter(|parameter| parameter.takes_handle())?.takes {
        Takes::Sampler => "cl_sampler",
        Takes::Queue => "cl_command_queue",
        _ => "cl_mem",
    };
    require!(matches!(case.process().end, End::Crashed(_)) && case.model.backlog.unfinished().is_empty());
    let (start, address) = (format!("{} takes a {handle}", subject(case)?), case.at(3));
    let cause = match case.model.objects.get(address) {
        Some(object) => cause!(0, "{start}, and arg_value is the handle of {}, and not its address", object.id),
        None => cause!(0, "{start}, and the crash came while the driver took the bytes at {address:#x} for one"),
    };
    Some(cause.help(format!("pass the address of a live {handle}, and not that of data; check the index too")))
}

/// The object that is passed, unless the bytes may be a number that only looks like a handle.
fn passed_as_object<'a>(case: &Case<'a>) -> Option<&'a Object> {
    let object = passed(case)
        .filter(|_| matches!(Argument::passed_by(case, &case.model.objects), Some(Argument::Object { .. })))?;
    is_taken_as_handle(case, parameter(case)).then_some(object)
}

/// Whether bytes that equal a handle are one to the driver, and not a number.
pub fn is_taken_as_handle(case: &Case, parameter: Option<&Parameter>) -> bool {
    match parameter {
        Some(parameter) if parameter.takes != Takes::Unknown => parameter.takes_handle(),
        // A driver has no reason to refuse a number of the right size, or to crash on one.
        _ => !case.succeeded() && case.status() != Some(CL_INVALID_ARG_SIZE),
    }
}

fn released_object(case: &Case) -> Option<Cause> {
    let object = passed_as_object(case).filter(|object| is_gone(case, object, false))?;
    let cause =
        cause!(invalid(object.id.kind), "{} is given {}, which the program has released", subject(case)?, object.id);
    Some(
        cause
            .help("release it after its last launch")
            .made(object)
            .note("its last reference was released", object.released),
    )
}

fn other_context(case: &Case) -> Option<Cause> {
    let (object, home) = (passed_as_object(case)?, case.subject()?.context.as_ref()?.id);
    let context = object.context.as_ref()?.id;
    require!(context != home);
    let cause = cause!(
        CL_INVALID_CONTEXT,
        "{} is given {} of {context}, and the kernel belongs to {home}",
        subject(case)?,
        object.id
    );
    Some(cause.help("make the kernel and its arguments in one context").made(object))
}

fn image_access(case: &Case) -> Option<Cause> {
    let (Takes::Image { reads, writes }, object) = (parameter(case)?.takes, passed(case)?) else { return None };
    let (verb, flag) = match object.memory()?.flags & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY) {
        CL_MEM_WRITE_ONLY if reads => ("read", CL_MEM_WRITE_ONLY),
        CL_MEM_READ_ONLY if writes => ("written", CL_MEM_READ_ONLY),
        _ => return None,
    };
    let cause = cause!(
        CL_INVALID_ARG_VALUE,
        "{} is {verb} by the kernel, and {} has {}",
        subject(case)?,
        object.id,
        flags("mem_flags", flag)
    );
    Some(cause.help("these flags say what kernels may do: make it with CL_MEM_READ_WRITE").made(object))
}
