//! Running out of memory, and errors that come late: what was allocated, and what was running.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use cltrace_schema::api::{Function, Kind, Returns};
use cltrace_schema::cl::*;
use rustc_hash::FxHashMap;

use super::{Case, Cause, Rule, cause, require};
use crate::analyse::findings::suspects::Suspect;
use crate::model::command::{Command, Launch, NdRange, Work};
use crate::model::detail::Device;
use crate::model::kernel::Argument;
use crate::model::memory::Image;
use crate::model::role::Role;
use crate::model::{Model, arguments};
use crate::read::Origin;
use crate::units::{Bytes, counted, listed};

const OUT_OF_MEMORY: [i32; 4] =
    [CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES, CL_OUT_OF_HOST_MEMORY, CL_MAP_FAILURE];
/// The statuses with which drivers report, at a later call, that a command has faulted.
const LATE: [i32; 5] = [
    CL_OUT_OF_RESOURCES,
    CL_INVALID_COMMAND_QUEUE,
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
    NVIDIA_KERNEL_FAULT,
    CL_MEM_OBJECT_ALLOCATION_FAILURE,
];
const SHOWN: usize = 3;

pub type Notes = Vec<(String, Option<Origin>)>;

pub fn rules(_function: &Function) -> &'static [Rule] {
    &[device_is_full]
}

fn is_out_of_memory(case: &Case) -> bool {
    case.has_status(&OUT_OF_MEMORY).is_some() || case.failed() && case.function().returns == Returns::Allocation
}

fn device_is_full(case: &Case) -> Option<Cause> {
    require!(is_out_of_memory(case) && case.function().name != "clHostMemAllocINTEL");
    let is_cpu =
        |device: &Rc<Device>| device.answers.number(CL_DEVICE_TYPE).is_some_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0);
    require!(case.status() != Some(CL_OUT_OF_HOST_MEMORY) || case.devices()?.iter().all(is_cpu));
    // GPUs report a kernel's fault with this status too.
    require!(case.status() != Some(CL_OUT_OF_RESOURCES) || !may_come_late(case) || !has_suspects(case.model));
    let whole = case
        .devices()?
        .iter()
        .try_fold(0, |sum: u64, device| Some(sum.saturating_add(device.answers.number(CL_DEVICE_GLOBAL_MEM_SIZE)?)))?;
    let allocates = matches!(case.function().returns, Returns::New(Kind::Buffer | Kind::Image) | Returns::Allocation);
    let asked = allocates.then(|| case.arg("size").or_else(|| Image::asked_by(case)?.size())).flatten().unwrap_or(0);
    let context = case.subject()?.context.as_ref().filter(|context| context.devices.len() == 1 || allocates)?.id;
    let own = case
        .model
        .objects
        .all()
        .filter(|object| object.references > 0 && object.context.as_ref().is_some_and(|own| own.id == context));
    let allocations = case.model.allocations.values().filter(|allocation| allocation.context == Some(context));
    let sizes = own
        .filter_map(|object| object.memory())
        .filter(|memory| memory.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) == 0)
        .map(|memory| memory.footprint())
        .chain(allocations.map(|allocation| allocation.footprint()));
    let live = sizes.fold(0, u64::saturating_add);
    require!(live.saturating_add(asked) > whole);
    let more = if asked > 0 { format!(" and asks for {} more", Bytes(asked)) } else { String::new() };
    let cause = cause!(
        case.status()?,
        "the program holds {} in {context}{more}, and CL_DEVICE_GLOBAL_MEM_SIZE is {}",
        Bytes(live),
        Bytes(whole)
    );
    Some(cause.help("release what is no longer needed, or work in smaller pieces; drivers allocate at a buffer's first use, so the error can come late"))
}

/// Whether the failure may be that of an earlier command.
fn may_come_late(case: &Case) -> bool {
    let is_on_device = matches!(case.role, Role::Enqueues(_) | Role::Flushes | Role::Finishes | Role::WaitsForEvents);
    case.has_status(&LATE).is_some() && is_on_device || case.status() == Some(NVIDIA_KERNEL_FAULT)
}

fn has_suspects(model: &Model) -> bool {
    let mut commands = model.backlog.unfinished().into_iter().chain(model.backlog.unconfirmed());
    commands.any(|command| matches!(command.work, Work::Launch(_)))
}

/// The launch whose fault a failure may report.
pub fn suspect(case: &Case) -> Option<Suspect> {
    let backlog = &case.model.backlog;
    may_come_late(case).then(|| Suspect::among(backlog.unfinished().into_iter().chain(backlog.unconfirmed())))?
}

