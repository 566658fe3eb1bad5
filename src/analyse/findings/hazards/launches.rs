//! What one launch proves by itself: an index outside its buffer, and a use that the buffer's flags forbid.

use cltrace_schema::cl::*;

use super::reports::{Claim, Reports, Source, verb};
use crate::analyse::findings::rules::{Cause, cause};
use crate::model::access::{Access, Certainty, Overrun, Target, TargetKind};
use crate::model::command::NdRange;
use crate::model::kernel::Argument;
use crate::model::source::parameter::Parameter;
use crate::read::Origin;
use crate::units::counted;
use crate::walk::Step;

pub fn check(step: &Step, launch: &Source, accesses: &[Access], reports: &mut Reports) {
    // A parameter is reported once, for a write rather than a read, and for its furthest index.
    for (index, access) in accesses.iter().enumerate() {
        let rivals = || accesses.iter().enumerate().filter(|(_, other)| other.parameter == access.parameter);
        let reach = |other: &Access| other.overrun.map(|overrun| (other.is_write(), overrun));
        if access.overrun.is_some() && rivals().max_by_key(|(_, other)| reach(other)).is_some_and(|(at, _)| at == index)
        {
            out_of_bounds(step, launch, access, reports);
        }
        let surety = |other: &Access| forbidding_flag(other).map(|_| other.certainty);
        if let Some(flag) = forbidding_flag(access)
            && rivals().max_by_key(|(_, other)| surety(other)).is_some_and(|(at, _)| at == index)
        {
            against_flags(step, launch, access, flag, reports);
        }
    }
}

fn forbidding_flag(access: &Access) -> Option<&'static str> {
    match access.target.kind {
        _ if access.certainty == Certainty::Assumed => None,
        TargetKind::Object(_, flags) if access.is_write() => {
            (flags & CL_MEM_READ_ONLY != 0).then_some("CL_MEM_READ_ONLY")
        }
        TargetKind::Object(_, flags) => (flags & CL_MEM_WRITE_ONLY != 0).then_some("CL_MEM_WRITE_ONLY"),
        TargetKind::Allocation | TargetKind::Host => None,
    }
}

fn against_flags(step: &Step, launch: &Source, access: &Access, flag: &str, reports: &mut Reports) {
    reports.add(Claim { parameter: access.parameter, ..launch.claim("access_flags", access.is_certain()) }, || {
        let (name, verb) = (launch.parameter_name(access.parameter.unwrap_or(0)), verb(access.is_write()));
        let does = if access.is_certain() { format!("{verb}s") } else { format!("may {verb}") };
        let cause = cause!(0, "it {}, and {flag} leaves the result of that undefined", launch.action(access))
            .help("make it with CL_MEM_READ_WRITE: these flags say what kernels do, and not what the host does");
        (format!("{launch} {does} {name}, which is {flag}"), note_creation(cause, step, launch, access))
    });
}

fn out_of_bounds(step: &Step, launch: &Source, access: &Access, reports: &mut Reports) {
    let (Some(overrun), Some(index)) = (access.overrun, access.parameter) else { return };
    reports.add(Claim { parameter: access.parameter, ..launch.claim("out_of_bounds", true) }, || {
        let (name, verb) = (launch.parameter_name(index), verb(access.is_write()));
        let (range, object) = (NdRange::of(step).describe(), launch.operand(&access.target, None));
        let (side, cause) = match overrun {
            Overrun::Pixels { end, size, axis } => {
                let (axis, last) = (["x", "y", "z"][usize::from(axis)], end - 1);
                let cause =
                    cause!(0, "with {range} it writes up to {axis} = {last}, and {object} ends at {}", size - 1);
                ("past the edge", cause.help("guard the coordinates: a driver need not drop such writes"))
            }
            Overrun::Bytes { start: start @ ..0, .. } => {
                let distance = counted(start.unsigned_abs(), "byte");
                let cause = cause!(0, "with {range} it {verb}s from {distance} before the start of {object}");
                ("before the start", cause.help("guard the index, as in `if (i == 0) return;`"))
            }
            Overrun::Bytes { end, .. } => {
                let parameter = launch.kernel.as_ref().and_then(|kernel| kernel.parameter(index));
                let element = parameter.and_then(|parameter| parameter.layout).map_or(1, |layout| layout.size().max(1));
                let (needed, size) = ((end as u64).next_multiple_of(element), access.target.size().unwrap_or(0));
                let [needs, has] = [needed, size].map(|bytes| match element {
                    1 => counted(bytes, "byte"),
                    _ => format!("{} ({bytes} bytes)", counted(bytes / element, "element")),
                });
                let help = parameter.and_then(|parameter| help_with_size(parameter, needed, size));
                let guard = || "guard the index, as in `if (i >= count) return;`, or make the buffer larger".to_owned();
                let cause = cause!(0, "with {range} it needs {needs} in {name}, and {object} has {has}");
                ("past the end", cause.help(help.unwrap_or_else(guard)))
            }
        };
        (format!("{launch} {verb}s {side} of {name}"), note_creation(cause, step, launch, access))
    });
}

/// For a buffer that has room for as many elements as are needed, but for smaller ones.
fn help_with_size(parameter: &Parameter, needed: u64, size: u64) -> Option<String> {
    let (layout, ty) = (parameter.layout?, parameter.type_name.trim_end_matches('*'));
    let (element, count) = (layout.size(), needed.checked_div(layout.size())?);
    if size == count {
        return Some(format!("the buffer's size is a number of elements: multiply it by {element}, the size of {ty}"));
    }
    let has_padding = layout.padding().is_some_and(|padding| !padding.is_empty());
    (has_padding && size.is_multiple_of(count))
        .then(|| format!("a {ty} takes {element} bytes on the device, with its padding, and not {}", size / count))
}

fn note_creation(cause: Cause, step: &Step, launch: &Source, access: &Access) -> Cause {
    match made(step, &access.target, access.parameter) {
        Some(origin) => cause.note(format!("{} was made", launch.operand(&access.target, None)), Some(origin)),
        None => cause,
    }
}

fn made(step: &Step, target: &Target, parameter: Option<usize>) -> Option<Origin> {
    match step.model.kernel_of(step)?.arguments.get(parameter?)? {
        Argument::Object { address, .. } => step.model.objects.get(*address)?.made,
        _ => step.model.allocations.get(&target.bounds.start).map(|allocation| allocation.made),
    }
}
