//! Rules for launching a kernel: its arguments, its work sizes and its memory.

use std::rc::Rc;

use cltrace_schema::api::{Function, Kind};
use cltrace_schema::cl::*;

use super::arguments::{is_taken_as_handle, label};
use super::handles::is_gone;
use super::options::folders_and_switches;
use super::{Case, Cause, Rule, cause, require};
use crate::model::detail::Device;
use crate::model::kernel::{Argument, Entry};
use crate::model::memory::product;
use crate::model::source::parameter::Takes;
use crate::units::listed;

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.handle(Kind::Kernel) {
        // A query about a launch needs no live arguments, and uses no memory.
        Some(1..) if function.name.starts_with("clGet") => {
            &[not_built_for_device, unset_arguments, dimensions, empty_range, range_overflows]
        }
        Some(1..) => &[
            not_built_for_device,
            unset_arguments,
            released_argument,
            dimensions,
            empty_range,
            range_overflows,
            zero_local_size,
            item_size_over_limit,
            not_required_size,
            group_over_limit,
            not_divisible,
            local_memory_over_limit,
            constant_over_limit,
        ],
        _ => &[],
    }
}

fn entry<'a>(case: &Case<'a>) -> Option<&'a Rc<Entry>> {
    case.kernel().map(|kernel| &kernel.entry)
}

/// A cause that begins with the kernel's name.
fn about(case: &Case, status: i32, text: String) -> Cause {
    entry(case).map_or_else(|| cause!(status, "{text}"), |entry| cause!(status, "kernel \"{}\": {text}", entry.name))
}

/// The sizes, unless `work_dim` is wrong.
fn sizes(case: &Case, name: &str) -> Option<Vec<u64>> {
    match case.function().name {
        "clEnqueueTask" => Some(vec![1]),
        _ => case.words(name).filter(|sizes| (1..=3).contains(&sizes.len())),
    }
}

fn shown(sizes: &[u64]) -> String {
    sizes.iter().map(u64::to_string).collect::<Vec<_>>().join(" x ")
}

fn not_built_for_device(case: &Case) -> Option<Cause> {
    let (device, program) = (case.device().filter(|_| case.failed())?, entry(case)?.program.as_ref()?);
    let build = program
        .build
        .as_ref()
        .filter(|build| !build.logs.is_empty() && case.status() == Some(CL_INVALID_PROGRAM_EXECUTABLE))?;
    require!(!build.logs.iter().any(|log| log.device == device.address && log.status == CL_BUILD_SUCCESS));
    let cause = about(
        case,
        CL_INVALID_PROGRAM_EXECUTABLE,
        format!("{} is not built for the queue's device, {}", program.id, device.name),
    );
    Some(
        cause
            .help("build it for every device of the context, with NULL for device_list")
            .note("it was built", Some(build.origin)),
    )
}

fn unset_arguments(case: &Case) -> Option<Cause> {
    // A command buffer's mutable launch may get its arguments later.
    let needs_all = case.function().event().is_some() && !case.succeeded();
    require!(case.is_whole && (needs_all || case.status() == Some(CL_INVALID_KERNEL_ARGS)));
    let (kernel, id) = (case.kernel()?, case.object("kernel")?.id);
    let unset: Vec<_> =
        (0..kernel.arguments.len()).filter(|index| kernel.arguments[*index] == Argument::Unset).collect();
    require!(!unset.is_empty());
    let verb = if unset.len() == 1 { "is" } else { "are" };
    let cause = about(
        case,
        CL_INVALID_KERNEL_ARGS,
        format!("{} {verb} not set", listed(unset.iter().map(|index| label(&kernel.entry, *index)))),
    );
    Some(match unset.iter().find_map(|index| case.history.failed_arguments.get(&(id, *index as u64))) {
        Some(attempt) => cause.help("the call that should have set it failed: fix that one").follows(Some(*attempt)),
        None => cause.help(format!(
            "set all {} with clSetKernelArg on {}; look for an index that is used twice",
            kernel.arguments.len(),
            case.object("kernel")?.label()
        )),
    })
}

fn released_argument(case: &Case) -> Option<Cause> {
    let kernel = case.kernel()?;
    kernel.arguments.iter().enumerate().find_map(|(index, argument)| {
        let Argument::Object { address, id, .. } = argument else { return None };
        let object =
            case.model.objects.get(*address).filter(|object| object.id == *id && is_gone(case, object, false))?;
        require!(is_taken_as_handle(case, kernel.entry.parameter(index)));
        let cause = about(
            case,
            CL_INVALID_KERNEL_ARGS,
            format!("{} is {id}, which the program has released", label(&kernel.entry, index)),
        );
        Some(
            cause
                .help("a kernel does not retain its arguments: release it after the launch")
                .made(object)
                .note("its last reference was released", object.released),
        )
    })
}

fn dimensions(case: &Case) -> Option<Cause> {
    let text = match (case.arg("work_dim")?, case.limit(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS)) {
        (0, _) => "work_dim is 0, and must be at least 1".to_owned(),
        (given, Some((most, _))) if given > most => {
            format!("work_dim is {given}, and CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS is {most}")
        }
        _ => return None,
    };
    let cause = about(case, CL_INVALID_WORK_DIMENSION, text);
    Some(cause.help("work_dim is the number of elements in the arrays of sizes"))
}

