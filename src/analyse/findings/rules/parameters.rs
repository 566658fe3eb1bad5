//! Rules that follow from a signature alone: counts and their lists, required pointers, constants and
//! property lists.

use cltrace_schema::api::layout::Reading;
use cltrace_schema::api::{Element, Function, Kind, Length, Param, Shape};
use cltrace_schema::cl::*;
use cltrace_schema::format::calls::Cell;
use cltrace_schema::{names, properties};

use super::case::constant;
use super::extensions::{FIRST_OF_EXTENSIONS, cannot_be_in, extends_memory};
use super::{Case, Cause, Rule, cause, require};
use crate::units::listed;

/// The pointers that no function takes as NULL.
const REQUIRED: [&str; 22] = [
    "ptr",
    "dst_ptr",
    "src_ptr",
    "svm_ptr",
    "region",
    "origin",
    "src_origin",
    "dst_origin",
    "buffer_origin",
    "host_origin",
    "pattern",
    "fill_color",
    "kernel_name",
    "kernel_names",
    "binaries",
    "il",
    "buffer_create_info",
    "user_func",
    "device_timestamp",
    "host_timestamp",
    "spec_value",
    "suggested_local_work_size",
];

pub fn rules(_function: &Function) -> &'static [Rule] {
    &[
        unreadable,
        list_and_count,
        empty_list,
        no_output,
        required_pointer,
        data_without_callback,
        impossible_constant,
        negative_flags,
        refused_flags,
        bad_property,
        refused_property,
    ]
}

fn unreadable(case: &Case) -> Option<Cause> {
    require!(!case.succeeded());
    let function = case.function();
    // The driver may ignore a careful pointer, or read less of it.
    let is_needed =
        |param: &Param| !param.out && param.pointee.is_some_and(|at| function.pointees[at].reading != Reading::Careful);
    function.params.iter().enumerate().filter(|(_, param)| is_needed(param)).find_map(|(index, param)| {
        let (name, address) = (param.name, case.args[index]);
        if case.cell(index) == Cell::Unreadable {
            let cause = cause!(CL_INVALID_VALUE, "{name} is {address:#x}, where not all of the memory that the call needs can be read");
            return Some(cause.help("check the pointer, and the count that goes with it"));
        }
        let texts = case.words(name).filter(|_| param.ty.element == Element::Text)?;
        let (item, address) = texts.chunks_exact(2).enumerate().find(|(_, text)| text[1] == 0).map(|(item, text)| (item, text[0]))?;
        let characters = address.to_le_bytes();
        Some(match str::from_utf8(&characters) {
            _ if address == 0 => cause!(CL_INVALID_VALUE, "{name}[{item}] is NULL").help("check that the file with the source was found and read"),
            Ok(text) if text.bytes().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) => {
                cause!(CL_INVALID_VALUE, "{name}[{item}] is no pointer, but the text {text:?}: a string is passed where an array of strings belongs")
                    .help("pass the address of the pointer to the text, as in &source, with a count of 1")
            }
            _ => cause!(CL_INVALID_VALUE, "{name}[{item}] is {address:#x}, which cannot be read").help("check the count, and each string's length"),
        })
    })
}

/// Each list of handles or strings that the call is given: its name, its pointer, its count's name, and the count.
fn lists(case: &Case) -> impl Iterator<Item = (&'static str, u64, &'static str, u64)> {
    let params = &case.function().params;
    params.iter().zip(case.args).filter(|(param, _)| !param.out).filter_map(|(param, pointer)| {
        match (param.ty.element, param.ty.shape) {
            (Element::Handle(_) | Element::Text, Shape::Array(Length::Counted(count) | Length::Paired(count, _))) => {
                Some((param.name, *pointer, params[count as usize].name, case.at(count.into())))
            }
            _ => None,
        }
    })
}

fn list_and_count(case: &Case) -> Option<Cause> {
    let (list, _, counter, count) = lists(case).find(|(_, pointer, _, count)| (*pointer == 0) != (*count == 0))?;
    let status = if list == "event_wait_list" { CL_INVALID_EVENT_WAIT_LIST } else { CL_INVALID_VALUE };
    Some(match count {
        0 => cause!(status, "{counter} is 0, but {list} is not NULL")
            .help(format!("pass NULL for an empty list: {counter} ? {list} : NULL")),
        _ => cause!(status, "{counter} is {count}, but {list} is NULL").help("pass the list, or a count of 0"),
    })
}

