//! Findings about the device's memory: a guard or a read-only buffer has changed.

use super::launches::{PointerArgument, SanitizedLaunch, Suspects, UncheckedLaunches};
use crate::analyse::findings::finding::Draft;
use crate::analyse::findings::rules::{Cause, cause};
use crate::model::kernel::Argument;
use crate::units::counted;
use crate::walk::Step;

/// The buffer or the SVM allocation that the suspects have.
fn object_label(suspects: &Suspects) -> String {
    let argument = suspects.first().and_then(|launch| launch.argument(suspects.uses(launch).next()?.parameter));
    match (argument, suspects.first().and_then(|launch| suspects.uses(launch).next())) {
        (Some(Argument::Object { id, .. }), Some(PointerArgument { offset: 0, .. })) => id.to_string(),
        (Some(Argument::Object { id, .. }), _) => format!("the parent of {id}"),
        (_, Some(_)) => "the SVM allocation".to_owned(),
        _ => "the memory".to_owned(),
    }
}

/// Notes where the object was made, if the program still has it.
fn with_creation(cause: Cause, suspects: &Suspects, note: &Step) -> Cause {
    let argument = suspects.first().and_then(|launch| launch.argument(suspects.uses(launch).next()?.parameter));
    match argument {
        Some(Argument::Object { address, id, .. }) => {
            let object = note.model.objects.get(*address).filter(|object| object.id == *id);
            object.into_iter().fold(cause, Cause::made)
        }
        Some(Argument::Pointer(address)) => match note.model.allocation_at(*address) {
            Some((_, allocation)) => cause.note("it was allocated", Some(allocation.made)),
            None => cause,
        },
        _ => cause,
    }
}

/// As in `table[103]`, where the size of an element is known.
fn elements(launch: &SanitizedLaunch, used: PointerArgument, [first, last]: [i64; 2]) -> Option<String> {
    let parameter = launch.parameter(used.parameter)?;
    let size = i64::try_from(parameter.layout?.size()).ok().filter(|size| *size > 0)?;
    let [first, last] = [first, last].map(|offset| offset.wrapping_sub(used.offset as i64).div_euclid(size));
    let name = &parameter.name;
    Some(if first == last { format!("{name}[{first}]") } else { format!("{name}[{first}] to {name}[{last}]") })
}

pub fn overrun(note: &Step, launches: &UncheckedLaunches) -> Draft {
    let suspects = launches.suspects(note, note.at(2));
    let (size, first, last) = (note.at(3), note.at(4) as i64, note.at(5) as i64);
    let (name, side) = if first < 0 { ("underrun", "before the start") } else { ("overrun", "past the end") };
    let summary = match suspects.culprit() {
        Some(launch) => format!("{} writes {side} of {}", launch.kernel_label(), suspects.parameters(launch)),
        None => format!("a kernel writes {side} of its memory"),
    };
    let only_use = |launch| if let [used] = Vec::from_iter(suspects.uses(launch))[..] { Some(used) } else { None };
    let elements = suspects.culprit().and_then(|launch| elements(launch, only_use(launch)?, [first, last]));
    let elements = elements.map(|elements| format!(", which is {elements}")).unwrap_or_default();
    let (object, size) = (object_label(&suspects), counted(size, "byte"));
    let bytes = if first == last { format!("offset {first}") } else { format!("offsets {first} to {last}") };
    let mut cause = cause!(0, "{object} has {size}, and it is written at {bytes}{elements}")
        .help("check the index against the size in the kernel, or allocate more");
    if note.at(6) != 0 {
        cause = cause.note("that is the end of the guard bytes, so the writes may reach further", None);
    }
    if note.at(7) != 0 {
        cause = cause.note("the host has had a pointer to this memory, so host code may be the writer instead", None);
    }
    suspects.draft(name, summary, with_creation(cause, &suspects, note))
}

pub fn read_only_changed(note: &Step, launches: &UncheckedLaunches) -> Draft {
    let suspects = launches.suspects(note, note.at(2));
    let summary = match suspects.culprit() {
        Some(launch) => {
            format!("{} changes {}, which is read-only", launch.kernel_label(), suspects.parameters(launch))
        }
        None => "a kernel changes read-only memory".to_owned(),
    };
    let cause = cause!(0, "{} has CL_MEM_READ_ONLY, and its contents differ after the launch", object_label(&suspects))
        .help("make it with CL_MEM_READ_WRITE: a driver may drop such writes, or keep a stale copy");
    suspects.draft("read_only_changed", summary, with_creation(cause, &suspects, note))
}