/// Notes on what may have led to a failure, though it proves no cause.
pub fn circumstances(case: &Case, is_explained: bool) -> Notes {
    let mut notes = Notes::new();
    if !is_explained && may_come_late(case) {
        notes.extend(unfinished(case.model.backlog.unfinished()));
        notes.extend(described(
            "a suspect, since no wait for it has succeeded",
            "suspect",
            case.model.backlog.unconfirmed(),
        ));
    }
    if let (None, Role::Enqueues(_), Some(kernel)) = (case.end, case.role, case.kernel()) {
        let launch = Launch { kernel: kernel.clone(), range: NdRange::of(case) };
        notes.push((format!("it launches {}", describe_launch(&launch)), None));
        notes.extend(too_few_elements(&launch).map(|suspicion| (suspicion, None)));
    }
    if is_out_of_memory(case) && case.model.bytes > 0 {
        let whole = case
            .limit(CL_DEVICE_GLOBAL_MEM_SIZE)
            .map(|(size, device)| format!(", and CL_DEVICE_GLOBAL_MEM_SIZE of {} is {}", device.name, Bytes(size)));
        notes.push((
            format!("the program holds {} of device memory{}", Bytes(case.model.bytes), whole.unwrap_or_default()),
            None,
        ));
        notes.extend(largest(case));
    }
    notes
}

/// The call sites that hold the most memory.
fn largest(case: &Case) -> Notes {
    let model = case.model;
    let objects = model
        .objects
        .all()
        .filter(|object| object.references > 0)
        .filter_map(|object| Some((object.made?, object.memory()?.footprint())));
    let mut sites: FxHashMap<_, (Origin, u64, u64)> = FxHashMap::default();
    for (made, size) in
        objects.chain(model.allocations.values().map(|allocation| (allocation.made, allocation.footprint())))
    {
        let (_, count, bytes) = sites.entry((made.site, made.stack)).or_insert((made, 0, 0));
        (*count, *bytes) = (*count + 1, bytes.saturating_add(size));
    }
    // Unrolling and inlining make several sites of one line.
    let mut lines = std::collections::BTreeMap::new();
    for (made, count, bytes) in sites.into_values() {
        let line = case.trace.caller(case.catalog.site(made), made.stack).source_line();
        let (_, all, all_bytes) = lines.entry(line).or_insert((made, 0, 0u64));
        (*all, *all_bytes) = (*all + count, all_bytes.saturating_add(bytes));
    }
    let mut sites: Vec<_> = lines.into_values().collect();
    sites.sort_by_key(|(made, _, bytes)| (Reverse(*bytes), made.site));
    sites
        .into_iter()
        .take(SHOWN)
        .map(|(made, count, bytes)| (format!("{} in {}, made", Bytes(bytes), counted(count, "object")), Some(made)))
        .collect()
}

/// Describes commands that are not known to be over.
pub fn unfinished(commands: Vec<&Command>) -> Notes {
    described("unfinished", "unfinished", commands)
}

/// Launches come first, since only they run the program's code. Past the first few, they are only named.
fn described(label: &str, adjective: &str, mut commands: Vec<&Command>) -> Notes {
    let count = commands.len();
    commands.sort_by_key(|command| !matches!(command.work, Work::Launch(_)));
    let mut seen = rustc_hash::FxHashSet::default();
    commands.retain(|command| seen.insert((command.origin.path(), command.name())));
    let (shown, rest) = commands.split_at(SHOWN.min(commands.len()));
    let mut notes = Notes::new();
    for command in shown {
        notes.push((format!("{label}: {}, enqueued", describe(command)), Some(command.origin)));
        if let Work::Launch(launch) = &command.work {
            notes.extend(too_few_elements(launch).map(|suspicion| (suspicion, None)));
        }
    }
    let launches = rest.iter().filter(|command| matches!(command.work, Work::Launch(_)));
    let kernels: BTreeSet<_> = launches.map(|launch| format!("\"{}\"", launch.name())).collect();
    let among = if kernels.is_empty() { String::new() } else { format!(", with launches of {}", listed(kernels)) };
    if count > shown.len() {
        notes.push((format!("{} {adjective} too{among}", counted(count - shown.len(), "more command")), None));
    }
    notes
}

pub fn describe(command: &Command) -> String {
    match &command.work {
        Work::Launch(launch) => format!("{}, on {}", describe_launch(launch), command.queue.id),
        Work::Transfer { bytes, .. } => format!("a {} of {bytes} bytes on {}", command.function.name, command.queue.id),
        Work::Other => format!("a {} on {}", command.function.name, command.queue.id),
    }
}

fn describe_launch(Launch { kernel, range }: &Launch) -> String {
    let arguments = listed(arguments::named(kernel).map(|(name, value)| format!("{name}={value}")));
    format!("kernel \"{}\" with {}, given {arguments}", kernel.entry.name, range.describe())
}

/// The commonest fault in a kernel. Nothing here knows how the kernel indexes, so it stays a suspicion.
fn too_few_elements(launch: &Launch) -> Option<String> {
    let (items, kernel) = (launch.range.global.items()?, &launch.kernel);
    let capacity = |(index, argument): (usize, &Argument)| {
        let Argument::Object { id, size: size @ 1.., .. } = argument else { return None };
        let parameter = kernel.entry.parameter(index)?;
        Some((size / parameter.layout?.size().max(1), parameter, *id))
    };
    let (elements, parameter, id) =
        kernel.arguments.iter().enumerate().filter_map(capacity).max_by_key(|(elements, ..)| *elements)?;
    (elements < items).then(|| format!("it has {items} work-items, and its largest buffer, {id} for {}, holds {elements} elements: it may go out of bounds", parameter.name))
}