fn empty_list(case: &Case) -> Option<Cause> {
    let name = case.function().name;
    let needs_one = |list: &str| match list {
        "devices" | "event_list" | "strings" | "input_programs" => true,
        "device_list" => name.starts_with("clCreateProgram"),
        _ => list == "mem_objects" && name.starts_with("clEnqueueMigrate"),
    };
    let (list, _, counter, _) =
        lists(case).find(|(list, pointer, _, count)| pointer | count == 0 && needs_one(list))?;
    Some(
        cause!(CL_INVALID_VALUE, "{counter} is 0 and {list} is NULL, but the list needs at least one entry")
            .help("skip the call when there is nothing in the list"),
    )
}

fn no_output(case: &Case) -> Option<Cause> {
    let params = &case.function().params;
    params.iter().zip(case.args).find_map(|(param, pointer)| {
        let (true, Element::Handle(_) | Element::ImageFormat, Shape::Array(Length::Paired(capacity, count))) =
            (param.out, param.ty.element, param.ty.shape)
        else {
            return None;
        };
        let (list, [capacity, count]) =
            (param.name, [capacity, count].map(|at| (params[at as usize].name, case.at(at.into()))));
        match (*pointer, capacity.1, count.1) {
            // A program may have no kernels, and then needs no space.
            (1.., 0, _) if list != "kernels" || case.failed() => Some(
                cause!(CL_INVALID_VALUE, "{} is 0, but {list} is not NULL", capacity.0)
                    .help(format!("ask for the count first, with NULL for {list}, and handle a count of 0")),
            ),
            (0, _, 0) if list == "platforms" || list == "devices" => Some(cause!(
                CL_INVALID_VALUE,
                "{list} and {} are both NULL, so the call has nowhere to answer",
                count.0
            )),
            _ => None,
        }
    })
}

fn required_pointer(case: &Case) -> Option<Cause> {
    let function = case.function().name;
    let status_if_required = |name: &str| match (name, function) {
        // An imported hardware buffer brings its own.
        ("image_format" | "image_desc", _) if extends_memory(case) => None,
        // Freeing NULL does nothing, and a query about it has an answer.
        ("ptr", _) if !function.starts_with("clEnqueue") => None,
        ("image_format", _) if function.starts_with("clCreate") => Some(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR),
        ("image_desc", _) if function.starts_with("clCreate") => Some(CL_INVALID_IMAGE_DESCRIPTOR),
        ("pfn_notify", _) if function.starts_with("clSet") => Some(CL_INVALID_VALUE),
        ("event", "clEnqueueMarker")
        | ("lengths", "clCreateProgramWithBinary")
        | ("image_row_pitch", "clEnqueueMapImage") => Some(CL_INVALID_VALUE),
        _ => (REQUIRED.contains(&name) && case.failed()).then_some(CL_INVALID_VALUE),
    };
    let mut null = case.function().params.iter().zip(case.args).filter(|(_, value)| **value == 0);
    null.find_map(|(param, _)| {
        Some(cause!(status_if_required(param.name)?, "{} is NULL, and the call needs it", param.name))
    })
}

fn data_without_callback(case: &Case) -> Option<Cause> {
    require!(case.arg("pfn_notify")? == 0 && case.arg("user_data")? != 0 && !case.function().name.starts_with("clSet"));
    Some(
        cause!(CL_INVALID_VALUE, "user_data is given, but pfn_notify is NULL")
            .help("pass NULL for both, or give the callback"),
    )
}

fn impossible_constant(case: &Case) -> Option<Cause> {
    require!(case.failed());
    case.function().params.iter().zip(case.args).find_map(|(param, value)| {
        let (Element::Enum(group), Shape::Value, name) = (param.ty.element, param.ty.shape, param.name) else {
            return None;
        };
        require!(name != "param_name" && cannot_be_in(group, *value));
        let valid = listed(names::group(group).iter().map(|constant| constant.name));
        Some(
            cause!(CL_INVALID_VALUE, "{name} is {value:#x}, which is no cl_{group}")
                .help(format!("the choices are {valid}")),
        )
    })
}