fn empty_range(case: &Case) -> Option<Cause> {
    let is_forbidden = case.device().and_then(|device| device.version()).is_some_and(|version| version < (2, 1));
    require!(is_forbidden && !case.succeeded() || case.status() == Some(CL_INVALID_GLOBAL_WORK_SIZE));
    let text = match case.arg("global_work_size")? {
        0 => "global_work_size is NULL".to_owned(),
        _ => format!("global_work_size[{}] is 0", sizes(case, "global_work_size")?.iter().position(|size| *size == 0)?),
    };
    Some(
        about(case, CL_INVALID_GLOBAL_WORK_SIZE, text)
            .help("skip the launch when there is no work: only drivers for OpenCL 2.1 and later take an empty one"),
    )
}

fn range_overflows(case: &Case) -> Option<Cause> {
    let bits = case.limit(CL_DEVICE_ADDRESS_BITS)?.0.clamp(1, 64);
    let (most, offsets) = (u64::MAX >> (64 - bits), sizes(case, "global_work_offset").unwrap_or_default());
    sizes(case, "global_work_size")?.into_iter().enumerate().find_map(|(axis, size)| {
        let offset = offsets.get(axis).copied().unwrap_or(0);
        let (status, what) = match offset.checked_add(size) {
            _ if size > most || size >> 63 != 0 && case.status() == Some(CL_INVALID_GLOBAL_WORK_SIZE) => {
                (CL_INVALID_GLOBAL_WORK_SIZE, format!("global_work_size[{axis}] {size}"))
            }
            Some(end) if end <= most => return None,
            _ => (
                CL_INVALID_GLOBAL_OFFSET,
                format!("global_work_offset[{axis}] {offset} + global_work_size[{axis}] {size}"),
            ),
        };
        let cause =
            about(case, status, format!("{what} is too large for a device whose CL_DEVICE_ADDRESS_BITS is {bits}"));
        Some(cause.help("the arrays must hold size_t, not int, and have work_dim elements"))
    })
}

fn zero_local_size(case: &Case) -> Option<Cause> {
    let axis = sizes(case, "local_work_size").filter(|_| !case.succeeded())?.iter().position(|size| *size == 0)?;
    let cause = about(case, CL_INVALID_WORK_GROUP_SIZE, format!("local_work_size[{axis}] is 0"));
    Some(cause.help("give a size of at least 1 for each of the work_dim dimensions, or pass NULL as the local size"))
}

fn item_size_over_limit(case: &Case) -> Option<Cause> {
    let (local, limits) =
        (sizes(case, "local_work_size")?, case.device()?.answers.sizes(CL_DEVICE_MAX_WORK_ITEM_SIZES)?);
    let (axis, (size, limit)) = local.iter().zip(&limits).enumerate().find(|(_, (size, limit))| size > limit)?;
    let cause = about(
        case,
        CL_INVALID_WORK_ITEM_SIZE,
        format!("local_work_size[{axis}] is {size}, and CL_DEVICE_MAX_WORK_ITEM_SIZES[{axis}] is {limit}"),
    );
    Some(cause.help("the local size is that of one work-group, with one size_t for each dimension; pass NULL to let the driver choose"))
}

fn not_required_size(case: &Case) -> Option<Cause> {
    let required = entry(case)?.on(case.device()?)?.required_size.filter(|sizes| sizes.iter().any(|size| *size > 0))?;
    let given = match sizes(case, "local_work_size") {
        Some(local) if local.iter().chain(&[1, 1]).take(3).eq(&required) => return None,
        Some(local) => shown(&local),
        None => {
            require!(case.arg("local_work_size")? == 0 && case.status() == Some(CL_INVALID_WORK_GROUP_SIZE));
            "NULL".to_owned()
        }
    };
    let cause = about(
        case,
        CL_INVALID_WORK_GROUP_SIZE,
        format!("the local size is {given}, and the kernel's reqd_work_group_size is {}", shown(&required)),
    );
    Some(cause.help("pass exactly that local size, or change the attribute"))
}

fn group_over_limit(case: &Case) -> Option<Cause> {
    let (local, device) = (sizes(case, "local_work_size")?, case.device()?);
    let is_passed = |limit: &u64| product(&local) > *limit;
    let of_device = device.answers.number(CL_DEVICE_MAX_WORK_GROUP_SIZE).filter(is_passed);
    let of_kernel = entry(case).and_then(|entry| entry.on(device)?.work_group_size);
    let is_refused = case.has_status(&[CL_INVALID_WORK_GROUP_SIZE, CL_OUT_OF_RESOURCES]).is_some();
    // Neither limit alone is proof. AMD's runtime states 256 for the device and up to 1024 for a kernel. NVIDIA's
    // states 256 for every kernel, and runs larger groups.
    let (name, limit) = match (of_device, of_kernel) {
        (_, Some(limit)) if !is_passed(&limit) => return None,
        (Some(limit), Some(own)) if own <= limit => ("CL_DEVICE_MAX_WORK_GROUP_SIZE", limit),
        (Some(limit), None) if is_refused => ("CL_DEVICE_MAX_WORK_GROUP_SIZE", limit),
        (_, Some(limit)) if of_device.is_some() || is_refused && not_divisible(case).is_none() => {
            ("this kernel's CL_KERNEL_WORK_GROUP_SIZE", limit)
        }
        _ => return None,
    };
    let items = if local.len() > 1 { format!("{} = {}", shown(&local), product(&local)) } else { shown(&local) };
    let cause = about(
        case,
        CL_INVALID_WORK_GROUP_SIZE,
        format!("the local size is {items} work-items, and {name} is {limit} on {}", device.name),
    );
    Some(cause.help(format!("keep the product of the local sizes at or below {limit}, or pass NULL as the local size")))
}

fn not_divisible(case: &Case) -> Option<Cause> {
    let (global, local, device) = (sizes(case, "global_work_size")?, sizes(case, "local_work_size")?, case.device()?);
    let (axis, (size, group)) =
        global.iter().zip(&local).enumerate().find(|(_, (size, group))| **group > 0 && *size % *group != 0)?;
    require!(needs_uniform_groups(case, device)?);
    let [global_name, local_name] = ["global", "local"]
        .map(|name| if global.len() > 1 { format!("{name}_work_size[{axis}]") } else { format!("{name} size") });
    let cause = about(
        case,
        CL_INVALID_WORK_GROUP_SIZE,
        format!("{global_name} {size} is not a multiple of {local_name} {group}"),
    );
    Some(cause.help(format!(
        "round the global size up to {} and guard the kernel, or pass NULL as the local size",
        size.checked_next_multiple_of(*group)?
    )))
}

/// A smaller last group needs OpenCL C 2.0 or later on a device that has the feature, or Arm's option for it.
fn needs_uniform_groups(case: &Case, device: &Device) -> Option<bool> {
    let has_feature = match device.answers.number(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT) {
        Some(support) => support != 0,
        None => device.version()? >= (2, 0),
    };
    let program = entry(case)?.program.as_ref()?;
    let (_, options) = folders_and_switches(&program.build.as_ref()?.options);
    let has_new_language = |option: &String| option.starts_with("-cl-std") && !option.to_uppercase().contains("CL1.");
    // A linked program may have got the option in the compilation of any of its parts.
    let may_have_arm_option = options.iter().any(|option| option.contains("non-uniform"))
        || program.source().is_none() && device.has_extension("cl_arm_non_uniform_work_group_size") != Some(false);
    let is_old_language = program.source().is_some() && !options.iter().any(has_new_language);
    Some(
        (!has_feature || is_old_language) && !may_have_arm_option
            || options.iter().any(|option| option == "-cl-uniform-work-group-size"),
    )
}

fn local_memory_over_limit(case: &Case) -> Option<Cause> {
    let (kernel, device) = (case.kernel()?, case.device()?);
    let (limit, own) = (device.answers.number(CL_DEVICE_LOCAL_MEM_SIZE)?, kernel.entry.on(device)?.local_bytes?);
    let passed = || kernel.entry.local_arguments(&kernel.arguments);
    let total = passed().fold(own, |total, (_, size)| total.saturating_add(size));
    require!(total > limit);
    let parts = passed()
        .map(|(index, size)| format!("{size} for {}", label(&kernel.entry, index)))
        .chain((own > 0).then(|| format!("{own} for its own variables")));
    let cause = about(
        case,
        CL_OUT_OF_RESOURCES,
        format!("it needs {total} bytes of local memory, and CL_DEVICE_LOCAL_MEM_SIZE is {limit}: {}", listed(parts)),
    );
    Some(cause.help("local memory is for one work-group: size it by the local size, not by the whole input"))
}

fn constant_over_limit(case: &Case) -> Option<Cause> {
    let (kernel, device) = (case.kernel()?, case.device()?);
    let limit = device.answers.number(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)?;
    let is_constant =
        |index: &usize| kernel.entry.parameter(*index).is_some_and(|parameter| parameter.takes == Takes::Constant);
    let too_large = kernel.arguments.iter().enumerate().find_map(|(index, argument)| match argument {
        Argument::Object { id, size, .. } if *size > limit && is_constant(&index) => Some(format!(
            "{} is {id} of {size} bytes, and CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE is {limit}",
            label(&kernel.entry, index)
        )),
        _ => None,
    });
    let too_many = || {
        let (count, most) = (
            (0..kernel.arguments.len()).filter(is_constant).count() as u64,
            device.answers.number(CL_DEVICE_MAX_CONSTANT_ARGS)?,
        );
        (count > most)
            .then(|| format!("it has {count} __constant arguments, and CL_DEVICE_MAX_CONSTANT_ARGS is {most}"))
    };
    Some(
        about(
            case,
            CL_OUT_OF_RESOURCES,
            too_large.or_else(|| case.has_status(&[CL_OUT_OF_RESOURCES]).and_then(|_| too_many()))?,
        )
        .help("declare the parameter as `__global const`"),
    )
}