/// No extension has all the upper bits. Fewer prove nothing: a vendor's `1 << 31` is an `int`, and so sets 33 of them.
fn negative_flags(case: &Case) -> Option<Cause> {
    require!(case.failed());
    case.function().params.iter().zip(case.args).find_map(|(param, value)| {
        let (Element::Flags(group), Shape::Value, negative @ -0x1_0000..0) =
            (param.ty.element, param.ty.shape, *value as i64)
        else {
            return None;
        };
        // Programs write -1 for CL_DEVICE_TYPE_ALL.
        require!(group != "device_type");
        let cause =
            cause!(CL_INVALID_VALUE, "{} is {negative}, so it has bits that no cl_{group} constant has", param.name);
        Some(cause.help("check the order of the arguments, and that the value is initialised"))
    })
}

/// Bits that cltrace does not know may be a vendor's. They are blamed only where the status can be about nothing else.
fn refused_flags(case: &Case) -> Option<Cause> {
    let (name, group, status) = match case.function().name {
        "clCreateCommandQueue" | "clSetCommandQueueProperty" => {
            ("properties", "command_queue_properties", CL_INVALID_VALUE)
        }
        _ => ("device_type", "device_type", CL_INVALID_DEVICE_TYPE),
    };
    let value = case.arg(name)?;
    if name == "device_type" && value == 0 && case.failed() {
        return Some(cause!(status, "{name} is 0").help("pass CL_DEVICE_TYPE_ALL, or one type"));
    }
    require!(case.status() == Some(status) && names::find(group, value as i64).is_none());
    let single = names::group(group).iter().filter(|flag| flag.value.count_ones() == 1);
    let unknown = single.fold(value, |rest, flag| rest & !flag.value as u64);
    require!(unknown != 0);
    Some(
        cause!(status, "the driver refuses {name}, whose bits {unknown:#x} belong to no known cl_{group} constant")
            .help("check the order of the arguments, and that the value is initialised"),
    )
}

/// A key and its values.
type Property = (u64, Vec<u64>);

/// The name and the group of the call's property list, and its entries.
fn property_list(case: &Case) -> Option<(&'static str, &'static str, Vec<Property>)> {
    let (name, group) = case.function().params.iter().find_map(|param| {
        if let Shape::Properties(group) = param.ty.shape { Some((param.name, group)) } else { None }
    })?;
    Some((name, group, properties::entries(&case.words(name)?)))
}

fn bad_property(case: &Case) -> Option<Cause> {
    require!(!case.succeeded());
    let (name, group, entries) = property_list(case)?;
    let status = match group {
        "context_properties" | "mem_properties" | "semaphore_properties_khr" => CL_INVALID_PROPERTY,
        _ if case.status() == Some(CL_INVALID_PROPERTY) => CL_INVALID_PROPERTY,
        _ => CL_INVALID_VALUE,
    };
    for (index, (key, values)) in entries.iter().enumerate() {
        let shown = constant(group, *key as i64);
        if cannot_be_in(group, *key) {
            let cause = cause!(status, "{name} has the key {shown}, which is no property that this call takes");
            return Some(cause.help("write the list as pairs of key and value, and end it with 0"));
        }
        // An unknown key may take any number of values, so the rest of the list is unknown too.
        names::find(group, *key as i64)?;
        if entries[..index].iter().any(|(earlier, _)| earlier == key) {
            return Some(cause!(status, "{name} has the key {shown} twice"));
        }
        if let ([value], true) = (&values[..], *key == u64::from(CL_CONTEXT_PLATFORM) && case.is_whole)
            && case.model.objects.get(*value).is_none_or(|object| object.id.kind != Kind::Platform)
        {
            let cause =
                cause!(CL_INVALID_PLATFORM, "{name} gives {value:#x} for CL_CONTEXT_PLATFORM, which is no platform");
            let earlier = case.history.failed_to_give.get(&Kind::Platform).copied();
            return Some(cause.help("pass a handle from clGetPlatformIDs, not its address").follows(earlier));
        }
    }
    None
}

/// The driver has refused the list, and only one of its entries can be why.
fn refused_property(case: &Case) -> Option<Cause> {
    let status = case.has_status(&[CL_INVALID_PROPERTY]).filter(|_| bad_property(case).is_none())?;
    let (name, group, mut entries) = property_list(case)?;
    entries.retain(|(key, _)| *key != u64::from(CL_CONTEXT_PLATFORM));
    let [(key @ FIRST_OF_EXTENSIONS.., _)] = entries[..] else { return None };
    let cause = cause!(status, "the driver refuses the key {} in {name}, or its value", constant(group, key as i64));
    Some(cause.help("check that the device has the extension that defines it"))
}
